"""The descriptor of a stacked recurrent network, and its validation."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import KW_ONLY, MISSING, dataclass, fields
from functools import cached_property, partial
from typing import Any

from rnnverify.activations import Activation
from rnnverify.cells import CELLS, Cell, cells_with
from rnnverify.cells.description import CELL_STATE
from rnnverify.conventions import CONVENTIONS, Convention
from rnnverify.support import checks

MAX_LAYERS = 1024


def _checked_activations(name: str, value: Any) -> tuple[Activation, ...] | None:
    if value is None:
        return None
    if not isinstance(value, list | tuple):
        raise TypeError(f"{name} must be a list of names or Activations; got {value!r}")
    return tuple(item if isinstance(item, Activation) else Activation(item) for item in value)


# Each field's check on its own.
CHECKS: dict[str, Callable[[str, Any], Any]] = {
    "cell": partial(checks.choice, options=CELLS),
    "input_size": partial(checks.integer, low=1),
    "hidden_size": partial(checks.integer, low=1, high=2**26),
    "num_layers": partial(checks.integer, low=1, high=MAX_LAYERS),
    "dropout": partial(checks.real, low=0, high=1),
    "dropout_seed": partial(checks.integer, low=0, high=2**64 - 1),
    "dropout_states": partial(checks.integer, low=1),
    "convention": partial(checks.choice, options=CONVENTIONS),
    "activations": _checked_activations,
    "clip": lambda name, value: None if value is None else checks.real(name, value),
    "proj_size": partial(checks.integer, low=0),
}


@dataclass(frozen=True)
class Network:
    """What is computed. The defaults are those of `torch.nn.LSTM`; the last seven fields are variants."""

    cell: str
    _: KW_ONLY
    input_size: int
    hidden_size: int
    num_layers: int = 1
    bidirectional: bool = False
    bias: bool = True
    skip_input: bool = False
    dropout: float = 0.0
    dropout_seed: int = 0
    dropout_states: int = 16384
    convention: str = "standard"
    reverse: bool = False
    activations: Sequence[Activation | str] | None = None
    clip: float | None = None
    peepholes: bool = False
    input_forget: bool = False
    linear_before_reset: bool = True
    proj_size: int = 0

    def __post_init__(self) -> None:
        values = self.__dict__
        for name, value in values.items():
            if value is not DEFAULTS.get(name, MISSING):
                values[name] = check_of(name)(name, value)
        for (names, holds), message in RULES.items():
            if not holds(*(values[name] for name in names)):
                raise ValueError(message(self))
        values["activations"] = self._for_each_direction()

    def _for_each_direction(self) -> tuple[Activation, ...] | None:
        """None for the cell's own activations, so that equal networks compare equal."""
        if self.activations is None:
            return None
        given = tuple(item.with_defaults(self.rules) for item in self.activations)  # type: ignore[union-attr]
        given *= self.directions * len(self.kind.activations) // len(given)
        return None if given == self.kind.activations * self.directions else given

    @property
    def kind(self) -> Cell:
        """The description of the cell."""
        return CELLS[self.cell]

    @property
    def rules(self) -> Convention:
        return CONVENTIONS[self.convention]

    @cached_property
    def directions(self) -> int:
        return 2 if self.bidirectional else 1

    @property
    def gate_names(self) -> tuple[str, ...]:
        return tuple(self.kind.gates)

    @cached_property
    def gates(self) -> int:
        return len(self.kind.gates)

    @cached_property
    def has_cell_state(self) -> bool:
        return CELL_STATE in self.kind.states

    @cached_property
    def output_size(self) -> int:
        """The width of h, and of one direction of y."""
        return self.proj_size or self.hidden_size

    @cached_property
    def output_width(self) -> int:
        """The width of a row of y."""
        return self.directions * self.output_size

    @cached_property
    def variants(self) -> tuple[str, ...]:
        """The options in use that MIOpen's network does not have."""
        return tuple(name for name in VARIANTS if getattr(self, name) != DEFAULTS[name])

    @property
    def rewrites_buffers(self) -> bool:
        return self.kind.rewrites_buffers and self.linear_before_reset

    def state_shapes(self, batch_size: int) -> tuple[tuple[int, int, int], tuple[int, int, int]]:
        count = self.num_layers * self.directions
        return (count, batch_size, self.output_size), (count, batch_size, self.hidden_size)

    def runs_in_reverse(self, direction: int) -> bool:
        return self.reverse or direction == 1

    def activations_of(self, direction: int) -> tuple[Activation, ...]:
        defaults = self.kind.activations
        if self.activations is None:
            return defaults
        return self.activations[direction * len(defaults) :][: len(defaults)]  # type: ignore[return-value]

    def layer_input_size(self, layer: int) -> int:
        """The columns of a layer's input matrix: 0 where skip input removes it."""
        if layer > 0:
            return self.output_width
        return 0 if self.skip_input else self.input_size

    def weight_sections(self) -> Iterator[tuple[str, int, tuple[int, ...]]]:
        """The flat weight vector from start to end, as (kind, layer, row-major shape)."""
        layers = range(self.num_layers)
        units = (self.directions, self.gates, self.hidden_size)
        for layer in layers:
            if self.layer_input_size(layer):
                yield "input_matrix", layer, (*units, self.layer_input_size(layer))
            yield "recurrent_matrix", layer, (*units, self.output_size)
        for layer in layers if self.bias else ():
            yield "input_bias", layer, units
            yield "recurrent_bias", layer, units
        for layer in layers if self.peepholes else ():
            yield "peephole", layer, (self.directions, 3, self.hidden_size)
        for layer in layers if self.proj_size else ():
            yield "projection", layer, (self.directions, 1, self.proj_size, self.hidden_size)

    @cached_property
    def weight_size(self) -> int:
        return sum(math.prod(shape) for _, _, shape in self.weight_sections())

    @cached_property
    def _hash(self) -> int:
        # Of numbers only, so that it still holds in another process, after pickling.
        numbers = (
            value for field in fields(self) if isinstance(value := getattr(self, field.name), int | float)
        )
        return hash((list(CELLS).index(self.cell), *numbers))

    def __hash__(self) -> int:
        return self._hash

    def __repr__(self) -> str:
        values = ((field.name, getattr(self, field.name)) for field in fields(self)[1:])
        changed = (f"{name}={value!r}" for name, value in values if value != DEFAULTS.get(name, MISSING))
        return f"Network({self.cell!r}, {', '.join(changed)})"


