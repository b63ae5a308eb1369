"""The values in an ONNX graph that do not depend on its inputs."""

import math
from collections import ChainMap
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import Any

import numpy as np

from rnnverify.onnx.stored import one_line, onnx, read_tensor
from rnnverify.support import memory

STANDARD_DOMAINS = ("", "ai.onnx")
_RANDOM = ("Random", "Bernoulli", "Multinomial")
# onnx cannot evaluate the early versions of these, nor onnxruntime's copies. Its newest compute the same.
_QUANTIZING = {
    (domain, name)
    for domain in (*STANDARD_DOMAINS, "com.microsoft")
    for name in ("QuantizeLinear", "DequantizeLinear")
}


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
        self.opsets = {
            "" if opset.domain in STANDARD_DOMAINS else opset.domain: opset.version
            for opset in model.opset_import
        }
        # An input of a subgraph changes from call to call, but a model's input may have a stored default.
        inputs = dict.fromkeys(value.name for value in graph.input)
        stored = {tensor.name: tensor for tensor in graph.initializer} | (set_aside or {})
        stored |= {tensor.values.name: tensor for tensor in graph.sparse_initializer}
        sources = inputs | stored if outer is None else stored | inputs
        sources |= {name: node for node in graph.node for name in node.output}
        types = {value.name: value.type for value in (*graph.output, *graph.value_info, *graph.input)}
        self._sources: ChainMap[str, Any] = (outer._sources if outer else ChainMap()).new_child(sources)
        self._types: ChainMap[str, Any] = (outer._types if outer else ChainMap()).new_child(types)

    def inner(self, graph: Any) -> "Scope":
        return Scope(graph, self.model, self.path, self)

    def dimensions(self, name: str) -> tuple[int | str | None, ...]:
        """Each a size, a symbol or None; empty if not even the rank is known."""
        axes = self._types[name].tensor_type.shape.dim if name in self._types else ()
        return tuple(axis.dim_value if axis.dim_value > 0 else axis.dim_param or None for axis in axes)

    def shape(self, name: str) -> tuple[int | None, ...]:
        """With None for a symbolic size."""
        return tuple(axis if isinstance(axis, int) else None for axis in self.dimensions(name))

    def constant(self, name: str) -> np.ndarray:
        """A stored tensor, or one that the onnx package can compute from stored ones."""
        values: dict[str, Any] = {}
        for needed in self._ancestors(name):
            source = self._sources[needed]
            if (tensor := _tensor_in(source)) is not None:
                values[needed] = read_tensor(tensor, self.path)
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

    def _computed(self, node: Any, values: dict[str, Any]) -> dict[str, Any]:
        from onnx.reference import ReferenceEvaluator

        outputs = [name for name in node.output if name]
        for name in outputs:
            size = math.prod(axis for axis in self.dimensions(name) if isinstance(axis, int))
            memory.require_host(f"tensor {name!r} of {self.path}", 8 * size)
        feeds = {name: values[name] for name in node.input if name}
        untyped = onnx.helper.make_empty_tensor_value_info
        graph = onnx.helper.make_graph([node], "step", [*map(untyped, feeds)], [*map(untyped, outputs)])
        is_quantizing = (node.domain, node.op_type) in _QUANTIZING
        opsets = {"": onnx.defs.onnx_opset_version()} if is_quantizing else self.opsets
        if is_quantizing or node.domain in STANDARD_DOMAINS:
            graph.node[0].domain = ""
        try:
            return dict(zip(outputs, ReferenceEvaluator(graph, opsets).run(None, feeds), strict=True))
        except Exception as error:  # Each operator raises what its NumPy code happens to.
            raise NotConstant(f"onnx cannot evaluate its {node.op_type} node: {one_line(error)}") from None


def subgraphs(node: Any) -> list[tuple[str, Any]]:
    """(attribute name, graph)"""
    return [(a.name, graph) for a in node.attribute for graph in ([a.g] if a.HasField("g") else a.graphs)]


def _tensor_in(source: Any) -> Any:
    """The stored tensor that `source` is, or that it holds as a Constant node; else None."""
    if not isinstance(source, onnx.NodeProto):
        return source
    held = [
        a for a in source.attribute if source.op_type == "Constant" and a.name in ("value", "sparse_value")
    ]
    return onnx.helper.get_attribute_value(held[0]) if held else None
