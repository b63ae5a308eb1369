"""Ending a worker whose candidate hangs. faulthandler's timer needs no GIL, so a hang in C code counts."""

import faulthandler
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

from rnnverify.candidates.protocol import Candidate
from rnnverify.cases.case import Case

_FIRST_CALL_FACTOR = 3
_WORK_PER_TIMEOUT = 1e9
_LONGEST = 1e6  # faulthandler refuses what overflows its clock.


def work(case: Case) -> int:
    """About the multiply-adds of a forward pass."""
    return case.network.weight_size * case.batch * case.steps


class Watchdog:
    """A call may take `seconds` (0: any time); more if it is the first, which may compile, or a large one.
    Then the stacks are written to the file descriptor `log`, and the process exits."""

    def __init__(self, seconds: float, log: int) -> None:
        self._seconds, self._log, self._factor = seconds, log, _FIRST_CALL_FACTOR

    def call(self, cases: Iterable[Case], function: Callable[..., Any], *arguments: Any) -> Any:
        if not self._seconds:
            return function(*arguments)
        limit = self._seconds * (self._factor + sum(map(work, cases)) // _WORK_PER_TIMEOUT)
        faulthandler.dump_traceback_later(min(limit, _LONGEST), exit=True, file=self._log)
        try:
            return function(*arguments)
        finally:
            faulthandler.cancel_dump_traceback_later()

    def watching(self, candidate: Candidate) -> Candidate:
        """Only the candidate's own time counts, not the reference's."""

        def timed(cases: list[Case], function: Any, *arguments: Any) -> Any:
            result = self.call(cases, function, *arguments)
            self._factor = 1
            return result

        def run_many(items: Any) -> Any:
            return timed([case for case, _ in items], candidate.run_many, items)

        return replace(
            candidate,
            function=lambda case, inputs: timed([case], candidate.function, case, inputs),
            run_many=run_many if candidate.run_many else None,
        )