def checked_network(network: Any) -> Network:
    return checks.instance("network", network, Network, "an rnnverify.Network")


DEFAULTS: dict[str, Any] = {f.name: f.default for f in fields(Network) if f.default is not MISSING}
VARIANTS = ("reverse", "activations", "clip", "peepholes", "input_forget", "linear_before_reset", "proj_size")


def check_of(field: str) -> Callable[[str, Any], Any]:
    return checks.flag if isinstance(DEFAULTS.get(field), bool) else CHECKS[field]


def _activations_fit(activations: Any, cell: str, bidirectional: bool) -> bool:
    roles = len(CELLS[cell].activations)
    return activations is None or len(activations) in (roles, roles * (1 + bidirectional))


def _cell_has(variant: str, value: Any, cell: str) -> bool:
    return value == DEFAULTS[variant] or cell in cells_with(variant)


def _needs_cell(variant: str, network: Network) -> str:
    option = variant if getattr(network, variant) else f"{variant}=False"
    return f"{option} needs cell {' or '.join(map(repr, cells_with(variant)))}; got {network.cell!r}"


# The fields that must go together, each with what to say if they do not. Grids keep to the same rules.
RULES: dict[tuple[tuple[str, ...], Callable[..., bool]], Callable[[Any], str]] = {
    (("skip_input", "input_size", "hidden_size"), lambda skip, inputs, units: not skip or inputs == units): (
        lambda n: f"skip_input needs input_size equal to hidden_size; got {n.input_size} and {n.hidden_size}"
    ),
    (("reverse", "bidirectional"), lambda reverse, both: not (reverse and both)): (
        lambda n: "reverse runs the reverse direction alone, so it needs bidirectional=False"
    ),
    (("activations", "cell", "bidirectional"), _activations_fit): (
        lambda n: (
            f"activations must list {len(n.kind.activations)} for each direction of cell {n.cell!r}; "
            f"got {len(n.activations)}"
        )
    ),
    # A convention that ignores the clip accepts 0.
    (
        ("clip", "convention"),
        lambda clip, name: clip is None or clip > 0 or (clip == 0 and not CONVENTIONS[name].clips_gates),
    ): (lambda n: f"clip must be greater than 0, or None for no clip; got {n.clip}"),
    **{
        ((variant, "cell"), partial(_cell_has, variant)): partial(_needs_cell, variant)
        for variant in VARIANTS
        if len(cells_with(variant)) < len(CELLS)
    },
}
