"""The support table: what a candidate does with each option, in each cell."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import NamedTuple

from rnnverify.cases.protocol import BaseCase
from rnnverify.report.run import Run
from rnnverify.verdict.diagnosis.grouping import Group, group_failures
from rnnverify.verdict.report import Report

RIGHT, WRONG, REFUSED, UNSURE, NOT_RUN = "right", "silently wrong", "refused", "inconclusive", "not run"
# The rows of the faults that no option is to blame for.
PLAIN, SIZES, MIXTURES = "no option", "some sizes", "some mixtures of options"
_LISTED_GROUPS = 3
_LABELS = {
    "calls": "repeated calls",
    "data": "unusual data",
    "earlier": "related calls",
    "gradient_scale": "scaled gradients",
    "no linear_before_reset": "linear_before_reset=0",
    "strided": "strided inputs",
    "symbolic": "symbolic sizes",
    "zeros": "inputs of zeros",
}
_OF_STATUS = {"pass": RIGHT, "fail": WRONG, "error": REFUSED, "unsupported": REFUSED, "inconclusive": UNSURE}


class Entry(NamedTuple):
    """`groups` are the numbers of those that say why. A group of known failures has none.

    `in_part`: the plainest case with the option passed, so the fault needs something more.
    """

    support: str
    groups: tuple[int, ...] = ()
    in_part: bool = False

    def __str__(self) -> str:
        numbers = [*map(str, self.groups[:_LISTED_GROUPS]), *["..."] * (len(self.groups) > _LISTED_GROUPS)]
        return self.support + " in part" * self.in_part + f" [{', '.join(numbers)}]" * bool(numbers)


class SupportTable(NamedTuple):
    """A row lacks the cells that cannot have its option."""

    candidate: str
    cells: list[str]
    rows: dict[str, dict[str, Entry]]

    def groups(self) -> list[int]:
        return sorted(
            {number for row in self.rows.values() for entry in row.values() for number in entry.groups}
        )

    def notes(self) -> list[str]:
        is_used = any(entry.in_part for row in self.rows.values() for entry in row.values())
        return ["in part: the option works in the plainest case that has it, and fails in others"] * is_used

    def rows_like_plain(self) -> list[str]:
        plain = self.rows[PLAIN]
        return [label for label, row in self.rows.items() if label != PLAIN and row.items() <= plain.items()]

    def rows_that_are(self, support: str) -> list[str]:
        """In every cell."""
        return [
            label
            for label, row in self.rows.items()
            if {entry.support for entry in row.values()} == {support}
        ]


@dataclass
class _Seen:
    """Of one option in one cell.

    blamed: by support, the groups that the option is to blame for.
    cases: what became of its cases, each with the rank of the plainest case that went so.
    """

    blamed: dict[str, set[int]] = field(default_factory=lambda: defaultdict(set))
    cases: dict[Entry, tuple[int, ...]] = field(default_factory=dict)

    def add(self, entry: Entry, rank: tuple[int, ...]) -> None:
        self.cases[entry] = min(rank, self.cases.get(entry, rank))

    def entry(self, plain: "_Seen", of_sizes: Collection[int] = ()) -> Entry:
        """An option that is to blame for no group is right if a case with it passed, unless it shares a
        fault of the plain cell. `of_sizes` are the groups that sizes alone are to blame for."""
        plainest = min(self.cases, key=self.cases.__getitem__, default=Entry(NOT_RUN))
        shared = None if self is plain else plain.fault_shared_by(self)
        for support in (WRONG, REFUSED):
            if support in self.blamed:
                groups = tuple(sorted(filter(None, self.blamed[support])))
                return Entry(support, groups, plainest.support == RIGHT)
            if shared and shared.support == support:
                return shared
        if Entry(RIGHT) in self.cases:
            return Entry(RIGHT)
        return Entry(UNSURE, plainest.groups) if set(plainest.groups) & set(of_sizes) else plainest

    def fault_shared_by(self, other: "_Seen") -> Entry | None:
        own = (Entry(support, (n,) * bool(n)) for support, groups in self.blamed.items() for n in groups)
        entry = self.entry(self)
        return entry if not entry.in_part and other.cases.keys() & set(own) else None


def support_tables(run: Run) -> list[SupportTable]:
    """One for each candidate that was given several of a grid's cases."""
    by_kernel = defaultdict(list)
    for report in run.reports:
        if not report.given_inputs and "::" not in report.candidate:
            by_kernel[report.kernel].append(report)
    known = (
        group_failures([r for r in run.reports if r.status == "pass" or run.excuse(r)])
        if run.counts["known"]
        else []
    )
    groups = [*enumerate(run.groups, 1), *((0, group) for group in known)]
    return [
        _table(
            _unlike(reports), [(number, group) for number, group in groups if group.worst.kernel == kernel]
        )
        for kernel, reports in by_kernel.items()
        if len(reports) > 1
    ]


