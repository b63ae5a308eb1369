"""Which failures of a kernel have one cause.

An explanation names deeds, such as "clip ignored", and each deed is a cause. Failures without one are told
apart by their symptom and by the conditions under which they come, and errors by their message.
"""

import math
from dataclasses import dataclass, field
from functools import reduce
from operator import or_

from rnnverify.cases.protocol import BaseCase
from rnnverify.verdict.diagnosis.conditions import Condition
from rnnverify.verdict.diagnosis.failures import Failures, deeds_of
from rnnverify.verdict.diagnosis.symptoms import WRONG_PASSES, symptom_of
from rnnverify.verdict.limits.comparison import FAINT

# A group this much smaller than another, whose condition it meets, is the same cause seen late or faintly.
_STRAY_SHARE = 0.25
NEARLY_ALL = 0.9
# A deed is not taken for the cause of a failure that is this many times worse than any that it explains.
_WORSE = 10
# Many readings agree on a case of one step, or of fewer values than this.
_TINY = 64


@dataclass
class Cause:
    """Its sets of cases are those of `Failures`.

    evidence: the failures that show it.
    members: those that are put down to it. Each failure is a member of one cause.
    reach: those that it would have caused.
    range: those that it could have caused.
    is_rounding: its deed is a narrower arithmetic, which leaves too faint a mark on small cases.
    """

    evidence: int
    condition: Condition
    deeds: list[str] = field(default_factory=list)
    members: int = 0
    reach: int = 0
    range: int = 0
    is_declared: bool = False
    is_rounding: bool = False


def causes_of(failures: Failures) -> list[Cause]:
    return _Search(failures).causes()


