"""From a decision to a report: what is wrong, where it starts, and what it looks like."""

from dataclasses import replace

import numpy as np

from rnnverify.candidates.naming import source_of
from rnnverify.candidates.results import Mismatch
from rnnverify.cases.protocol import BaseCase
from rnnverify.references.protocol import Picture, Reference
from rnnverify.verdict.decision import Checker, Decision
from rnnverify.verdict.diagnosis.arithmetics import Explanation
from rnnverify.verdict.diagnosis.explaining import explain
from rnnverify.verdict.diagnosis.suspects import SuspectElements
from rnnverify.verdict.limits.comparison import MAX_SCORE, Excess
from rnnverify.verdict.limits.rules import Rule
from rnnverify.verdict.report import HeatMap, Report

_HEAT_CELLS = 32
# An explanation takes dozens of passes, so in a sweep only cases up to this cost get one.
_MOST_EXPLAINED_COST = 0.008


def report_on(checker: Checker, case: BaseCase, decision: Decision, pictured: bool = False) -> Report:
    """A `pictured` report is one that will be shown: it has heat maps, and an explanation at any cost."""
    candidate, outcome = checker.candidate, decision.outcome
    report = Report(
        case,
        decision.status,
        candidate.name,
        candidate.detail,
        reason=decision.reason,
        rule=str(checker.rule),
        source=source_of(candidate),
        ruled_out=decision.ruled_out,
    )
    if outcome is None:
        return report
    result, comparison = outcome
    mismatches = mismatches_of(decision) + decision.extra
    wrong = {mismatch.output for mismatch in mismatches}
    report = replace(
        report,
        path=result.path,
        mismatches=mismatches,
        agree=tuple(name for name in result.tensors if name not in wrong and not comparison.doubt),
        score=min(float(comparison.score), MAX_SCORE),
        notes=tuple(result.notes),
    )
    if (reference := comparison.reference) is None or not mismatches:
        return report
    with np.errstate(all="ignore"):
        if comparison.excesses:
            report = replace(
                report, place=reference.first_place(SuspectElements(case, comparison, result.tensors))
            )
        if comparison.excesses and pictured:
            scores = {name: excess.scores for name, excess in comparison.excesses.items()}
            report = replace(report, heat_maps=tuple(map(_heat_map, reference.pictures(scores))))
    if decision.status != "fail":
        return report
    if not pictured and case.cost > _MOST_EXPLAINED_COST:
        return replace(report, too_large_to_explain=True)
    explanation, declare = explanation_of(decision, checker.rule)
    return replace(report, explanation=explanation, declare=declare)


def explanation_of(decision: Decision, rule: Rule) -> Explanation:
    if decision.outcome is None or (reference := decision.outcome.comparison.reference) is None:
        return Explanation()
    with np.errstate(all="ignore"):
        return explain(reference, decision.outcome.result.tensors, mismatches_of(decision), rule)


def mismatches_of(decision: Decision) -> tuple[Mismatch, ...]:
    if decision.outcome is None:
        return ()
    result, comparison = decision.outcome
    reference = comparison.reference
    return (
        *result.faults,
        *(_mismatch(reference, *item) for item in comparison.excesses.items() if reference),
    )


def _mismatch(reference: Reference, name: str, excess: Excess) -> Mismatch:
    def where(flat_index: np.intp) -> str:
        index = tuple(map(int, np.unravel_index(flat_index, excess.actual.shape)))
        return reference.place_of(name, index).words(reference.case)

    size, broken = excess.actual.size, ~np.isfinite(excess.actual)
    if broken.any():
        message = (
            f"{broken.sum()} of {size} values are NaN or infinite; the first at {where(broken.argmax())}"
        )
        return Mismatch(name, "not finite", message)
    worst, over = excess.scores.argmax(), int((excess.scores > 1).sum())
    error, limit = abs(excess.actual.flat[worst] - excess.expected.flat[worst]), excess.limits.flat[worst]
    if over:
        message = (
            f"{over} of {size} values over the limit; worst {error:.2g} against {limit:.2g} at {where(worst)}"
        )
    else:
        message = f"rms error {excess.blocks.max():.2g} times the limit; worst {error:.2g} at {where(worst)}"
    return Mismatch(name, "values", message)


def _heat_map(picture: Picture) -> HeatMap:
    cells, spans = picture.scores, []
    for axis, size in enumerate(cells.shape):
        spans.append(-(-size // _HEAT_CELLS))
        cells = np.maximum.reduceat(cells, np.arange(0, size, spans[-1]), axis=axis)
    rounded = tuple(tuple(float(f"{score:.2g}") for score in row) for row in cells.tolist())
    return HeatMap(picture.name, picture.layer, picture.direction, spans[0], spans[1], rounded, picture.axes)
