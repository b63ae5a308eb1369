"""Cases from axes: the full product, or a covering array. Invalid combinations are never generated."""

import itertools
import math
import operator
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields
from functools import lru_cache
from numbers import Integral
from types import NoneType
from typing import Any

from rnnverify.activations import Activation
from rnnverify.arithmetic import dtype_name
from rnnverify.cases.case import DEFAULTS, NETWORK_FIELDS, Case
from rnnverify.cases.covering import Rule, covering_rows, require_coverable
from rnnverify.cases.lengths import KINDS, make_lengths
from rnnverify.cases.strings import MAX_BATCH
from rnnverify.cells import CELLS
from rnnverify.support import checks, memory

# Each is True when the state, and its gradient, take part.
STATES = ("hx", "cx", "hy", "cy")
AXES = (*NETWORK_FIELDS, *(field.name for field in fields(Case)[1:]), *STATES)
_DEFAULT_SIZES = {"input_size": 3, "hidden_size": 4}
AXIS_DEFAULTS = DEFAULTS | dict.fromkeys(STATES, True) | _DEFAULT_SIZES
_DEFAULT_BATCH, _DEFAULT_STEPS = 3, 5
_BYTES_PER_CASE = 1200


def _lengths_fit_batch(lengths: Any, batch: int | None) -> bool:
    if batch is None or lengths is None:
        return True
    return batch >= KINDS[lengths][0] if isinstance(lengths, str) else len(lengths) <= batch


def _lengths_fit_steps(lengths: Any, steps: int | None) -> bool:
    if steps is None or lengths is None:
        return True
    return steps >= (KINDS[lengths][1] if isinstance(lengths, str) else max(lengths, default=0))


def _lengths_fit_layout(lengths: Any, layout: str) -> bool:
    if layout != "packed" or lengths is None:
        return True
    return (
        lengths != "unsorted" if isinstance(lengths, str) else list(lengths) == sorted(lengths, reverse=True)
    )


def _activations_fit(activations: Any, cell: str, bidirectional: bool) -> bool:
    roles = len(CELLS[cell].activations)
    return activations is None or len(activations) in (roles, roles * (1 + bidirectional))


_RULES: tuple[Rule, ...] = (
    (("skip_input", "input_size", "hidden_size"), lambda skip, inputs, units: not skip or inputs == units),
    (("reverse", "bidirectional"), lambda reverse, both: not (reverse and both)),
    (("lengths", "batch"), _lengths_fit_batch),
    (("lengths", "steps"), _lengths_fit_steps),
    (("lengths", "layout"), _lengths_fit_layout),
    (("activations", "cell", "bidirectional"), _activations_fit),
    (("linear_before_reset", "cell"), lambda linear, cell: linear or cell == "gru"),
    *(((name, "cell"), lambda given, cell: given or cell == "lstm") for name in ("cx", "cy")),
    *(
        ((name, "cell"), lambda used, cell: not used or cell == "lstm")
        for name in ("peepholes", "input_forget", "proj_size")
    ),
)


def axis_values(name: str, given: Any) -> tuple[Any, ...]:
    """The checked values of an axis, from one value or several."""
    name = checks.choice("axis", name, AXES)
    several = isinstance(given, Iterable) and not isinstance(given, str)
    memory.require_host(f"axis {name}", _BYTES_PER_CASE * operator.length_hint(given))
    values = list(given) if several else [given]
    item: Any = {"lengths": Integral, "activations": str | Activation, "absent": str}.get(name)
    if several and item and all(isinstance(value, item) for value in values):
        values = [values]  # These axes' values are lists themselves.
    if not values:
        raise ValueError(f"axis {name} needs at least one value; got {given!r}")
    return tuple(dict.fromkeys(_checked_value(name, value) for value in values))


def _checked_value(name: str, value: Any) -> Any:
    if name in STATES or isinstance(AXIS_DEFAULTS.get(name), bool):
        return checks.flag(name, value)
    if name == "dtype":
        return dtype_name(value)
    if name == "lengths" and isinstance(value, str):
        kind = checks.choice("lengths", value, ("none", *KINDS))
        return None if kind == "none" else kind
    if name in ("activations", "absent"):
        if isinstance(value, list | tuple | set):
            return tuple(value)
        if not isinstance(value, str if name == "absent" else NoneType):
            raise TypeError(f"{name} must be a list of names; got {value!r}")
        return value
    if name == "batch" and value is not None:
        return checks.integer(name, value, 0, MAX_BATCH)
    sample = Case.from_fields({"cell": "lstm", "input_size": 1, "hidden_size": 1, "convention": "migraphx"}
        | ({} if name == "lengths" and value is not None else {"steps": 1}) | {name: value})  # fmt: skip
    return value if value is None else getattr(sample.network if name in NETWORK_FIELDS else sample, name)


