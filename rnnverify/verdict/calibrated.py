"""The calibrated rule: a candidate's tensors against the reference, with as many twins as it takes."""

from functools import partial

import numpy as np

from rnnverify.candidates.declaration import Declaration
from rnnverify.engine import Problem
from rnnverify.network import Network
from rnnverify.verdict.comparison import Comparison, Excess
from rnnverify.verdict.kinks import Doubts, kinks_of, pass_zeros, take_sides
from rnnverify.verdict.limits import Limits
from rnnverify.verdict.own_scores import OwnScores
from rnnverify.verdict.precision import Precision, Twins
from rnnverify.verdict.reference import BACKWARD, Reference, Tensors

# Twins so far at each stage. Few twins give rough limits, so they pass only what is well inside them.
_STAGES = ((0, 1.0), (3, 0.7), (8, 0.9))
_ALL_TWINS, _LARGE_CASE_TWINS, _LARGE_CASE_ELEMENTS = 24, 8, 200_000
# Being within limits proves nothing about a tensor that is off by this share of its rms, and by this much.
_VAGUE_SHARE, _VAGUE_SIZE = 0.1, 0.01
_RANDOM_FLIPS = 3


def declared_forward(reference: Reference, declaration: Declaration, keep: bool = False) -> Problem:
    forward = reference.forward(keep=keep)
    if declaration.relu_passes_zero and reference.case.has_backward:
        pass_zeros(forward)
    return forward


def _set_network(network: Network, problem: Problem) -> None:
    problem.network = network


class Calibration:
    def __init__(
        self, reference: Reference, precision: Precision, declaration: Declaration, actual: Tensors
    ) -> None:
        self._reference, self._precision, self._declaration = reference, precision, declaration
        self._actual = actual
        kinks = kinks_of(reference.case.network)
        self._has_kinks = any(kink.jumps or reference.case.has_backward for kink in kinks)
        self._names = list(dict.fromkeys([*actual, *(["reserve"] if self._has_kinks else [])]))

    def compare(self) -> Comparison:
        with np.errstate(all="ignore"):
            self._start(declared_forward(self._reference, self._declaration, self._has_kinks))
            scores = self._staged_scores()
            if self._has_kinks and max(scores.values()) > 1:
                scores = self._scores_across_kinks(scores)
            return self._conclude(scores)

    def _start(self, forward: Problem) -> None:
        self._forward = forward
        self._twins = Twins(self._reference, self._precision, self._declaration.half_weight_sums)
        self._limits = Limits(forward.network, self._reference.finish(forward), self._precision)

    def _add_twins(self, count: int) -> None:
        pin = (lambda twin: take_sides(twin, self._forward)) if self._has_kinks else None
        while self._limits.twins < count:
            self._limits.add_twin(self._twins.next(pin, keep=self._has_kinks), self._names)

    def _scores(self, settled: bool = True) -> dict[str, float]:
        return {name: self._limits.score(name, tensor, settled) for name, tensor in self._actual.items()}

    def _staged_scores(self) -> dict[str, float]:
        for count, passing in _STAGES:
            self._add_twins(count)
            scores = self._scores(settled=False)
            if max(scores.values()) <= passing:
                return scores
        size = sum(tensor.size for tensor in self._limits.expected.values())
        self._add_twins(_LARGE_CASE_TWINS if size > _LARGE_CASE_ELEMENTS else _ALL_TWINS)
        return self._scores()

    def _scores_across_kinks(self, scores: dict[str, float]) -> dict[str, float]:
        reference = self._reference
        doubts = Doubts(self._forward, self._limits, self._declaration.relu_passes_zero)
        if doubts.count == 0:
            return scores
        gradients = [name for name in self._actual if name in BACKWARD]
        if gradients and (
            doubts.jump_reach or all(scores[name] <= 1 for name in scores if name not in BACKWARD)
        ):
            flips, unknown = doubts.seen_in(self._actual)
            if doubts.can_fit(unknown) and not doubts.jump_reach:
                flips = doubts.fit(reference, self._limits, self._actual, flips, unknown)
                unknown = np.zeros_like(unknown)
            if flips.any():
                self._start(doubts.flipped(flips))
                scores = self._staged_scores()
            if max(scores.values()) <= 1:
                return scores
            random = np.random.Generator(np.random.PCG64(0))
            for _ in range(_RANDOM_FLIPS if unknown.any() else 0):  # Too many to fit: allow for any of them.
                half = random.random(doubts.count) < 0.5
                for part in (half, ~half):
                    self._limits.allow(reference.finish(doubts.flipped(flips | unknown & part)), gradients)
        for network in doubts.other_thresholds():
            moved = reference.forward(before=partial(_set_network, network), keep=True)
            self._limits.allow(reference.finish(moved), list(self._actual))
        return self._scores()

    def _conclude(self, scores: dict[str, float]) -> Comparison:
        limits, actual = self._limits, self._actual
        if limits.twins:
            for name in actual:
                if limits.may_overflow(name):
                    return Comparison(doubt=f"{name} does not fit {self._precision.storage} on this data")
        excesses = {}
        for name in (name for name, score in scores.items() if score > 1):
            details = limits.details(name, actual[name])
            excesses[name] = Excess(actual[name], limits.expected[name], details.limits, details.blocks)
        doubt = "" if excesses or not limits.twins else self._vagueness()
        own_scores = OwnScores(self._forward.network, limits, actual)
        return Comparison(max(scores.values()), excesses, doubt, own_scores)

    def _vagueness(self) -> str:
        for name, tensor in self._actual.items():
            expected = self._limits.expected[name]
            error, size = (
                np.linalg.norm(values) / np.sqrt(max(tensor.size, 1))
                for values in (tensor - expected, expected)
            )
            if error > max(_VAGUE_SHARE * size, _VAGUE_SIZE):
                return (
                    f"{name} is {error / max(size, error):.0%} off, but rounding alone can do that here: "
                    f"the case is too sensitive for {self._precision.storage}"
                )
        return ""