class _Search:
    def __init__(self, failures: Failures) -> None:
        self._failures, self._conditions = failures, failures.conditions
        self._explained = failures.numeric & failures.where(lambda report: bool(deeds_of(report)))

    def causes(self) -> list[Cause]:
        causes = self._deeds()
        self._share_out(causes)
        causes = [cause for cause in causes if cause.members]
        left = self._failures.every & ~sum(cause.members for cause in causes)
        # Cases that were too large to explain may be of a known deed, so they get no say in a condition.
        unsure = left & ~self._failures.tried & reduce(or_, (cause.range for cause in causes), 0)
        others = [
            cause
            for alike in self._failures.by_symptom.values()
            if alike & left & ~unsure
            for cause in self._unexplained(alike & left & ~unsure)
        ]
        for cause in sorted(others, key=lambda cause: -cause.members.bit_count()):
            if host := next((other for other in causes if self._are_strays(cause, other)), None):
                host.members |= cause.members
            else:
                causes.append(cause)
        for cause in sorted(causes, key=lambda cause: bool(cause.deeds)):
            claimed = unsure & (cause.range if cause.deeds else cause.reach)
            cause.members, unsure = cause.members | claimed, unsure & ~claimed
        return causes

    def _deeds(self) -> list[Cause]:
        """Those that can be believed, the most common first."""
        causes: list[Cause] = []
        doubted, by_deed = 0, self._failures.by(deeds_of)
        for deed in sorted(by_deed, key=lambda deed: (-by_deed[deed].bit_count(), deed)):
            if cases := by_deed[deed] & self._explained:
                cause = self._cause_of(deed, cases)
                if self._is_coincidence(cause, causes):
                    doubted |= cases
                else:
                    causes.append(cause)
        self._explained &= ~doubted
        for cause in causes:
            cause.evidence &= ~doubted
        return [cause for cause in causes if cause.evidence]

    def _cause_of(self, deed: str, cases: int) -> Cause:
        """It has no range unless it explains most of the failures that meet its condition."""
        failures, conditions, reports = self._failures, self._conditions, self._failures.reports(cases)
        is_declared = all(report.declare and deeds_of(report)[-1] == deed for report in reports)
        controls = failures.passing | (self._explained & ~cases)
        if is_declared:  # The declarations are mistaken for each other, so one says nothing against another.
            controls &= ~failures.where(lambda report: bool(report.declare))
        is_rounding = is_declared and bool(cases & failures.by_symptom.get(WRONG_PASSES[0], 0))
        condition = conditions.shared(cases, controls)
        cause = Cause(cases, condition, [deed], is_declared=is_declared, is_rounding=is_rounding)

        most = _WORSE * max(report.score for report in reports)
        within = failures.where(lambda report: report.score <= most)
        meeting = conditions.meeting(condition) & failures.like(cases)
        if is_rounding:  # It may first go over the limit in any pass.
            within &= (
                failures.numeric & conditions.sharing("cell", cases) & conditions.sharing("dtype", cases)
            )
            meeting &= within
        else:
            within &= failures.like(cases) & conditions.meeting(conditions.shared(cases, controls, share=1))
        if len(reports) >= (meeting & failures.tried & ~self._explained).bit_count():
            cause.range = within
            if is_rounding or conditions.is_reliable(condition, cases, controls):
                cause.reach = within if is_rounding else meeting
        return cause

    def _is_coincidence(self, cause: Cause, commoner: list[Cause]) -> bool:
        cases, count = cause.evidence, cause.evidence.bit_count()
        are_tiny = all(_is_tiny(report.case) for report in self._failures.reports(cases))
        if (are_tiny and count == 1) or (not cause.range and (are_tiny or count <= 2 or cause.is_rounding)):
            return True
        # Where a commoner deed would be at work and is not named, this one is that deed by another name.
        # Rounding can pass for another rounding, and on tiny cases for anything.
        return any(
            (cases & other.reach & ~other.evidence).bit_count() >= NEARLY_ALL * count
            for other in commoner
            if not other.is_rounding
            or are_tiny
            or (cause.is_declared and 2 * count <= other.evidence.bit_count())
        )

    def _share_out(self, causes: list[Cause]) -> None:
        """A case goes to the rarest of its deeds. Without any, it goes to one that would make it fail."""
        left = self._explained
        for cause in reversed(causes):
            cause.members, left = cause.evidence & left, left & ~cause.evidence
        for cause in (cause for cause in causes if not cause.members):  # It is only ever seen with others.
            host = max(causes, key=lambda other: (other.members & cause.evidence).bit_count())
            host.deeds = cause.deeds + host.deeds
            host.reach, host.range = host.reach | cause.reach, host.range | cause.range
        left = self._failures.numeric & ~self._explained
        for cause in (cause for cause in causes if cause.members):
            cause.members, left = cause.members | (cause.reach & left), left & ~cause.reach

    def _unexplained(self, members: int) -> list[Cause]:
        """Of one symptom. A message is a cause as it is."""
        if members & self._failures.wrong:
            controls = self._failures.passing | self._explained
            parts = self._conditions.split(members, controls)
        else:
            controls, parts = self._failures.passing | self._failures.wrong, [members]
        causes = [Cause(part, self._conditions.shared(part, controls), members=part) for part in parts]
        for cause in causes:
            if cause.condition and self._conditions.is_reliable(cause.condition, cause.members, controls):
                cause.reach = self._conditions.meeting(cause.condition) & self._failures.like(cause.members)
        return causes

    def _are_strays(self, cause: Cause, host: Cause) -> bool:
        """A fault shows in its own pass or a later one, unless the earlier failure is a faint one."""
        reports = self._failures.reports(cause.members)
        own, other = symptom_of(reports[0]), self._failures.usual_symptom(host.evidence)
        if len(reports) > _STRAY_SHARE * host.members.bit_count():
            return False
        if not cause.reach and not cause.members & ~host.range:  # Nothing of their own sets them apart.
            return True
        if own == other or not {own, other} <= set(WRONG_PASSES):
            return False
        if cause.members & ~self._conditions.meeting(host.condition):
            return False
        is_later = WRONG_PASSES.index(own) > WRONG_PASSES.index(other)
        return is_later or all(report.score < FAINT for report in reports)


def _is_tiny(case: BaseCase) -> bool:
    return case.steps == 1 or math.prod(case.sizes().values()) < _TINY
