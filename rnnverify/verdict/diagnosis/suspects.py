"""The elements where an error may have started.

An element's own variance is too rough to judge by, but it shows an error that its block's larger values hide.
"""

from typing import Any

import numpy as np

from rnnverify.cases.protocol import BaseCase
from rnnverify.engine.passes import FORWARD
from rnnverify.references.protocol import Marks, Spread, Tensors
from rnnverify.verdict.limits.comparison import FAINT, Comparison, Excess
from rnnverify.verdict.limits.limits import ELEMENT_DEVIATIONS

# An error may start a little under the limit and grow past it. Correct results stay well below this.
_SUSPECT = 0.75
_LEAST_SUSPECT = 0.5
# How often a twin may stand out somewhere by chance.
_CHANCE = 0.1


class SuspectElements:
    """The `Suspects` of a comparison."""

    def __init__(self, case: BaseCase, comparison: Comparison, actual: Tensors) -> None:
        excesses = comparison.excesses
        self._actual, self._limits = actual, comparison.limits
        self.spread: Spread | None = comparison.limits
        self.returned = set(actual)
        # Where only a block's rms is over its limit, no element stands out: take the worst ones.
        self.marks = {
            name: each.scores >= _SUSPECT * min(1, each.scores.max()) for name, each in excesses.items()
        }
        earliest = [name for name in excesses if case.pass_of(name) == FORWARD] or list(excesses)
        self.is_faint = all(_is_faint(excesses[name]) for name in earliest)

    def is_suspect(self, name: str, index: tuple[int, ...]) -> bool:
        return bool(self._own_scores(name, index) >= _SUSPECT)

    def standing_out(self, regions: Marks, unsure: Marks) -> Marks:
        scores = {name: self._own_scores(name, region) for name, region in regions.items()}
        for name in unsure.keys() & regions.keys():
            scores[name][unsure[name][regions[name]]] = 0
        worst = max(values.max(initial=0.0) for values in scores.values())
        count = sum(values.size for values in scores.values())
        bar = max(_SUSPECT * min(worst, 1), _LEAST_SUSPECT, self._reached_by_chance(count))
        marks = {name: region.copy() for name, region in regions.items()}
        for name, region in regions.items():
            marks[name][region] = scores[name] >= bar
        return {name: found for name, found in marks.items() if found.any()}

    def _own_scores(self, name: str, index: Any) -> Any:
        limits: Any = self._limits
        expected, precision = limits.expected[name][index], limits.precision
        stored = np.maximum(precision.roundoff * np.abs(expected), precision.least)
        deviation = np.maximum(np.sqrt(limits.variance(name, index)), stored)
        return np.abs(self._actual[name][index] - expected) / (
            precision.gain * ELEMENT_DEVIATIONS * deviation
        )

    def _reached_by_chance(self, count: int) -> float:
        """A variance from few twins gives the scores Student's long tails."""
        from scipy.special import stdtrit

        limits: Any = self._limits
        return -float(stdtrit(limits.twins - 1, _CHANCE / 2 / max(count, 1))) / (
            limits.precision.gain * ELEMENT_DEVIATIONS
        )


def _is_faint(excess: Excess) -> bool:
    """By the widest limit, since a block of zeros has next to none."""
    return bool(np.abs(excess.actual - excess.expected).max() < FAINT * excess.limits.max())
