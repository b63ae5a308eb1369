"""Failures with one cause as one group, in the form that reports show."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from operator import or_

from rnnverify.references.protocol import DEED_SEPARATOR
from rnnverify.verdict.diagnosis.causes import NEARLY_ALL, Cause, causes_of
from rnnverify.verdict.diagnosis.conditions import Condition, has_trait
from rnnverify.verdict.diagnosis.failures import DECLARED_NUMBER, Failures, deeds_of
from rnnverify.verdict.diagnosis.symptoms import headline
from rnnverify.verdict.report import Report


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
        for group in _groups(Failures(own))
    ]
    return sorted(
        groups, key=lambda g: (g.worst.status == "error", -len(g.reports), g.cause, str(g.reports[0].case))
    )


def _groups(failures: Failures) -> Iterator[Group]:
    causes = causes_of(failures)
    explained = reduce(or_, (cause.evidence for cause in causes if cause.deeds), 0)
    for cause in causes:
        yield _group(failures, cause, [other for other in causes if other is not cause], explained)


def _group(failures: Failures, cause: Cause, others: list[Cause], explained: int) -> Group:
    showing = cause.members & cause.evidence
    alone = cause.members
    for other in others:
        alone &= ~(other.evidence | (other.reach & ~explained))
    ranks = (alone & showing, showing & ~alone, cause.members & ~showing)
    reports = [report for cases in ranks for report in failures.reports(cases)]
    if not cause.deeds:  # An explanation that was not believed must not lead.
        reports.sort(key=lambda report: bool(deeds_of(report)))
    first, condition = _with_largest_number(reports[0], failures.reports(cause.evidence)), cause.condition
    if cause.deeds and first.smallest:  # It has the same deeds, so what it lacks is not needed for them.
        condition = tuple(trait for trait in condition if has_trait(first.smallest, trait))
    counts = {
        trait: (cause.members & failures.conditions.meeting([trait])).bit_count() for trait in condition
    }
    return Group(
        tuple(reports),
        first,
        _worded(failures, cause, first, explained),
        tuple(
            trait if count == len(reports) else f"{trait} ({count} of {len(reports)})"
            for trait, count in counts.items()
        ),
        condition,
        max(failures.reports(alone or showing), key=lambda report: report.score),
        tuple(failures.reports(cause.evidence & failures.conditions.meeting(condition))),
    )


def _with_largest_number(report: Report, evidence: list[Report]) -> Report:
    """Only the largest number that is to be declared lets all the cases pass."""
    if not (own := DECLARED_NUMBER.search(report.declare)):
        return report
    keyword = report.declare[: own.start(1)]
    alike = (r.declare for r in (report, *evidence) if r.declare.startswith(keyword))
    largest = max(alike, key=lambda declare: float(declare.removeprefix(keyword)))
    return replace(report, declare=largest, explanation=report.explanation.replace(report.declare, largest))


def _worded(failures: Failures, cause: Cause, first: Report, explained: int) -> str:
    if first.status == "error":
        headlines = {headline(report.reason) for report in failures.reports(cause.members)}
        return headline(first.reason) + " (or the like)" * (len(headlines) > 1)
    if not cause.deeds:  # A case that is shown is explained at any size.
        late = first.explanation if not cause.members & failures.tried else ""
        return failures.usual_symptom(cause.evidence) + (f"; cause: {late}" if late else "")
    number = first.declare.partition("=")[2]
    text = DEED_SEPARATOR.join(deed + number * deed.endswith("=") for deed in cause.deeds)
    count, tried = ((cause.members & cases).bit_count() for cases in (explained, failures.tried))
    doubt = f" (this explains {count} of the {tried} cases tried)" * (count < NEARLY_ALL * tried)
    return f"{failures.usual_symptom(cause.evidence)}; cause: {text}{doubt}"
