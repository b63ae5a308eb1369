"""Cases from axes: the full product, or a covering array. Invalid combinations are never generated."""

import itertools
import math
import operator
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from rnnverify.arithmetic import FORMATS
from rnnverify.cases.axes import GRID_AXES, STATE_FLAGS
from rnnverify.cases.axis import Rule
from rnnverify.cases.case import Case
from rnnverify.cases.covering import covering_rows, require_coverable
from rnnverify.cases.lengths import make_lengths
from rnnverify.cells import CELLS, STATE_OF
from rnnverify.support import checks, memory

_DEFAULT_SIZES = {"input_size": 3, "hidden_size": 4}
AXIS_DEFAULTS = GRID_AXES.defaults | _DEFAULT_SIZES
_DEFAULT_BATCH, _DEFAULT_STEPS = 3, 5
_BYTES_PER_CASE = 1200


def _has_state(name: str) -> Rule:
    return (name, "cell"), lambda given, cell: given or STATE_OF[name] in CELLS[cell].states


# Where a grid has a state both ways, leaving it out counts only in a cell that has it.
STATE_RULES = {name: _has_state(name) for name in STATE_FLAGS}


def axis_values(name: str, given: Any) -> tuple[Any, ...]:
    """The checked values of an axis, from one value or several."""
    axis = GRID_AXES[checks.choice("axis", name, GRID_AXES)]
    memory.require_host(f"axis {name}", _BYTES_PER_CASE * operator.length_hint(given))
    return axis.values(given)


@dataclass(frozen=True)
class Part:
    """A part of a grid. `strength` is how many axes at a time have all their combinations covered; None is
    the full product.

    Each type gets the whole array. `rules` are further (axis names, predicate) that every case satisfies.
    """

    values: Mapping[str, tuple[Any, ...]]
    strength: int | None = None
    rules: tuple[Rule, ...] = ()

    @staticmethod
    def of(strength: int | None = None, rules: tuple[Rule, ...] = (), /, **axes: Any) -> "Part":
        values = {
            checks.choice("axis", name, GRID_AXES): axis_values(name, given) for name, given in axes.items()
        }
        if "cell" not in values:
            raise ValueError("a grid needs the axis cell")
        return Part(values, None if strength is None else checks.integer("strength", strength, 1, 6), rules)

    def get(self, name: str) -> tuple[Any, ...]:
        return self.values[name] if name in self.values else (AXIS_DEFAULTS[name],)

    def replace(self, changes: Mapping[str, tuple[Any, ...]]) -> "Part":
        return Part({**self.values, **changes}, self.strength, self.rules)

    def cases(self) -> list[Case]:
        if not all(self.values.values()):
            return []
        values = {name: options for name, options in self.values.items() if name != "dtype"}
        self._require_room([len(options) for options in values.values() if len(options) > 1])
        seeds = values.get("seed", ()) if self.strength is None else ()
        rows = self.replace({"seed": (0,)}).rows() if seeds else self.rows()
        cases = [
            case_of(row | {"dtype": dtype})
            for dtype in self.get("dtype")
            for row in rows
            if FORMATS[dtype].holds(row.get("gradient_scale", 1))
        ]
        return [case.replace(seed=seed) for case in cases for seed in seeds] if seeds else cases

    def rows(self) -> list[dict[str, Any]]:
        """The values of each case, apart from its type."""
        values = {name: options for name, options in self.values.items() if name != "dtype"}
        of_states = tuple(rule for name, rule in STATE_RULES.items() if len(self.get(name)) > 1)
        rows = _rows(tuple(values.items()), self.strength, GRID_AXES.rules + of_states + self.rules)
        return [dict(zip(values, row, strict=True)) for row in rows]

    def _require_room(self, sizes: list[int]) -> None:
        """From the sizes of the axes alone: even applying the rules could take hours."""
        if self.strength is not None and len(sizes) > self.strength:
            require_coverable(sizes, self.strength)
        count = len(self.get("dtype")) * math.prod(sorted(sizes, reverse=True)[: self.strength])
        lists = len(self.get("steps")) * sum(lengths is not None for lengths in self.get("lengths"))
        lengths = lists * sum(filter(None, self.get("batch")))
        memory.require_host(f"a grid of {count:,} cases", count * _BYTES_PER_CASE + 8 * lengths)


