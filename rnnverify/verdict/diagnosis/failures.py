"""The failures of one kernel, as the sets of cases that `Conditions` works on."""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterable

from rnnverify.cases.protocol import BaseCase
from rnnverify.references.protocol import DEED_SEPARATOR
from rnnverify.verdict.diagnosis.conditions import Conditions, places_in, set_of
from rnnverify.verdict.diagnosis.symptoms import WRONG_PADDING, WRONG_PASSES, symptom_of
from rnnverify.verdict.report import Report

# So many passing cases are enough to tell what is common anyway.
_MOST_CONTROLS = 10_000
DECLARED_NUMBER = re.compile(r"=(\d[\d.e-]*)$")


class Failures:
    """
    every: the cases that failed or errored; `wrong` are those that failed.
    tried: those for which an explanation was looked for.
    numeric: those with wrong values, which alone can have one.
    """

    def __init__(self, reports: list[Report]) -> None:
        failed = (report for report in reports if report.status in ("fail", "error"))
        self._failed = sorted(failed, key=lambda report: simplicity(report.case))
        passed = [report for report in reports if report.status == "pass"]
        cases = [report.case for report in self._failed + passed[:: len(passed) // _MOST_CONTROLS + 1]]
        self.conditions = Conditions(cases)
        self.every = set_of(range(len(self._failed)))
        self.passing = set_of(range(len(self._failed), len(cases)))
        self.wrong = self.where(lambda report: report.status == "fail")
        self.tried = self.wrong & self.where(lambda report: not report.too_large_to_explain)
        self.by_symptom = self.by(lambda report: [symptom_of(report)])
        self.numeric = sum(self.by_symptom.get(text, 0) for text in (*WRONG_PASSES, WRONG_PADDING))

    def where(self, holds: Callable[[Report], bool]) -> int:
        return set_of(place for place, report in enumerate(self._failed) if holds(report))

    def by(self, keys_of: Callable[[Report], Iterable[str]]) -> dict[str, int]:
        places = defaultdict(list)
        for place, report in enumerate(self._failed):
            for key in keys_of(report):
                places[key].append(place)
        return {key: set_of(own) for key, own in places.items()}

    def reports(self, cases: int) -> list[Report]:
        """The simplest first."""
        return [self._failed[place] for place in places_in(cases)]

    def like(self, cases: int) -> int:
        """The failures with their symptoms, in their cells."""
        symptoms = sum(own for own in self.by_symptom.values() if own & cases)
        return symptoms & self.conditions.sharing("cell", cases)

    def usual_symptom(self, cases: int) -> str:
        return max(self.by_symptom, key=lambda text: (self.by_symptom[text] & cases).bit_count())


def deeds_of(report: Report) -> tuple[str, ...]:
    """Without the number that a declaration may end in, which differs from case to case."""
    if report.too_large_to_explain:  # One that came later must not move the report to another group.
        return ()
    text = DECLARED_NUMBER.sub("=", report.explanation) if report.declare else report.explanation
    return tuple(filter(None, text.split(DEED_SEPARATOR)))


def kind_of_failure(report: Report) -> tuple[tuple[str, str], str, tuple[str, ...]]:
    """The simplest case of a kind is the one that is likely to lead a group, whatever else fails."""
    return report.kernel, symptom_of(report), deeds_of(report)


def simplicity(case: BaseCase) -> tuple[bool, int, float, str]:
    """Lower is simpler. An earlier call never shrinks away, so cases without one come first. A further option
    counts for as much as four times the size."""
    options = sum(map(bool, case.support_rows().values()))
    return bool(case.earlier), math.prod(case.sizes().values()) * 4**options, case.cost, str(case)
