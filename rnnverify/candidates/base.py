"""What the verdict and the sweep need of a candidate's declaration, whatever kind of kernel it is."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from random import Random
from typing import Any, NamedTuple, Self

from rnnverify.arithmetic import Arithmetic
from rnnverify.candidates.results import Mismatch, Result
from rnnverify.cases.axis import Axis
from rnnverify.cases.protocol import Arrays, BaseCase
from rnnverify.references.protocol import Reference


class Fitted(NamedTuple):
    cases: list[Any]
    left_out: tuple[str, ...]  # In words, for the summary.


class Call(NamedTuple):
    case: Any
    inputs: Any


class BaseDeclaration(ABC):
    """Which cases a kernel takes, in what form, and with what arithmetic."""

    arithmetic: Arithmetic

    @property
    def patience(self) -> float:
        """How many times the timeout any call may take, for a kernel that may compile at each."""
        return 1.0

    @abstractmethod
    def updated(self, **declared: Any) -> Self:
        """With further keywords of `rv.candidate`."""

    @abstractmethod
    def refusal(self, case: Any) -> str | None:
        """In words, what the case has and the declaration leaves out. That includes another kind of case."""

    def applied_to(self, case: Any) -> Any:
        """The case as this kernel is judged on it."""
        return case

    def completed(self, case: Any) -> Any:
        """An equal case, with what its string does not say: one that was parsed or shrunk may lack that."""
        return case

    def unchecked(self, cases: Iterable[Any]) -> tuple[str, ...]:
        """In words, for a summary: what these cases want and the kernel does not return."""
        return ()

    @abstractmethod
    def axis(self, name: str) -> Axis:
        """One of this kernel's grids. It raises if there is none of that name."""

    @abstractmethod
    def axis_values(self, axis: str, given: Any) -> tuple[Any, ...]:
        """The checked values of an axis of this kernel's grids, from one value or several."""

    def has_value(self, case: Any, axis: str, value: Any) -> bool:
        """Whether a grid with this one value of an axis could hold the case."""
        return case.values().get(axis) == value

    @abstractmethod
    def fitted(self, grid: str, narrowing: Mapping[str, tuple[Any, ...]]) -> Fitted:
        """The cases of a named grid that the kernel takes, the most telling first."""

    @abstractmethod
    def random_cases(self, random: Random, narrowing: Mapping[str, tuple[Any, ...]]) -> Iterator[BaseCase]:
        """Without end, and past the grids' values."""

    @abstractmethod
    def checked_inputs(self, case: Any, inputs: Any) -> Arrays:
        """A caller's own data as NumPy arrays. It raises unless they are what the case takes."""

    def prepared(self, case: Any, inputs: Any) -> Arrays:
        """The data that both the kernel and the reference get: in the declared types, for instance."""
        return inputs

    @abstractmethod
    def earlier_call(self, call: Call) -> Call:
        """The call that comes first, where the case has one. Arrays that stay are the same objects."""

    @abstractmethod
    def handed(self, case: Any, inputs: Any) -> Arrays:
        """The kernel's own copies, in the form that it takes and with the case's strides.

        An input may be a dict of arrays.
        """

    @abstractmethod
    def read(self, call: Call, returned: Mapping[str, Any]) -> Result:
        """`call` holds the prepared inputs."""

    @abstractmethod
    def reference(self, call: Call, result: Result) -> Reference:
        """It may add faults to the result, and fill in the parts of its tensors that cannot be judged."""

    def further_call(self, call: Call, result: Result) -> Call | None:
        """A call whose result `faults_between` must see beside this one."""
        return None

    def faults_between(self, case: Any, result: Result, further: Result) -> list[Mismatch]:
        return []
