"""The calibrated rule: a candidate's tensors against the reference, with as many twins as it takes."""

import math
from typing import NamedTuple

import numpy as np

from rnnverify.engine.passes import FORWARD, PASSES
from rnnverify.references.protocol import Kinks, Reference, Tensors
from rnnverify.verdict.limits.comparison import Comparison, Excess
from rnnverify.verdict.limits.limits import limits_for


class _Stage(NamedTuple):
    """Few twins give rough limits, so they decide only what is well inside them, or far outside."""

    twins: int
    passing: float
    failing: float


_STAGES = (_Stage(0, 1.0, math.inf), _Stage(1, 1.0, math.inf), _Stage(3, 0.7, 300), _Stage(8, 0.9, 30))
_ALL_TWINS = 24
# A large case gets all the twins only if it is near its limits: under so many times them.
_LARGE_CASE_ELEMENTS, _NEAR = 200_000, 3
# Being within limits proves nothing about a tensor that is off by this share of its rms, and by this much.
_VAGUE_SHARE, _VAGUE_SIZE = 0.1, 0.01


class Calibration:
    def __init__(self, reference: Reference, actual: Tensors) -> None:
        self._reference, self._actual = reference, actual
        self._names = list(dict.fromkeys([*actual, *reference.watched]))

    def compare(self) -> Comparison:
        with np.errstate(all="ignore"):
            scores = self._staged_scores()
            if max(scores.values()) > 1 and (kinks := self._reference.kinks(self._limits)):
                scores = self._scores_across(kinks, scores)
            return self._conclude(scores)

    def _scores(self, settled: bool = True) -> dict[str, float]:
        return {name: self._limits.score(name, tensor, settled) for name, tensor in self._actual.items()}

    def _staged_scores(self) -> dict[str, float]:
        reference = self._reference
        self._limits, twins = limits_for(reference), reference.twins()
        # Gradients can be far off for being on the other side of a kink, and telling that needs every twin.
        decisive = [
            name for name in self._actual if not reference.watched or reference.case.pass_of(name) == FORWARD
        ]
        for stage in _STAGES:
            while self._limits.twins < stage.twins:
                self._limits.add_twin(next(twins), self._names)
            scores = self._scores(settled=False)
            # Beside a gross error, a tensor near its limit would be named wrong by chance.
            is_plain = not any(1 < score < _NEAR for score in scores.values())
            if max(scores.values()) <= stage.passing or (
                is_plain and any(scores[name] > stage.failing for name in decisive)
            ):
                return scores
        is_large = sum(tensor.size for tensor in reference.exact.values()) > _LARGE_CASE_ELEMENTS
        is_decided = is_large and not 1 < max(self._scores().values()) < _NEAR
        while self._limits.twins < _ALL_TWINS and not is_decided:
            self._limits.add_twin(next(twins), self._names)
        return self._scores()

    def _scores_across(self, kinks: Kinks, scores: dict[str, float]) -> dict[str, float]:
        wrong = {name for name, score in scores.items() if score > 1}
        if other := kinks.on_the_sides_of(self._actual, wrong):
            self._reference = other
            if max((scores := self._staged_scores()).values()) <= 1:
                return scores
        for tensors in kinks.equally_right():
            self._limits.allow(tensors, list(self._actual))
        return self._scores()

    def _conclude(self, scores: dict[str, float]) -> Comparison:
        reference, limits, actual = self._reference, self._limits, self._actual
        order = {name: list(PASSES).index(reference.case.pass_of(name)) for name in actual}
        too_large = min(
            (name for name in actual if limits.twins and limits.may_overflow(name)),
            key=order.__getitem__,
            default=None,
        )
        if too_large is not None:  # That spoils its own pass and later ones, but excuses no earlier one.
            scores = {name: score for name, score in scores.items() if order[name] < order[too_large]}
        excesses = {}
        for name in (name for name, score in scores.items() if score > 1):
            details = limits.details(name, actual[name])
            excesses[name] = Excess(actual[name], limits.expected[name], details.limits, details.blocks)
        doubt = ""
        if limits.twins and not excesses:
            doubt = (
                f"{too_large} does not fit {self._narrowest()} on this data"
                if too_large
                else self._vagueness()
            )
        return Comparison(reference, max(scores.values(), default=0.0), excesses, doubt, limits)

    def _narrowest(self) -> str:
        return min(self._limits.precision.formats, key=lambda row: row.fraction_bits).name

    def _vagueness(self) -> str:
        for name, tensor in self._actual.items():
            expected = self._limits.expected[name]
            error, size = _rms(tensor - expected), _rms(expected)
            scale = (
                1
                if self._reference.case.pass_of(name) == FORWARD
                else self._reference.case.values().get("gradient_scale", 1)
            )
            if error > max(_VAGUE_SHARE * size, _VAGUE_SIZE * scale):
                return (
                    f"{name} is {error / max(size, error):.0%} off, but rounding alone can do that here: "
                    f"the case is too sensitive for {self._narrowest()}"
                )
        return ""


def _rms(tensor: np.ndarray) -> float:
    """Not through NumPy's BLAS, whose threads would then spin against those of SciPy's."""
    return math.sqrt(np.einsum("ijk,ijk->", tensor, tensor) / max(tensor.size, 1))
