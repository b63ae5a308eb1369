"""Each element's error over a limit from its own variance alone.

That is too rough to judge by, but it shows an error that its block's larger values hide.
"""

from functools import cached_property, reduce
from typing import Any

import numpy as np

from rnnverify.network import Network
from rnnverify.verdict.kinks import kinks_of, near_kinks
from rnnverify.verdict.limits import ELEMENT_DEVIATIONS, Limits
from rnnverify.verdict.reference import Tensors

Marks = dict[str, np.ndarray]
# An error may start a little under the limit and grow past it. Correct results stay well below this.
SUSPECT = 0.75
_LEAST_SUSPECT = 0.5
# How often a twin may stand out somewhere by chance.
_CHANCE = 0.1


class OwnScores:
    def __init__(self, network: Network, limits: Limits, actual: Tensors) -> None:
        self._network, self._limits, self._actual = network, limits, actual
        self._deviations = limits.precision.gain * ELEMENT_DEVIATIONS

    def at(self, name: str, index: Any) -> Any:
        expected, precision = self._limits.expected[name][index], self._limits.precision
        stored = np.maximum(precision.roundoff * np.abs(expected), precision.least)
        deviation = np.maximum(np.sqrt(self._limits.variance(name, index)), stored)
        with np.errstate(over="ignore"):
            return np.abs(self._actual[name][index] - expected) / (self._deviations * deviation)

    def standing_out(self, regions: Marks) -> Marks:
        """The elements of these regions that are about the worst, and worse than chance makes any."""
        scores = {
            name: np.where(self._may_wake(name)[region], 0.0, self.at(name, region))
            for name, region in regions.items()
        }
        worst = max(values.max(initial=0.0) for values in scores.values())
        count = sum(values.size for values in scores.values())
        bar = max(SUSPECT * min(worst, 1), _LEAST_SUSPECT, self._reached_by_chance(count))
        marks = {name: region.copy() for name, region in regions.items()}
        for name, region in regions.items():
            marks[name][region] = scores[name] >= bar
        return {name: found for name, found in marks.items() if found.any()}

    def _may_wake(self, name: str) -> np.ndarray:
        """Rounding may turn on a relu near its kink, though it is off in every twin."""
        expected = self._limits.expected[name]
        planes = len(expected) // self._network.num_layers
        return (expected == 0) & np.tile(self._near_a_kink, (planes, 1, 1))

    @cached_property
    def _near_a_kink(self) -> np.ndarray:
        network = self._network
        found = near_kinks(network, self._limits) if kinks_of(network) else ()
        return reduce(
            np.logical_or, (near for _, near, _ in found), np.zeros((network.num_layers, 1, 1), bool)
        )

    def _reached_by_chance(self, count: int) -> float:
        """A variance from few twins gives the scores Student's long tails."""
        from scipy.special import stdtrit

        return -float(stdtrit(self._limits.twins - 1, _CHANCE / 2 / max(count, 1))) / self._deviations
