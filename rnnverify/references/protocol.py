"""What the verdict needs of a reference. The verdict itself knows only named tensors and their places."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from rnnverify.arithmetic import Arithmetic, Format, Precision
from rnnverify.cases.protocol import BaseCase

# Contiguous float64 arrays with three axes. A block of like values, which is judged as a whole, is one entry
# of the first axis, all of the second, and the columns between two edges.
Tensors = dict[str, np.ndarray]
# For some tensors, True at some of their elements.
Marks = dict[str, np.ndarray]
# It stands between the things that a kernel does wrong, in a reading's text and in an explanation.
DEED_SEPARATOR = "; "


@dataclass(frozen=True)
class Place:
    """Where a value is, by named axes. None where it has no such axis, or the results cannot tell.

    `direction` counts as in the states; `sequence` is the caller's index; `gate` is a gate's letter;
    `axes` are any further (name, index); `slot` names the output, or the view of a buffer, that showed it.
    `exact` says that an error starts here, and does not only show here.
    """

    pass_name: str
    layer: int | None = None
    direction: int | None = None
    step: int | None = None
    sequence: int | None = None
    gate: str | None = None
    unit: int | None = None
    slot: str = ""
    exact: bool = False
    remark: str = ""
    axes: tuple[tuple[str, int], ...] = ()

    def words(self, case: BaseCase) -> str:
        """Such as "layer 1, reverse direction, step 2, sequence 1, gate f, unit 5"."""
        direction = "" if self.direction is None else case.direction_name(self.direction)
        numbers = {"step": self.step, "sequence": self.sequence, "gate": self.gate}
        numbers |= {"feature" if self.slot == "dx" else "unit": self.unit}
        parts = [self.layer is not None and f"layer {self.layer}", direction and f"{direction} direction"]
        parts += [f"{name} {value}" for name, value in (*numbers.items(), *self.axes) if value is not None]
        return ", ".join(part for part in parts if part)


class Picture(NamedTuple):
    """Scores by (step, unit), the worst of the batch. `axes` names those that the units run through."""

    name: str
    layer: int | None
    direction: int | None
    scores: np.ndarray
    axes: tuple[str, ...] = ()


class Reading(NamedTuple):
    """Another reading of the case. `reread` turns the candidate's tensors into those of its reference.

    `text` names the deed, in the same words for every case. With `judges_padding`, the reread tensors hold
    what the candidate left in its padding.
    """

    text: str
    reference: "Reference"
    reread: Callable[[Tensors], Tensors] = dict
    judges_padding: bool = False


class Spread(Protocol):
    """How far rounding moves each element, as the twins so far show it."""

    def variance(self, name: str, index: Any = ...) -> Any: ...

    def element_limits(self, name: str) -> np.ndarray: ...


class Suspects(Protocol):
    """What a comparison has found.

    marks: the elements at or near their limits, in the tensors that are over theirs.
    is_faint: the first wrong pass is so little wrong that the error may start, unseen, somewhere else.
    returned: the tensors that the candidate gave.
    spread: None under a rule that has no twins, and then nothing stands out.
    """

    marks: Marks
    is_faint: bool
    returned: set[str]
    spread: Spread | None

    def standing_out(self, regions: Marks, unsure: Marks) -> Marks:
        """The elements of these regions, less the unsure, that are worse than chance makes any."""

    def is_suspect(self, name: str, index: tuple[int, ...]) -> bool:
        """By the element's own variance alone."""


class Kinks(Protocol):
    """Values within rounding of a point where a function bends or jumps. Either side of each is right."""

    def on_the_sides_of(self, actual: Tensors, wrong: set[str]) -> "Reference | None":
        """The reference on the sides that the candidate took, if those are others."""

    def equally_right(self) -> Iterator[Tensors]:
        """Results on other sides, where the candidate's could not be told. The limits allow for each."""


class Reference(ABC):
    """The exact results of a case on given inputs, and what a kernel of this arithmetic may make of them."""

    case: BaseCase
    arithmetic: Arithmetic

    @property
    def precision(self) -> Precision:
        return self.arithmetic.precision(self.case.dtype)

    @property
    @abstractmethod
    def exact(self) -> Tensors:
        """It is computed once. It may hold more than the outputs."""

    @abstractmethod
    def twins(self) -> Iterator[Tensors]:
        """The same tensors with the errors of a correct kernel: without end, and the same every time.

        The first really rounds, where it can; the others add noise of the size `precision.noise` gives.
        """

    @abstractmethod
    def edges(self, name: str) -> np.ndarray:
        """The int64 columns at which a tensor's blocks start, and then its width."""

    @abstractmethod
    def under(self, arithmetic: Arithmetic) -> "Reference":
        """The same, for a kernel that declares another arithmetic."""

    @abstractmethod
    def forward_only(self) -> "Reference":
        """The same without gradients, which is all that a wrong forward pass is explained on."""

    @abstractmethod
    def place_of(self, name: str, index: tuple[int, ...]) -> Place: ...

    @abstractmethod
    def first_place(self, suspects: Suspects) -> Place:
        """The first wrong place in the order of computation."""

    @abstractmethod
    def pictures(self, scores: Tensors) -> list[Picture]:
        """From the error over its limit of each element of the wrong tensors."""

    @property
    def watched(self) -> tuple[str, ...]:
        """The tensors whose spread `kinks` needs, whether or not the candidate returns them."""
        return ()

    def kinks(self, spread: Spread) -> Kinks | None:
        return None

    def omissions(self) -> Iterator[Reading]:
        """Options of the case that a kernel may ignore. They must be few: every combination is tried."""
        return iter(())

    def readings(self) -> Iterator[Reading]:
        """Other mistakes that kernels are known to make."""
        return iter(())

    def readings_fitted_to(self, actual: Tensors) -> Iterator[Reading]:
        """Mistakes with a number in them, which the candidate's tensors give away."""
        return iter(())

    def with_rounded_operands(self, operands: Format) -> Iterator["Reference"]:
        """References with some operands of products really rounded, in each way that a kernel might.

        Small errors of any cause fit a narrow format's limits, so they must also resemble one of these.
        """
        return iter(())
