"""The values in an ONNX graph that do not depend on its inputs."""

import math
from collections import ChainMap
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import Any

import numpy as np

from rnnverify.support import checks, memory

onnx = checks.import_extra("onnx", "onnx")
_RANDOM = ("Random", "Bernoulli", "Multinomial")


class NotConstant(Exception):
    """A value cannot be known before the model runs."""


class Scope:
    """The names that a graph's nodes can see: its own, and those of the graphs around it.

    `set_aside` holds the stored tensors of which the graph has only the shapes.
    """

    def __init__(
        self,
        graph: Any,
        model: Any,
        path: Path,
        outer: "Scope | None" = None,
        set_aside: dict[str, Any] | None = None,
    ) -> None:
        self.model, self.path = model, path
        # An input of a subgraph changes from call to call, but a model's input may have a stored default.
        inputs = dict.fromkeys(value.name for value in graph.input)
        stored = {tensor.name: tensor for tensor in graph.initializer} | (set_aside or {})
        sources = inputs | stored if outer is None else stored | inputs
        sources |= {name: node for node in graph.node for name in node.output}
        types = {value.name: value.type for value in (*graph.output, *graph.value_info, *graph.input)}
        self._sources: ChainMap[str, Any] = (outer._sources if outer else ChainMap()).new_child(sources)
        self._types: ChainMap[str, Any] = (outer._types if outer else ChainMap()).new_child(types)

    def inner(self, graph: Any) -> "Scope":
        return Scope(graph, self.model, self.path, self)

    def shape(self, name: str) -> tuple[int | None, ...]:
        """With None for a symbolic size; empty if not even the rank is known."""
        axes = self._types[name].tensor_type.shape.dim if name in self._types else ()
        return tuple(axis.dim_value if axis.dim_value > 0 else None for axis in axes)

    def constant(self, name: str) -> np.ndarray:
        """A stored tensor, or one that the onnx package can compute from stored ones."""
        values: dict[str, Any] = {}
        for needed in self._ancestors(name):
            source = self._sources[needed]
            if isinstance(source, onnx.TensorProto):
                values[needed] = self._stored(source)
            elif source.op_type == "Constant" and any(a.name == "value" for a in source.attribute):
                values[needed] = self._stored(onnx.helper.get_node_attr_value(source, "value"))
            elif needed not in values:
                values |= self._computed(source, values)
        return np.asarray(values[name])

    def _ancestors(self, name: str) -> list[str]:
        """Everything that `name` is computed from, in an order of computation."""
        needs: dict[str, list[str]] = {}
        pending = [name]
        while pending:
            if (current := pending.pop()) in needs:
                continue
            source = self._sources.get(current)
            if source is None:
                raise NotConstant(f"it depends on {current!r}, which is given at run time")
            is_node = isinstance(source, onnx.NodeProto)
            if is_node and (str(source.op_type).startswith(_RANDOM) or any(subgraphs(source))):
                raise NotConstant(f"it depends on the {source.op_type} node that gives {current!r}")
            needs[current] = [needed for needed in source.input if needed] if is_node else []
            pending += needs[current]
        try:
            return list(TopologicalSorter(needs).static_order())
        except CycleError:
            raise ValueError(f"{self.path} is damaged: {name!r} is computed in a cycle") from None

    def _stored(self, tensor: Any) -> np.ndarray:
        location = {entry.key: entry.value for entry in tensor.external_data}.get("location")
        what = f"tensor {tensor.name!r} of {self.path}"
        if location and not (self.path.parent / location).exists():
            raise FileNotFoundError(f"{self.path.parent / location}, the data file of {what}, is missing")
        memory.require_host(what, 8 * math.prod(tensor.dims))
        try:
            return onnx.numpy_helper.to_array(tensor, str(self.path.absolute().parent))
        except (onnx.checker.ValidationError, ValueError, TypeError, KeyError) as error:
            place = f" from {location}" if location else ""
            raise ValueError(f"{what} cannot be read{place}: {one_line(error)}") from None

    def _computed(self, node: Any, values: dict[str, Any]) -> dict[str, Any]:
        from onnx.reference import ReferenceEvaluator

        outputs = [name for name in node.output if name]
        for name in outputs:
            size = math.prod(axis or 1 for axis in self.shape(name))
            memory.require_host(f"tensor {name!r} of {self.path}", 8 * size)
        feeds = {name: values[name] for name in node.input if name}
        untyped = onnx.helper.make_empty_tensor_value_info
        graph = onnx.helper.make_graph([node], "step", [*map(untyped, feeds)], [*map(untyped, outputs)])
        opsets = {opset.domain: opset.version for opset in self.model.opset_import}
        try:
            return dict(zip(outputs, ReferenceEvaluator(graph, opsets).run(None, feeds), strict=True))
        except Exception as error:  # Each operator raises what its NumPy code happens to.
            raise NotConstant(f"onnx cannot evaluate its {node.op_type} node: {one_line(error)}") from None


def subgraphs(node: Any) -> list[tuple[str, Any]]:
    """(attribute name, graph)"""
    return [(a.name, graph) for a in node.attribute for graph in ([a.g] if a.HasField("g") else a.graphs)]


def one_line(error: Exception) -> str:
    return " ".join(str(error).split())[:300] or type(error).__name__
