"""What a worker is asked to do: check a chunk of cases, or picture and shrink a failure."""

import os
import re
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from rnnverify.candidates.lookup import as_candidate
from rnnverify.candidates.protocol import Candidate
from rnnverify.cases.parsing import parse_case
from rnnverify.report.records import dump_reports, load_reports
from rnnverify.sweep.watchdog import Watchdog
from rnnverify.verdict.limits.rules import Rule
from rnnverify.verdict.report import Report
from rnnverify.verdict.verify import pictured, shrunk, verify_many

_SECONDS_BETWEEN_MESSAGES = 0.1
# After these, CUDA and HIP fail every further call of the process.
_STICKY_ERROR = re.compile(
    r"illegal.(memory|address|instruction)|misaligned.address|device-side.assert|ERROR_ASSERT"
    r"|launch.(failed|failure|timeout)|hardware.stack|invalid.(address.space|pc\b)",
    re.IGNORECASE,
)
BROKE_THE_GPU = "it left the GPU unusable"


class Job(NamedTuple):
    """kind "check": `text` is case names, one a line. kinds "picture" and "shrink": it is a report, as
    JSON."""

    kind: str
    text: str


class WorkerSettings(NamedTuple):
    """`candidate` is what `as_candidate` finds it by."""

    candidate: str
    rule: Rule
    timeout: float


@dataclass
class Worker:
    """`log` is the file descriptor for a worker's last words; None in a process that must not die."""

    settings: WorkerSettings
    log: int | None = None

    @cached_property
    def candidate(self) -> Candidate:
        if self.log is None:
            return as_candidate(self.settings.candidate)
        watchdog = Watchdog(self.settings.timeout, self.log)
        return watchdog.watching(watchdog.call([], as_candidate, self.settings.candidate))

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
        candidate, rule = self.candidate, self.settings.rule
        if job.kind == "check":
            yield from verify_many(candidate, list(map(parse_case, job.text.split("\n"))), rule=rule)
            return
        yield (report := pictured(candidate, load_reports(job.text)[0], rule))
        if job.kind == "shrink":
            yield shrunk(candidate, report, rule)
