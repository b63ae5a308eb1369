"""Failures with one cause as one group.

An explanation names deeds, such as "clip ignored", and each deed is a cause. Failures without one are
grouped by their symptom and by the conditions under which they come. Errors are grouped by their message.
"""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from operator import or_

from rnnverify.cases.protocol import BaseCase
from rnnverify.references.protocol import DEED_SEPARATOR
from rnnverify.verdict.diagnosis.conditions import Condition, Conditions, has_trait, places_in, set_of
from rnnverify.verdict.diagnosis.symptoms import WRONG_PADDING, WRONG_PASSES, headline, symptom_of
from rnnverify.verdict.limits.comparison import FAINT
from rnnverify.verdict.report import Report

# So many passing cases are enough to tell what is common anyway.
_MOST_CONTROLS = 10_000
# A group this much smaller than another, whose condition it meets, is the same cause seen late or faintly.
_STRAY_SHARE = 0.25
_NEARLY_ALL = 0.9
# A deed is not taken for the cause of a failure that is this many times worse than any that it explains.
_WORSE = 10
# Many readings agree on a case of one step, or of fewer values than this.
_TINY = 64
_DECLARED_NUMBER = re.compile(r"=(\d[\d.e-]*)$")


@dataclass(frozen=True)
class Group:
    """
    reports: a small case that shows the cause alone comes first.
    first: that one, as it is shown.
    shared: `condition` in words, with a count where not all of the cases meet it.
    worst: the case that is furthest over its limits through this cause alone.
    evidence: the cases that show the cause and meet the condition. One with several causes is a member of
        one group only.
    """

    reports: tuple[Report, ...]
    first: Report
    cause: str
    shared: tuple[str, ...]
    condition: Condition
    worst: Report
    evidence: tuple[Report, ...]


@dataclass
class _Cause:
    """Its sets of cases are those of `Conditions`.

    reach: the failures that it would have caused.
    range: those that it could have caused.
    is_rounding: it is an arithmetic that was not declared, which leaves too faint a mark on small cases.
    """

    evidence: int
    condition: Condition
    deeds: list[str] = field(default_factory=list)
    members: int = 0
    reach: int = 0
    range: int = 0
    is_rounding: bool = False


def group_failures(reports: Sequence[Report]) -> list[Group]:
    """Wrong results come before errors, and then the largest group first. Passing cases tell which options
    are common anyway."""
    by_kernel = defaultdict(list)
    for report in reports:
        by_kernel[report.kernel].append(report)
    groups = [
        group
        for own in by_kernel.values()
        if any(report.status in ("fail", "error") for report in own)
        for group in _Failures(own).groups()
    ]
    return sorted(
        groups, key=lambda g: (g.worst.status == "error", -len(g.reports), g.cause, str(g.reports[0].case))
    )


