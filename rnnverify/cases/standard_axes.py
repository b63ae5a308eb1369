"""The values that the default grid gives each axis. The first of each is the plainest."""

from typing import Any

from rnnverify.activations import Activation
from rnnverify.cases.axes import AXES, DATA, INPUTS, STATE_FLAGS
from rnnverify.cases.axis import Rule
from rnnverify.cases.combining import STATE_RULES
from rnnverify.cases.common import EARLIER_CALLS, GRADIENT_SCALES
from rnnverify.cases.crossing import Row
from rnnverify.cases.onnx_grids import CLIP, activation_lists
from rnnverify.cases.views import KINDS, kind_of_view
from rnnverify.cells import CELLS, STATE_OF, cells_with
from rnnverify.engine.passes import BACKWARD_WEIGHTS, FORWARD, PASSES
from rnnverify.network import VARIANTS

# Libraries choose kernels by size. Each power of two has a neighbour that is no multiple of anything.
SIZES = {
    "input_size": (1, 7, 16, 32, 65, 128, 256, 257, 1024, 1025),
    "hidden_size": (1, 7, 16, 21, 32, 33, 40, 48, 64, 65, 96, 128, 129, 256, 257, 512, 1024, 1025),
    "batch": (1, 3, 8, 17, 32, 33, 64, 65, 128, 256, 257, 1025),
    "steps": (1, 5, 12, 17, 32, 65, 128, 256, 257, 1025),
}
# In the order of `SIZES`. The first is odd all through, and the second aligned.
SMALL_SHAPES = ((7, 21, 3, 5), (16, 16, 8, 12), (1, 7, 3, 12), (7, 7, 8, 5))
# The classes in which each size meets each other: one of these four, which keep a case cheap, and the rest.
LEAST_SHAPE = (7, 7, 3, 2)
PAIRED_SIZES = (1, 32, 65, 256, 1025)
REAL_SHAPES = ((64, 64, 16, 32), (128, 128, 32, 17), (256, 256, 64, 5))
# Libraries have a tile for each of these widths, and a batch may fill several.
TILED_UNITS, TILED_BATCHES = (24, 40, 48, 80, 96), (32, 65)
# Each with the size that it is there for.
THIN_SHAPES = (("batch", (2, 3, 65540, 2)), ("batch", (2, 3, 258, 257)), ("steps", (2, 3, 3, 65540)))

_BOTH = (False, True)
_BOUNDED = (
    Activation("HardSigmoid", 0.3125, 0.4375),
    Activation("Softsign"),
    Activation("ScaledTanh", 0.875, 1.25),
)
_ROLE_COUNTS = sorted({len(cell.activations) for cell in CELLS.values()})
# The options that shape the computation. Every three of them meet.
_STRUCTURE: dict[str, tuple[Any, ...]] = {
    "cell": tuple(sorted(CELLS, key=lambda name: (-len(CELLS[name].gates), not CELLS[name].is_bounded))),
    "num_layers": (1, 2, 3),
    "bidirectional": _BOTH,
    "bias": (True, False),
    "training": (True, False),
    "layout": ("seq_major", "packed", "batch_major"),
    "skip_input": _BOTH,
    "dropout": (0.0, 0.25),
    **dict.fromkeys(STATE_FLAGS, (True, False)),
    "lengths": (None, "short", "zero", "unsorted", "ragged"),
}
STRUCTURE = tuple(_STRUCTURE)
# Every size meets each of these.
CROSSED = _STRUCTURE | {
    "data": tuple(kind for kind in DATA if kind != "miopen"),
    "gradient_scale": (1.0, *GRADIENT_SCALES),
    "strided": (False, True, *KINDS),
    "calls": (1, 3),
    "earlier": (None, *EARLIER_CALLS),
    "states_5d": _BOTH,
    "reverse": _BOTH,
    "clip": (None, CLIP),
    "peepholes": _BOTH,
    "input_forget": _BOTH,
    "linear_before_reset": (True, False),
    "proj_size": (0, 4),
    "activations": (None, *(_BOUNDED[count == 1 :][:count] for count in _ROLE_COUNTS)),
}
# These only run alone, in each cell.
FURTHER: dict[str, tuple[Any, ...]] = {
    "num_layers": (4, 5, 9),
    "dropout": (0.1, 0.5, 0.9, 1.0),
    "dropout_seed": (1, 2**32 + 5, 2**64 - 1),
    "lengths": ("full", "empty"),
    "passes": tuple(PASSES)[:-1],
    "absent": (("y",),),
    "zeros": INPUTS,
    "strided": tuple(view for view in AXES["strided"].spelling if "_" in str(view)),
    "proj_size": (1, 16),
    "activations": tuple(each for count in _ROLE_COUNTS for each in activation_lists(count)),
}
# The options that a case's cost depends on.
COSTLY = ("cell", "num_layers", "bidirectional", "training", "skip_input", "calls", "earlier")


def _is_given(name: str, cell: str, training: bool, passes: str) -> bool:
    has_state = name not in STATE_OF or STATE_OF[name] in CELLS[cell].states
    return has_state and (name[0] != "d" or (training and passes != FORWARD))


def _view_is_given(strided: bool | str, *mode: Any) -> bool:
    return not strided or any(kind_of_view(strided, name) and _is_given(name, *mode) for name in INPUTS)


_MODE = ("cell", "training", "passes")
# What an option needs in order to have an effect.
EFFECT_RULES: tuple[Rule, ...] = (
    *STATE_RULES.values(),
    (("dropout", "num_layers"), lambda rate, layers: not rate or layers > 1),
    (("dropout_seed", "dropout"), lambda seed, rate: not seed or rate > 0),
    (("passes", "training"), lambda passes, training: training or passes == BACKWARD_WEIGHTS),
    (("gradient_scale", *_MODE), lambda scale, *mode: scale == 1 or _is_given("dy", *mode)),
    (("data", *_MODE), lambda data, *mode: data != "final" or _is_given("dy", *mode)),
    (("zeros", *_MODE), lambda name, *mode: not name or _is_given(name, *mode)),
    (("strided", *_MODE), _view_is_given),
    # These kinds differ from one sequence to the next.
    (
        ("strided", "data"),
        lambda view, data: view != "broadcast" or data not in ("swing", "zero_frames", "nan"),
    ),
    (("absent", "hy"), lambda absent, final: "y" not in absent or final),
)


def shown_by(row: Row, plain: Row) -> list[tuple[str, Any]]:
    """A value counts where every output is checked: in a cell that has the option, in the plain mode, and on
    data that hides no fault."""
    if row["training"] != plain["training"]:
        return [("training", row["training"])]
    if row["data"] in ("nan", "final") and row["data"] != plain["data"]:
        return [("data", row["data"])]
    cell = CELLS[row["cell"]]
    lacked = {name for name in STATE_FLAGS if STATE_OF[name] not in cell.states}
    lacked |= {name for name in VARIANTS if cell.name not in cells_with(name)}
    return [item for item in row.items() if item[0] not in lacked]
