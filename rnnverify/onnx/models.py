"""The recurrent nodes of a model file."""

import contextlib
import math
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from rnnverify.onnx.constants import NotConstant, Scope, onnx, subgraphs
from rnnverify.onnx.functions import inline_functions
from rnnverify.onnx.schema import OPERATORS
from rnnverify.support import memory

_STANDARD_DOMAINS = ("", "ai.onnx")
# Other domains' relatives, such as onnxruntime's DynamicQuantizeLSTM, must not go unmentioned.
_RECURRENT = re.compile("|".join(OPERATORS))
_MAX_BYTES = 2**31
_MOST_IN_A_SHAPE = 64


@dataclass(frozen=True)
class ModelNode:
    """`name` is the node's, or else its first output's, after those of the nodes whose subgraphs hold it."""

    name: str
    proto: Any
    scope: Scope

    @property
    def op_type(self) -> str:
        node = self.proto
        return node.op_type if node.domain in _STANDARD_DOMAINS else f"{node.domain}.{node.op_type}"

    @property
    def attributes(self) -> dict[str, Any]:
        return {a.name: onnx.helper.get_attribute_value(a) for a in self.proto.attribute}

    @property
    def inputs(self) -> dict[str, str]:
        """The graph's name for each input that is given."""
        return _named(OPERATORS[self.op_type].inputs, self.proto.input)

    @property
    def outputs(self) -> dict[str, str]:
        return _named(OPERATORS[self.op_type].outputs, self.proto.output)

    def constant(self, role: str) -> np.ndarray:
        """The value of an input such as W."""
        try:
            return self.scope.constant(self.inputs[role])
        except NotConstant as reason:
            raise NotConstant(f"{role} is not known from the file: {reason}") from None


def _named(roles: tuple[str, ...], names: Any) -> dict[str, str]:
    return {role: name for role, name in zip(roles, names, strict=False) if name}


def recurrent_nodes(path: str | os.PathLike[str]) -> list[ModelNode]:
    """Those of the main graph, of subgraphs, and of each call of a function. External data is read later,
    and only the tensors that are asked for."""
    path = Path(path)
    model = _load(path)
    weights = _set_weights_aside(model.graph)
    model = inline_functions(model, path)
    # Shapes only choose the sizes that are checked, so a model that defeats inference can do without.
    with contextlib.suppress(onnx.shape_inference.InferenceError, onnx.checker.ValidationError):
        model = onnx.shape_inference.infer_shapes(model, data_prop=True)
    nodes = list(_walk(model.graph, Scope(model.graph, model, path, set_aside=weights), ""))
    if not nodes:
        raise ValueError(f"{path} has no RNN, GRU or LSTM node")
    return nodes


def _load(path: Path) -> Any:
    from google.protobuf.message import DecodeError

    size = path.stat().st_size
    if size >= _MAX_BYTES:
        raise ValueError(f"{path} is not an ONNX model: it has {size:,} bytes, and the format ends at 2 GiB")
    memory.require_host(f"reading {path}", 5 * size)
    try:
        model = onnx.load(path, "protobuf", load_external_data=False)
    except DecodeError:
        raise ValueError(f"{path} is truncated or is not an ONNX model") from None
    # A file that was cut between two fields still parses. Before IR version 3 the opset went unsaid.
    if not model.HasField("graph") or (model.ir_version >= 3 and not model.opset_import):
        raise ValueError(f"{path} is truncated or is not an ONNX model: it lacks a graph or an opset")
    if not model.opset_import:
        model.opset_import.add(version=1)
    return model


def _set_weights_aside(graph: Any) -> dict[str, Any]:
    """Leave only their shapes in the graph: inlining and shape inference each copy a model several times."""
    tensors = [graph.initializer.pop() for _ in range(len(graph.initializer))][::-1]
    weights = {tensor.name: tensor for tensor in tensors if math.prod(tensor.dims) > _MOST_IN_A_SHAPE}
    for tensor in tensors:
        if tensor.name in weights:
            stub = graph.initializer.add(dims=tensor.dims, data_type=tensor.data_type, name=tensor.name)
            stub.data_location = onnx.TensorProto.EXTERNAL
        else:
            graph.initializer.append(tensor)
    return weights


def _walk(graph: Any, scope: Scope, prefix: str) -> Iterator[ModelNode]:
    for node in graph.node:
        # A name that is not UTF-8 arrives as bytes.
        name = f"{prefix}{node.name or next(filter(None, node.output), node.op_type)}"
        if _RECURRENT.search(str(node.op_type)):
            yield ModelNode(name, node, scope)
        for attribute, body in subgraphs(node):
            yield from _walk(body, scope.inner(body), f"{name} > {attribute} > ")
