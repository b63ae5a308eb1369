"""A sweep in up to three rounds: all cases in chunks; singly those whose worker died; then shrinking."""

import random
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from rnnverify.candidates.protocol import Candidate
from rnnverify.cases.case import Case
from rnnverify.report.known import KnownFailures
from rnnverify.report.records import dump_reports, load_reports
from rnnverify.report.run import Run, keep_details_of, possible_representatives, possibly_pictured
from rnnverify.sweep import pool
from rnnverify.sweep.jobs import Executor, Job
from rnnverify.sweep.watchdog import work
from rnnverify.verdict.findings import Report

# Long chunks share a GPU's launches best, but a short run must still have some for every worker.
_FEWEST_CASES, _MOST_CASES, _AIMED_CHUNKS = 32, 128, 128
_CHUNK_WORK = 2e8
# Each death costs a worker's start, so a candidate that dies on everything is not given every case.
_HOPELESS_DEATHS = 20
_MOST_SHRUNK = 50
_MOST_WITH_HEAT_MAPS = 200


@dataclass
class Sweep:
    """
    name: what `as_candidate` finds the candidate by, in each worker.
    limits: rule, rtol and atol.
    workers: xdist's `--tx` specifications. With none, the cases run in this process, unguarded.
    progress: is told what is going on, and how many cases have a report.
    """

    name: str
    candidate: Candidate
    cases: Sequence[Case]
    limits: dict[str, Any]
    timeout: float
    workers: Sequence[str]
    progress: Callable[[str, int], None] = lambda activity, done: None
    _reports: dict[str, Report] = field(default_factory=dict, init=False)
    _with_heat_maps: list[Report] = field(default_factory=list, init=False)
    _deaths: dict[str, str] = field(default_factory=dict, init=False)

    def run(self, started: float, **about: Any) -> Run:
        """Whatever happens, the reports so far are returned.

        `started` is a reading of `time.monotonic`, and `about` are further fields of the `Run`.
        """
        self._by_name = {str(case): case for case in self.cases}
        self._known = KnownFailures(about.get("known", ()))
        troubles: list[str] = []
        try:
            self._check(troubles)
            self._shrink(Run(reports=tuple(self._reports.values()), **about))
        except KeyboardInterrupt:
            troubles.append("interrupted")
        except pool.WorkersFailed as error:
            troubles.append(str(error))
        reports = tuple(self._reports.values())
        unfinished = len(self._by_name) - len(reports)
        about["seconds"] = round(time.monotonic() - started, 3)
        return Run(reports=reports, unfinished=unfinished, troubles=tuple(troubles), **about).trimmed()

    def _check(self, troubles: list[str]) -> None:
        chunks = list(_chunks(self.cases))
        lost: dict[int, str] = {}
        self._round("checking", [Job("check", "\n".join(names)) for names in chunks], lost.__setitem__)
        singles = [name for name in self._by_name if name not in self._reports]
        random.Random(0).shuffle(singles)  # So that the first few speak for all.

        def on_death(index: int, cause: str) -> None:
            self._deaths[singles[index]] = cause
            case = self._by_name[singles[index]]
            self._add([Report(case, "error", self.candidate.name, self.candidate.detail, reason=cause)])
            if len(self._deaths) == len(self._reports) == _HOPELESS_DEATHS < len(singles):
                raise pool.WorkersFailed(
                    f"gave up: each of the first {_HOPELESS_DEATHS} cases killed its worker"
                )

        self._round("checking singly after a crash", [Job("check", name) for name in singles], on_death)
        if unexplained := [index for index in sorted(lost) if self._deaths.keys().isdisjoint(chunks[index])]:
            first, *others = unexplained
            troubles.append(
                f"a worker died in the chunk from {chunks[first][0]} on, but on no case alone: {lost[first]}"
                + (f" (and likewise in {len(others)} more)" if others else "")
            )

    def _shrink(self, run: Run) -> None:
        """If a smaller case kills the worker, the report stays as it was."""
        alive = [report for report in run.representatives if str(report.case) not in self._deaths]
        jobs = [Job("shrink", dump_reports([report])) for report in alive[:_MOST_SHRUNK]]
        self._round("shrinking", jobs, lambda index, cause: None)

    def _round(self, activity: str, jobs: list[Job], on_lost: Callable[[int, str], None]) -> None:
        if not jobs:
            return
        self._activity = activity
        self._add([])
        settings: dict[str, Any] = {
            "candidate_name": self.name,
            "limits": self.limits,
            "timeout": self.timeout,
        }
        if self.workers:
            pool.run_jobs(jobs, settings, self.workers, self._receive, on_lost)
            return
        executor = Executor(**settings)
        for job in jobs:
            executor.run(job, self._receive)

    def _receive(self, text: str) -> None:
        reports = load_reports(text, self._by_name)
        self._add(reports)
        self._with_heat_maps += [report for report in reports if report.heat_maps]
        if len(self._with_heat_maps) > _MOST_WITH_HEAT_MAPS:
            self._drop_unneeded_heat_maps()

    def _drop_unneeded_heat_maps(self) -> None:
        held = [report for report in self._with_heat_maps if self._reports[str(report.case)] is report]
        unknown = [report for report in held if not self._known.excuse(report)]
        trimmed = list(keep_details_of(possible_representatives(unknown), possibly_pictured(unknown), held))
        self._with_heat_maps = [report for report in trimmed if report.heat_maps]
        self._add(trimmed)

    def _add(self, reports: list[Report]) -> None:
        self._reports.update((str(report.case), report) for report in reports)
        self.progress(self._activity, len(self._reports))


def _chunks(cases: Sequence[Case]) -> Iterator[list[str]]:
    """The same whatever the number of workers."""
    names: list[str] = []
    total, size = 0, min(max(len(cases) // _AIMED_CHUNKS, _FEWEST_CASES), _MOST_CASES)
    for case in cases:
        names.append(str(case))
        total += work(case)
        if len(names) == size or total > _CHUNK_WORK:
            yield names
            names, total = [], 0
    if names:
        yield names
