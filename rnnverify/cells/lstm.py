"""The LSTM: input, forget and output gates, and the candidate g."""

from rnnverify.activations import Activation
from rnnverify.cells.description import (
    CANDIDATE,
    CELL_OUTPUT,
    CELL_STATE,
    GATE,
    HIDDEN_STATE,
    Cell,
    Columns,
    Pin,
)

_AFTER_GATES = ("activated_cell", "hidden", "projected")

LSTM = Cell(
    name="lstm",
    family="lstm",
    gates="ifog",
    roles=(GATE, GATE, GATE, CANDIDATE),
    activations=(Activation("Sigmoid"), Activation("Tanh"), Activation("Tanh")),
    states=(HIDDEN_STATE, CELL_STATE),
    columns=(
        Columns("cell", "activated_cell", CELL_OUTPUT),
        Columns("hidden"),
        Columns("projected", width="proj_size"),
    ),
    gate_orders={"torch": "ifgo", "onnx": "iofg"},
    variants=("peepholes", "input_forget", "proj_size"),
    stages={
        "reserve": (*"ifog", "cell", *_AFTER_GATES),
        ("reserve", "peepholes"): (*"ifg", "cell", "o", *_AFTER_GATES),
        "workspace": ("projected", "hidden", "o", "cell", *"ifg"),
    },
    pins=(Pin("i", 0, 1, least_units=1), Pin("f", 0, 1, least_units=1), Pin("g", 0, 1), Pin("o", -1, -1)),
    remembering={"f": 1, "i": -0.5},
    passing=(1, -1, 1, 1),
)
