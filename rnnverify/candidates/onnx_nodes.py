"""Cases as ONNX nodes."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import numpy as np

from rnnverify.candidates.declaration import Declaration
from rnnverify.candidates.protocol import Unsupported
from rnnverify.candidates.results import Mismatch
from rnnverify.cases.case import Case
from rnnverify.cases.data import Inputs
from rnnverify.cases.parsing import as_case
from rnnverify.layouts import to_onnx
from rnnverify.network import VARIANTS
from rnnverify.onnx import schema
from rnnverify.onnx.attributes import write_attributes
from rnnverify.support import checks
from rnnverify.support.arrays import to_numpy

# The first opsets with the layout attribute and with bfloat16.
_OPSET, _BFLOAT16_OPSET = 14, 22
ANY_NODE: dict[str, Any] = {
    "layouts": schema.LAYOUTS,
    "empty_sequences": True,
    "dropout": False,
    "states_5d": False,
    "variants": tuple(name for name in VARIANTS if name != "proj_size"),
    "forward_only": True,
    "convention": "standard",
    "weights": "onnx",
}
EXPRESSIBLE = Declaration(**ANY_NODE)
_WRITTEN: ContextVar[Any] = ContextVar("written", default=None)


@contextmanager
def nodes_as_written(model: Any) -> Iterator[None]:
    """Meanwhile `onnx_node` stands for this model of one node, so that any candidate which asks for a
    case's model gets the file's own attributes, opset and symbols. See `ModelNode.as_written`."""
    token = _WRITTEN.set(model)
    try:
        yield
    finally:
        _WRITTEN.reset(token)


@dataclass(frozen=True, eq=False)
class Node:
    """A case as an ONNX node. `inputs` and `outputs` are positional, with "" for each one left out;
    `tensors` holds the inputs' arrays by name. `written` is the node as a model's file has it, if it is from
    one."""

    case: Case
    op_type: str
    attributes: dict[str, Any]
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    tensors: dict[str, np.ndarray]
    written: Any = None

    def feeds(self, constant_weights: bool = True) -> dict[str, np.ndarray]:
        """The inputs of `model(constant_weights)`, in its order."""
        stored = self._stored()
        names = self.inputs if self.written is None else self.written.graph.node[0].input
        return {
            name: (self.tensors | stored)[name]
            for name in names
            if name and (name not in stored or (name in schema.WEIGHTS and not constant_weights))
        }

    def model(self, constant_weights: bool = True) -> Any:
        """An `onnx.ModelProto` of this node alone. Its weights are initializers, or else graph inputs."""
        onnx = checks.import_extra("onnx", "onnx")
        helper, feeds, written = onnx.helper, self.feeds(constant_weights), self.written

        def declared(name: str, dtype: np.dtype) -> Any:
            shape = feeds[name].shape if name in schema.WEIGHTS else self._declared_shape(name)
            return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(dtype), shape)

        own = helper.make_node(self.op_type, self.inputs, self.outputs, **self.attributes)
        graph = helper.make_graph(
            [own] if written is None else written.graph.node,
            "rnnverify",
            [declared(name, array.dtype) for name, array in feeds.items()],
            [declared(name, self.tensors["X"].dtype) for name in self.outputs if name],
        )
        if written is None:
            opset = _BFLOAT16_OPSET if self.case.dtype == "bfloat16" else _OPSET
            model = helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", opset)])
        else:
            model = helper.make_model(
                graph, opset_imports=written.opset_import, ir_version=written.ir_version
            )
        for name, array in self._stored().items():  # Last, because each helper above would copy them.
            if name not in feeds:
                model.graph.initializer.add().CopyFrom(onnx.numpy_helper.from_array(array, name))
        return model

    def result(self, outputs: Sequence[Any] | Mapping[str, Any]) -> dict[str, Any]:
        """What a candidate returns, from the named outputs in order, or from Y, Y_h and Y_c by name."""
        names = [name for name in self.outputs if name]
        if isinstance(outputs, Mapping):
            return {
                schema.OUTPUTS[name]: self._ours(name, outputs[name]) for name in names if name in outputs
            }
        outputs = (
            list(outputs) if hasattr(outputs, "__len__") and not hasattr(outputs, "shape") else [outputs]
        )
        if len(outputs) == len(names):
            return self.result(dict(zip(names, outputs, strict=True)))
        message = (
            f"the node has the outputs {', '.join(names)}, but the runtime gave a list of {len(outputs)}"
        )
        return {ours: Mismatch(ours, "missing", message) for ours in map(schema.OUTPUTS.__getitem__, names)}

    def _ours(self, name: str, value: Any) -> np.ndarray | Mismatch | None:
        """An array of the wrong shape is not passed on, since that may happen to be the case's own shape."""
        if value is None:
            return None
        array, ours = to_numpy(name, value), schema.OUTPUTS[name]
        if array.shape != self._shape(name):
            return Mismatch(ours, "shape", f"{name} has shape {array.shape}, not {self._shape(name)}")
        axes = schema.y_axes if name == "Y" else schema.state_axes
        return array.transpose(axes(self.case.layout)).reshape(self.case.shape(ours))

    def _stored(self) -> dict[str, np.ndarray]:
        if self.written is None:
            return {name: array for name, array in self.tensors.items() if name in schema.WEIGHTS}
        read = checks.import_extra("onnx", "onnx").numpy_helper.to_array
        return {tensor.name: read(tensor) for tensor in self.written.graph.initializer}

    def _shape(self, name: str) -> tuple[int, ...]:
        case = self.case
        return schema.tensor_shape(name, case.network, case.steps, case.batch, case.layout)

    def _declared_shape(self, name: str) -> list[int | str | None]:
        """With a symbol, or None, for the batch or the steps where the model leaves them open."""
        case, sizes = self.case, self._shape(name)
        symbols = schema.tensor_shape(name, case.network, "steps", "batch", case.layout)
        if self.written is None:
            return [
                symbol if case.symbolic in (True, symbol) else size
                for size, symbol in zip(sizes, symbols, strict=True)
            ]
        value = next(
            each for each in (*self.written.graph.input, *self.written.graph.output) if each.name == name
        )
        return [
            axis.dim_param or None if isinstance(symbol, str) and not axis.dim_value else size
            for size, symbol, axis in zip(sizes, symbols, value.type.tensor_type.shape.dim, strict=True)
        ]