@dataclass(frozen=True)
class Axes:
    """`strength` is how many axes at a time have all their combinations covered; None is the full product.

    Each type gets the whole array. `rules` are further (axis names, predicate) that every case satisfies.
    """

    values: Mapping[str, tuple[Any, ...]]
    strength: int | None = None
    rules: tuple[Rule, ...] = ()

    @staticmethod
    def of(strength: int | None = None, rules: tuple[Rule, ...] = (), /, **axes: Any) -> "Axes":
        values = {checks.choice("axis", name, AXES): axis_values(name, given) for name, given in axes.items()}
        if "cell" not in values:
            raise ValueError("a grid needs the axis cell")
        return Axes(values, None if strength is None else checks.integer("strength", strength, 1, 6), rules)

    def get(self, name: str) -> tuple[Any, ...]:
        return self.values[name] if name in self.values else (AXIS_DEFAULTS[name],)

    def replace(self, changes: Mapping[str, tuple[Any, ...]]) -> "Axes":
        return Axes({**self.values, **changes}, self.strength, self.rules)

    def cases(self) -> list[Case]:
        if not all(self.values.values()):
            return []
        values = {name: options for name, options in self.values.items() if name != "dtype"}
        self._require_room([len(options) for options in values.values() if len(options) > 1])
        seeds = values.pop("seed", ()) if self.strength is None else ()
        rows = _rows(tuple(values.items()), self.strength, _RULES + self.rules)
        cases = [
            _case(dict(zip(values, row, strict=True)), dtype) for dtype in self.get("dtype") for row in rows
        ]
        return [case.replace(seed=seed) for case in cases for seed in seeds] if seeds else cases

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


def _case(row: dict[str, Any], dtype: str) -> Case:
    row = _DEFAULT_SIZES | row
    absent = row.pop("absent", ())
    row["absent"] = [
        *([absent] if isinstance(absent, str) else absent),
        *(n for n in STATES if not row.pop(n, True)),
    ]
    lengths = row.get("lengths")
    if isinstance(lengths, tuple):  # As in MIOpen's tests, a short list is extended with zeros.
        row["lengths"] = lengths + (0,) * ((row.get("batch") or 0) - len(lengths))
    else:
        row = {"batch": _DEFAULT_BATCH, "steps": _DEFAULT_STEPS} | {
            k: v for k, v in row.items() if v is not None
        }
        if lengths:
            row["lengths"] = make_lengths(lengths, row["batch"], row["steps"], row.get("layout") == "packed")
    return Case.from_fields(row | {"dtype": dtype})


def product(**axes: Any) -> list[Case]:
    """Every valid combination. An axis is a field of `Network` or `Case`, or hx, cx, hy or cy, with one value
    or a list of them; `lengths` also takes the kinds of `make_lengths`."""
    return _own_cases(Axes.of(None, **axes))


def covering(strength: int = 3, **axes: Any) -> list[Case]:
    """Few cases that hold every valid combination of any `strength` axes, in each type."""
    return _own_cases(Axes.of(checks.integer("strength", strength, 1, 6), **axes))


def _own_cases(axes: Axes) -> list[Case]:
    """A value that was asked for must not drop out unseen. A cell without c has no use for cx and cy."""
    cases = list(dict.fromkeys(axes.cases()))
    asked = {name: axes.get(name) for name in ("cell", *AXIS_DEFAULTS)} | dict.fromkeys(("cx", "cy"), (True,))
    for names, holds in _RULES:
        allowed = [row for row in _tuples(asked, names) if holds(*row)]
        for index, name in enumerate(names):
            if lost := set(asked[name]) - {row[index] for row in allowed}:
                others = " and ".join(f"{other} {asked[other]!r:.60}" for other in names if other != name)
                raise ValueError(f"no valid case has {name}={min(lost, key=repr)!r} with {others}")
    if not cases:
        raise ValueError(f"no valid case has {dict(axes.values)!r:.200}")
    return cases
