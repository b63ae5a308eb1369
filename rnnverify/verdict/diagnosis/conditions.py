"""What tells some cases of a run from others. A trait is such as "clip: yes", and a condition is a few
traits.

A set of cases is an integer, with a bit for each. `members` are the cases to describe, and `controls` those
that are known not to have their fault.
"""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import reduce
from operator import and_, or_

import numpy as np

from rnnverify.cases.protocol import BaseCase

Condition = tuple[str, ...]
_BOUNDS = (1, 8, 16, 32, 64, 128, 256, 512, 1024, 65535)
_RANGE, _LONGEST_RANGE = re.compile(r"(\w+): (\d+) to (\d+)"), 3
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


def has_trait(case: BaseCase, trait: str) -> bool:
    if found := _RANGE.fullmatch(trait):
        return int(found[2]) <= case.sizes()[found[1]] <= int(found[3])
    return trait in traits_of(case)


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
        sizes = sorted({item for case in cases for item in case.sizes().items()})
        self._exact_sizes = {f"{name}: {size}" for name, size in sizes}
        for trait, exact in _ranges(sizes):  # A library may choose a kernel for a few sizes in a row.
            places[trait] = [place for each in exact for place in places[each]]
            self._exact_sizes.add(trait)
        self._every = (1 << len(cases)) - 1
        # Of traits that the same cases have, the first is named: the cell, else one that something is on.
        in_order = sorted(
            places, key=lambda t: (not t.startswith("cell: "), " or " in t, t.endswith(": no"), t)
        )
        self._having = {trait: set_of(places[trait]) for trait in in_order}

    def meeting(self, condition: Iterable[str]) -> int:
        return reduce(and_, (self._having[trait] for trait in condition), self._every)

    def sharing(self, option: str, members: int) -> int:
        """The cases with any of the members' values of an option, such as their cells."""
        values = (cases for t, cases in self._having.items() if re.fullmatch(rf"{option}: \w+", t))
        return reduce(or_, (cases for cases in values if cases & members), 0) or self._every

    def is_reliable(self, condition: Condition, members: int, controls: int) -> bool:
        meeting = self.meeting(condition) & self.sharing("cell", members)
        return (members & meeting).bit_count() >= _RELIABLE * ((members | controls) & meeting).bit_count()

    def shared(self, members: int, controls: int, share: float = _MOST) -> Condition:
        """The traits that this share of the members have together, each telling even given the others."""
        chosen = self._extended([], members, controls, share, _BY_CHANCE)
        # Few members give weak evidence for each further trait, which counts if together they fit well.
        longer = self._extended(chosen, members, controls, 1, _NARROWER_BY_CHANCE) if chosen else []
        if self.is_reliable(tuple(longer), members, controls):
            chosen = longer
        for trait in tuple(chosen):
            others = [other for other in chosen if other != trait]
            if self._chance(trait, others, members, controls) <= math.log(_NARROWER_BY_CHANCE):
                simpler = [self._broadest(t, others, members, controls) if t == trait else t for t in chosen]
            else:
                simpler = others
            fits, fitted = (self.is_reliable(tuple(each), members, controls) for each in (simpler, chosen))
            chosen = simpler if fits or not fitted else chosen
        return self._with_ranges(chosen, members)

    def _with_ranges(self, chosen: list[str], members: int) -> Condition:
        """One range of a size says more than several traits of it."""
        members &= self.meeting(chosen)
        for trait in sorted(filter(_RANGE.fullmatch, self._having), key=self._width):
            alike = [other for other in chosen if other.partition(":")[0] == trait.partition(":")[0]]
            if len(alike) > 1 and not members & ~self._having[trait]:
                chosen = [trait, *(other for other in chosen if other not in alike)]
        return tuple(chosen)

    def _extended(self, start: list[str], members: int, controls: int, share: float, bar: float) -> list[str]:
        chosen = start.copy()
        least = max(2, share * (members & self.meeting(chosen)).bit_count())
        while True:
            left, spared = (cases & self.meeting(chosen) for cases in (members, controls))
            # Among the last few controls, traits only tell where the fault happens to have no effect.
            precision = left.bit_count() / max((left | spared).bit_count(), 1)
            if chosen and precision >= _EXACT:
                return chosen
            if chosen and precision >= _RELIABLE:
                least, bar = left.bit_count(), _BY_CHANCE
            offered = (trait for trait, cases in self._having.items() if (left & cases).bit_count() >= least)
            chances = {trait: self._chance(trait, chosen, members, controls) for trait in offered}
            telling = [trait for trait, chance in chances.items() if chance <= math.log(bar)]
            if not telling:
                return chosen
            # Grids give some options a size of their own, which could stand in for them.
            ranks = {t: (t in self._exact_sizes, chances[t], self._width(t)) for t in telling}
            chosen.append(min(ranks, key=ranks.__getitem__))

    def _width(self, trait: str) -> int:
        return self._having[trait].bit_count() if trait in self._exact_sizes else 0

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
        """The members in parts that each have a reliable condition, and those that are left."""
        common = tuple(trait for trait, cases in self._having.items() if cases & members == members)
        if self.is_reliable(common, members, controls):
            return [members]
        parts: dict[Condition, int] = {}
        rest = members
        while rest and (condition := self.shared(rest, controls, share=0)):
            if not self.is_reliable(condition, part := rest & self.meeting(condition), controls):
                break
            parts[condition], rest = part, rest & ~part
        if len(parts) == 1 and rest and (wider := self.shared(rest, controls)):
            (part,) = parts.values()
            if not part & ~self.meeting(wider):  # It is only where one fault shows best.
                return [members]
        for condition in parts:  # A case that lacks just one of several traits is of that cause too.
            for trait in condition if len(condition) > 1 else ():
                near = rest & self.meeting(other for other in condition if other != trait)
                parts[condition], rest = parts[condition] | near, rest & ~near
        return list(filter(None, (*parts.values(), rest)))


def _ranges(sizes: list[tuple[str, int]]) -> Iterator[tuple[str, list[str]]]:
    """Each with the traits of the sizes in it."""
    for count in range(2, _LONGEST_RANGE + 1):
        for row in zip(*(sizes[start:] for start in range(count)), strict=False):
            (name, least), (last_name, most) = row[0], row[-1]
            if name == last_name and most < 2 * least:
                yield f"{name}: {least} to {most}", [f"{name}: {size}" for _, size in row]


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
