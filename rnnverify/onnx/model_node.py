"""One recurrent node of a model, as its file has it."""

import contextlib
from dataclasses import dataclass
from typing import Any

import numpy as np

from rnnverify.onnx.constants import STANDARD_DOMAINS, NotConstant, Scope
from rnnverify.onnx.schema import OPERATORS
from rnnverify.onnx.stored import onnx

# onnxruntime's LSTM with 8-bit W and R, which rounds x and h to 8 bits as it runs.
_QUANTIZED_LSTM = "com.microsoft.DynamicQuantizeLSTM"
_QUANTIZATION = ("W_scale", "W_zero_point", "R_scale", "R_zero_point")
_RANKS = {"X": 3, "sequence_lens": 1, "initial_h": 3, "initial_c": 3, "Y": 4, "Y_h": 3, "Y_c": 3}
# From this version of the file format on, a stored tensor need not also be an input.
_LEAST_IR_VERSION = 4


@dataclass(frozen=True)
class ModelNode:
    """`name` is the node's, or else its first output's, after those of the nodes whose subgraphs hold it.

    A role is the operator's name for an input or output, such as W or Y_h.
    """

    name: str
    proto: Any
    scope: Scope

    @property
    def op_type(self) -> str:
        node = self.proto
        return node.op_type if node.domain in STANDARD_DOMAINS else f"{node.domain}.{node.op_type}"

    @property
    def is_quantized(self) -> bool:
        return self.op_type == _QUANTIZED_LSTM

    @property
    def operator(self) -> str:
        """The operator that the node computes, which for a quantized LSTM is LSTM."""
        return "LSTM" if self.is_quantized else self.op_type

    @property
    def opset(self) -> int:
        """The file's version of ONNX's own operators."""
        return self.scope.opsets.get("", 1)

    @property
    def attributes(self) -> dict[str, Any]:
        return {a.name: onnx.helper.get_attribute_value(a) for a in self.proto.attribute}

    @property
    def inputs(self) -> dict[str, str]:
        """The graph's name for each role that is given."""
        return _named(self._input_roles, self.proto.input)

    @property
    def outputs(self) -> dict[str, str]:
        return _named(OPERATORS[self.operator].outputs, self.proto.output)

    @property
    def _input_roles(self) -> tuple[str, ...]:
        return OPERATORS[self.operator].inputs + (_QUANTIZATION if self.is_quantized else ())

    def dimensions(self, role: str) -> tuple[int | str | None, ...]:
        """Of X, the lengths, a state or an output: each a size, the file's symbol for one, or None."""
        return self.scope.dimensions((self.inputs | self.outputs)[role]) or (None,) * _RANKS[role]

    def constant(self, role: str) -> np.ndarray:
        """The value of an input, as `operator` takes it: quantized weights come in floating point."""
        return self._dequantized(role) if self.is_quantized and role in ("W", "R") else self._as_given(role)

    def _as_given(self, role: str) -> np.ndarray:
        if role not in self.inputs:
            raise NotConstant(f"the node is invalid: it lacks {role}")
        try:
            return self.scope.constant(self.inputs[role])
        except NotConstant as reason:
            raise NotConstant(f"{role} is not known from the file: {reason}") from None

    def _dequantized(self, role: str) -> np.ndarray:
        """The matrices are stored transposed. A scale and a zero point serve a direction, or one column."""
        whole, scale, zero = (self._as_given(f"{role}{part}") for part in ("", "_scale", "_zero_point"))
        if whole.ndim != 3 or whole.dtype not in (np.int8, np.uint8):
            raise NotConstant(f"the node is invalid: {role} must have three axes of 8-bit integers")
        directions, _, columns = whole.shape
        if not {scale.shape, zero.shape} <= {(directions,), (directions, columns)}:
            raise NotConstant(
                f"the node is invalid: the scale and zero point of {role} must have shape ({directions},) "
                f"or ({directions}, {columns}); got {scale.shape} and {zero.shape}"
            )
        scale, zero = (array.reshape(directions, -1, 1) for array in (scale, zero))
        return (whole.transpose(0, 2, 1).astype(np.float32) - zero) * scale

    def as_written(self) -> Any:
        """An `onnx.ModelProto` of this node alone, with the file's attributes, opsets and symbolic sizes.

        Its tensors are named by their roles. Those that the file fixes are stored, and the rest are inputs.
        """
        helper, stored = onnx.helper, {}
        for role in self.inputs:
            with contextlib.suppress(*([NotConstant] if role in _RANKS else [])):
                stored[role] = self._as_given(role)
        real = stored["W_scale" if self.is_quantized else "W"].dtype

        def declared(role: str) -> Any:
            dtype = np.dtype(np.int32) if role == "sequence_lens" else real
            return helper.make_tensor_value_info(
                role, helper.np_dtype_to_tensor_dtype(dtype), self.dimensions(role)
            )

        node = helper.make_node(
            self.proto.op_type,
            _roles_of(self._input_roles, self.proto.input),
            _roles_of(OPERATORS[self.operator].outputs, self.proto.output),
            domain=None if self.proto.domain in STANDARD_DOMAINS else self.proto.domain,
        )
        node.attribute.extend(self.proto.attribute)
        graph = helper.make_graph(
            [node],
            "rnnverify",
            [declared(role) for role in self.inputs if role not in stored],
            [declared(role) for role in self.outputs],
            [onnx.numpy_helper.from_array(array, role) for role, array in stored.items()],
        )
        opsets = [
            helper.make_opsetid(name, self.scope.opsets.get(name, 1)) for name in sorted({"", node.domain})
        ]
        version = max(self.scope.model.ir_version, _LEAST_IR_VERSION)
        return helper.make_model(graph, opset_imports=opsets, ir_version=version)


def _named(roles: tuple[str, ...], names: Any) -> dict[str, str]:
    return {role: name for role, name in zip(roles, names, strict=False) if name}


def _roles_of(roles: tuple[str, ...], names: Any) -> list[str]:
    return [role if name else "" for role, name in zip(roles, names, strict=False)]
