"""From calls of a candidate to a status: related and repeated calls, further draws, and exceptions."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from rnnverify.candidates.base import Call
from rnnverify.candidates.protocol import Candidate
from rnnverify.candidates.results import Mismatch, Result
from rnnverify.cases.common import further_seed
from rnnverify.verdict.calls import CopiedCall, Raised, guarded
from rnnverify.verdict.limits.comparison import Comparison
from rnnverify.verdict.limits.rules import Rule

FURTHER_DRAWS, FURTHER_CALLS = 3, 3
# Correct kernels have reached 1.4 times a limit. Past this many times, no other draw can excuse a case.
NEAR_MISS = 2.0


class Outcome(NamedTuple):
    """One call's result, and what the rule makes of it."""

    result: Result
    comparison: Comparison

    @property
    def is_wrong(self) -> bool:
        return bool(self.result.faults or self.comparison.excesses)

    @property
    def is_near_miss(self) -> bool:
        return not self.result.faults and self.comparison.score <= NEAR_MISS


class Decision(NamedTuple):
    """`ruled_out`: the declaration refuses the case, so the candidate was not called."""

    status: str
    outcome: Outcome | None = None
    reason: str = ""
    extra: tuple[Mismatch, ...] = ()
    ruled_out: bool = False


@dataclass
class Checker:
    """`calls` counts the candidate's calls."""

    candidate: Candidate
    rule: Rule
    calls: int = 0

    def decide(self, case: Any, given: Any = None) -> Decision:
        """`given` replaces the case's data. The verdict is then on that data, with no other draw."""
        if reason := self.candidate.declaration.refusal(case):
            return Decision(
                "unsupported", reason=f"the candidate's declaration leaves out {reason}", ruled_out=True
            )
        call = self.call_of(self.candidate.declaration.completed(case), given)
        try:
            return self.decide_on(call, self._results(call, self.repeats(case)), may_draw=given is None)
        except Raised as raised:
            return Decision(raised.status, reason=raised.reason)

    def call_of(self, case: Any, given: Any = None) -> Call:
        return Call(case, self.candidate.declaration.prepared(case, given or case.inputs()))

    def repeats(self, case: Any) -> int:
        return max(case.calls, 2 if self.candidate.declaration.arithmetic.deterministic else 1)

    def decide_on(self, call: Call, results: list[Result], may_draw: bool = True) -> Decision:
        """From the results of calls that have been made. It raises `Raised` if a further call raises."""
        differing = [name for result in results[1:] for name in result.differences(results[0])]
        if differing and self.candidate.declaration.arithmetic.deterministic:
            message = "differs between calls with the same inputs, though deterministic=True is declared"
            for result in results:
                result.faults += [
                    Mismatch(name, "unrepeatable", message) for name in dict.fromkeys(differing)
                ]
        if not results[0].faults and (further := self.candidate.declaration.further_call(call, results[0])):
            results[0].faults += self.candidate.declaration.faults_between(
                call.case, results[0], self._results(further, 1)[0]
            )
        outcomes = self._outcomes(call, results)
        if decision := self._weigh(outcomes):
            return decision
        if may_draw and self.rule.name == "calibrated" and all(outcome.is_near_miss for outcome in outcomes):
            return self._confirm(call, outcomes[0])
        return Decision("fail", max(outcomes, key=lambda outcome: not outcome.is_near_miss))

    def _results(self, call: Call, times: int) -> list[Result]:
        candidate, results = self.candidate, []
        first = (
            CopiedCall(candidate.declaration, candidate.declaration.earlier_call(call))
            if call.case.earlier
            else None
        )
        self.calls += bool(first)
        if first and candidate.run_related:
            copied = CopiedCall(candidate.declaration, call)
            results.append(copied.read(guarded(candidate.run_related, first.handed, copied.handed)))
            self.calls += 1
        else:
            if first:
                guarded(candidate, *first.handed)
            copied = CopiedCall(candidate.declaration, call, first)
        while len(results) < times and not (results and results[-1].faults):
            self.calls += 1
            results.append(copied.read(guarded(candidate, *copied.handed)))
        return results

    def _outcomes(self, call: Call, results: list[Result]) -> list[Outcome]:
        distinct = [
            results[0],
            *(result for result in results[1:] if result.faults or result.differences(results[0])),
        ]
        return [self.outcome(call, result) for result in distinct]

    def outcome(self, call: Call, result: Result) -> Outcome:
        if not result.tensors:
            return Outcome(
                result,
                Comparison(doubt="" if result.faults else "it returns nothing that this case can judge"),
            )
        reference = self.candidate.declaration.reference(call, result)
        return Outcome(result, self.rule.compare(reference, result.tensors))

    def _weigh(self, outcomes: list[Outcome]) -> Decision | None:
        """The decision, unless every call is wrong."""
        wrong = [outcome for outcome in outcomes if outcome.is_wrong]
        if not wrong:
            outcome = max(outcomes, key=lambda each: (bool(each.comparison.doubt), each.comparison.score))
            return Decision(
                "inconclusive" if outcome.comparison.doubt else "pass", outcome, outcome.comparison.doubt
            )
        if len(wrong) == len(outcomes):
            return None
        message = "another call with the same inputs was within the limits"
        return Decision("fail", wrong[0], extra=(Mismatch("calls", "unrepeatable", message),))

    def _confirm(self, call: Call, near_miss: Outcome) -> Decision:
        for draw in range(1, FURTHER_DRAWS + 1):
            other = self.call_of(call.case.replace(seed=further_seed(call.case.seed, draw)))
            if self.outcome(other, self._results(other, 1)[0]).is_wrong:
                return Decision("fail", near_miss)
        # A race also passes other draws, but it does not repeat.
        repeats = [near_miss, *self._outcomes(call, self._results(call, FURTHER_CALLS))]
        if decision := self._weigh(repeats):
            return decision
        if gross := [outcome for outcome in repeats if not outcome.is_near_miss]:
            return Decision("fail", gross[0])
        reason = f"just over the limit every time on this data, but on none of {FURTHER_DRAWS} other draws"
        return Decision("inconclusive", near_miss, reason)
