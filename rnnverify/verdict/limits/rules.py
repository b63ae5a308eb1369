"""The rules that a verdict can use: ours, MIOpen's, and plain tolerances."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from rnnverify.arithmetic import FORMATS, epsilon
from rnnverify.cases.protocol import BaseCase
from rnnverify.references.protocol import Reference, Tensors
from rnnverify.support import checks
from rnnverify.verdict.limits.calibrated import Calibration
from rnnverify.verdict.limits.comparison import MAX_SCORE, Comparison, Excess

RULES = ("calibrated", "miopen", "allclose")


@dataclass(frozen=True)
class Rule:
    name: str = "calibrated"
    rtol: float | None = None
    atol: float | None = None

    def __post_init__(self) -> None:
        self.__dict__["name"] = checks.choice("rule", self.name, RULES)
        for option in ("rtol", "atol"):
            if getattr(self, option) is not None:
                self.__dict__[option] = checks.real(option, getattr(self, option), 0)
                if self.name != "allclose":
                    raise ValueError(f"{option} needs rule='allclose'; got rule={self.name!r}")

    def __str__(self) -> str:
        """As the command line takes it, after `--rule`."""
        options = {"rtol": self.rtol, "atol": self.atol}
        return " ".join(
            [self.name, *(f"--{name} {value!r}" for name, value in options.items() if value is not None)]
        )

    def compare(self, reference: Reference, actual: Tensors) -> Comparison:
        if self.name == "calibrated":
            return Calibration(reference, actual).compare()
        case, expected = reference.case, reference.exact
        judge = self._allclose if self.name == "allclose" else _miopen
        with np.errstate(all="ignore"):
            judged = {name: judge(case, tensor, expected[name]) for name, tensor in actual.items()}
        excesses = {name: excess for name, (score, excess) in judged.items() if not score <= 1}
        return Comparison(
            reference, max(float(np.fmin(score, MAX_SCORE)) for score, _ in judged.values()), excesses
        )

    def _allclose(self, case: BaseCase, actual: np.ndarray, expected: np.ndarray) -> tuple[float, Excess]:
        rtol, atol = FORMATS[case.dtype].tolerances
        rtol, atol = rtol if self.rtol is None else self.rtol, atol if self.atol is None else self.atol
        excess = Excess(actual, expected, atol + rtol * np.abs(expected), np.zeros(1))
        return excess.scores.max(initial=0.0), excess


def as_rule(rule: Any = "calibrated", rtol: float | None = None, atol: float | None = None) -> Rule:
    """From itself, or from the three arguments that users give."""
    return rule if isinstance(rule, Rule) else Rule(rule, rtol, atol)


def _miopen(case: BaseCase, actual: np.ndarray, expected: np.ndarray) -> tuple[float, Excess]:
    """The rms error over the largest value passes at 80 epsilon, or 110 for one shape."""
    shape = tuple(map(case.sizes().get, ("input_size", "hidden_size", "steps", "batch")))
    limit = (110 if shape == (1, 13, 1, 1) else 80) * epsilon(case.dtype)
    limit *= max(np.abs(actual).max(initial=0.0), np.abs(expected).max(initial=0.0))
    error = np.sqrt(np.square(actual - expected).sum() / max(actual.size, 1))
    score = 0.0 if error == 0 else error / limit
    return score, Excess(actual, expected, np.full(actual.shape, limit), np.array([score]))
