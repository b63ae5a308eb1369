"""A sweep: all cases in chunks, singly those whose worker died, and then the details of the failures."""

import contextlib
import itertools
import math
import random
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from rnnverify.candidates.protocol import Candidate
from rnnverify.cases.protocol import BaseCase
from rnnverify.report.known import KnownFailures
from rnnverify.report.records import dump_reports, load_reports
from rnnverify.report.run import Run
from rnnverify.sweep import pool, printing
from rnnverify.sweep.deaths import Loss
from rnnverify.sweep.jobs import Job, WorkerSettings, add_details, check_cases
from rnnverify.sweep.repeating import with_confirmed_repeat
from rnnverify.verdict.report import Report

# Long chunks share a GPU's launches best, but a short run must still have some for every worker.
_FEWEST_CASES, _MOST_CASES, _AIMED_CHUNKS, _CHUNK_COST = 32, 128, 128, 1.5
# Each crash costs a worker's start, so a candidate that crashes on everything is not given every case.
_CRASHES_BEFORE_GIVING_UP = 20
_MOST_SHRUNK = 50
_MOST_EXPLORED_AT_ONCE = 50_000
# Of the time that is left to explore, at most this goes into drawing cases.
_DRAWING_SHARE = 0.15


class _FirstFailure(pool.Stop):
    pass


class _TimeIsUp(pool.Stop):
    pass


