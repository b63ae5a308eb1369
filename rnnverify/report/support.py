"""The support table: what a candidate does with each option, in each cell."""

import itertools
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from rnnverify.cases.protocol import BaseCase
from rnnverify.report.run import Run
from rnnverify.verdict.diagnosis.conditions import traits_of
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
    """`groups` are the numbers of those that say why. A group of known failures has none."""

    support: str
    groups: tuple[int, ...] = ()

    def __str__(self) -> str:
        numbers = [*map(str, self.groups[:_LISTED_GROUPS]), *["..."] * (len(self.groups) > _LISTED_GROUPS)]
        return f"{self.support} [{', '.join(numbers)}]" if numbers else self.support


class SupportTable(NamedTuple):
    """A row lacks the cells that cannot have its option."""

    candidate: str
    cells: list[str]
    rows: dict[str, dict[str, Entry]]

    def groups(self) -> list[int]:
        return sorted(
            {number for row in self.rows.values() for entry in row.values() for number in entry.groups}
        )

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
    """Of one option in one cell, by support: the groups that it is to blame for, and its cases by group."""

    blamed: dict[str, set[int]] = field(default_factory=lambda: defaultdict(set))
    cases: dict[str, Counter[int]] = field(default_factory=lambda: defaultdict(Counter))

    def entry(self) -> Entry:
        """An option that is to blame for no group is right if any case with it passed."""
        for support in (each for each in (WRONG, REFUSED) if each in self.blamed):
            return Entry(support, tuple(sorted(filter(None, self.blamed[support]))))
        for support in (each for each in (RIGHT, WRONG, REFUSED, UNSURE) if each in self.cases):
            ((usual, _),) = self.cases[support].most_common(1)
            return Entry(support, (usual,) if usual else ())
        return Entry(NOT_RUN)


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
    numbers = {id(report): number for number, group in groups for report in group.reports}
    for report in reports:
        cell, support = _cell_of(report), _OF_STATUS[report.status]
        for label, options in ({PLAIN: (PLAIN,)} | report.case.support_rows()).items():
            own = seen[label][cell]
            if options and not report.ruled_out:
                own.cases[support][numbers.get(id(report), 0)] += 1
    everywhere = set.intersection(*(_rows_of(report.case) for report in reports)) if groups else set()
    for number, group in groups:
        for cell, label in _blamed(group, everywhere):
            seen[label][cell].blamed[_OF_STATUS[group.worst.status]].add(number)
    cells = sorted(seen[PLAIN])
    for label, cell in itertools.product(seen.keys() & {SIZES, MIXTURES}, cells):
        seen[label][cell].cases = seen[PLAIN][cell].cases
    in_order = sorted(seen.items(), key=lambda item: (item[0] != PLAIN, _LABELS.get(item[0], item[0])))
    rows = {
        _LABELS.get(label, label): {cell: own.entry() for cell, own in row.items()} for label, row in in_order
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


def _blamed(group: Group, everywhere: set[str]) -> set[tuple[str, str]]:
    """(cell, row). `everywhere` are the rows that all the candidate's cases count for."""
    named, first = {trait.partition(":")[0] for trait in group.condition}, group.reports[0]
    if not named:  # It is too small to have a condition, or it has none. Its smallest case tells which.
        cases = [first.smallest or first.case, *(report.case for report in group.evidence)]
        common = set.intersection(*map(_rows_of, cases)) - everywhere
        labels = {MIXTURES} if len(common) > 1 and not first.smallest else common or {PLAIN}
        return {(_cell_of(report), label) for report in group.evidence for label in labels}
    found: dict[str, set[str]] = defaultdict(set)
    for report in (each for each in group.evidence if traits_of(each.case) >= set(group.condition)):
        found[_cell_of(report)] |= {
            label for label, options in report.case.support_rows().items() if named & set(options)
        }
    otherwise = SIZES if named & first.case.sizes().keys() else PLAIN
    return {(cell, label) for cell, labels in found.items() for label in labels or [otherwise]}
