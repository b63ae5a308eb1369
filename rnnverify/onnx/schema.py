"""The names of the three operators' inputs, outputs and attributes, and the axes of their tensors."""

from typing import Any, NamedTuple

from rnnverify.cells import CELLS
from rnnverify.network import Network


class Operator(NamedTuple):
    cell: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    attributes: tuple[str, ...]


_INPUTS = ("X", "W", "R", "B", "sequence_lens", "initial_h")
_ATTRIBUTES = (
    "hidden_size",
    "direction",
    "layout",
    "clip",
    "activations",
    "activation_alpha",
    "activation_beta",
    "output_sequence",  # Before opset 7. It only said whether Y may be left out.
)
OPERATORS = {
    "RNN": Operator("tanh", _INPUTS, ("Y", "Y_h"), _ATTRIBUTES),
    "GRU": Operator("gru", _INPUTS, ("Y", "Y_h"), (*_ATTRIBUTES, "linear_before_reset")),
    "LSTM": Operator(
        "lstm", (*_INPUTS, "initial_c", "P"), ("Y", "Y_h", "Y_c"), (*_ATTRIBUTES, "input_forget")
    ),
}
WEIGHTS = ("W", "R", "B", "P")
# Our names for ONNX's states and outputs.
STATES = {"initial_h": "hx", "initial_c": "cx"}
OUTPUTS = {"Y": "y", "Y_h": "hy", "Y_c": "cy"}
# In the order of the layout attribute's values.
LAYOUTS = ("seq_major", "batch_major")


def op_type_of(network: Network) -> str:
    return next(
        name for name, operator in OPERATORS.items() if CELLS[operator.cell].family == network.kind.family
    )


def state_axes(layout: str) -> tuple[int, ...]:
    """The transposition between our states and ONNX's, either way."""
    return (1, 0, 2) if layout == "batch_major" else (0, 1, 2)


def y_axes(layout: str) -> tuple[int, ...]:
    """The transposition between our y, with its last axis split by direction, and ONNX's Y, either way."""
    return (0, 1, 2, 3) if layout == "batch_major" else (0, 2, 1, 3)


def tensor_shape(name: str, network: Network, steps: Any, batch: Any, layout: str) -> tuple[Any, ...]:
    """The shape of any input or output but the weights. `steps` and `batch` may be symbols."""
    directions, units = network.directions, network.hidden_size
    if name == "sequence_lens":
        return (batch,)
    if name == "X":
        return (*((batch, steps) if layout == "batch_major" else (steps, batch)), network.input_size)
    if layout == "batch_major":
        return (batch, steps, directions, units) if name == "Y" else (batch, directions, units)
    return (steps, directions, batch, units) if name == "Y" else (directions, batch, units)
