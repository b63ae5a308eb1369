"""Many cases to one call, for a candidate that has `run_many`."""

from collections.abc import Iterable, Iterator
from typing import Any

from rnnverify.candidates.base import Call
from rnnverify.candidates.results import Result
from rnnverify.verdict.calls import CopiedCall, Raised, guarded
from rnnverify.verdict.decision import Checker, Decision

# A batch closes at this many cases or elements.
_BATCH_CASES, _BATCH_ELEMENTS = 128, 2_000_000


def decisions(checker: Checker, cases: Iterable[Any]) -> Iterator[tuple[Any, Decision]]:
    if checker.candidate.run_many is None:
        yield from ((case, checker.decide(case)) for case in cases)
        return
    for batch in _batches(cases):
        # What one call leaves for the next shows only between calls.
        shared = (
            case for case in batch if not case.earlier and not checker.candidate.declaration.refusal(case)
        )
        calls = list(map(checker.call_of, dict.fromkeys(shared)))
        done = {call.case: (call, ended) for call, ended in zip(calls, _run(checker, calls), strict=True)}
        for case in batch:
            yield case, _decide(checker, *done.pop(case)) if case in done else checker.decide(case)


def _decide(checker: Checker, call: Call, ended: list[Result] | Raised) -> Decision:
    if not isinstance(ended, Raised):
        try:
            return checker.decide_on(call, ended)
        except Raised as raised:
            ended = raised
    return Decision(ended.status, reason=ended.reason)


def _batches(cases: Iterable[Any]) -> Iterator[list[Any]]:
    batch: list[Any] = []
    elements = 0
    for case in cases:
        batch.append(case)
        elements += case.calls * case.elements
        if len(batch) == _BATCH_CASES or elements > _BATCH_ELEMENTS:
            yield batch
            batch, elements = [], 0
    if batch:
        yield batch


def _run(checker: Checker, calls: list[Call]) -> list[list[Result] | Raised]:
    """If the batch raises, each case is given to `run_many` alone, to find which is the cause."""
    try:
        return list(_run_together(checker, calls)) if calls else []
    except Raised as raised:
        alone = [raised] if len(calls) == 1 else [ended for call in calls for ended in _run(checker, [call])]
        if any(isinstance(ended, Raised) and ended.reason == raised.reason for ended in alone):
            return list(alone)
        return [
            Raised("error", f"{raised.reason}, from run_many with {len(calls)} cases, but with none alone")
        ] * len(calls)


def _run_together(checker: Checker, calls: list[Call]) -> list[list[Result]]:
    copies = [CopiedCall(checker.candidate.declaration, call) for call in calls]
    owners = [index for index, call in enumerate(calls) for _ in range(checker.repeats(call.case))]

    def run() -> list[Any]:
        returned = list(checker.candidate.run_many([copies[index].handed for index in owners]))  # type: ignore[misc]
        if len(returned) != len(owners):
            raise ValueError(
                f"run_many must return {len(owners)} results, one for each item; got {len(returned)}"
            )
        return returned

    results: list[list[Result]] = [[] for _ in calls]
    for index, returned in zip(owners, guarded(run), strict=True):
        results[index].append(copies[index].read(returned))
    return results
