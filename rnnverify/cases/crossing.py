"""Crossing a shape with every value of every option, in few and cheap cases.

A row holds a value for each option. Rows come from a pool: each value alone, and random mixtures. For each
shape, the rows that show most new values for their cost are taken until none is left to show.
"""

import heapq
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from random import Random
from typing import Any, Generic, TypeVar

from rnnverify.cases.axis import Rule
from rnnverify.cases.protocol import BaseCase

Row = dict[str, Any]
C = TypeVar("C", bound=BaseCase)
T = TypeVar("T")
_REPAIRS = 12
# Costs are compared with this much chance, so that shapes get different rows.
_JITTER = 0.3


def pick(random: Random, values: Sequence[T]) -> T:
    """Of `Random`'s methods only `random` is sure to stay the same, and shards must agree on their cases."""
    return values[int(random.random() * len(values))]


class Options:
    """The values of some axes, the plainest first. `rules` say which go together and have an effect."""

    def __init__(self, values: Mapping[str, tuple[Any, ...]], rules: Iterable[Rule]) -> None:
        self.values = values
        self.plain: Row = {axis: options[0] for axis, options in values.items()}
        # A rule that no choice can meet is about a value that was asked for, with or without an effect.
        self._rules = [
            rule
            for rule in rules
            if values.keys() >= set(rule[0]) and self._repair(rule, self.plain, ()) is not None
        ]
        self.plain = self.settled(self.plain, ()) or self.plain

    def _repair(self, rule: Rule, row: Row, kept: Iterable[str]) -> Row | None:
        names, holds = rule
        changes = ({name: value} for name in names if name not in kept for value in self.values[name])
        return next(
            (change for change in ({}, *changes) if holds(*(change.get(n, row[n]) for n in names))), None
        )

    def settled(self, row: Row, kept: Iterable[str]) -> Row | None:
        """The row with the fewest changes that the rules need, none of them to the axes `kept`."""
        for _ in range(_REPAIRS):
            broken = next((rule for rule in self._rules if not rule[1](*map(row.get, rule[0]))), None)
            if broken is None:
                return row
            if (change := self._repair(broken, row, kept)) is None:
                return None
            row = row | change
        return None

    def alone(self, **fixed: Any) -> Iterator[Row]:
        """The plain row, and each other value with only what it needs."""
        changes = (
            {axis: value} for axis, values in self.values.items() if axis not in fixed for value in values[1:]
        )
        rows = (self.settled(self.plain | fixed | change, [*fixed, *change]) for change in ({}, *changes))
        return filter(None, rows)

    def mixed(self, random: Random, share: float, **fixed: Any) -> Row | None:
        """About this share of the options take a random value."""
        row = {
            axis: pick(random, values) if random.random() < share else values[0]
            for axis, values in self.values.items()
        }
        return self.settled(row | fixed, fixed)


class Crossing(Generic[C]):
    """
    shown: the (axis, value) that a row puts to the test, which are not those that it hides.
    make: the case of some values, or None if the kernel takes no such case.
    cost: that of the case, from the same values. It may depend only on a shape and the axes `costly`.
    """

    def __init__(
        self,
        pool: Iterable[Row],
        shown: Callable[[Row], Iterable[tuple[str, Any]]],
        make: Callable[[Row], C | None],
        cost: Callable[[Row], float],
        costly: Sequence[str],
        random: Random,
    ) -> None:
        self._make, self._cost, self._random = make, cost, random
        self._bits: dict[tuple[str, Any], int] = {}
        self._pool = [
            (
                row,
                sum(self._bits.setdefault(item, 1 << len(self._bits)) for item in shown(row)),
                tuple(row[axis] for axis in costly),
            )
            for row in pool
        ]

    def cases(
        self,
        fixed: Row,
        axes: Iterable[str] | None = None,
        among: Row | None = None,
        most: int = -1,
        budget: float = math.inf,
    ) -> list[C]:
        """Cases with the `fixed` values that show every value of the `axes`, or of all, from rows like
        `among`.

        With `most` and `budget` it stops at so many cases, or takes only those that the cost allows.
        """
        wanted = sum(
            bit
            for (axis, _), bit in self._bits.items()
            if axis not in fixed and (axes is None or axis in axes)
        )
        costs: dict[tuple[Any, ...], float] = {}
        offers = []
        for index, (row, shown, key) in enumerate(self._pool):
            if not among or among.items() <= row.items():
                cost = costs.get(key) or costs.setdefault(key, self._cost(row | fixed))
                if cost <= budget:
                    weight = cost * (1 + _JITTER * self._random.random())
                    offers.append((-(shown & wanted).bit_count() / weight, index, weight, cost))
        heapq.heapify(offers)
        cases: list[C] = []
        while offers and wanted and len(cases) != most:
            _, index, weight, cost = heapq.heappop(offers)
            row, shown, _ = self._pool[index]
            gain = -(shown & wanted).bit_count() / weight
            if not gain or cost > budget:
                continue
            if offers and gain > offers[0][0]:  # Earlier rows have shown some of its values.
                heapq.heappush(offers, (gain, index, weight, cost))
            elif (case := self._make(row | fixed)) is not None:
                cases.append(case)
                wanted, budget = wanted & ~shown, budget - cost
        return cases


def most_telling_first(parts: Iterable[Sequence[C]]) -> list[C]:
    """Every part gets the same share of the time so far, so a run soon sees something of each."""
    spent: dict[C, float] = {}
    for part in parts:
        total = 0.0
        for case in part:
            total += case.cost
            spent.setdefault(case, total)
    return sorted(spent, key=spent.__getitem__)
