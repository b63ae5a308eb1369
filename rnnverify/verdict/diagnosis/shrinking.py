"""Reducing a failing case to a small one that fails in the same way."""

import contextlib
from collections.abc import Iterator

from rnnverify.cases.protocol import BaseCase, Changes
from rnnverify.verdict.decision import FURTHER_CALLS, FURTHER_DRAWS, Checker
from rnnverify.verdict.diagnosis.reporting import explanation_of, mismatches_of
from rnnverify.verdict.diagnosis.symptoms import symptom, symptom_of
from rnnverify.verdict.report import Report

MAX_CALLS = 150
# The costs of the cases tried may add up to this (see `BaseCase.cost`).
_MOST_COST = 15.0


def smallest_failing(checker: Checker, report: Report) -> BaseCase:
    """Greedy: each change that keeps the failure stays. The candidate is called at most `MAX_CALLS` times."""
    case, wanted = report.case, symptom_of(report)
    # A kernel may have several faults, and the small case must show this one.
    explanation = "" if report.declare else report.explanation
    tried: set[BaseCase] = set()

    def still_fails(smaller: BaseCase) -> bool:
        most_calls = (
            checker.repeats(smaller)
            + FURTHER_DRAWS
            + FURTHER_CALLS
            + (FURTHER_DRAWS + 2) * bool(smaller.earlier)
            + 1
        )
        if smaller in tried or smaller == report.case or checker.calls + most_calls > MAX_CALLS:
            return False
        if sum(each.cost for each in tried) > _MOST_COST:
            return False
        tried.add(smaller)
        decision = checker.decide(smaller)
        return (
            decision.status == report.status
            and symptom(smaller, decision.status, decision.reason, mismatches_of(decision)) == wanted
            and (not explanation or explanation_of(decision, checker.rule).text == explanation)
        )

    while True:
        before = case
        for changes_of in (_fewer_options, *case.ways_to_shrink()):
            while smaller := next(filter(still_fails, _cases(case, changes_of(case))), None):
                case = smaller
        if case == before:
            return case


def _cases(case: BaseCase, changes: Iterator[Changes]) -> Iterator[BaseCase]:
    for change in changes:
        with contextlib.suppress(ValueError):  # Such as unequal sizes with skip input.
            yield case.replace(**change)


def _fewer_options(case: BaseCase) -> Iterator[Changes]:
    axes = case.axes
    changes = {
        name: axes[name].default
        for name, value in case.values().items()
        if axes[name].shrinks and value != axes[name].default
    }
    yield changes
    yield from ({name: value} for name, value in changes.items())
