"""The reports of one run, and whether it is green."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from rnnverify.report.defaults import MAX_INCONCLUSIVE, MAX_UNSUPPORTED
from rnnverify.report.known import KnownFailure, KnownFailures
from rnnverify.verdict.diagnosis.failures import kind_of_failure, simplicity
from rnnverify.verdict.diagnosis.grouping import Group, group_failures
from rnnverify.verdict.report import STATUSES, Report

OUTCOMES = (*STATUSES, "known")
# Only so many groups are shrunk and shown in full.
DETAILED_GROUPS = 12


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
    max_unsupported: float = MAX_UNSUPPORTED
    shard: int = 1
    shards: int = 1
    plan: str = ""
    seconds: float = 0.0

    def __post_init__(self) -> None:
        in_order = sorted(self.reports, key=lambda report: (report.kernel, str(report.case), report.status))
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
        reasons = list(self.troubles)
        if self.unfinished:
            reasons.append(
                f"{self.unfinished:,} of {self.unfinished + len(self.reports):,} cases did not run"
            )
        by_kernel = defaultdict(list)
        for report in self.reports:
            if "::" not in report.candidate:  # A test that broke before any verdict has no candidate.
                by_kernel[report.kernel].append(report)
        for (name, source), reports in by_kernel.items():
            whose = f"{source if source.strip('?') else name}: " if len(by_kernel) > 1 else ""
            reasons += [whose + reason for reason in self._too_little_checked(reports)]
        return reasons if by_kernel else [*reasons, "nothing passed"]

    def _too_little_checked(self, reports: list[Report]) -> Iterator[str]:
        """Of one candidate, which must not hide behind another's passes."""
        counts = Counter(report.status for report in reports if not report.ruled_out)
        if not counts["pass"]:
            yield "nothing passed"
        elif counts["unsupported"] > self.max_unsupported * counts.total():
            yield f"over {100 * self.max_unsupported:g}% of the cases turned out unsupported when they ran"
        if counts["inconclusive"] > self.max_inconclusive * (counts.total() - counts["unsupported"]):
            yield f"over {100 * self.max_inconclusive:g}% of the supported cases are inconclusive"

    @property
    def green(self) -> bool:
        return not (self.counts["fail"] or self.counts["error"] or self.objections)

    @cached_property
    def _shown_groups(self) -> list[Sequence[Report]]:
        """A shard cannot know the groups of the whole run, so it takes each kind of failure for one."""
        if self.shards == 1:
            return [group.reports for group in self.groups[:DETAILED_GROUPS]]
        kinds = defaultdict(list)
        for report in sorted(
            (r for group in self.groups for r in group.reports), key=lambda r: simplicity(r.case)
        ):
            kinds[kind_of_failure(report)].append(report)
        return sorted(kinds.values(), key=len, reverse=True)

    @property
    def representatives(self) -> list[Report]:
        """The reports that are shown in full."""
        return [reports[0] for reports in self._shown_groups]

    @property
    def pictured(self) -> list[Report]:
        return list(map(best_pictured, self._shown_groups))

    def trimmed(self) -> "Run":
        """With details only where they are shown, so that neither workers nor shards show in the run."""
        whole, with_maps = set(map(id, self.representatives)), set(map(id, self.pictured))

        def trim(report: Report) -> Report:
            if id(report) in whole or not (report.heat_maps or report.smallest or report.repeats):
                return report
            heat_maps = report.heat_maps if id(report) in with_maps else ()
            if report.too_large_to_explain:
                report = replace(report, explanation="", declare="")
            return replace(report, smallest=None, repeats="", heat_maps=heat_maps)

        return replace(self, reports=tuple(map(trim, self.reports))) if whole else self


def best_pictured(reports: Iterable[Report]) -> Report:
    """The one whose heat maps show most. A group's smallest case often has one step and one unit."""
    return min(reports, key=picture_rank)


def picture_rank(report: Report) -> tuple[bool, int, float, str]:
    case = report.case
    return report.place is None, -case.pictured_cells, case.cost, str(case)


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
    "max_unsupported": "the allowed share of unsupported cases",
}