def _table(reports: list[Report], groups: list[tuple[int, Group]]) -> SupportTable:
    seen: dict[str, dict[str, _Seen]] = defaultdict(lambda: defaultdict(_Seen))
    uses: Counter[str] = Counter()
    numbers = {id(report): number for number, group in groups for report in group.reports}
    for report in reports:
        cell, offered = _cell_of(report), {PLAIN: (PLAIN,)} | report.case.support_rows()
        number, own_rows = numbers.get(id(report)), [label for label, options in offered.items() if options]
        rank = report.status == "inconclusive", len(own_rows), len(str(report.case))
        uses.update(own_rows)
        entry = Entry(_OF_STATUS[report.status], (number,) if number else ())
        for label, options in offered.items():
            own = seen[label][cell]
            if options and not report.ruled_out:
                own.add(entry, rank)
    usual = {label for label, count in uses.items() if 2 * count > len(reports)}
    of_sizes: list[int] = []
    for number, group in groups:
        for cell, label in _blamed(group, usual):
            seen[label][cell].blamed[_OF_STATUS[group.worst.status]].add(number)
            of_sizes += [number] * (label == SIZES)
    cells = sorted(seen[PLAIN])
    for label, cell in itertools.product(seen.keys() & {SIZES, MIXTURES}, cells):
        seen[label][cell].cases = seen[PLAIN][cell].cases
    in_order = sorted(seen.items(), key=lambda item: (item[0] != PLAIN, _LABELS.get(item[0], item[0])))
    rows = {
        _LABELS.get(label, label): {cell: own.entry(seen[PLAIN][cell], of_sizes) for cell, own in row.items()}
        for label, row in in_order
    }
    detail = next((report.detail for report in reports if report.detail), "")
    return SupportTable(reports[0].candidate + f" ({detail})" * bool(detail), cells, rows)


def _unlike(reports: list[Report]) -> list[Report]:
    """Large runs are mostly seeds, and a pass on another seed adds nothing to the table."""
    return list(
        {str(r.case).partition("-seed")[0] if r.status == "pass" else id(r): r for r in reports}.values()
    )


def _cell_of(report: Report) -> str:
    return str(report.case.values().get("cell", "the kernel"))


def _rows_of(case: BaseCase) -> set[str]:
    return {label for label, options in case.support_rows().items() if options}


def _blamed(group: Group, usual: set[str]) -> set[tuple[str, str]]:
    """(cell, row). `usual` are the rows that most of the candidate's cases count for."""
    named, first = {trait.partition(":")[0] for trait in group.condition}, group.reports[0]
    if not named:  # It is too small to have a condition, or it has none. Its smallest case tells which.
        cases = [first.smallest or first.case, *(report.case for report in group.evidence)]
        common = set.intersection(*map(_rows_of, cases)) - usual
        is_unclear = len(common) > 1 and not (first.smallest and len(group.evidence) > 1)
        labels = {MIXTURES} if is_unclear else common or {PLAIN}
        return {(_cell_of(report), label) for report in group.evidence for label in labels}
    found: dict[str, set[str]] = defaultdict(set)
    for report in group.evidence:
        found[_cell_of(report)] |= {
            label for label, options in report.case.support_rows().items() if named & set(options)
        }
    otherwise = SIZES if named & first.case.sizes().keys() else PLAIN
    return {(cell, label) for cell, labels in found.items() for label in labels or [otherwise]}
