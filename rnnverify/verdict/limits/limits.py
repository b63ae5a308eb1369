"""Limits from the twins' errors, and a candidate's score against them. A score up to 1 is within the limits.

Two things are limited: each block's rms error, which finds a small error that is everywhere, and each
element's error, which finds a large one in one place.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from rnnverify.arithmetic import Precision
from rnnverify.references.protocol import Reference, Tensors
from rnnverify.support.compiling import host_entry

# An element may be this many of its own standard deviations off, times the precision's gain.
ELEMENT_DEVIATIONS = 5.0
# The more elements a tensor has, the further chance takes its worst: so many more for each tenfold past
# 1,000.
DEVIATIONS_PER_TENFOLD = 0.45
# An element's variance is estimated from few twins, so this share of its block's is added.
BLOCK_SHARE = 0.25
# Where a value flips from one end to the other, rounding moves the step at which it does, further than any
# twin may show. So an element's variance is at least this share of the largest in its column.
COLUMN_SHARE = 1 / 16
# A block's rms error may exceed the twins' by this many standard deviations of theirs.
BLOCK_DEVIATIONS = 4.0
# The twin that really rounds weighs as much as this share of all the others.
ROUNDED_SHARE = 0.25
# Over so many rows, a mean says more than its values. It gets this much more room than they do.
_AVERAGED_ROWS, _ROOM_FOR_MEANS = 32, 1.5
_NONE_2D, _NONE_3D = np.empty((0, 0)), np.empty((0, 0, 0))


class Scores(NamedTuple):
    """`limits` is each element's own limit; `blocks` each block's rms error over its limit."""

    worst: float
    limits: np.ndarray
    blocks: np.ndarray


def _score(
    actual: np.ndarray, expected: np.ndarray, variance: np.ndarray, scatter: np.ndarray, edges: np.ndarray,
    roundoff: float, least: float, gain: float, limits: np.ndarray, blocks: np.ndarray,
) -> float:  # fmt: skip
    worst, stored = 0.0, roundoff * roundoff / 3
    deviations = ELEMENT_DEVIATIONS + DEVIATIONS_PER_TENFOLD * math.log10(max(expected.size / 1000, 1.0))
    for outer in range(expected.shape[0] if expected.size else 0):
        largest = np.zeros(expected.shape[2] if variance.size and expected.shape[1] > 1 else 0)
        for row in range(expected.shape[1]):
            for column in range(largest.size):
                largest[column] = max(largest[column], variance[outer, row, column])
        for block in range(len(edges) - 1):
            first, end = edges[block], edges[block + 1]
            allowed = error = 0.0
            for row in range(expected.shape[1]):
                for column in range(first, end):
                    value = expected[outer, row, column]
                    own = max(stored * value * value, least * least)
                    allowed += max(own, variance[outer, row, column]) if variance.size else own
                    error += (actual[outer, row, column] - value) ** 2
            widening = 1 + BLOCK_DEVIATIONS * scatter[outer, block] if scatter.size else 1.0
            block_score = math.sqrt(error / allowed) / (gain * widening)
            shared, peak = BLOCK_SHARE * allowed / (expected.shape[1] * (end - first)), 0.0
            for row in range(expected.shape[1]):
                for column in range(first, end):
                    value = expected[outer, row, column]
                    own = stored * value * value
                    spread = (max(own, variance[outer, row, column]) if variance.size else own) + shared
                    spread = max(spread, COLUMN_SHARE * largest[column]) if largest.size else spread
                    square = (actual[outer, row, column] - value) ** 2
                    if square > peak * spread:  # Seldom, which spares a division for each element.
                        peak = square / spread
                    if limits.size:
                        limits[outer, row, column] = gain * deviations * math.sqrt(spread)
            if not block_score < np.inf:  # max() would lose a NaN.
                block_score = np.inf
            if blocks.size:
                blocks[outer, block] = block_score
            worst = max(worst, block_score, math.sqrt(peak) / (gain * deviations))
    return worst


def _add_squared_errors(
    actual: np.ndarray, expected: np.ndarray, edges: np.ndarray, sums: np.ndarray, means: np.ndarray
) -> None:
    for outer in range(actual.shape[0]):
        for row in range(actual.shape[1]):
            for block in range(len(edges) - 1):
                total = 0.0
                for column in range(edges[block], edges[block + 1]):
                    square = (actual[outer, row, column] - expected[outer, row, column]) ** 2
                    sums[outer, row, column] += square
                    total += square
                means[outer, block] += total / (actual.shape[1] * (edges[block + 1] - edges[block]))


class Limits:
    """With no twins added, the limits are those of rounding the reference once."""

    def __init__(self, expected: Tensors, precision: Precision, edges: Callable[[str], np.ndarray]) -> None:
        self.expected, self.precision, self._edges = expected, precision, edges
        self.twins = 0
        self._rounded: Tensors = {}
        self._noise: Tensors = {}
        self._allowance: Tensors = {}
        self._block_errors: dict[str, list[np.ndarray]] = {}

    def add_twin(self, twin: Tensors, names: list[str]) -> None:
        self.twins += 1
        for name in names:
            sums = self._rounded if self.twins == 1 else self._noise
            if name not in sums:
                sums[name] = np.zeros(twin[name].shape)
            edges = self._edges(name)
            means = np.zeros((len(sums[name]), len(edges) - 1))
            host_entry(_add_squared_errors)(twin[name], self.expected[name], edges, sums[name], means)
            if self.twins > 1:
                self._block_errors.setdefault(name, []).append(means)

    def allow(self, other: Tensors, names: list[str]) -> None:
        """`other` is as right as the reference. Its difference is a fact, so the gain does not widen it."""
        for name in other.keys() & names:
            squares = np.square((other[name] - self.expected[name]) * (2 / self.precision.gain))
            self._allowance[name] = np.maximum(squares, self._allowance.get(name, 0.0))

    def variance(self, name: str, index: Any = ...) -> Any:
        """Further twins add to the first one's share. So what is within its limits is within theirs."""
        if name not in self._rounded:
            return _NONE_3D
        if name not in self._noise:
            return self._rounded[name][index] * ROUNDED_SHARE
        variance = self._rounded[name][index] * (ROUNDED_SHARE * (self.twins - 1))
        variance += self._noise[name][index]
        variance /= self.twins - 1
        return variance + self._allowance[name][index] if name in self._allowance else variance

    def may_overflow(self, name: str) -> bool:
        """Whether rounding could take a correct result out of its type's range."""
        expected, largest = self.expected[name], self.precision.largest
        # Bounds on the sums spare most cases the work on every element.
        squares = sum(sums[name].max(initial=0.0) for sums in (self._rounded, self._noise) if sums)
        size = np.maximum(expected.max(initial=0.0), -expected.min(initial=0.0))
        if name not in self._allowance and size + 4 * np.sqrt(squares) <= largest:
            return False
        return not (np.abs(expected) + 4 * np.sqrt(self.variance(name)) <= largest).all()

    def score(self, name: str, actual: np.ndarray, settled: bool) -> float:
        """`settled` says that there are twins enough to tell how much their blocks' errors scatter."""
        return self._call(name, actual, settled, _NONE_3D, _NONE_2D)

    def details(self, name: str, actual: np.ndarray) -> Scores:
        limits, blocks = np.zeros(actual.shape), np.zeros((len(actual), len(self._edges(name)) - 1))
        return Scores(self._call(name, actual, True, limits, blocks), limits, blocks)

    def element_limits(self, name: str) -> np.ndarray:
        return self.details(name, self.expected[name]).limits

    def _call(
        self, name: str, actual: np.ndarray, settled: bool, limits: np.ndarray, blocks: np.ndarray
    ) -> float:
        scatter, precision = _NONE_2D, self.precision
        if settled and name in self._block_errors:
            errors = np.sqrt(self._block_errors[name])
            scatter = errors.std(axis=0) / (errors.mean(axis=0) + precision.least)
        arrays = (actual, self.expected[name], self.variance(name), scatter, self._edges(name))
        return host_entry(_score)(
            *arrays, precision.roundoff, float(precision.least), float(precision.gain), limits, blocks
        )


