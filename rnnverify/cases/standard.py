"""The default grid: options with each other, each size with every option, and the sizes with each other."""

import itertools
import math
from collections.abc import Iterator
from functools import lru_cache
from random import Random
from typing import Any

from rnnverify.arithmetic import DTYPES, FORMATS
from rnnverify.cases.axes import GRID_AXES
from rnnverify.cases.case import Case, cost_of
from rnnverify.cases.combining import AXIS_DEFAULTS, Part, case_of
from rnnverify.cases.covering import covering_rows
from rnnverify.cases.crossing import Crossing, Options, Row, most_telling_first, pick
from rnnverify.cases.data import LARGE_X
from rnnverify.cases.scope import Scope
from rnnverify.cases.standard_axes import (
    COSTLY,
    CROSSED,
    EFFECT_RULES,
    FURTHER,
    LEAST_SHAPE,
    PAIRED_SIZES,
    REAL_SHAPES,
    SIZES,
    SMALL_SHAPES,
    STRUCTURE,
    THIN_SHAPES,
    TILED_BATCHES,
    TILED_UNITS,
    shown_by,
)

_MIXTURES = 60
# Costs (see `BaseCase.cost`) of a shape's plainest case. Up to the first, a size is crossed with the options
# in each cell and mode; past the second, it gets only a few cases; past the third, none unless it was asked
# for.
_CHEAP, _COSTLY, _UNAFFORDABLE = 0.06, 1.0, 8.0
# Two large sizes together get so many cases, within this cost.
_PAIR_CASES, _PAIR_BUDGET = 3, 0.25
# However many types a kernel has, what costs more than this is crossed with the options in only so many.
_SHARED_COST, _COSTLY_RUNS = 0.03, 2
_DEEP_SIZES = (1, 32, 65, 256, 1025)
# Past this, only one of two neighbouring sizes is crossed with the options.
_LARGE = 0.2
_SMALL_SIZE, _LONG = 128, 256
_MOST_RANDOM_COST = 1.0


def standard(scope: Scope) -> list[Case]:
    grids = [grid for dtype in scope.values("dtype", DTYPES) if (grid := _Standard.of(scope, dtype))]
    parts = []
    for index, grid in enumerate(grids):
        for part in grid.parts():
            costly = [case for case in part if case.cost > _SHARED_COST] if index < _COSTLY_RUNS else []
            sharing = [other.dtype for other in grids[index::_COSTLY_RUNS]]
            parts.append(
                [case for case in part if case.cost <= _SHARED_COST] + list(_dealt(costly, sharing, scope))
            )
    return most_telling_first(parts)


def _dealt(cases: list[Case], dtypes: list[str], scope: Scope) -> Iterator[Case]:
    """Each case in one of the types, and each type with a case of each cell."""
    for cell in dict.fromkeys(case.network.cell for case in cases):
        own = [case for case in cases if case.network.cell == cell]
        for index in range(max(len(own), len(dtypes))):
            case, dtype = own[index % len(own)], dtypes[index % len(dtypes)]
            fits = FORMATS[dtype].holds(case.gradient_scale) and scope.takes(case.replace(dtype=dtype))
            yield case.replace(dtype=dtype) if fits else case


def random_cases(scope: Scope, random: Random) -> Iterator[Case]:
    """The options of `standard`, with any sizes up to its largest."""
    grids = [grid for dtype in scope.values("dtype", DTYPES) if (grid := _Standard.of(scope, dtype))]
    misses = 0
    while grids and misses < 10_000:  # A kernel may take next to nothing.
        case = pick(random, grids).random_case(random)
        misses = misses + 1 if case is None else 0
        yield from [case] if case else []


