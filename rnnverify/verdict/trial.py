"""One call of a candidate, judged."""

from dataclasses import dataclass

import numpy as np

from rnnverify.candidates.declaration import Declaration
from rnnverify.cases.case import Case
from rnnverify.cases.data import Inputs
from rnnverify.verdict.comparison import Comparison
from rnnverify.verdict.findings import Mismatch
from rnnverify.verdict.intake import Result
from rnnverify.verdict.reference import Reference
from rnnverify.verdict.rules import Rule


@dataclass(frozen=True)
class Trial:
    """`faults` are wrong whatever the limits, so they need no second draw."""

    case: Case
    inputs: Inputs
    result: Result
    faults: list[Mismatch]
    comparison: Comparison

    @property
    def is_wrong(self) -> bool:
        return bool(self.faults or self.comparison.excesses)

    @property
    def is_certainly_wrong(self) -> bool:
        excesses = self.comparison.excesses.values()
        return bool(self.faults) or any(not np.isfinite(excess.actual).all() for excess in excesses)


def judge_result(case: Case, inputs: Inputs, result: Result, declaration: Declaration, rule: Rule) -> Trial:
    faults, comparison = list(result.faults), Comparison()
    if result.tensors:
        reference = Reference(case, inputs, result.own_mask)
        if result.mask is not None and reference.mask is not None:
            faults += _mask_faults(result.mask, reference.mask)
        comparison = rule.compare(reference, declaration, result.tensors)
    return Trial(case, inputs, result, faults, comparison)


def _mask_faults(stored: np.ndarray, mask: np.ndarray) -> list[Mismatch]:
    wrong = np.flatnonzero(stored[: mask.size] != mask.reshape(-1))
    if len(wrong):
        layer, row, column = np.unravel_index(wrong[0], mask.shape)
        first = f"layer {layer}, row {row}, column {column}"
        message = f"{len(wrong)} of {mask.size} bytes differ; the first at {first}"
        return [Mismatch("dropout_mask", "mask", message)]
    if stored[mask.size :].any():
        return [Mismatch("dropout_mask", "mask", "the bytes that pad the mask to whole elements are not 0")]
    return []
