"""Ending a worker whose candidate hangs. faulthandler's timer needs no GIL, so a hang in C code counts."""

import contextlib
import faulthandler
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any

from rnnverify.candidates.naming import source_of
from rnnverify.candidates.protocol import Candidate
from rnnverify.cases.protocol import BaseCase
from rnnverify.support.arrays import to_numpy

_FIRST_CALL_FACTOR = 3
# Each timeout more for so much of `BaseCase.cost`.
_COST_PER_TIMEOUT = 0.5
_LONGEST = 1e6  # faulthandler refuses what overflows its clock.


class Watchdog:
    """A call may take `seconds` (0: any time); more if it is the first, which may compile, or a large one.
    Then the stacks are written to the file descriptor `log`, and the process exits.

    `on_call` is told True as a call starts, and False as it ends.
    """

    def __init__(self, seconds: float, log: int, on_call: Callable[[bool], Any] = bool) -> None:
        self._seconds, self._log, self._on_call, self._factor = seconds, log, on_call, _FIRST_CALL_FACTOR

    def call(self, cases: Iterable[BaseCase], work: Callable[[], Any], patience: float = 1.0) -> Any:
        self._on_call(True)
        if limit := self._seconds * (
            max(self._factor, patience) + sum(case.cost for case in cases) // _COST_PER_TIMEOUT
        ):
            faulthandler.dump_traceback_later(min(limit, _LONGEST), exit=True, file=self._log)
        try:
            return work()
        finally:
            if limit:
                faulthandler.cancel_dump_traceback_later()
            self._on_call(False)

    def watching(self, candidate: Candidate) -> Candidate:
        """Only the candidate's own time counts, not the reference's. A GPU kernel returns at its launch and
        hangs in the copy of its results, so that counts too."""

        def timed(cases: list[BaseCase], work: Callable[[], Any]) -> Any:
            result = self.call(cases, work, candidate.declaration.patience)
            self._factor = 1
            return result

        def run(case: BaseCase, inputs: Any) -> Any:
            return timed([case], lambda: _on_host(own.function(case, inputs)))

        def run_many(items: Any) -> Any:
            return timed([case for case, _ in items], lambda: list(map(_on_host, own.run_many(items))))

        def run_related(*calls: Any) -> Any:
            return timed([call.case for call in calls], lambda: _on_host(own.run_related(*calls)))

        own: Any = candidate
        return replace(
            candidate,
            function=run,
            run_many=run_many if candidate.run_many else None,
            run_related=run_related if candidate.run_related else None,
        ).found_at(source_of(candidate) or candidate.name)


def _on_host(result: Any) -> Any:
    """What cannot be copied stays, for the verdict to say why."""
    if not isinstance(result, Mapping):
        return result
    copied = {name: _on_host(value) for name, value in result.items()}
    for name, value in copied.items():
        if not isinstance(value, str | dict | None):
            with contextlib.suppress(TypeError, ValueError, MemoryError):
                copied[name] = to_numpy(name, value)
    return copied
