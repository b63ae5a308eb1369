"""The GRU: update and reset gates, and the candidate n."""

from rnnverify.activations import Activation
from rnnverify.cells.description import CANDIDATE, GATE, Cell, Columns, Pin

GRU = Cell(
    name="gru",
    family="gru",
    gates="zrn",
    roles=(GATE, GATE, CANDIDATE),
    activations=(Activation("Sigmoid"), Activation("Tanh")),
    columns=(Columns("hidden", "recurrent_term"),),
    gate_orders={"torch": "rzn"},
    variants=("linear_before_reset",),
    stages={"reserve": (*"zr", "recurrent_term", "n", "hidden"), "workspace": ("hidden", *"nzr")},
    rewrites_buffers=True,
    pins=(Pin("r", 0, 1, least_units=1), Pin("n", 1, 1), Pin("z", -1, -1)),
    remembering={"z": 1},
    passing=(-1, 1, 1),
)