class _Standard:
    """The grid in one type."""

    @staticmethod
    def of(scope: Scope, dtype: str) -> "_Standard | None":
        def holds(axis: str, value: Any) -> bool:
            if axis == "gradient_scale":
                return FORMATS[dtype].holds(value) and scope.holds(dtype, value)
            return (axis, value) != ("data", "large_x") or scope.holds(dtype, LARGE_X) == FORMATS[
                dtype
            ].holds(LARGE_X)

        crossed, every = {}, {}
        for axis in GRID_AXES.keys() - {"dtype", *SIZES}:
            offered = CROSSED.get(axis) or (AXIS_DEFAULTS[axis],)
            every[axis] = tuple(
                v for v in scope.values(axis, (*offered, *FURTHER.get(axis, ()))) if holds(axis, v)
            )
            crossed[axis] = (
                every[axis]
                if axis in scope.asked
                else tuple(v for v in every[axis] if v in offered) or every[axis]
            )
        sizes = {axis: tuple(sorted(scope.values(axis, values))) for axis, values in SIZES.items()}
        if not all((*every.values(), *sizes.values())):
            return None
        order = [axis for axis in GRID_AXES if axis in every]
        return _Standard(
            scope, dtype, sizes, *({axis: table[axis] for axis in order} for table in (crossed, every))
        )

    def __init__(
        self,
        scope: Scope,
        dtype: str,
        sizes: dict[str, tuple],
        crossed: dict[str, tuple],
        every: dict[str, tuple],
    ) -> None:
        self._scope, self.dtype, self._sizes = scope, dtype, sizes
        rules = (*GRID_AXES.rules, *EFFECT_RULES)
        self._crossed, self._every = Options(crossed, rules), Options(every, rules)
        self._small = list(
            {tuple(shape.values()): shape for shape in map(self._nearest, SMALL_SHAPES)}.values()
        )
        self._cells, self._modes = every["cell"], every["training"]

    def parts(self) -> Iterator[list[Case]]:
        random = Random(list(DTYPES).index(self.dtype))
        self._crossing = Crossing(self._pool(random), self._shown, self._make, self._cost, COSTLY, random)
        yield self._combinations()
        for cell in self._cells:
            yield self._alone(cell)
        yield self._related_calls()
        yield self._long_memories()
        for axis, sizes in self._sizes.items():
            yield from (self._one_size(axis, size) for size in sizes)
        yield from self._thin_cases()
        yield from map(self._two_sizes, self._paired_shapes())

    def _pool(self, random: Random) -> Iterator[Row]:
        options = self._crossed
        for cell, training in itertools.product(self._cells, self._modes):
            yield from options.alone(cell=cell, training=training)
            for index in range(_MIXTURES):
                # Some mixtures leave the costly options plain, for the sake of large shapes.
                plain = {axis: options.plain[axis] for axis in COSTLY if index % 2 and random.random() < 0.8}
                yield from filter(
                    None, [options.mixed(random, 0.9, **plain | {"cell": cell, "training": training})]
                )

    def _shown(self, row: Row) -> list[tuple[str, Any]]:
        return [item for item in shown_by(row, self._crossed.plain) if len(self._crossed.values[item[0]]) > 1]

    def _make(self, row: Row) -> Case | None:
        if row["skip_input"]:  # The larger of the two sizes is the one under test.
            widths = [row["input_size"], row["hidden_size"]]
            fitting = (
                n
                for n in sorted(widths)[::-1]
                if self._may_be("input_size", n) and self._may_be("hidden_size", n)
            )
            row = row | dict.fromkeys(("input_size", "hidden_size"), next(fitting, None))
        try:
            case = case_of(row | {"dtype": self.dtype})
        except (TypeError, ValueError):  # Such as unsorted lengths for one sequence.
            return None
        if case.earlier and next(case.earlier_cases(), None) is None:  # Such as other lengths for one step.
            return None
        return case if case.batch == row["batch"] and self._scope.takes(case) else None

    def _may_be(self, axis: str, size: int) -> bool:
        return size in self._scope.asked.get(axis, [size]) and not self._scope.excludes(axis, size)

    def _cost(self, row: Row) -> float:
        widest = max(row["input_size"], row["hidden_size"])
        return cost_of(row | ({"input_size": widest, "hidden_size": widest} if row["skip_input"] else {}))

    def _plain_cost(self, shape: Row) -> float:
        return self._cost(self._crossed.plain | shape)

    def _nearest(self, shape: tuple[int, ...]) -> Row:
        """Sizes that the kernel takes."""
        return {
            axis: size
            if self._may_be(axis, size)
            else min(self._sizes[axis], key=lambda n: abs(math.log((n or 1) / size)))
            for axis, size in zip(SIZES, shape, strict=True)
        }

    def _on_small_shapes(self, rows: list[Row]) -> list[Case]:
        """Each row on the next shape that it fits."""
        shapes = self._small
        fitted = (
            next(
                filter(None, (self._make(row | shape) for shape in (shapes * 2)[index % len(shapes) :])), None
            )
            for index, row in enumerate(rows)
        )
        return list(filter(None, fitted))

    def _combinations(self) -> list[Case]:
        """Every three of the options that shape the computation."""
        values = {
            axis: self._crossed.values[axis] if axis in STRUCTURE else (value,)
            for axis, value in self._crossed.plain.items()
        }
        # The value that checks most comes first: a covering array takes that one wherever it is free to.
        values |= {axis: values[axis][::-1] for axis in ("num_layers", "bidirectional", "lengths")}
        sizes = {axis: (max(shape[axis] for shape in self._small),) for axis in ("batch", "steps")}
        return self._on_small_shapes(
            Part(values | sizes | {"hidden_size": (1,), "input_size": (1,)}, 3).rows()
        )

    def _alone(self, cell: str) -> list[Case]:
        rows = self._every.alone(cell=cell)
        # Under an unbounded gate the state can square at each step.
        short = self._nearest((*SMALL_SHAPES[0][:3], 3))
        cases = (
            next(
                filter(
                    None,
                    (self._make(row | shape) for shape in ([short] if row["activations"] else self._small)),
                ),
                None,
            )
            for row in rows
        )
        return list(filter(None, cases)) + self._crossing.cases(self._small[-1], among={"cell": cell})

    def _related_calls(self) -> list[Case]:
        """What one call leaves for the next can depend on any option, and on the mode of each."""
        kinds = itertools.product(filter(None, self._crossed.values["earlier"]), self._modes)
        return [
            case
            for shape, (earlier, training) in zip(itertools.cycle(self._small), kinds)
            for case in self._crossing.cases(shape | {"earlier": earlier, "training": training}, STRUCTURE)
        ]

    def _long_memories(self) -> list[Case]:
        kinds = [kind for kind in ("long_memory", "swing") if kind in self._every.values["data"]]
        shape = self._small[0] | {"steps": self._sizes["steps"][-1]}
        rows = itertools.product(self._cells, kinds, self._modes) if self._affordable(shape) else ()
        plain = self._crossed.plain | shape
        return list(
            filter(None, (self._make(plain | {"cell": c, "data": d, "training": t}) for c, d, t in rows))
        )

    def _affordable(self, shape: Row) -> bool:
        if self._plain_cost(shape) <= max(_UNAFFORDABLE, 2 * self._plain_cost(self._small[0])):
            return True
        self._scope.left_out["sizes that cost too much beside those that are fixed"] = None
        return False

    def _one_size(self, axis: str, size: int) -> list[Case]:
        """Aligned sizes get aligned neighbours, since fast paths need all of them so."""
        is_aligned = size % 8 == 0
        shape = self._nearest(SMALL_SHAPES[is_aligned]) | {axis: size}
        if axis not in self._scope.asked and not self._affordable(shape):
            return []
        if (
            size + 1 in self._sizes[axis]
            and axis not in self._scope.asked
            and self._plain_cost(shape) > _LARGE
        ):
            return self._in_each_cell(shape)  # Its neighbour meets every option.
        cases, is_cheap = (
            self._with_every_option(shape) or self._plainly(shape),
            self._plain_cost(shape) <= _CHEAP,
        )
        if is_cheap and is_aligned and axis in ("hidden_size", "batch"):
            cases = self._plainly(shape) + cases
        if is_cheap and size in _DEEP_SIZES:
            return cases + self._deeply(shape)
        return cases + (self._in_each_cell(shape) if size > _SMALL_SIZE else [])

    def _with_every_option(self, shape: Row) -> list[Case]:
        if self._plain_cost(shape) <= max(_COSTLY, 2 * self._plain_cost(self._small[0])):
            return self._crossing.cases(shape)
        self._scope.left_out["some options at the costliest sizes"] = None
        return self._crossing.cases(shape, most=_PAIR_CASES)

    def _in_each_cell(self, shape: Row) -> list[Case]:
        """The cheapest cell shows most options, so each gets a plain case, and one in the other mode."""
        values, plain = self._crossed.values, self._crossed.plain | shape
        other = {axis: values[axis][-1] for axis in ("training", "bidirectional", "layout")}
        rows = (plain | {"cell": cell} | changes for cell in self._cells for changes in ({}, other))
        return list(filter(None, map(self._make, rows)))

    def _plainly(self, shape: Row) -> list[Case]:
        """As most callers call it, which is what libraries have their fastest kernels for."""
        rows = itertools.product(self._cells, self._crossed.values["bidirectional"])
        plain = self._crossed.plain | shape
        return list(filter(None, (self._make(plain | {"cell": c, "bidirectional": b}) for c, b in rows)))

    def _deeply(self, shape: Row) -> list[Case]:
        """Each cell and each mode may have kernels of its own."""
        of_cells = [self._crossing.cases(shape, STRUCTURE, {"cell": cell}) for cell in self._cells]
        of_modes = [self._crossing.cases(shape | {"training": mode}, STRUCTURE) for mode in self._modes[1:]]
        return [case for cases in (*of_cells, *of_modes) for case in cases]

    def _thin_cases(self) -> Iterator[list[Case]]:
        """Past the 65,535 blocks of a launch's second axis, and past 16-bit counters."""
        for axis, sizes in THIN_SHAPES:
            shape = self._nearest(sizes)
            if shape[axis] != sizes[list(SIZES).index(axis)]:
                continue
            if axis != "steps" and shape["steps"] < _LONG:
                yield self._with_every_option(shape) if self._affordable(shape) else []
            elif self._affordable(shape):
                yield self._with_every_option(shape) if axis == "steps" else self._two_sizes(shape)

    def _paired_shapes(self) -> list[Row]:
        classes = tuple(
            tuple(dict.fromkeys(self._nearest((size,) * len(SIZES))[axis] for size in (small, *PAIRED_SIZES)))
            if axis not in self._scope.asked
            else self._sizes[axis]
            for axis, small in zip(SIZES, LEAST_SHAPE, strict=True)
        )
        tiled = (
            (SMALL_SHAPES[1][0], units, batch, 5)
            for units, batch in itertools.product(TILED_UNITS, TILED_BATCHES)
        )
        return [
            *map(self._nearest, (*REAL_SHAPES, *tiled)),
            *(dict(shape) for shape in _pairs_of_sizes(classes)),
        ]

    def _two_sizes(self, shape: Row) -> list[Case]:
        cases = self._crossing.cases(shape, STRUCTURE, most=_PAIR_CASES, budget=_PAIR_BUDGET)
        if cases:
            return cases
        # Only the cheapest case is affordable: with the fewest gates and, if need be, without gradients.
        rows = [
            self._crossed.plain | shape | {"cell": c, "training": t} for c in self._cells for t in self._modes
        ]
        rows = sorted(
            rows, key=lambda row: (not row["training"] or self._cost(row) > 4 * _PAIR_BUDGET, self._cost(row))
        )
        case = next(filter(None, map(self._make, rows)), None)
        return (
            [case]
            if case and self._affordable(shape | {"cell": case.network.cell, "training": case.training})
            else []
        )

    def random_case(self, random: Random) -> Case | None:
        row = self._every.mixed(random, random.random())
        if row is None:
            return None
        for axis, sizes in self._sizes.items():
            size = round(sizes[-1] ** random.random() ** 1.5)
            size = -(-size // 8) * 8 if random.random() < 0.3 else size
            row[axis] = size if self._may_be(axis, size) else pick(random, sizes)
        if row["activations"] not in self._crossed.values["activations"] and self._may_be("steps", 3):
            row["steps"] = min(row["steps"], 3)
        row["seed"] = int(random.random() * 2**32)
        return (
            self._make(row)
            if self._cost(row) <= max(_MOST_RANDOM_COST, 4 * self._plain_cost(self._small[0]))
            else None
        )


@lru_cache(maxsize=16)
def _pairs_of_sizes(classes: tuple[tuple[int, ...], ...]) -> list[Row]:
    """Shapes that hold every pair of classes. The first class of each size is small."""
    values = dict(zip(SIZES, classes, strict=True))

    def is_cheap(*sizes: int) -> bool:
        large = sum(size > own[0] for size, own in zip(sizes, classes, strict=True))
        return large <= 2 or math.prod(sizes) <= 2**19

    varied = [axis for axis in SIZES if len(values[axis]) > 1]
    if len(varied) <= 2:
        return [dict(zip(SIZES, shape, strict=True)) for shape in itertools.product(*classes)]
    fixed = {axis: own[0] for axis, own in values.items()}
    return [fixed | row for row in covering_rows(values, varied, 2, [(tuple(SIZES), is_cheap)])]
