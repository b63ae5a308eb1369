"""Checking the cases of the next tests along with one, so that they share a GPU's launches."""

from collections.abc import Sequence
from itertools import takewhile
from typing import Any

from rnnverify.candidates.lookup import is_built_in
from rnnverify.candidates.protocol import Candidate
from rnnverify.cases.case import Case
from rnnverify.plugin.marks import case_of
from rnnverify.verdict.report import Report
from rnnverify.verdict.verify import verify_many

_MOST_CASES, _SMALL_ELEMENTS = 128, 200_000


class Lookahead:
    """Only for the package's own engines: a test may first change what any other candidate does."""

    def __init__(self, items: Sequence[Any]) -> None:
        self._items, self._places = items, {item.nodeid: place for place, item in enumerate(items)}
        self._ready: dict[tuple[str, Candidate], Report] = {}

    def verify(self, nodeid: str, candidate: Candidate, case: Case) -> Report | None:
        """None where the test has to be checked alone."""
        report = self._ready.pop((nodeid, candidate), None)
        if report is None or report.case != case:
            tests = self._alike(nodeid, case) if candidate.run_many and is_built_in(candidate) else []
            if not tests:
                return None
            report, *later = verify_many(candidate, list(map(case_of, tests)))
            keys = ((test.nodeid, candidate) for test in tests[1:])
            self._ready = dict(zip(keys, later, strict=True))
        return report

    def _alike(self, nodeid: str, case: Case) -> list[Any]:
        """This test, if the case is its own, and the next ones that differ in a small case alone."""
        place = self._places.get(nodeid)
        if place is None or case_of(self._items[place]) is not case:
            return []

        def is_alike(test: Any) -> bool:
            own = case_of(test)
            return (
                isinstance(own, Case)
                and test.function is self._items[place].function
                and set(test.fixturenames) == {"case"}
                and own.elements <= _SMALL_ELEMENTS
            )

        return list(takewhile(is_alike, self._items[place : place + _MOST_CASES]))
