"""The descriptor of a stacked recurrent network, and its validation."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, MISSING, dataclass, fields
from functools import cached_property
from typing import Any

from rnnverify.activations import Activation
from rnnverify.cells import CELLS, Cell, cells_with
from rnnverify.cells.description import CELL_STATE
from rnnverify.conventions import CONVENTIONS, Convention
from rnnverify.support import checks

MAX_LAYERS = 1024
_FLAGS = (
    "bidirectional",
    "bias",
    "skip_input",
    "reverse",
    "peepholes",
    "input_forget",
    "linear_before_reset",
)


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
        values.update(
            cell=checks.choice("cell", self.cell, CELLS),
            input_size=checks.integer("input_size", self.input_size, 1),
            hidden_size=checks.integer("hidden_size", self.hidden_size, 1, 2**26),
            num_layers=checks.integer("num_layers", self.num_layers, 1, MAX_LAYERS),
            dropout=checks.real("dropout", self.dropout, 0, 1),
            dropout_seed=checks.integer("dropout_seed", self.dropout_seed, 0, 2**64 - 1),
            dropout_states=checks.integer("dropout_states", self.dropout_states, 1),
            convention=checks.choice("convention", self.convention, CONVENTIONS),
            proj_size=checks.integer("proj_size", self.proj_size, 0),
        )
        for name in _FLAGS:
            if type(values[name]) is not bool:
                values[name] = checks.flag(name, values[name])
        values.update(clip=self._checked_clip(), activations=self._checked_activations())
        self._check_combination()

    def _checked_clip(self) -> float | None:
        if self.clip is None:
            return None
        clip = checks.real("clip", self.clip)
        if clip < 0 or (clip == 0 and self.rules.clips_gates):
            raise ValueError(f"clip must be greater than 0, or None for no clip; got {self.clip}")
        return clip

    def _checked_activations(self) -> tuple[Activation, ...] | None:
        """One list for each direction, or None for the cell's own, so that equal networks compare equal."""
        if self.activations is None:
            return None
        if not isinstance(self.activations, list | tuple):
            raise TypeError(f"activations must be a list of names or Activations; got {self.activations!r}")
        defaults = self.kind.activations
        given = tuple(
            (item if isinstance(item, Activation) else Activation(item)).with_defaults(self.rules)
            for item in self.activations
        )
        if len(given) == len(defaults):
            given *= self.directions
        if len(given) != len(defaults) * self.directions:
            raise ValueError(
                f"activations must list {len(defaults)} for each direction of cell {self.cell!r}; "
                f"got {len(given)}"
            )
        return None if given == defaults * self.directions else given

    def _check_combination(self) -> None:
        if self.skip_input and self.input_size != self.hidden_size:
            raise ValueError(
                "skip_input needs input_size equal to hidden_size; "
                f"got {self.input_size} and {self.hidden_size}"
            )
        if self.reverse and self.bidirectional:
            raise ValueError("reverse runs the reverse direction alone, so it needs bidirectional=False")
        for name in VARIANTS:
            if (value := getattr(self, name)) != DEFAULTS[name] and self.cell not in (
                cells := cells_with(name)
            ):
                option = name if value else f"{name}={value}"
                raise ValueError(f"{option} needs cell {' or '.join(map(repr, cells))}; got {self.cell!r}")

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
        sizes = (self.input_size, self.hidden_size, self.num_layers, self.dropout, self.dropout_seed)
        return hash((list(CELLS).index(self.cell), *sizes, *(getattr(self, name) for name in _FLAGS)))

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