@dataclass
class Sweep:
    """
    workers: xdist's `--tx` specifications. With none, the cases run in this process, unguarded.
    progress: is told what is going on, how many cases have a report, and what share of the work that is.
    further_cases, further_seconds: what to go on with after the cases, and for how long.
    """

    settings: WorkerSettings
    candidate: Candidate
    cases: Sequence[BaseCase]
    workers: Sequence[str]
    progress: Callable[[str, int, float], None] = lambda activity, done, share: None
    stops_at_failure: bool = False
    further_cases: Iterable[BaseCase] = ()
    further_seconds: float = 0.0

    def run(self, started: float, **about: Any) -> Run:
        """Whatever happens, the reports so far are returned.

        `started` is a reading of `time.monotonic`, and `about` are further fields of the `Run`.
        """
        self._by_name = {str(case): case for case in self.cases}
        self._known = KnownFailures(about.get("known", ()))
        self._reports: dict[str, Report] = {}
        self._crashed: set[str] = set()
        self._own_failures: dict[str, str] = {}
        self._troubles: list[str] = []
        self._cost_done, self._cost = 0.0, sum(case.cost for case in self.cases)
        self._deadline = math.inf
        try:
            with printing.gathering() if len(self.cases) > 1 else contextlib.nullcontext("") as printed:
                self.settings = self.settings._replace(printed=printed)
                with contextlib.suppress(_FirstFailure):
                    self._check("checking", self.cases)
                    self._explore(self._cost / (time.monotonic() - started))
                self._add_details(Run(reports=tuple(self._reports.values()), **about))
        except KeyboardInterrupt:
            self._troubles.append("interrupted")
        except pool.WorkersFailed as error:
            self._troubles.append(str(error))
        if self._own_failures:
            name, cause = min(self._own_failures.items())
            more = f" (and on {len(self._own_failures) - 1:,} more)" if len(self._own_failures) > 1 else ""
            self._troubles.append(f"rnnverify itself failed on {name}{more}: {cause}")
        unfinished = sum(str(case) not in self._reports for case in self.cases)
        about["seconds"] = round(time.monotonic() - started, 3)
        reports = tuple(self._reports.values())
        return Run(reports=reports, unfinished=unfinished, troubles=tuple(self._troubles), **about).trimmed()

    def _check(self, activity: str, cases: Sequence[BaseCase]) -> None:
        chunks = list(_chunks(cases))
        lost: dict[int, Loss] = {}
        with contextlib.suppress(_TimeIsUp):
            self._round(
                activity,
                [partial(check_cases, names) for names in chunks],
                self._take_checked,
                lost.__setitem__,
            )
        self._deadline = math.inf
        self._check_singly(
            [name for index in sorted(lost) for name in chunks[index] if name not in self._reports]
        )
        if unexplained := [index for index in sorted(lost) if self._crashed.isdisjoint(chunks[index])]:
            first, *others = unexplained
            self._troubles.append(
                f"the run broke off in the chunk from {chunks[first][0]} on, but on no case alone: "
                f"{lost[first].cause}" + (f" (and likewise in {len(others)} more)" if others else "")
            )

    def _check_singly(self, names: list[str]) -> None:
        random.Random(0).shuffle(names)  # So that the first few speak for all.

        def on_crash(index: int, loss: Loss) -> None:
            self._crashed.add(names[index])
            if loss.is_ours:
                self._own_failures[names[index]] = loss.cause
                return
            case, candidate = self._by_name[names[index]], self.candidate
            self._take_checked([Report(case, "error", candidate.name, candidate.detail, reason=loss.cause)])
            if len(self._crashed) == len(self._reports) == _CRASHES_BEFORE_GIVING_UP < len(names):
                raise pool.WorkersFailed(
                    f"gave up: each of the first {len(self._crashed)} cases killed its worker"
                )

        self._round(
            "checking singly after a crash",
            [partial(check_cases, [name]) for name in names],
            self._take_checked,
            on_crash,
        )

    def _explore(self, cost_per_second: float) -> None:
        """Workers get their cases when they start, so they get more than they should have time for."""
        end, further = time.monotonic() + self.further_seconds, iter(self.further_cases)
        while (seconds := end - time.monotonic()) > 0:
            cases: list[BaseCase] = []
            cost, drawn_by = 2 * seconds * max(cost_per_second, 1), end - (1 - _DRAWING_SHARE) * seconds
            for case in itertools.islice(further, _MOST_EXPLORED_AT_ONCE):
                cases.append(self._by_name.setdefault(str(case), case))
                if (cost := cost - case.cost) < 0 or time.monotonic() > drawn_by:
                    break
            if not cases:
                return
            self._deadline = end
            self._check("exploring", cases)

    def _add_details(self, run: Run) -> None:
        """If a smaller case kills the worker, the report stays as it was."""
        shown = [report for report in run.representatives if str(report.case) not in self._crashed][
            :_MOST_SHRUNK
        ]
        jobs: list[Job] = [partial(add_details, dump_reports([report]), True) for report in shown]
        jobs += [
            partial(add_details, dump_reports([report]), False)
            for report in run.pictured
            if report.place and report not in shown
        ]
        self._round("shrinking", jobs, self._take)
        for report in (self._reports[str(report.case)] for report in shown if self.workers):
            if list(self.cases) != [report.smallest]:  # That one has just run in a new process.
                declaration = self.candidate.declaration
                self._take([with_confirmed_repeat(report, declaration, self._fails_alone, self._smallest)])

    def _smallest(self, report: Report) -> BaseCase | None:
        shrunk = [report]
        self._round("shrinking", [partial(add_details, dump_reports([report]), True)], shrunk.extend)
        return shrunk[-1].smallest

    def _fails_alone(self, case: BaseCase) -> bool:
        statuses: list[str] = []
        self._round(
            "confirming the repeat line",
            [partial(check_cases, [str(case)])],
            lambda reports: statuses.extend(report.status for report in reports),
            lambda index, loss: statuses.append("" if loss.is_ours else "error"),
        )
        return not {"fail", "error"}.isdisjoint(statuses)

    def _round(
        self,
        activity: str,
        jobs: list[Job],
        take: Callable[[list[Report]], None],
        on_lost: Callable[[int, Loss], None] = lambda index, loss: None,
    ) -> None:
        def receive(index: int, text: str) -> None:
            take(load_reports(text, self._by_name))
            self.progress(activity, len(self._reports), self._cost_done / (self._cost or 1))

        if jobs:
            receive(0, "[]")
            pool.run_jobs(jobs, self.settings, self.workers, receive, on_lost)

    def _take(self, reports: list[Report]) -> None:
        self._reports.update((str(report.case), report) for report in reports)

    def _take_checked(self, reports: list[Report]) -> None:
        self._take(reports)
        self._cost_done += sum(report.case.cost for report in reports)
        if self.stops_at_failure and any(
            r.status in ("fail", "error") and not self._known.excuse(r) for r in reports
        ):
            raise _FirstFailure
        if time.monotonic() > self._deadline:
            raise _TimeIsUp


def _chunks(cases: Sequence[BaseCase]) -> Iterator[list[str]]:
    """The same whatever the number of workers."""
    names: list[str] = []
    cost, size = 0.0, min(max(len(cases) // _AIMED_CHUNKS, _FEWEST_CASES), _MOST_CASES)
    for case in cases:
        names.append(str(case))
        cost += case.cost
        if len(names) == size or cost > _CHUNK_COST:
            yield names
            names, cost = [], 0.0
    if names:
        yield names
