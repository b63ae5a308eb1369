"""Cases as ONNX nodes."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from rnnverify.candidates.declaration import Declaration
from rnnverify.candidates.protocol import Unsupported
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


@dataclass(frozen=True, eq=False)
class Node:
    """A case as an ONNX node. `inputs` and `outputs` are positional, with "" for each one left out;
    `tensors` holds the inputs' arrays by name."""

    case: Case
    op_type: str
    attributes: dict[str, Any]
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    tensors: dict[str, np.ndarray]

    def feeds(self, constant_weights: bool = True) -> dict[str, np.ndarray]:
        """The inputs of `model(constant_weights)`, in its order."""
        return {
            name: self.tensors[name]
            for name in self.inputs
            if name and not (constant_weights and name in schema.WEIGHTS)
        }

    def model(self, constant_weights: bool = True) -> Any:
        """An `onnx.ModelProto` of this node alone. Its weights are initializers, or else graph inputs."""
        onnx = checks.import_extra("onnx", "onnx")
        helper, feeds = onnx.helper, self.feeds(constant_weights)

        def declared(name: str, dtype: np.dtype, shape: tuple[int, ...]) -> Any:
            return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(dtype), shape)

        graph = helper.make_graph(
            [helper.make_node(self.op_type, self.inputs, self.outputs, **self.attributes)],
            "rnnverify",
            [declared(name, array.dtype, array.shape) for name, array in feeds.items()],
            [declared(name, self.tensors["X"].dtype, self._shape(name)) for name in self.outputs if name],
        )
        opset = _BFLOAT16_OPSET if self.case.dtype == "bfloat16" else _OPSET
        model = helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", opset)])
        for name, array in self.tensors.items():  # Last, because each helper above would copy them.
            if name not in feeds:
                model.graph.initializer.add().CopyFrom(onnx.numpy_helper.from_array(array, name))
        return model

    def result(self, outputs: Sequence[Any] | Mapping[str, Any]) -> dict[str, np.ndarray]:
        """What a candidate returns, from the named outputs in order, or from Y, Y_h and Y_c by name."""
        names = [name for name in self.outputs if name]
        if not isinstance(outputs, Mapping):
            if len(outputs) != len(names):
                raise ValueError(f"outputs must be the {len(names)} arrays {names}; got {len(outputs)}")
            outputs = dict(zip(names, outputs, strict=True))
        result = {}
        for name in (name for name in names if name in outputs):
            array, ours = to_numpy(name, outputs[name]), schema.OUTPUTS[name]
            if array.shape != self._shape(name):
                raise ValueError(f"{name} must have shape {self._shape(name)}; got {array.shape}")
            axes = schema.y_axes if name == "Y" else schema.state_axes
            result[ours] = array.transpose(axes(self.case.layout)).reshape(self.case.shape(ours))
        return result

    def _shape(self, name: str) -> tuple[int, ...]:
        case = self.case
        return schema.tensor_shape(name, case.network, case.steps, case.batch, case.layout)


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
            tensors[name] = state.transpose(schema.state_axes(case.layout)).astype(inputs.x.dtype, copy=False)

    names = _positional(operator.inputs, tensors.__contains__) + ("",) * case.placeholders
    if len(names) > len(operator.inputs):
        raise Unsupported(f"{op_type} has no room for {case.placeholders} placeholders after these inputs")
    outputs = _positional(operator.outputs, lambda name: case.has(schema.OUTPUTS[name]))
    return Node(case, op_type, attributes, names, outputs, tensors)


def _positional(names: tuple[str, ...], is_present: Callable[[str], bool]) -> tuple[str, ...]:
    last = max(index for index, name in enumerate(names) if is_present(name))
    return tuple(name if is_present(name) else "" for name in names[: last + 1])


def _require_float32_attributes(attributes: dict[str, Any]) -> None:
    """ONNX stores them in float32, and that rounding would fail a correct float64 kernel."""
    for name in ("clip", "activation_alpha", "activation_beta"):
        values = np.array(attributes.get(name, ()), np.float64)
        if (values != values.astype(np.float32)).any():
            raise Unsupported(f"an ONNX node cannot hold {name}={attributes[name]} to float64's precision")
