"""What a worker is asked to do: check a chunk of cases, or shrink a failure."""

import os
import re
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from rnnverify.candidates.lookup import as_candidate
from rnnverify.candidates.protocol import Candidate
from rnnverify.cases.case import Case
from rnnverify.report.records import dump_reports, load_reports
from rnnverify.sweep.watchdog import Watchdog
from rnnverify.verdict.findings import Report
from rnnverify.verdict.verify import shrunk, verify_many

_SECONDS_BETWEEN_MESSAGES = 0.1
# After these, CUDA and HIP fail every further call of the process.
_STICKY_ERROR = re.compile(
    r"illegal.(memory|address|instruction)|misaligned.address|device-side.assert|ERROR_ASSERT"
    r"|launch.(failed|failure|timeout)|hardware.stack|invalid.(address.space|pc\b)",
    re.IGNORECASE,
)
BROKE_THE_GPU = "it left the GPU unusable"


class Job(NamedTuple):
    """kind "check": `text` is case names, one a line. kind "shrink": it is a report, as JSON."""

    kind: str
    text: str


@dataclass
class Executor:
    """`log` is the file descriptor for a worker's last words; None in a process that must not die."""

    candidate_name: str
    limits: dict[str, Any]
    timeout: float
    log: int | None = None

    @cached_property
    def candidate(self) -> Candidate:
        if self.log is None:
            return as_candidate(self.candidate_name)
        watchdog = Watchdog(self.timeout, self.log)
        return watchdog.watching(watchdog.call([], as_candidate, self.candidate_name))

    def run(self, job: Job, send: Callable[[str], None]) -> None:
        """Reports go to `send` as they come, so that a crash or Ctrl-C later in the job loses few."""
        waiting: list[Report] = []
        sent_at = time.monotonic()
        try:
            for report in self._reports(job):
                if report.status == "error" and self.log is not None and _STICKY_ERROR.search(report.reason):
                    os.write(self.log, f"{BROKE_THE_GPU}: {report.reason}".encode(errors="replace"))
                    os._exit(1)
                waiting.append(report)
                if time.monotonic() - sent_at > _SECONDS_BETWEEN_MESSAGES:
                    ready, waiting, sent_at = waiting, [], time.monotonic()
                    send(dump_reports(ready))
        finally:
            if waiting:
                send(dump_reports(waiting))

    def _reports(self, job: Job) -> Iterator[Report]:
        if job.kind == "shrink":
            return (shrunk(self.candidate, report, **self.limits) for report in load_reports(job.text))
        return verify_many(self.candidate, list(map(Case.parse, job.text.split("\n"))), **self.limits)