class _Failures:
    """Of one kernel."""

    def __init__(self, reports: list[Report]) -> None:
        failed = sorted(
            (r for r in reports if r.status in ("fail", "error")), key=lambda r: simplicity(r.case)
        )
        passed = [report for report in reports if report.status == "pass"]
        self._failed = failed
        cases = [report.case for report in failed + passed[:: len(passed) // _MOST_CONTROLS + 1]]
        self._conditions = Conditions(cases)
        self._passing = set_of(range(len(failed), len(cases)))
        self._wrong_or_error = set_of(range(len(failed)))
        self._declared = self._where(lambda report: bool(report.declare))
        self._wrong = self._where(lambda report: report.status == "fail")
        self._tried = self._wrong & self._where(lambda report: not report.too_large_to_explain)
        self._symptoms = self._by(lambda report: [symptom_of(report)])
        self._numeric = sum(self._symptoms.get(text, 0) for text in (*WRONG_PASSES, WRONG_PADDING))
        self._explained = self._numeric & self._where(lambda report: bool(deeds_of(report)))

    def groups(self) -> list[Group]:
        causes = self._deeds()
        self._share_out(causes)
        causes = [cause for cause in causes if cause.members]
        left = self._wrong_or_error & ~sum(cause.members for cause in causes)
        # Cases that were too large to explain may be of a known deed, so they get no say in a condition.
        unsure = left & ~self._tried & reduce(or_, (cause.range for cause in causes), 0)
        others = [
            cause
            for alike in self._symptoms.values()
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
        return [self._group(cause, [other for other in causes if other is not cause]) for cause in causes]

    def _where(self, holds: Callable[[Report], bool]) -> int:
        return set_of(place for place, report in enumerate(self._failed) if holds(report))

    def _by(self, keys_of: Callable[[Report], Iterable[str]]) -> dict[str, int]:
        places = defaultdict(list)
        for place, report in enumerate(self._failed):
            for key in keys_of(report):
                places[key].append(place)
        return {key: set_of(own) for key, own in places.items()}

    def _reports(self, cases: int) -> list[Report]:
        """The simplest first."""
        return [self._failed[place] for place in places_in(cases)]

    def _deeds(self) -> list[_Cause]:
        """Those that can be believed, the most common first."""
        causes: list[_Cause] = []
        doubted, unexplained = 0, self._tried & self._numeric & ~self._explained
        for deed, cases in sorted(
            self._by(deeds_of).items(), key=lambda item: (-item[1].bit_count(), item[0])
        ):
            if not (cases := cases & self._explained):
                continue
            # The declarations are mistaken for each other, so one says nothing against another.
            is_declared = all(
                report.declare and deeds_of(report)[-1] == deed for report in self._reports(cases)
            )
            controls = self._passing | (self._explained & ~cases & ~(self._declared * is_declared))
            cause = _Cause(cases, self._conditions.shared(cases, controls), [deed])
            cause.is_rounding = is_declared and bool(cases & self._symptoms.get(WRONG_PASSES[0], 0))
            cause.range = self._range(cause, controls)
            reach = self._conditions.meeting(cause.condition) & self._alike(cases)
            reach &= cause.range if cause.is_rounding else reach
            is_usual = cases.bit_count() >= (reach & unexplained).bit_count()
            if self._is_coincidence(cause, is_usual, is_declared, causes):
                doubted |= cases
                continue
            if is_usual and cause.is_rounding:
                cause.reach = cause.range
            elif is_usual and self._conditions.is_reliable(cause.condition, cases, controls):
                cause.reach = reach
            cause.range *= is_usual
            causes.append(cause)
        self._explained &= ~doubted
        for cause in causes:
            cause.evidence &= ~doubted
        return [cause for cause in causes if cause.evidence]

    def _alike(self, cases: int) -> int:
        """The failures with their symptoms, in their cells."""
        symptoms = sum(own for own in self._symptoms.values() if own & cases)
        return symptoms & self._conditions.sharing("cell", cases)

    def _range(self, cause: _Cause, controls: int) -> int:
        cases, conditions = cause.evidence, self._conditions
        most = _WORSE * max(report.score for report in self._reports(cases))
        no_worse = self._where(lambda report: report.score <= most)
        if cause.is_rounding:  # It may first go over the limit in any pass.
            return (
                no_worse
                & self._numeric
                & conditions.sharing("cell", cases)
                & conditions.sharing("dtype", cases)
            )
        return no_worse & self._alike(cases) & conditions.meeting(conditions.shared(cases, controls, share=1))

    def _is_coincidence(
        self, cause: _Cause, is_usual: bool, is_declared: bool, commoner: list[_Cause]
    ) -> bool:
        """`is_usual`: the deed explains most of the failures that meet its condition."""
        cases = cause.evidence
        count, are_tiny = cases.bit_count(), all(_is_tiny(report.case) for report in self._reports(cases))
        if (are_tiny and count == 1) or (not is_usual and (are_tiny or count <= 2)):
            return True
        # Where a commoner deed would be at work and is not named, this one is that deed by another name.
        # Rounding can pass for another rounding, and on tiny cases for anything.
        return any(
            (cases & other.reach & ~other.evidence).bit_count() >= _NEARLY_ALL * count
            for other in commoner
            if not other.is_rounding or are_tiny or (is_declared and 2 * count <= other.evidence.bit_count())
        )

    def _share_out(self, causes: list[_Cause]) -> None:
        """A case goes to the rarest of its deeds. Without any, it goes to one that would make it fail."""
        left = self._explained
        for cause in reversed(causes):
            cause.members, left = cause.evidence & left, left & ~cause.evidence
        for cause in (cause for cause in causes if not cause.members):  # It is only ever seen with others.
            host = max(causes, key=lambda other: (other.members & cause.evidence).bit_count())
            host.deeds = cause.deeds + host.deeds
            host.reach, host.range = host.reach | cause.reach, host.range | cause.range
        left = self._numeric & ~self._explained
        for cause in (cause for cause in causes if cause.members):
            cause.members, left = cause.members | (cause.reach & left), left & ~cause.reach

    def _unexplained(self, members: int) -> list[_Cause]:
        """Of one symptom. A message is a cause as it is."""
        if members & self._wrong:
            controls = self._passing | self._explained
            parts = self._conditions.split(members, controls)
        else:
            controls, parts = self._passing | self._wrong, [members]
        causes = [_Cause(part, self._conditions.shared(part, controls), members=part) for part in parts]
        for cause in causes:
            if cause.condition and self._conditions.is_reliable(cause.condition, cause.members, controls):
                cause.reach = self._conditions.meeting(cause.condition) & self._alike(cause.members)
        return causes

    def _are_strays(self, cause: _Cause, host: _Cause) -> bool:
        """A fault shows in its own pass or a later one, unless the earlier failure is a faint one."""
        reports = self._reports(cause.members)
        own, other = symptom_of(reports[0]), self._symptom(host)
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

    def _symptom(self, cause: _Cause) -> str:
        return max(self._symptoms, key=lambda text: (self._symptoms[text] & cause.evidence).bit_count())

    def _group(self, cause: _Cause, others: list[_Cause]) -> Group:
        showing = cause.members & cause.evidence
        alone = cause.members
        for other in others:
            alone &= ~(other.evidence | (other.reach & ~self._explained))
        ranks = (alone & showing, showing & ~alone, cause.members & ~showing)
        reports = [report for cases in ranks for report in self._reports(cases)]
        if not cause.deeds:  # An explanation that was not believed must not lead.
            reports.sort(key=lambda report: bool(deeds_of(report)))
        first, condition = self._with_largest_number(reports[0], cause), cause.condition
        if cause.deeds and first.smallest:  # It has the same deeds, so what it lacks is not needed for them.
            condition = tuple(trait for trait in condition if has_trait(first.smallest, trait))
        counts = {
            trait: (cause.members & self._conditions.meeting([trait])).bit_count() for trait in condition
        }
        return Group(
            tuple(reports),
            first,
            self._worded(cause, first),
            tuple(
                trait if count == len(reports) else f"{trait} ({count} of {len(reports)})"
                for trait, count in counts.items()
            ),
            condition,
            max(self._reports(alone or showing), key=lambda report: report.score),
            tuple(self._reports(cause.evidence & self._conditions.meeting(condition))),
        )

    def _with_largest_number(self, report: Report, cause: _Cause) -> Report:
        """Only the largest number that is to be declared lets all the cases pass."""
        if not (own := _DECLARED_NUMBER.search(report.declare)):
            return report
        keyword = report.declare[: own.start(1)]
        alike = (r.declare for r in (report, *self._reports(cause.evidence)) if r.declare.startswith(keyword))
        largest = max(alike, key=lambda declare: float(declare.removeprefix(keyword)))
        return replace(
            report, declare=largest, explanation=report.explanation.replace(report.declare, largest)
        )

    def _worded(self, cause: _Cause, first: Report) -> str:
        if first.status == "error":
            headlines = {headline(report.reason) for report in self._reports(cause.members)}
            return headline(first.reason) + " (or the like)" * (len(headlines) > 1)
        if not cause.deeds:  # A case that is shown is explained at any size.
            late = first.explanation if not cause.members & self._tried else ""
            return self._symptom(cause) + (f"; cause: {late}" if late else "")
        number = first.declare.partition("=")[2]
        text = DEED_SEPARATOR.join(deed + number * deed.endswith("=") for deed in cause.deeds)
        explained, tried = ((cause.members & cases).bit_count() for cases in (self._explained, self._tried))
        doubt = f" (this explains {explained} of the {tried} cases tried)" * (explained < _NEARLY_ALL * tried)
        return f"{self._symptom(cause)}; cause: {text}{doubt}"


def deeds_of(report: Report) -> tuple[str, ...]:
    """Without the number that a declaration may end in, which differs from case to case."""
    if report.too_large_to_explain:  # One that came later must not move the report to another group.
        return ()
    text = _DECLARED_NUMBER.sub("=", report.explanation) if report.declare else report.explanation
    return tuple(filter(None, text.split(DEED_SEPARATOR)))


def _is_tiny(case: BaseCase) -> bool:
    return case.steps == 1 or math.prod(case.sizes().values()) < _TINY


def kind_of_failure(report: Report) -> tuple[tuple[str, str], str, tuple[str, ...]]:
    """The simplest case of a kind is the one that is likely to lead a group, whatever else fails."""
    return report.kernel, symptom_of(report), deeds_of(report)


def simplicity(case: BaseCase) -> tuple[bool, int, float, str]:
    """Lower is simpler. An earlier call never shrinks away, so cases without one come first. A further option
    counts for as much as four times the size."""
    options = sum(map(bool, case.support_rows().values()))
    return bool(case.earlier), math.prod(case.sizes().values()) * 4**options, case.cost, str(case)
