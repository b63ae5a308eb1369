"""The reports of one run, and whether it is green."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

from rnnverify.report.defaults import MAX_INCONCLUSIVE
from rnnverify.report.known import KnownFailure, KnownFailures
from rnnverify.verdict.findings import STATUSES, Report
from rnnverify.verdict.grouping import Group, group_failures, symptom

OUTCOMES = (*STATUSES, "known")
# Only so many groups are shrunk and shown in full.
DETAILED_GROUPS = 12
# A larger heat map shows no more of a pattern.
_PICTURED_STEPS, _PICTURED_UNITS = 12, 32


@dataclass(frozen=True, kw_only=True)
class Run:
    """
    reports: kept in the order of their names, so that neither workers nor shards show in it.
    left_out: in words, what the grids hold but the run does not.
    unfinished: how many cases were to run and have no report.
    troubles: what went wrong beside the cases, such as an interruption.
    shard, shards: this is part `shard` of so many, from 1.
    plan: a digest of what all the shards together were to check, and how.
    """

    reports: tuple[Report, ...]
    left_out: tuple[str, ...] = ()
    unfinished: int = 0
    troubles: tuple[str, ...] = ()
    known: tuple[KnownFailure, ...] = ()
    max_inconclusive: float = MAX_INCONCLUSIVE
    shard: int = 1
    shards: int = 1
    plan: str = ""
    seconds: float = 0.0

    def __post_init__(self) -> None:
        in_order = sorted(
            self.reports, key=lambda report: (report.candidate, str(report.case), report.status)
        )
        self.__dict__.update(reports=tuple(in_order), left_out=tuple(sorted(set(self.left_out))))

    @cached_property
    def _known(self) -> KnownFailures:
        return KnownFailures(self.known)

    def excuse(self, report: Report) -> KnownFailure | None:
        return self._known.excuse(report)

    def outcome(self, report: Report) -> str:
        return "known" if self.excuse(report) else report.status

    @cached_property
    def counts(self) -> dict[str, int]:
        return dict.fromkeys(OUTCOMES, 0) | Counter(map(self.outcome, self.reports))

    @cached_property
    def groups(self) -> list[Group]:
        """The failures and errors that are not known."""
        if not self.counts["fail"] + self.counts["error"]:
            return []
        return group_failures([report for report in self.reports if not self.excuse(report)])

    @cached_property
    def known_uses(self) -> dict[KnownFailure, Counter[str]]:
        """The statuses of the cases that each entry matches."""
        uses: dict[KnownFailure, Counter[str]] = {entry: Counter() for entry in self.known}
        for report in self.reports if uses else ():
            for entry in self._known.matching(report):
                uses[entry][report.status] += 1
        return uses

    @property
    def stale(self) -> list[KnownFailure]:
        """The entries whose cases now pass."""
        uses = self.known_uses.items()
        return [entry for entry, seen in uses if seen["pass"] and not seen["fail"] + seen["error"]]

    @property
    def unmatched(self) -> list[KnownFailure]:
        return [entry for entry, seen in self.known_uses.items() if not seen]

    @cached_property
    def objections(self) -> list[str]:
        """Why the run is not green, beside its failed cases."""
        counts, reasons = self.counts, list(self.troubles)
        if self.unfinished:
            reasons.append(
                f"{self.unfinished:,} of {self.unfinished + len(self.reports):,} cases did not run"
            )
        if not counts["pass"]:
            reasons.append("nothing passed")
        judged = len(self.reports) - counts["unsupported"]
        if judged and counts["inconclusive"] / judged > self.max_inconclusive:
            reasons.append(f"over {100 * self.max_inconclusive:g}% of the supported cases are inconclusive")
        return reasons

    @property
    def green(self) -> bool:
        return not (self.counts["fail"] or self.counts["error"] or self.objections)

    @property
    def representatives(self) -> list[Report]:
        """The reports that are shown in full. A shard cannot know which those of the whole run will be."""
        if self.shards > 1:
            return possible_representatives(report for report in self.reports if not self.excuse(report))
        return [group.reports[0] for group in self.groups[:DETAILED_GROUPS]]

    def trimmed(self) -> "Run":
        """With a smallest case on its representatives only, and heat maps on those and its pictured cases."""
        if not any(report.heat_maps or report.smallest for report in self.reports):
            return self
        if self.shards > 1:
            pictured = possibly_pictured(report for report in self.reports if not self.excuse(report))
        else:
            pictured = [best_pictured(group.reports) for group in self.groups[:DETAILED_GROUPS]]
        return replace(self, reports=tuple(keep_details_of(self.representatives, pictured, self.reports)))


def best_pictured(reports: Iterable[Report]) -> Report:
    """The one whose heat maps show most. A group's smallest case often has one step and one unit."""

    def rank(report: Report) -> tuple[bool, int, str]:
        steps, units = report.case.sequences.longest, report.case.network.hidden_size
        return (
            not report.heat_maps,
            -min(steps, _PICTURED_STEPS) * min(units, _PICTURED_UNITS),
            str(report.case),
        )

    return min(reports, key=rank)


