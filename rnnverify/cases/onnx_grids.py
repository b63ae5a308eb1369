"""The grids of ONNX's options. The configurations of `migraphx` are in `migraphx_configurations`."""

from typing import Any

from rnnverify.activations import Activation
from rnnverify.arithmetic import DTYPES
from rnnverify.cases.axis import Rule
from rnnverify.cases.combining import Part
from rnnverify.cases.migraphx_configurations import CONFIGURATIONS, SIZES, Configuration
from rnnverify.cases.stock import BOTH
from rnnverify.cells import CELLS
from rnnverify.cells.description import CELL_STATE
from rnnverify.onnx import schema
from rnnverify.onnx.activation_lists import read_activations

# Bounded and unbounded functions take turns, which keeps a cell of neighbours in range in the half types.
# LeakyRelu and Elu follow signed functions, or c would never reach their negative side.
# Every parameter differs from its default and is exact in every type.
_FUNCTIONS = (
    Activation("Sigmoid"),
    Activation("Relu"),
    Activation("Tanh"),
    Activation("LeakyRelu", 0.25),
    Activation("HardSigmoid", 0.3125, 0.4375),
    Activation("Softplus"),
    Activation("Softsign"),
    Activation("Elu", 0.75),
    Activation("Affine", 0.375, 0.25),
    Activation("ScaledTanh", 0.875, 1.25),
    Activation("ThresholdedRelu", 0.125),
)
_WITH_DEFAULTS = tuple(map(Activation, ("HardSigmoid", "LeakyRelu", "Elu", "ThresholdedRelu")))
# Binds on about half of the pre-activations.
CLIP = 0.625
_SHARED: dict[str, Any] = {
    "input_size": 4,
    "hidden_size": 7,
    "batch": 5,
    "steps": 3,  # Under an unbounded gate the state can square at each step.
    "seed": 2,  # With this data every option shows in the results of every case that has it.
    "dtype": tuple(DTYPES),
    "training": BOTH,
    "layout": schema.LAYOUTS,
    "bidirectional": BOTH,
    "reverse": BOTH,
    "lengths": [None, "unsorted", "zero"],
    "bias": BOTH,
    "clip": (None, CLIP),
    "hx": BOTH,
}
_OWN: dict[str, dict[str, Any]] = {
    "tanh": {},
    "gru": {"linear_before_reset": BOTH},
    "lstm": {"peepholes": BOTH, "input_forget": BOTH, "cx": BOTH, "cy": BOTH},
}
_OUTPUTS: dict[str, Any] = {"absent": [(), ("y",)], "hy": BOTH}


def _wants_an_output(cell: str, absent: Any, hy: bool, cy: bool) -> bool:
    return "y" not in absent or hy or (cy and CELL_STATE in CELLS[cell].states)


_RULES: tuple[Rule, ...] = ((("cell", "absent", "hy", "cy"), _wants_an_output),)


def activation_lists(length: int) -> list[tuple[Activation, ...]]:
    """Each function once at each place."""
    return [(_FUNCTIONS * 2)[start : start + length] for start in range(len(_FUNCTIONS))]


def onnx() -> list[Part]:
    """Every three-way combination of each operator's options, and the same options with projections."""
    return [part for cell in _OWN for part in _operator(cell)] + [_projections()]


def _operator(cell: str) -> list[Part]:
    defaults = CELLS[cell].activations
    options = {"cell": cell} | _SHARED | _OWN[cell]
    lists = [None, *(functions for functions in activation_lists(len(defaults)) if functions != defaults)]
    whole = options | _OUTPUTS | {"activations": lists}
    place = min(1, len(defaults) - 1)  # Not a gate's, which a threshold of 1 would keep shut.
    default_parameters = [(*defaults[:place], each, *defaults[place + 1 :]) for each in _WITH_DEFAULTS]
    return [
        Part.of(3, _RULES, **whole),
        # The forward direction is a value of two axes, so the part above misses some of its triples.
        Part.of(2, _RULES, **whole | {"bidirectional": False, "reverse": False}),
        # Functions that differ between the directions, in batches where no sequence reaches the last step.
        Part.of(
            1,
            (),
            **options | {"bidirectional": True, "reverse": False, "lengths": "short"},
            activations=activation_lists(2 * len(defaults)),
        ),
        # In float32 alone: ONNX does not say whether a default such as 0.01 is rounded to it.
        Part.of(1, (), **options | {"dtype": "float32", "clip": None}, activations=default_parameters),
    ]


def _projections() -> Part:
    options = _SHARED | _OWN["lstm"] | {"layout": (*schema.LAYOUTS, "packed"), "hy": BOTH}
    return Part.of(2, (), cell="lstm", proj_size=(1, 6), num_layers=(1, 2), **options)


def migraphx() -> list[Part]:
    """Some of MIGraphX's configurations are equal, so each has a seed of its own."""
    return [_as_written(configuration, seed) for seed, configuration in enumerate(CONFIGURATIONS)]


def _as_written(configuration: Configuration, seed: int) -> Part:
    op_type, steps, batch, direction, activations, inputs, outputs, lengths = configuration
    cell, names, arguments = schema.OPERATORS[op_type].cell, activations.split(), inputs.split()
    directions = 1 + (direction == "bidirectional")
    present = {*arguments, *outputs.split()}
    return Part.of(
        None,
        (),
        cell=cell,
        **SIZES[op_type],
        steps=steps,
        batch=batch,
        lengths=lengths,
        bidirectional=directions == 2,
        reverse=direction == "reverse",
        bias="B" in present,
        peepholes="P" in present,
        linear_before_reset="linear_before_reset" not in CELLS[cell].variants,
        activations=read_activations({"activations": names}, cell, directions, "migraphx"),
        listed_activations=len(names),
        placeholders=len(arguments) - len(inputs.rstrip("_ ").split()),
        absent=[[ours for name, ours in (schema.STATES | schema.OUTPUTS).items() if name not in present]],
        convention="migraphx",
        training=False,
        seed=seed,
    )
