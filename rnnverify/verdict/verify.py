"""The verdict as users call it."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

from rnnverify.arithmetic import DTYPES
from rnnverify.candidates.declaration import Declaration
from rnnverify.candidates.lookup import as_candidate
from rnnverify.candidates.protocol import Candidate
from rnnverify.cases import footprint
from rnnverify.cases.case import Case, as_case
from rnnverify.cases.data import Inputs, given_inputs
from rnnverify.support.arrays import to_numpy
from rnnverify.verdict.decision import Decision, Examiner
from rnnverify.verdict.diagnosis import report_on
from rnnverify.verdict.findings import Report
from rnnverify.verdict.intake import Handover, read_result
from rnnverify.verdict.rules import Rule
from rnnverify.verdict.shrinking import smallest_failing
from rnnverify.verdict.trial import judge_result

# A batch for `Candidate.run_many` closes at this many cases or elements.
_BATCH_CASES, _BATCH_ELEMENTS = 128, 2_000_000


def verify(
    candidate: Any,
    case: Case | str,
    *,
    inputs: Inputs | None = None,
    rule: str = "calibrated",
    rtol: float | None = None,
    atol: float | None = None,
    shrink: bool = True,
) -> Report:
    """Check a candidate on one case, by the convention that it declares, if any.

    `inputs` replaces the case's data. Further draws then keep its w, and a failure is not shrunk.
    """
    examiner = Examiner(as_candidate(candidate), Rule(rule, rtol, atol))
    case = _as_declared(case, examiner.candidate.declaration)
    given = None if inputs is None else _checked_inputs(case, inputs)
    report = report_on(examiner, case, examiner.decide(case, given))
    if given is not None:
        return replace(report, given_inputs=True)
    return shrunk(examiner.candidate, report, rule=rule, rtol=rtol, atol=atol) if shrink else report


def verify_many(
    candidate: Any,
    cases: Iterable[Case],
    *,
    rule: str = "calibrated",
    rtol: float | None = None,
    atol: float | None = None,
) -> Iterator[Report]:
    """A report for each case, in order, with many to a call where the candidate can. Nothing is shrunk."""
    examiner = Examiner(as_candidate(candidate), Rule(rule, rtol, atol))
    return _reports(examiner, cases)


def _reports(examiner: Examiner, cases: Iterable[Case]) -> Iterator[Report]:
    declared = (_as_declared(case, examiner.candidate.declaration) for case in cases)
    for batch in _batches(declared, _BATCH_CASES if examiner.candidate.run_many else 1):
        done = _run_together(examiner, batch) if examiner.candidate.run_many else {}
        for index, case in enumerate(batch):
            yield report_on(examiner, case, examiner.decide(case, done=done.pop(index, None)))


def judge(
    case: Case,
    result: Mapping[str, Any],
    *,
    declaration: Declaration | None = None,
    name: str = "files",
    rule: str = "calibrated",
    rtol: float | None = None,
    atol: float | None = None,
) -> Report:
    """Judge results computed elsewhere from `case.inputs()`. With no further draw, over the limit fails."""
    examiner = Examiner(
        Candidate(lambda *_: result, declaration or Declaration(), name), Rule(rule, rtol, atol)
    )
    declaration = examiner.candidate.declaration
    case = _as_declared(case, declaration)
    if not declaration.owed(case):
        raise ValueError(f"the declared outputs must include one of {', '.join(case.wanted)}")
    trial = judge_result(
        case, case.inputs(), read_result(case, declaration, result), declaration, examiner.rule
    )
    status = "fail" if trial.is_wrong else "inconclusive" if trial.comparison.doubt else "pass"
    return report_on(
        examiner, case, Decision(status, trial, "" if trial.is_wrong else trial.comparison.doubt)
    )


def shrunk(
    candidate: Any,
    report: Report,
    *,
    rule: str = "calibrated",
    rtol: float | None = None,
    atol: float | None = None,
) -> Report:
    """The report with a small case that fails in the same way."""
    if report.status not in ("fail", "error"):
        return report
    return replace(
        report, smallest=smallest_failing(Examiner(as_candidate(candidate), Rule(rule, rtol, atol)), report)
    )


def _as_declared(case: Any, declaration: Declaration) -> Case:
    case = as_case(case)
    footprint.require_room(case)
    return declaration.applied_to(case)


def _checked_inputs(case: Case, inputs: Inputs) -> Inputs:
    if not isinstance(inputs, Inputs):
        raise TypeError(f"inputs must be an rnnverify.Inputs; got {type(inputs).__name__}")
    arrays = {name: to_numpy(name, array) for name, array in inputs.arrays().items()}
    if set(arrays) != set(given_inputs(case)):
        raise ValueError(
            f"inputs must hold {', '.join(given_inputs(case))} for this case; got {', '.join(arrays)}"
        )
    for name, array in arrays.items():
        if array.dtype != DTYPES[case.dtype]:
            raise TypeError(f"inputs.{name} must be {case.dtype}, like the case; got {array.dtype}")
        if array.shape != case.shape(name):
            raise ValueError(f"inputs.{name} must have shape {case.shape(name)}; got {array.shape}")
    return Inputs(**arrays)


def _batches(cases: Iterable[Case], most: int) -> Iterator[list[Case]]:
    batch: list[Case] = []
    elements = 0
    for case in cases:
        batch.append(case)
        elements += case.calls * footprint.elements(case)
        if len(batch) == most or elements > _BATCH_ELEMENTS:
            yield batch
            batch, elements = [], 0
    if batch:
        yield batch


def _run_together(examiner: Examiner, cases: list[Case]) -> dict[int, Any]:
    """The inputs and results of each case. If anything raises there are none: alone, the right case will."""
    candidate = examiner.candidate
    inputs = {
        index: case.inputs() for index, case in enumerate(cases) if not candidate.declaration.refusal(case)
    }
    handovers = {
        index: Handover(cases[index], candidate.declaration, given) for index, given in inputs.items()
    }
    calls = [index for index in inputs for _ in range(cases[index].calls)]
    done: dict[int, Any] = {index: (given, []) for index, given in inputs.items()}
    try:
        returned = candidate.run_many([(cases[index], handovers[index].inputs) for index in calls])  # type: ignore[misc]
        for index, result in zip(calls, returned, strict=True):
            done[index][1].append(examiner.read(cases[index], handovers[index], result))
    except Exception:
        return {}
    return done
