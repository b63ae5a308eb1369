"""The fields of a stock cell's case, and the shapes that follow from them."""

from collections.abc import Collection, Sequence
from dataclasses import KW_ONLY, dataclass, fields
from functools import cached_property

from rnnverify.arithmetic import FORMATS
from rnnverify.cases.axes import AXES, INPUTS
from rnnverify.cells import STATE_OF
from rnnverify.engine.passes import BACKWARD_WEIGHTS, FORWARD, INFERENCE, PASSES, passes_up_to
from rnnverify.layouts.sequences import Batch, checked_lengths, shared_batch
from rnnverify.network import Network, checked_network
from rnnverify.support import checks

OUTPUTS = tuple(name for each in PASSES.values() for name in each.outputs)
_ARRAYS = (*OUTPUTS, *INPUTS)
NETWORK_FIELDS = tuple(field.name for field in fields(Network))


@dataclass(frozen=True, repr=False)
class CaseFields:
    """
    lengths: one for each sequence, or None for none given; then `batch` says how many sequences there are.
    absent: states not given (hx, cx, dhy, dcy) or results not wanted (y, hy, cy, dhx, dcx). As in MIOpen, a
        state takes its gradient with it: without hx no dhx is wanted, and without hy no dhy is given.
    passes: the last pass of a training case.
    data: the kind of numbers; see `cases.data`.
    zeros: an input that is all zeros.
    gradient_scale: the size of dy, dhy and dcy.
    strided: false if the inputs are contiguous; otherwise it says which are what kind of view.
    calls: how often the candidate is called with the same inputs.
    earlier: the candidate is first called with other data, inputs, lengths, mode or batch.
    nan_padding: the padding of x and dy holds NaN, not large numbers.
    states_5d: states have two trailing axes of size 1, as PyTorch hands them to MIOpen.
    algorithm: MIOpen's algorithm number, which never changes results.
    listed_activations, placeholders: how an ONNX node is written. It lists this many activations (None: as
        the operator asks) and ends its inputs with this many empty names.
    symbolic: an ONNX model has symbols for the batch and the steps, or for the one that this names.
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
    passes: str = BACKWARD_WEIGHTS
    data: str = "normal"
    zeros: str | None = None
    gradient_scale: float = 1.0
    seed: int = 0
    strided: bool | str = False
    calls: int = 1
    earlier: str | None = None
    nan_padding: bool = False
    states_5d: bool = False
    algorithm: int = 0
    listed_activations: int | None = None
    placeholders: int = 0
    symbolic: bool | str = False

    def __post_init__(self) -> None:
        checked_network(self.network)
        values, defaults = self.__dict__, AXES.defaults
        for name, value in values.items():
            # A field with no axis would be missing from the case's string. It stops here, with a KeyError.
            if name not in ("network", "lengths") and value is not defaults[name]:
                values[name] = AXES[name].check(name, value)
        values["absent"] = tuple(name for name in self.absent if self._exists(name))
        if not self.training:
            values["passes"] = BACKWARD_WEIGHTS
        self._settle_lengths()
        if "y" in self.absent and not self.wanted:
            raise ValueError(f"absent must leave something to check; got {self.absent}")
        if not FORMATS[self.dtype].holds(self.gradient_scale):
            raise ValueError(f"{self.dtype} does not hold gradients scaled by {self.gradient_scale:g}")
        if self.data == "nan" and sum(map(bool, self.sequence_lengths)) < 2:
            raise ValueError("data nan needs two sequences that are not empty: one with the NaN, and another")

    def _settle_lengths(self) -> None:
        size, steps = self.batch, self.steps
        if self.lengths is not None:
            lengths = checked_lengths(self.lengths)
            AXES["batch"].check("the number of lengths", len(lengths))
            if size not in (None, len(lengths)):
                raise ValueError(f"batch must be {len(lengths)}, the number of lengths; got {size}")
            steps = max(lengths, default=0) if steps is None else steps
        elif steps is None:
            raise ValueError("a case needs lengths, or steps (and batch); got neither")
        else:
            lengths = (steps,) * (1 if size is None else size)
        shared_batch(lengths, steps, self.layout)
        # Packed rows cannot be read without their lengths.
        given = self.lengths is not None or self.layout == "packed"
        self.__dict__.update(lengths=lengths if given else None, steps=steps, batch=len(lengths))

    @property
    def sequence_lengths(self) -> tuple[int, ...]:
        """The lengths, also where none are given."""
        return (self.steps,) * self.batch if self.lengths is None else tuple(self.lengths)

    @property
    def sequences(self) -> Batch:
        return shared_batch(self.sequence_lengths, self.steps, self.layout)

    @property
    def last_pass(self) -> str:
        return self.passes if self.training else INFERENCE

    @property
    def has_backward(self) -> bool:
        return self.training and self.passes != FORWARD

    @property
    def has_dropout(self) -> bool:
        """Whether anything is dropped."""
        return self.training and self.network.dropout > 0 and self.network.num_layers > 1

    def _exists(self, name: str) -> bool:
        return name not in STATE_OF or STATE_OF[name] in self.network.kind.states

    def has(self, name: str) -> bool:
        """Whether a state or its gradient takes part."""
        is_absent = name in self.absent or (name != "dy" and name.removeprefix("d") in self.absent)
        return self._exists(name) and not is_absent

    @cached_property
    def wanted(self) -> tuple[str, ...]:
        """The outputs that a candidate must return."""
        return tuple(
            name for key in passes_up_to(self.last_pass) for name in PASSES[key].outputs if self.has(name)
        )

    @cached_property
    def given(self) -> tuple[str, ...]:
        """The inputs that a candidate gets."""
        return tuple(name for name in INPUTS if self.has(name) and (self.has_backward or name[0] != "d"))

    def shape(self, name: str) -> tuple[int, ...]:
        """The shape of an input or output, or of its gradient."""
        name, network = checks.choice("name", name, _ARRAYS).removeprefix("d"), self.network
        if name in ("x", "y"):
            return self.sequences.shape(network.input_size if name == "x" else network.output_width)
        if name == "w":
            return (network.weight_size,)
        shape = network.num_layers * network.directions, self.batch, getattr(network, STATE_OF[name].width)
        return shape + ((1, 1) if self.states_5d else ())
