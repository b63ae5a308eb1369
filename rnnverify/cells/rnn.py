"""The plain RNN, with tanh or relu. Its one gate is its output."""

from dataclasses import replace

from rnnverify.activations import Activation
from rnnverify.cells.description import GATE, Cell, Pin

TANH = Cell(
    name="tanh",
    family="rnn",
    gates="h",
    roles=(GATE,),
    activations=(Activation("Tanh"),),
    stages={"reserve": ("h",), "workspace": ("h",)},
    pins=(Pin("h", 0, 1), Pin("h", -1, -1)),
    passing=(1,),
)
RELU = replace(TANH, name="relu", activations=(Activation("Relu"),), is_bounded=False, pins=())
