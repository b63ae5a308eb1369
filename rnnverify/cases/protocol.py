"""What every kind of case has, whether it is of a stock cell or of a user's recurrence."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Protocol, Self

from rnnverify.cases.axis import AxisTable
from rnnverify.support import memory

Changes = dict[str, Any]
# The candidate's results, the reference, a twin and the twins' errors, all in float64.
_BYTES_PER_ELEMENT = 7 * 8


class Arrays(Protocol):
    """A case's inputs, each an attribute."""

    def arrays(self) -> dict[str, Any]:
        """Those that are given, by name."""

    def replace(self, **changes: Any) -> Self: ...


class BaseCase(ABC):
    """One computation to check, as a hashable value whose string names it and its data for good.

    calls: how often the candidate is called with the same inputs.
    earlier: what differs in a call that comes first, if there is one.
    """

    dtype: str
    seed: int
    calls: int
    earlier: str | None
    batch: int
    steps: int

    @property
    @abstractmethod
    def axes(self) -> AxisTable: ...

    @abstractmethod
    def values(self) -> Mapping[str, Any]:
        """By axis."""

    @abstractmethod
    def replace(self, **changes: Any) -> Self:
        """Raises `ValueError` if no case has these values."""

    @abstractmethod
    def inputs(self) -> Arrays:
        """NumPy arrays: the same in every process and release."""

    @property
    @abstractmethod
    def wanted(self) -> tuple[str, ...]:
        """The outputs that a candidate must return."""

    @abstractmethod
    def shape(self, name: str) -> tuple[int, ...]: ...

    @abstractmethod
    def pass_of(self, name: str) -> str:
        """Which of `engine.passes.PASSES` gives this output."""

    @property
    @abstractmethod
    def elements(self) -> int:
        """In its inputs, outputs and buffers."""

    @property
    @abstractmethod
    def cost(self) -> float:
        """About the seconds that a verdict on a quick kernel takes on one core. A formula, not a clock."""

    @abstractmethod
    def ways_to_shrink(self) -> list[Callable[[Self], Iterator[Changes]]]:
        """Each gives changes that make a case smaller in one respect, the boldest first."""

    @property
    def pictured_cells(self) -> int:
        """How much of a pattern its heat maps can show. A larger map shows no more."""
        return min(self.steps, 12) * min(self.sizes().get("hidden_size", 1), 32)

    def require_room(self) -> None:
        """Raises `TooLarge` unless the host has the memory for a verdict."""
        memory.require_host(f"checking {self!s:.200}", _BYTES_PER_ELEMENT * self.elements)

    def sizes(self) -> dict[str, int]:
        return {name: value for name, value in self.values().items() if self.axes[name].is_size}

    def options(self) -> dict[str, str]:
        """In words, for reports."""
        worded = ((name, self.axes[name].words, value) for name, value in self.values().items())
        return {name: words(value) for name, words, value in worded if words}

    def classes(self) -> set[str]:
        """Further things that failing cases may have in common, such as "cell: lstm or gru"."""
        return set()

    def support_rows(self) -> dict[str, tuple[str, ...]]:
        """The rows of a support table for cases like this. If this case counts for a row, the row has the
        names of the `options` and `classes` that it stands for, and otherwise none."""
        rows: dict[str, tuple[str, ...]] = {}
        values = self.values()
        for name, words in self.options().items():
            if (axis := self.axes.get(name)) is None:
                rows[name] = (name,) * (words == "yes")
            elif axis.is_size or name not in self.axes.defaults:
                continue
            elif axis.shrinks or not isinstance(axis.default, str) or not isinstance(axis.spelling, Mapping):
                rows[f"no {name}" if axis.default is True else name] = (name,) * (
                    values[name] != axis.default
                )
            else:
                rows |= {
                    value: (name,) * (value == values[name])
                    for value in axis.spelling
                    if value != axis.default
                }
        return rows

    def direction_name(self, direction: int) -> str:
        """Empty where there is nothing to tell apart."""
        return ""


def sizes_below(size: int, least: int = 1) -> list[int]:
    """Smaller sizes, boldest first. Some are powers of two, for faults that need an aligned size."""
    aligned = (2**power for power in range(1, 7) if size % 2**power == 0)
    steps = (size - (size >> halvings) for halvings in range(1, size.bit_length()))
    return sorted({value for value in (1, 2, 3, *aligned, *steps) if least <= value < size})
