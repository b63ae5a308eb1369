"""The recurrent nodes of a model file."""

import contextlib
import math
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from rnnverify.onnx.constants import Scope, subgraphs
from rnnverify.onnx.functions import inline_functions
from rnnverify.onnx.model_node import ModelNode
from rnnverify.onnx.schema import OPERATORS
from rnnverify.onnx.stored import onnx
from rnnverify.support import memory

# Other domains' relatives, such as onnxruntime's AttnLSTM, must not go unmentioned.
_RECURRENT = re.compile("|".join(OPERATORS))
_MAX_BYTES = 2**31
_MOST_IN_A_SHAPE = 64
_WRAP = "call the runtime from a function of your own with rv.candidate, and run rnnverify check on that"
# FlatBuffers files, by the identifier in their second four bytes.
_OTHER_FORMATS = {
    b"TFL3": f"is a LiteRT (.tflite) model, and only ONNX models are read. To check LiteRT, {_WRAP}",
    b"ORTM": "is in onnxruntime's own format (.ort). Give the .onnx file that it was made from",
}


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
        raise ValueError(
            f"{path} has no RNN, GRU or LSTM node. A cell that was unrolled into plain operators, such as "
            "MatMul and Tanh, cannot be checked from the file. Export it again so that the node stays (in "
            f"torch: nn.RNN, nn.GRU or nn.LSTM, with dynamo=False), or {_WRAP}"
        )
    return nodes


def _load(path: Path) -> Any:
    from google.protobuf.message import DecodeError

    with path.open("rb") as file:
        if advice := _OTHER_FORMATS.get(file.peek(8)[4:8]):
            raise ValueError(f"{path} {advice}")
        size = path.stat().st_size
        if size >= _MAX_BYTES:
            raise ValueError(f"{path} is not an ONNX model: it has {size:,} bytes; the format ends at 2 GiB")
        memory.require_host(f"reading {path}", 5 * size)
        try:
            model = onnx.load(file, "protobuf", load_external_data=False)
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
