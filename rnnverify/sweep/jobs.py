"""What a worker is asked to do: check a chunk of cases, or picture and shrink a failure."""

import os
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from rnnverify.candidates.lookup import as_candidate
from rnnverify.candidates.protocol import Candidate
from rnnverify.cases.parsing import parse_case
from rnnverify.report.records import dump_reports, load_reports
from rnnverify.sweep.deaths import Log, broke_the_gpu
from rnnverify.sweep.watchdog import Watchdog
from rnnverify.verdict.limits.rules import Rule
from rnnverify.verdict.report import Report
from rnnverify.verdict.verify import pictured, shrunk, verify_many

_SECONDS_BETWEEN_MESSAGES = 0.1

# It travels by pickle: a `partial` of a module's function.
Job = Callable[[Candidate, Rule], Iterable[Report]]


def check_cases(names: list[str], candidate: Candidate, rule: Rule) -> Iterator[Report]:
    return verify_many(candidate, list(map(parse_case, names)), rule=rule)


def add_details(failure: str, shrinks: bool, candidate: Candidate, rule: Rule) -> Iterator[Report]:
    """`failure` is a report, as JSON."""
    yield (report := pictured(candidate, load_reports(failure)[0], rule))
    if shrinks:
        yield shrunk(candidate, report, rule)


class WorkerSettings(NamedTuple):
    """`candidate` is what `as_candidate` finds it by."""

    candidate: str
    rule: Rule
    timeout: float
    printed: str = ""  # The file that gathers what the candidate prints.


@dataclass
class Worker:
    """`log` is None in a process that must not die."""

    settings: WorkerSettings
    log: Log | None = None

    @cached_property
    def candidate(self) -> Candidate:
        if self.log is None:
            return as_candidate(self.settings.candidate)
        watchdog = Watchdog(self.settings.timeout, self.log.file, self.log.note_call)
        return watchdog.watching(watchdog.call([], lambda: as_candidate(self.settings.candidate)))

    def run(self, job: Job, send: Callable[[str], None]) -> None:
        """Reports go to `send` as they come, so that a crash or Ctrl-C later in the job loses few."""
        waiting: list[Report] = []
        sent_at = time.monotonic()
        try:
            for report in job(self.candidate, self.settings.rule):
                if report.status == "error" and self.log is not None and broke_the_gpu(report.reason):
                    self.log.note_broken_gpu(report.reason)
                    os._exit(1)
                waiting.append(report)
                if time.monotonic() - sent_at > _SECONDS_BETWEEN_MESSAGES:
                    ready, waiting, sent_at = waiting, [], time.monotonic()
                    send(dump_reports(ready))
        finally:
            if waiting:
                send(dump_reports(waiting))