def onnx_node(case: Case, inputs: Inputs) -> Node:
    """The node that a case stands for, as the case wrote it. Raises `Unsupported` if ONNX has none."""
    case = as_case(case)
    checks.instance("inputs", inputs, Inputs, "an rnnverify.Inputs")
    if reason := EXPRESSIBLE.capabilities.refusal(case):
        raise Unsupported(f"an ONNX node cannot express {reason}")
    network, op_type = case.network, schema.op_type_of(case.network)
    operator = schema.OPERATORS[op_type]
    try:
        attributes = write_attributes(network, case.layout, case.listed_activations)
    except ValueError as error:
        raise Unsupported(str(error)) from error
    if case.dtype == "float64":
        _require_float32_attributes(attributes)

    tensors = {"X": inputs.x, **(inputs.w if isinstance(inputs.w, Mapping) else to_onnx(network, inputs.w))}
    if case.lengths is not None:
        tensors["sequence_lens"] = np.array(case.lengths, np.int32)
    for name, ours in schema.STATES.items():
        if (state := getattr(inputs, ours)) is not None:
            state = state.transpose(schema.state_axes(case.layout))
            tensors[name] = state.astype(inputs.x.dtype, order="K" if case.strided else "C", copy=False)

    names = _positional(operator.inputs, tensors.__contains__) + ("",) * case.placeholders
    if len(names) > len(operator.inputs):
        raise Unsupported(f"{op_type} has no room for {case.placeholders} placeholders after these inputs")
    outputs = _positional(operator.outputs, lambda name: case.has(schema.OUTPUTS[name]))
    return Node(case, op_type, attributes, names, outputs, tensors, _WRITTEN.get())


def _positional(names: tuple[str, ...], is_present: Callable[[str], bool]) -> tuple[str, ...]:
    last = max(index for index, name in enumerate(names) if is_present(name))
    return tuple(name if is_present(name) else "" for name in names[: last + 1])


def _require_float32_attributes(attributes: dict[str, Any]) -> None:
    """ONNX stores them in float32, and that rounding would fail a correct float64 kernel."""
    for name in ("clip", "activation_alpha", "activation_beta"):
        values = np.array(attributes.get(name, ()), np.float64)
        if (values != values.astype(np.float32)).any():
            raise Unsupported(f"an ONNX node cannot hold {name}={attributes[name]} to float64's precision")
