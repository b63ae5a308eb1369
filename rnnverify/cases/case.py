"""A case: one computation to check, as a value."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, MISSING, dataclass, fields, replace
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any

from rnnverify.arithmetic import dtype_name
from rnnverify.cases import strings
from rnnverify.layouts.sequences import Batch, checked_lengths, shared_batch, state_shapes
from rnnverify.network import Network, checked_network
from rnnverify.support import checks

if TYPE_CHECKING:
    from rnnverify.cases.data import Inputs

PASSES = ("forward", "backward_data", "backward_weights")
DATA = ("normal", "saturating", "final", "miopen")
OUTPUTS = ("y", "hy", "cy", "dx", "dhx", "dcx", "dw")
_ARRAYS = (*OUTPUTS, "x", "w", "hx", "cx", "dy", "dhy", "dcy")
_MAY_BE_ABSENT = ("hx", "cx", "y", "hy", "cy", "dhy", "dcy", "dhx", "dcx")
NETWORK_FIELDS = tuple(field.name for field in fields(Network))
# Cases that share one network object find its cached tables without comparing fields.
_shared_network: Any = lru_cache(maxsize=4096, typed=True)(Network)


@dataclass(frozen=True, repr=False)
class Case:
    """
    lengths: one for each sequence, or None for none given; then `batch` says how many sequences there are.
    absent: states not given (hx, cx, dhy, dcy) or results not wanted (y, hy, cy, dhx, dcx). As in MIOpen, a
        state takes its gradient with it: without hx no dhx is wanted, and without hy no dhy is given.
    passes: the last pass of a training case.
    data: normal; saturating; final (normal, with the loss on the final states only); or miopen (MIOpen's).
    strided: the inputs are views with gaps.
    calls: how often the candidate is called with the same inputs.
    nan_padding: the padding of x and dy holds NaN, not large numbers.
    states_5d: states have two trailing axes of size 1, as PyTorch hands them to MIOpen.
    algorithm: MIOpen's algorithm number, which never changes results.
    listed_activations, placeholders: how an ONNX node is written. It lists this many activations (None: as
        the operator asks) and ends its inputs with this many empty names.
    """

    network: Network
    lengths: Sequence[int] | None = None
    steps: int = None  # type: ignore[assignment]
    layout: str = "seq_major"
    dtype: str = "float32"
    training: bool = True
    _: KW_ONLY
    batch: int = None  # type: ignore[assignment]
    absent: Collection[str] = ()
    passes: str = "backward_weights"
    data: str = "normal"
    seed: int = 0
    strided: bool = False
    calls: int = 1
    nan_padding: bool = False
    states_5d: bool = False
    algorithm: int = 0
    listed_activations: int | None = None
    placeholders: int = 0

    def __post_init__(self) -> None:
        checked_network(self.network)
        values = self.__dict__
        for name in ("training", "strided", "nan_padding", "states_5d"):
            if type(values[name]) is not bool:
                values[name] = checks.flag(name, values[name])
        passes = checks.choice("passes", self.passes, PASSES)
        values.update(
            dtype=dtype_name(self.dtype),
            absent=self._checked_absent(),
            passes=passes if self.training else PASSES[-1],
            data=checks.choice("data", self.data, DATA),
            seed=checks.integer("seed", self.seed, 0, 2**64 - 1),
            calls=checks.integer("calls", self.calls, 1, 1000),
            algorithm=checks.integer("algorithm", self.algorithm, 0, 2),
            placeholders=checks.integer("placeholders", self.placeholders, 0, 5),
        )
        if self.listed_activations is not None:
            values["listed_activations"] = checks.integer(
                "listed_activations", self.listed_activations, 0, 12
            )
        self._settle_lengths()
        if "y" in self.absent and not self.wanted:
            raise ValueError(f"absent must leave something to check; got {self.absent}")

    def _checked_absent(self) -> tuple[str, ...]:
        if type(self.absent) in (tuple, list) and not self.absent:
            return ()
        if not isinstance(self.absent, Collection) or isinstance(self.absent, Mapping):
            raise TypeError(f"absent must be a collection of names; got {self.absent!r}")
        given = [self.absent] if isinstance(self.absent, str) else self.absent
        names = {checks.choice("absent", name, _MAY_BE_ABSENT) for name in given}
        names -= {f"d{name}" for name in names}
        return tuple(
            n for n in _MAY_BE_ABSENT if n in names and (self.network.has_cell_state or "c" not in n)
        )

    def _settle_lengths(self) -> None:
        size = None if self.batch is None else checks.integer("batch", self.batch, 0, strings.MAX_BATCH)
        steps = None if self.steps is None else checks.integer("steps", self.steps, 0)
        if self.lengths is not None:
            lengths = checked_lengths(self.lengths)
            checks.integer("the number of lengths", len(lengths), 0, strings.MAX_BATCH)
            if size not in (None, len(lengths)):
                raise ValueError(f"batch must be {len(lengths)}, the number of lengths; got {size}")
            steps = max(lengths, default=0) if steps is None else steps
        elif steps is None:
            raise ValueError("a case needs lengths, or steps (and batch); got neither")
        else:
            lengths = (steps,) * (1 if size is None else size)
        sequences = shared_batch(lengths, steps, checks.choice("layout", self.layout, strings.LAYOUTS))
        # Packed rows cannot be read without their lengths.
        given = self.lengths is not None or sequences.layout == "packed"
        self.__dict__.update(
            lengths=lengths if given else None, steps=steps, batch=len(lengths), layout=sequences.layout
        )

    @property
    def sequence_lengths(self) -> tuple[int, ...]:
        """The lengths, also where none are given."""
        return (self.steps,) * self.batch if self.lengths is None else tuple(self.lengths)

    @property
    def sequences(self) -> Batch:
        return shared_batch(self.sequence_lengths, self.steps, self.layout)

    @property
    def last_pass(self) -> str:
        return self.passes if self.training else "inference"

    @property
    def has_backward(self) -> bool:
        return self.training and self.passes != "forward"

    @property
    def has_dropout(self) -> bool:
        """Whether anything is dropped."""
        return self.training and self.network.dropout > 0 and self.network.num_layers > 1

    def has(self, name: str) -> bool:
        """Whether a state or its gradient takes part."""
        if "c" in name and not self.network.has_cell_state:
            return False
        return name not in self.absent and (name == "dy" or name.removeprefix("d") not in self.absent)

    @cached_property
    def wanted(self) -> tuple[str, ...]:
        """The outputs that a candidate must return."""
        count = {"backward_data": 6, "backward_weights": 7}.get(self.last_pass, 3)
        return tuple(name for name in OUTPUTS[:count] if self.has(name))

    def shape(self, name: str) -> tuple[int, ...]:
        """The shape of an input or output, or of its gradient."""
        name, network = checks.choice("name", name, _ARRAYS).removeprefix("d"), self.network
        if name in ("x", "y"):
            return self.sequences.shape(network.input_size if name == "x" else network.output_width)
        if name == "w":
            return (network.weight_size,)
        return state_shapes(network, self.batch)[name[0] == "c"] + ((1, 1) if self.states_5d else ())

    def inputs(self) -> "Inputs":
        """The case's data: the same in every process and release."""
        from rnnverify.cases.data import make_inputs

        return make_inputs(self)

    def replace(self, **changes: Any) -> "Case":
        """A copy with other values for fields of the case or of its network."""
        changes = {checks.choice("a field", name, _FIELDS): value for name, value in changes.items()}
        if len(changes) == 1 and "seed" in changes:
            return self._reseeded(checks.integer("seed", changes["seed"], 0, 2**64 - 1))
        of_network = {name: changes.pop(name) for name in NETWORK_FIELDS if name in changes}
        if of_network:
            changes["network"] = replace(self.network, **of_network)
        if changes.get("lengths") is not None:
            changes.setdefault("batch", None)
        return replace(self, **changes)

    def _reseeded(self, seed: int) -> "Case":
        """Large grids are mostly seeds, on which no other field depends. The seed ends the string."""
        case, text = object.__new__(Case), self._text.removesuffix(strings.format_seed(self.seed))
        case.__dict__.update(self.__dict__, seed=seed, _text=text + strings.format_seed(seed))
        return case

    def under(self, convention: str) -> "Case":
        """The same case, to be judged by another convention."""
        if convention == self.network.convention:
            return self
        clip = self.network.clip or None  # Only one convention accepts 0, and ignores it.
        return self.replace(convention=convention, clip=clip, listed_activations=None)

    @staticmethod
    def from_fields(values: dict[str, Any]) -> "Case":
        """A case from the fields of a case and of its network, side by side."""
        own: dict[str, Any] = {
            name: tuple(value) if type(value) is list else value for name, value in values.items()
        }
        return Case(_shared_network(**{name: own.pop(name) for name in NETWORK_FIELDS if name in own}), **own)

    @staticmethod
    def parse(text: str) -> "Case":
        """The inverse of `str(case)`."""
        checks.instance("a case string", text, str, "text")
        try:
            return Case.from_fields(strings.parse(text))
        except (TypeError, ValueError) as error:
            raise ValueError(f"case {text[:200]!r}: {error}") from None

    @cached_property
    def _text(self) -> str:
        return _network_text(self.network) + strings.format_fields(self.__dict__, DEFAULTS)

    def __str__(self) -> str:
        return self._text

    def __repr__(self) -> str:
        return f"Case.parse({self._text!r})"


def as_case(value: Any) -> Case:
    if isinstance(value, str):
        return Case.parse(value)
    return checks.instance("case", value, Case, "an rnnverify.Case or a case string")


def as_cases(value: Any) -> list[Case]:
    """From a case, or from cases and case strings."""
    if isinstance(value, Case):
        return [value]
    if isinstance(value, str) or not isinstance(value, Iterable):
        raise TypeError(f"a grid is a name or a list of cases; got {type(value).__name__}")
    return list(map(as_case, value))


@lru_cache(maxsize=4096)
def _network_text(network: Network) -> str:
    return network.cell + strings.format_fields(network.__dict__, DEFAULTS)


_FIELDS = dict.fromkeys(field.name for field in (*fields(Network), *fields(Case)))
DEFAULTS: dict[str, Any] = {
    field.name: field.default for field in (*fields(Network), *fields(Case)) if field.default is not MISSING
}
