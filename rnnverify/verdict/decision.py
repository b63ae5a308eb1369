"""From calls of a candidate to a status: repeated calls, further draws, and exceptions."""

import traceback
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from rnnverify.candidates.protocol import Candidate, Unsupported
from rnnverify.cases.case import Case
from rnnverify.cases.data import Inputs
from rnnverify.verdict.findings import Mismatch
from rnnverify.verdict.intake import Handover, Result, read_result
from rnnverify.verdict.rules import Rule
from rnnverify.verdict.trial import Trial, judge_result

FURTHER_DRAWS, FURTHER_CALLS = 3, 3
_SEED_STRIDE = 1_000_003


class Decision(NamedTuple):
    status: str
    trial: Trial | None = None
    reason: str = ""
    extra: tuple[Mismatch, ...] = ()


class _Stopped(Exception):
    def __init__(self, status: str, reason: str) -> None:
        self.decision = Decision(status, reason=reason)


def guarded(work: Callable[[], Any]) -> Any:
    """Run a candidate's code. What it raises, short of an interrupt, becomes the case's status."""
    try:
        return work()
    except Unsupported as error:
        raise _Stopped("unsupported", str(error) or "the candidate raised Unsupported") from None
    except (Exception, SystemExit) as error:
        frame = traceback.extract_tb(error.__traceback__)[-1]
        raise _Stopped(
            "error", f"{type(error).__name__}: {error} (at {frame.filename}:{frame.lineno})"
        ) from None


@dataclass
class Examiner:
    """`calls` counts the candidate's calls."""

    candidate: Candidate
    rule: Rule
    calls: int = 0

    def decide(
        self, case: Case, given: Inputs | None = None, done: tuple[Inputs, list[Result]] | None = None
    ) -> Decision:
        """`given` replaces the case's data; `done` holds the inputs and results of calls already made."""
        if reason := self.candidate.declaration.refusal(case):
            return Decision("unsupported", reason=f"the candidate's declaration leaves out {reason}")
        try:
            inputs = done[0] if done else given or case.inputs()
            trials = self._judge(case, inputs, done[1] if done else self._call(case, inputs, case.calls))
            return self._weigh(trials) or self._confirm(trials[0], given)
        except _Stopped as stop:
            return stop.decision

    def read(self, case: Case, handover: Handover, returned: Any) -> Result:
        result: Result = guarded(lambda: read_result(case, self.candidate.declaration, returned))
        result.faults += handover.changes()
        return result

    def _call(self, case: Case, inputs: Inputs, times: int) -> list[Result]:
        handover, results = Handover(case, self.candidate.declaration, inputs), []
        for _ in range(times):
            self.calls += 1
            results.append(self.read(case, handover, guarded(lambda: self.candidate(case, handover.inputs))))
            if results[-1].faults:
                break
        return results

    def _judge(self, case: Case, inputs: Inputs, results: list[Result]) -> list[Trial]:
        distinct = [results[0], *(result for result in results[1:] if not result.same_as(results[0]))]
        return [
            judge_result(case, inputs, result, self.candidate.declaration, self.rule) for result in distinct
        ]

    def _weigh(self, trials: list[Trial]) -> Decision | None:
        """The decision, unless every call is over the limits and only that."""
        wrong = [trial for trial in trials if trial.is_wrong]
        if not wrong:
            trial = max(trials, key=lambda trial: (bool(trial.comparison.doubt), trial.comparison.score))
            return Decision(
                "inconclusive" if trial.comparison.doubt else "pass", trial, trial.comparison.doubt
            )
        if len(wrong) < len(trials):
            message = "another call with the same inputs was within the limits"
            return Decision("fail", wrong[0], extra=(Mismatch("calls", "unrepeatable", message),))
        certain = [trial for trial in wrong if trial.is_certainly_wrong or self.rule.name != "calibrated"]
        return Decision("fail", certain[0]) if certain else None

    def _confirm(self, trial: Trial, given: Inputs | None) -> Decision:
        case = trial.case
        for draw in range(1, FURTHER_DRAWS + 1):
            other = case.replace(seed=(case.seed + draw * _SEED_STRIDE) % 2**64)
            inputs = other.inputs() if given is None else other.inputs().replace(w=given.w)
            if any(again.is_wrong for again in self._judge(other, inputs, self._call(other, inputs, 1))):
                return Decision("fail", trial)
        # A race also passes other draws, but it does not repeat.
        repeats = self._judge(
            case, trial.inputs, [trial.result, *self._call(case, trial.inputs, FURTHER_CALLS)]
        )
        reason = f"over the limit every time on this data, but on none of {FURTHER_DRAWS} other draws"
        return self._weigh([trial, *repeats[1:]]) or Decision("inconclusive", trial, reason)
