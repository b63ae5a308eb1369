"""Which values a grid's axes may take for one kernel, and what is thereby left out."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Scope:
    """
    asked: these values take the place of a grid's own.
    excludes: in words, why the kernel does not take a value of an axis; None if it does.
    takes: whether it takes a whole case.
    holds: whether its arithmetic, in a case of this type, holds values of this scale.
    left_out: what the grids would have had, in words. It grows as they are built.
    """

    asked: Mapping[str, tuple[Any, ...]] = field(default_factory=dict)
    excludes: Callable[[str, Any], str | None] = lambda axis, value: None
    takes: Callable[[Any], bool] = lambda case: True
    holds: Callable[[str, float], bool] = lambda dtype, scale: True
    left_out: dict[str, None] = field(default_factory=dict)

    def values(self, axis: str, offered: Iterable[Any]) -> tuple[Any, ...]:
        return self.kept(axis, self.asked.get(axis, offered))

    def kept(self, axis: str, values: Iterable[Any]) -> tuple[Any, ...]:
        reasons = {value: self.excludes(axis, value) for value in values}
        self.left_out.update(dict.fromkeys(filter(None, reasons.values())))
        return tuple(value for value, reason in reasons.items() if not reason)