class _LimitsOnMeans(Limits):
    """Each column's mean over the rows is limited too. Rounding averages out there, and a bias does not."""

    def __init__(self, expected: Tensors, precision: Precision, edges: Callable[[str], np.ndarray]) -> None:
        super().__init__(expected, precision, edges)
        self._averaged = [name for name, tensor in expected.items() if tensor.shape[1] >= _AVERAGED_ROWS]
        self._means = Limits(self._means_of(expected, self._averaged), precision, edges)

    def _means_of(self, tensors: Tensors, names: list[str]) -> Tensors:
        return {
            name: tensors[name].mean(axis=1, keepdims=True)
            for name in names
            if name in self._averaged and name in tensors
        }

    def add_twin(self, twin: Tensors, names: list[str]) -> None:
        super().add_twin(twin, names)
        means = self._means_of(twin, names)
        self._means.add_twin(means, list(means))

    def allow(self, other: Tensors, names: list[str]) -> None:
        super().allow(other, names)
        self._means.allow(self._means_of(other, names), names)

    def _call(
        self, name: str, actual: np.ndarray, settled: bool, limits: np.ndarray, blocks: np.ndarray
    ) -> float:
        score = super()._call(name, actual, settled, limits, blocks)
        if name not in self._averaged:
            return score
        of_means = np.zeros((len(actual), len(self._edges(name)) - 1))
        self._means._call(name, actual.mean(axis=1, keepdims=True), settled, _NONE_3D, of_means)
        if blocks.size:
            np.maximum(blocks, of_means / _ROOM_FOR_MEANS, out=blocks)
        return max(score, of_means.max() / _ROOM_FOR_MEANS)


def limits_for(reference: Reference) -> Limits:
    """Integer products are so coarse that a biased rounding hides among their errors."""
    kind = _LimitsOnMeans if reference.precision.operands.levels else Limits
    return kind(reference.exact, reference.precision, reference.edges)