def possibly_pictured(reports: Iterable[Report]) -> list[Report]:
    return list(map(best_pictured, _alike(reports)))


def possible_representatives(reports: Iterable[Report]) -> list[Report]:
    """The smallest failure with each symptom and explanation: whatever else fails, no other leads a group."""
    return [group_failures(members)[0].reports[0] for members in _alike(reports)]


def _alike(reports: Iterable[Report]) -> list[list[Report]]:
    alike = defaultdict(list)
    for report in reports:
        if report.status in ("fail", "error"):
            alike[symptom(report.status, report.reason, report.mismatches), report.explanation].append(report)
    return sorted(alike.values(), key=len, reverse=True)


def keep_details_of(
    representatives: Iterable[Report], pictured: Iterable[Report], reports: Iterable[Report]
) -> Iterator[Report]:
    whole, with_maps = set(map(id, representatives)), set(map(id, pictured))
    for report in reports:
        if id(report) not in whole and (report.heat_maps or report.smallest):
            report = replace(
                report, smallest=None, heat_maps=report.heat_maps if id(report) in with_maps else ()
            )
        yield report


def merge(runs: dict[str, Run]) -> Run:
    """The run that these shards, by file name, are the parts of."""
    first_name, first = next(iter(runs.items()))
    holders: dict[int, str] = {}
    for name, run in runs.items():
        for field, what in _SHARED_BY_SHARDS.items():
            if getattr(run, field) != getattr(first, field):
                raise ValueError(f"{first_name} and {name} are not shards of one run: they differ in {what}")
        if holders.setdefault(run.shard, name) != name:
            raise ValueError(f"{holders[run.shard]} and {name} both hold shard {run.shard}/{run.shards}")
    if len(holders) < first.shards:
        missing = next(shard for shard in range(1, first.shards + 1) if shard not in holders)
        raise ValueError(
            f"shard {missing}/{first.shards} is missing; got {len(holders)} of the {first.shards}"
        )
    parts = [runs[holders[shard]] for shard in sorted(holders)]
    return replace(
        first,
        reports=tuple(report for run in parts for report in run.reports),
        left_out=tuple(text for run in parts for text in run.left_out),
        unfinished=sum(run.unfinished for run in parts),
        troubles=tuple(dict.fromkeys(trouble for run in parts for trouble in run.troubles)),
        shard=1,
        shards=1,
        seconds=sum(run.seconds for run in parts),
    ).trimmed()


_SHARED_BY_SHARDS = {
    "shards": "the number of shards",
    "plan": "the candidate, the cases or the limits",
    "known": "the known failures",
    "max_inconclusive": "the allowed share of inconclusive cases",
}
