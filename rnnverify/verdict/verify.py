"""The verdict as users call it."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

from rnnverify.candidates.base import BaseDeclaration
from rnnverify.candidates.lookup import as_candidate
from rnnverify.candidates.protocol import Candidate
from rnnverify.cases.parsing import as_case
from rnnverify.cases.protocol import BaseCase
from rnnverify.verdict.batches import decisions
from rnnverify.verdict.decision import Checker, Decision
from rnnverify.verdict.diagnosis.reporting import report_on
from rnnverify.verdict.diagnosis.shrinking import smallest_failing
from rnnverify.verdict.limits.rules import Rule, as_rule
from rnnverify.verdict.report import Report


def verify(
    candidate: Any,
    case: BaseCase | str,
    *,
    inputs: Any = None,
    rule: str | Rule = "calibrated",
    rtol: float | None = None,
    atol: float | None = None,
    shrink: bool = True,
) -> Report:
    """Check a candidate on one case, by the convention that it declares, if any.

    `inputs` replaces the case's data. The verdict is then on that data alone, and a failure is not shrunk.
    """
    checker = Checker(as_candidate(candidate), as_rule(rule, rtol, atol))
    case = _as_declared(case, checker.candidate.declaration)
    given = None if inputs is None else checker.candidate.declaration.checked_inputs(case, inputs)
    report = report_on(checker, case, checker.decide(case, given), pictured=True)
    if given is not None:
        return replace(report, given_inputs=True)
    return shrunk(checker.candidate, report, checker.rule) if shrink else report


class Reports(Iterator[Report]):
    """Each case is checked when its report is asked for."""

    def __init__(self, reports: Iterator[Report]) -> None:
        self._reports = reports

    def __next__(self) -> Report:
        return next(self._reports)

    def __bool__(self) -> bool:
        raise TypeError(
            "verify_many gives a report for each case, not a verdict: write all(rv.verify_many(...))"
        )


def verify_many(
    candidate: Any,
    cases: Iterable[BaseCase | str],
    *,
    rule: str | Rule = "calibrated",
    rtol: float | None = None,
    atol: float | None = None,
) -> Reports:
    """A report for each case, in order, with many to a call where the candidate can. Nothing is shrunk."""
    checker = Checker(as_candidate(candidate), as_rule(rule, rtol, atol))
    declared = (_as_declared(case, checker.candidate.declaration) for case in cases)
    return Reports(report_on(checker, case, decision) for case, decision in decisions(checker, declared))


def judge(
    case: Any, result: Mapping[str, Any], declaration: BaseDeclaration, name: str, rule: Rule
) -> Report:
    """Judge results computed elsewhere from the case's inputs. With no further draw, over the limit fails."""
    checker = Checker(Candidate(lambda *_: result, declaration, name), rule)
    case = _as_declared(case, declaration)
    call = checker.call_of(case)
    outcome = checker.outcome(call, declaration.read(call, result))
    status = "fail" if outcome.is_wrong else "inconclusive" if outcome.comparison.doubt else "pass"
    reason = outcome.comparison.doubt if status == "inconclusive" else ""
    return report_on(checker, case, Decision(status, outcome, reason), pictured=True)


def pictured(candidate: Candidate, report: Report, rule: Rule) -> Report:
    """A report of `verify_many` with what `verify` adds, if the case goes as it did."""
    if report.place is None:
        return report
    checker = Checker(candidate, rule)
    again = report_on(checker, report.case, checker.decide(report.case), pictured=True)
    if again.status != report.status:
        return report
    report = replace(report, heat_maps=again.heat_maps)
    return (
        replace(report, explanation=again.explanation, declare=again.declare)
        if report.too_large_to_explain
        else report
    )


def shrunk(candidate: Candidate, report: Report, rule: Rule) -> Report:
    """The report with a small case that fails in the same way."""
    if report.status not in ("fail", "error"):
        return report
    return replace(report, smallest=smallest_failing(Checker(candidate, rule), report))


def _as_declared(case: Any, declaration: BaseDeclaration) -> Any:
    case = as_case(case)
    case.require_room()
    return declaration.applied_to(case)
