"""An axis is one way in which cases differ. Its definition says all that the rest of the package needs."""

import contextlib
import difflib
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import KW_ONLY, MISSING, dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from rnnverify.support import checks

Check = Callable[[str, Any], Any]
# Axes, and a condition on their values that every case meets.
Rule = tuple[tuple[str, ...], Callable[..., bool]]

_TYPED_WORDS = {"true": True, "yes": True, "false": False, "no": False, "none": None}


def read_whole(text: str) -> int:
    if not text.isdecimal():
        raise ValueError("it needs a whole number")
    return int(text)


def read_real(text: str) -> float:
    if not re.fullmatch(r"m?\d+(\.\d+)?", text):
        raise ValueError(f"it needs a number such as 0.25 or m1.5; got {text!r}")
    return float(text.replace("m", "-"))


def write_real(value: float) -> str:
    """The minus sign separates the parts of a case string, so it is spelt "m"."""
    return np.format_float_positional(value, trim="-").replace("-", "m")


class Prefixed(NamedTuple):
    """A spelling that is a prefix and then the value, such as h40."""

    prefix: str
    read: Callable[[str], Any] = read_whole
    write: Callable[[Any], str] = str


def whole(low: int, high: int = 2**31 - 1) -> Check:
    return partial(checks.integer, low=low, high=high)


def one_of(options: Iterable[str]) -> Check:
    return partial(checks.choice, options=tuple(options))


def optional(check: Check) -> Check:
    return lambda name, value: None if value is None else check(name, value)


def plain_words(value: Any) -> str:
    return "yes" if value is True else "no" if value is False or value is None else str(value)


@dataclass(frozen=True)
class Axis:
    """
    check: gives a value in its canonical form, or raises.
    spelling: in a case string: a word for each value, or a prefix. Users store these: only ever add.
    default: the value that a case string leaves out, which is also the simplest.
    words: a value in a report; None if reports do not speak of the axis.
    shrinks: whether a failing case may be given the default.
    is_size: shrinking tries smaller values, and reports speak of bounds and multiples.
    item: where one value is itself a list, the types of its items.
    rules: what the axis needs of others.
    """

    name: str
    check: Check
    spelling: Mapping[Any, str] | Prefixed
    default: Any = MISSING
    _: KW_ONLY
    words: Callable[[Any], str] | None = plain_words
    shrinks: bool = True
    is_size: bool = False
    item: Any = None
    rules: tuple[Rule, ...] = ()

    def spell(self, value: Any) -> str:
        spelling = self.spelling
        return spelling.prefix + spelling.write(value) if isinstance(spelling, Prefixed) else spelling[value]

    def read(self, text: str) -> Any:
        """A value as it is typed on a command line, still to be checked."""
        text = text.lower()
        if text in _TYPED_WORDS:
            return _TYPED_WORDS[text]
        for read in (*([self.spelling.read] if isinstance(self.spelling, Prefixed) else []), int, float):
            with contextlib.suppress(ValueError):
                return read(text)
        return text

    def values(self, given: Any) -> tuple[Any, ...]:
        """The checked values, from one or from several."""
        several = isinstance(given, Iterable) and not isinstance(given, str)
        values = list(given) if several else [given]
        if several and self.item and all(isinstance(value, self.item) for value in values):
            values = [values]
        if not values:
            raise ValueError(f"axis {self.name} needs at least one value; got {given!r}")
        return tuple(dict.fromkeys(self.check(self.name, value) for value in values))


def flag(name: str, word: str, default: bool = False, **more: Any) -> Axis:
    """An axis that is true or false. `word` spells the value that is not the default."""
    return Axis(name, checks.flag, {not default: word}, default, **more)


class AxisTable(Mapping[str, Axis]):
    """The axes of one kind of case, in the order in which its strings have them."""

    def __init__(self, *axes: Axis) -> None:
        self._axes = {axis.name: axis for axis in axes}
        self._prefixed = {axis.spelling.prefix: axis for axis in axes if isinstance(axis.spelling, Prefixed)}
        spelt = [
            (word, (axis.name, value))
            for axis in axes
            if not isinstance(axis.spelling, Prefixed)
            for value, word in axis.spelling.items()
        ]
        self._words = dict(spelt)
        prefixes = sum(isinstance(axis.spelling, Prefixed) for axis in axes)
        if (len(self._axes), len(self._words), len(self._prefixed)) != (len(axes), len(spelt), prefixes):
            raise ValueError("two axes share a name or a spelling, so two cases could share a string")

    def __getitem__(self, name: str) -> Axis:
        return self._axes[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._axes)

    def __len__(self) -> int:
        return len(self._axes)

    @cached_property
    def defaults(self) -> dict[str, Any]:
        return {name: axis.default for name, axis in self.items() if axis.default is not MISSING}

    @cached_property
    def rules(self) -> tuple[Rule, ...]:
        return tuple(rule for axis in self.values() for rule in axis.rules)

    def write(self, values: Mapping[str, Any]) -> str:
        """The parts for these values, each after a minus sign."""
        given = ((axis, values[name]) for name, axis in self._axes.items() if name in values)
        return "".join(f"-{axis.spell(value)}" for axis, value in given if value != axis.default)

    def read(self, parts: Iterable[str]) -> dict[str, Any]:
        values: dict[str, Any] = {}
        for part in parts:
            name, value = self._words.get(part) or self._read_prefixed(part)
            if name in values:
                raise ValueError(f"{name} is given twice, the second time as {part!r}")
            values[name] = value
        return values

    def _read_prefixed(self, part: str) -> tuple[str, Any]:
        start = re.match(r"[a-z]*_?", part)[0]  # type: ignore[index]
        prefix = start if start in self._prefixed else start.removesuffix("_")
        if prefix not in self._prefixed:
            nearest = difflib.get_close_matches(
                prefix if part[-1:].isdigit() else part, [*self._words, *self._prefixed], n=1
            )
            raise ValueError(
                f"unknown part {part!r}" + (f" (did you mean {nearest[0]!r}?)" if nearest else "")
            )
        axis = self._prefixed[prefix]
        try:
            return axis.name, axis.spelling.read(part.removeprefix(prefix))  # type: ignore[union-attr]
        except ValueError as error:
            raise ValueError(f"{part!r} is no value of {axis.name}: {error}") from None
