"""What tells some cases of a run from others. A trait is such as "clip: yes", and a condition is a few
traits.

A set of cases is an integer, with a bit for each. `members` are the cases to describe, and `controls` those
that are known not to have their fault.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import reduce
from operator import and_, or_

import numpy as np

from rnnverify.cases.protocol import BaseCase

Condition = tuple[str, ...]
_BOUNDS = (1, 8, 16, 32, 64, 128, 256, 512, 1024, 65535)
# A trait is named if chance would give it to the members this seldom. There are dozens to choose from.
_BY_CHANCE = 5e-4
# It gives way to a broader one unless chance would give it to them this seldom within that one.
_NARROWER_BY_CHANCE = 0.01
# This share of the members meet their condition. The rest may be of another cause.
_MOST = 0.7
# A condition is reliable if this share of the cases that meet it are members, and exact at the second.
_RELIABLE, _EXACT = 0.8, 0.95


def traits_of(case: BaseCase) -> set[str]:
    traits = {f"{name}: {value}" for name, value in case.options().items()} | case.classes()
    for name, size in case.sizes().items():
        traits |= {f"{name}: over {bound:,}" for bound in _BOUNDS if size > bound}
        if name not in ("num_layers", "steps"):
            traits |= {f"{name}: {'not ' if size % n else ''}a multiple of {n}" for n in (8, 32)}
    return traits


def set_of(places: Iterable[int]) -> int:
    found = np.fromiter(places, np.int64)
    bits = np.zeros(found.max(initial=0) + 1, bool)
    bits[found] = True
    return int.from_bytes(np.packbits(bits, bitorder="little").tobytes(), "little")


def places_in(cases: int) -> Iterator[int]:
    return (place for place, bit in enumerate(reversed(f"{cases:b}")) if bit == "1")


class Conditions:
    def __init__(self, cases: Sequence[BaseCase]) -> None:
        places = defaultdict(list)
        for place, case in enumerate(cases):
            for trait in traits_of(case):
                places[trait].append(place)
        self._exact_sizes = {f"{name}: {size}" for case in cases for name, size in case.sizes().items()}
        self._every = (1 << len(cases)) - 1
        # Of traits that the same cases have, the first is named: the cell, else one that something is on.
        in_order = sorted(
            places, key=lambda t: (not t.startswith("cell: "), " or " in t, t.endswith(": no"), t)
        )
        self._having = {trait: set_of(places[trait]) for trait in in_order}

    def meeting(self, condition: Iterable[str]) -> int:
        return reduce(and_, (self._having[trait] for trait in condition), self._every)

    def in_the_cells_of(self, members: int) -> int:
        cells = (cases for t, cases in self._having.items() if t.startswith("cell: ") and " or " not in t)
        return reduce(or_, (cases for cases in cells if cases & members), 0) or self._every

    def is_reliable(self, condition: Condition, members: int, controls: int) -> bool:
        meeting = self.meeting(condition) & self.in_the_cells_of(members)
        return (members & meeting).bit_count() >= _RELIABLE * ((members | controls) & meeting).bit_count()

    def shared(self, members: int, controls: int, share: float = _MOST) -> Condition:
        """The traits that this share of the members have together, each telling even given the others."""
        least, chosen = max(2, share * members.bit_count()), list[str]()
        while True:
            left, spared = (cases & self.meeting(chosen) for cases in (members, controls))
            # Among the last few controls, traits only tell where the fault happens to have no effect.
            precision = left.bit_count() / max((left | spared).bit_count(), 1)
            if chosen and precision >= _EXACT:
                break
            if chosen and precision >= _RELIABLE:
                least = left.bit_count()
            offered = (trait for trait, cases in self._having.items() if (left & cases).bit_count() >= least)
            chances = {trait: self._chance(trait, chosen, members, controls) for trait in offered}
            telling = [trait for trait, chance in chances.items() if chance <= math.log(_BY_CHANCE)]
            if not telling:
                break
            # Grids give some options a size of their own, which could stand in for them.
            chosen.append(min(telling, key=lambda trait: (trait in self._exact_sizes, chances[trait])))
        for trait in tuple(chosen):
            others = [other for other in chosen if other != trait]
            if self._chance(trait, others, members, controls) > math.log(_NARROWER_BY_CHANCE):
                chosen = others
            else:
                chosen[chosen.index(trait)] = self._broadest(trait, others, members, controls)
        return tuple(chosen)

    def _broadest(self, trait: str, others: list[str], members: int, controls: int) -> str:
        """Only an LSTM has cx, so "cx: yes" could stand in for "cell: lstm"."""
        own = self._having[trait]
        broader = (
            other
            for other, cases in self._having.items()
            if own & cases == own
            and other not in self._exact_sizes
            and self._chance(other, others, members, controls) <= math.log(_BY_CHANCE)
            and self._chance(trait, [*others, other], members, controls) > math.log(_NARROWER_BY_CHANCE)
        )
        within = self.meeting(others)
        return max(
            broader,
            key=lambda other: (
                (self._having[other] & within & (members | controls)).bit_count(),
                other.startswith("cell: "),
                other == trait,
            ),
            default=trait,
        )

    def _chance(self, trait: str, given: Iterable[str], members: int, controls: int) -> float:
        within, having = self.meeting(given), self._having[trait]
        members, controls = members & within, controls & within
        return _log_chance(
            *(cases.bit_count() for cases in (members & having, members, controls & having, controls))
        )

    def split(self, members: int, controls: int) -> list[int]:
        """The members in parts, if no one condition tells them from the controls but several do."""
        common = tuple(trait for trait, cases in self._having.items() if cases & members == members)
        if self.is_reliable(common, members, controls):
            return [members]
        parts: dict[Condition, int] = {}
        rest = members
        while rest and (condition := self.shared(rest, controls, share=0)):
            if not self.is_reliable(condition, part := rest & self.meeting(condition), controls):
                break
            parts[condition], rest = part, rest & ~part
        if len(parts) < 2:
            return [members]
        for condition in parts:  # A case that lacks just one of several traits is of that cause too.
            for trait in condition if len(condition) > 1 else ():
                near = rest & self.meeting(other for other in condition if other != trait)
                parts[condition], rest = parts[condition] | near, rest & ~near
        return list(filter(None, (*parts.values(), rest)))


def _log_chance(hits: int, members: int, control_hits: int, controls: int) -> float:
    """Fisher's exact test: that so many of the members would have a trait, were it dealt out at random."""
    if hits * controls <= control_hits * members:
        return 0.0
    having, total, term = hits + control_hits, 1.0, 1.0
    for count in range(hits, min(members, having)):
        term *= (members - count) * (having - count) / ((count + 1) * (controls - having + count + 1))
        total += term
        if term < 1e-3 * total:
            break
    exactly = (
        _log_choose(members, hits)
        + _log_choose(controls, control_hits)
        - _log_choose(members + controls, having)
    )
    return exactly + math.log(total)


def _log_choose(count: int, chosen: int) -> float:
    return math.lgamma(count + 1) - math.lgamma(chosen + 1) - math.lgamma(count - chosen + 1)