@lru_cache(maxsize=16)
def _rows(axes: tuple[tuple[str, tuple], ...], strength: int | None, rules: tuple[Rule, ...]) -> list[tuple]:
    values = _possible_values({name: (value,) for name, value in AXIS_DEFAULTS.items()} | dict(axes), rules)
    if not all(values.values()):
        return []
    varied = [name for name, _ in axes if len(values[name]) > 1]
    binding = [rule for rule in rules if not all(itertools.starmap(rule[1], _tuples(values, rule[0])))]
    fixed = {name: options[0] for name, options in values.items()}
    if strength is not None and len(varied) > strength:
        rows: Iterable[dict[str, Any]] = covering_rows(values, varied, strength, binding)
    else:
        rows = (dict(zip(varied, row, strict=True)) for row in _tuples(values, varied))
    return [
        tuple(row[name] for name, _ in axes)
        for row in (fixed | row for row in rows)
        if all(holds(*(row[name] for name in names)) for names, holds in binding)
    ]


def _tuples(values: Mapping[str, tuple], names: Iterable[str]) -> Iterable[tuple]:
    return itertools.product(*(values[name] for name in names))


def _possible_values(values: dict[str, tuple], rules: tuple[Rule, ...]) -> dict[str, tuple]:
    """Without the values that some rule allows in no combination."""
    while True:
        before = dict(values)
        for names, holds in rules:
            allowed = [row for row in _tuples(values, names) if holds(*row)]
            for index, name in enumerate(names):
                used = {row[index] for row in allowed}
                values[name] = tuple(value for value in values[name] if value in used)
        if values == before:
            return values


def case_of(values: Mapping[str, Any]) -> Case:
    """From a value for some of a grid's axes."""
    row: dict[str, Any] = _DEFAULT_SIZES | dict(values)
    row["absent"] = [*row.get("absent", ()), *(name for name in STATE_FLAGS if not row.pop(name, True))]
    lengths = row.get("lengths")
    if isinstance(lengths, tuple):  # As in MIOpen's tests, a short list is extended with zeros.
        row["lengths"] = lengths + (0,) * ((row.get("batch") or 0) - len(lengths))
    else:
        row = {"batch": _DEFAULT_BATCH, "steps": _DEFAULT_STEPS} | {
            k: v for k, v in row.items() if v is not None
        }
        if lengths:
            row["lengths"] = make_lengths(lengths, row["batch"], row["steps"], row.get("layout") == "packed")
    return Case.from_fields(row)


def product(**axes: Any) -> list[Case]:
    """Every valid combination. An axis is a field of `Network` or `Case`, or hx, cx, hy or cy, with one value
    or a list of them; `lengths` also takes the kinds of `make_lengths`."""
    return _own_cases(Part.of(None, **axes))


def covering(strength: int = 3, **axes: Any) -> list[Case]:
    """Few cases that hold every valid combination of any `strength` axes, in each type."""
    return _own_cases(Part.of(checks.integer("strength", strength, 1, 6), **axes))


def _own_cases(axes: Part) -> list[Case]:
    """A value that was asked for must not drop out unseen."""
    cases = list(dict.fromkeys(axes.cases()))
    asked = {name: axes.get(name) for name in ("cell", *AXIS_DEFAULTS)}
    for names, holds in GRID_AXES.rules:
        allowed = [row for row in _tuples(asked, names) if holds(*row)]
        for index, name in enumerate(names):
            if lost := set(asked[name]) - {row[index] for row in allowed}:
                others = " and ".join(f"{other} {asked[other]!r:.60}" for other in names if other != name)
                raise ValueError(f"no valid case has {name}={min(lost, key=repr)!r} with {others}")
    if not cases:
        raise ValueError(f"no valid case has {dict(axes.values)!r:.200}")
    return cases
