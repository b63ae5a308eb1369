"""The rules that a verdict can use: ours, MIOpen's, and plain tolerances."""

from dataclasses import dataclass

import numpy as np

from rnnverify.arithmetic import epsilon
from rnnverify.candidates.declaration import Declaration
from rnnverify.cases.case import Case
from rnnverify.support import checks
from rnnverify.verdict.calibrated import Calibration, declared_forward
from rnnverify.verdict.comparison import MAX_SCORE, Comparison, Excess
from rnnverify.verdict.precision import PRECISIONS
from rnnverify.verdict.reference import Reference, Tensors

RULES = ("calibrated", "miopen", "allclose")
# (rtol, atol): the defaults of torch.testing.assert_close.
_TOLERANCES = {
    "float64": (1e-7, 1e-7),
    "float32": (1.3e-6, 1e-5),
    "float16": (1e-3, 1e-5),
    "bfloat16": (1.6e-2, 1e-5),
}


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

    def compare(self, reference: Reference, declaration: Declaration, actual: Tensors) -> Comparison:
        case = reference.case
        if self.name == "calibrated":
            precision = PRECISIONS["tf32" if declaration.tf32 and case.dtype == "float32" else case.dtype]
            return Calibration(reference, precision, declaration, actual).compare()
        expected = reference.finish(declared_forward(reference, declaration))
        judge = self._allclose if self.name == "allclose" else _miopen
        with np.errstate(all="ignore"):
            judged = {name: judge(case, tensor, expected[name]) for name, tensor in actual.items()}
        excesses = {name: excess for name, (score, excess) in judged.items() if not score <= 1}
        return Comparison(max(float(np.fmin(score, MAX_SCORE)) for score, _ in judged.values()), excesses)

    def _allclose(self, case: Case, actual: np.ndarray, expected: np.ndarray) -> tuple[float, Excess]:
        rtol, atol = _TOLERANCES[case.dtype]
        rtol, atol = rtol if self.rtol is None else self.rtol, atol if self.atol is None else self.atol
        excess = Excess(actual, expected, atol + rtol * np.abs(expected), np.zeros(1))
        return excess.scores.max(initial=0.0), excess


def _miopen(case: Case, actual: np.ndarray, expected: np.ndarray) -> tuple[float, Excess]:
    """The rms error over the largest value passes at 80 epsilon, or 110 for one shape."""
    shape = (case.network.input_size, case.network.hidden_size, case.steps, case.batch)
    limit = (110 if shape == (1, 13, 1, 1) else 80) * epsilon(case.dtype)
    limit *= max(np.abs(actual).max(initial=0.0), np.abs(expected).max(initial=0.0))
    error = np.sqrt(np.square(actual - expected).sum() / max(actual.size, 1))
    score = 0.0 if error == 0 else error / limit
    return score, Excess(actual, expected, np.full(actual.shape, limit), np.array([score]))
