"""Ending a worker whose candidate hangs. faulthandler's timer needs no GIL, so a hang in C code counts."""

import faulthandler
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

from rnnverify.candidates.naming import source_of
from rnnverify.candidates.protocol import Candidate
from rnnverify.cases.protocol import BaseCase

_FIRST_CALL_FACTOR = 3
# Each timeout more for so much of `BaseCase.cost`.
_COST_PER_TIMEOUT = 0.5
_LONGEST = 1e6  # faulthandler refuses what overflows its clock.


class Watchdog:
    """A call may take `seconds` (0: any time); more if it is the first, which may compile, or a large one.
    Then the stacks are written to the file descriptor `log`, and the process exits."""

    def __init__(self, seconds: float, log: int) -> None:
        self._seconds, self._log, self._factor = seconds, log, _FIRST_CALL_FACTOR

    def call(self, cases: Iterable[BaseCase], function: Callable[..., Any], *arguments: Any) -> Any:
        if not self._seconds:
            return function(*arguments)
        limit = self._seconds * (self._factor + sum(case.cost for case in cases) // _COST_PER_TIMEOUT)
        faulthandler.dump_traceback_later(min(limit, _LONGEST), exit=True, file=self._log)
        try:
            return function(*arguments)
        finally:
            faulthandler.cancel_dump_traceback_later()

    def watching(self, candidate: Candidate) -> Candidate:
        """Only the candidate's own time counts, not the reference's."""

        def timed(cases: list[BaseCase], function: Any, *arguments: Any) -> Any:
            result = self.call(cases, function, *arguments)
            self._factor = 1
            return result

        def run_many(items: Any) -> Any:
            return timed([case for case, _ in items], candidate.run_many, items)

        def run_related(*calls: Any) -> Any:
            return timed([call.case for call in calls], candidate.run_related, *calls)

        return replace(
            candidate,
            function=lambda case, inputs: timed([case], candidate.function, case, inputs),
            run_many=run_many if candidate.run_many else None,
            run_related=run_related if candidate.run_related else None,
        ).found_at(source_of(candidate) or candidate.name)
