"""The plugin's part in the process that the user started: the verdict on the whole run, and its reports."""

import time
from typing import TYPE_CHECKING, Any

import pytest

from rnnverify.plugin.checking import Checking, error_of_test

if TYPE_CHECKING:
    from rnnverify.report.run import Run
    from rnnverify.verdict.report import Report

_ONLY_LOOKING = ("collectonly", "setuponly", "setupplan", "showfixtures", "show_fixtures_per_test")


class Summary:
    def __init__(self, checking: Checking) -> None:
        self._checking, self._settings, self._plan = checking, checking.settings, checking.plan
        self._started = time.monotonic()
        self._reports: list[Report] = []
        self._open: dict[str, str] = {}  # The case of each test that has begun and has no verdict yet.
        self._ended = 0
        self._troubles: dict[str, None] = {}
        self._unjudged = {"passed": 0, "skipped": 0}
        self._run: Run | None = None

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            self._troubles["some tests could not be collected"] = None

    def pytest_runtest_logreport(self, report: Any) -> None:
        if hasattr(report, "rnn_case"):
            self._open[report.nodeid] = report.rnn_case
        if hasattr(report, "rnn_trouble"):
            self._troubles[report.rnn_trouble] = None
        judged = hasattr(report, "rnn_reports")
        if judged:
            from rnnverify.report.records import load_reports

            self._reports += load_reports(report.rnn_reports)
        if (report.when != "setup" or not report.passed) and self._open.pop(report.nodeid, None):
            self._ended += 1
            if not judged and not report.failed:
                self._unjudged["passed" if report.passed else "skipped"] += 1

    @pytest.hookimpl(optionalhook=True)
    def pytest_handlecrashitem(self, crashitem: str, report: Any) -> None:
        if crashitem in self._open:
            from rnnverify.cases.parsing import parse_case
            from rnnverify.report.records import dump_reports

            error = error_of_test(
                crashitem, parse_case(self._open[crashitem]), "it crashed the worker, or hung"
            )
            report.rnn_reports = dump_reports([error])
            self._checking.excuse_if_known(error, report)

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        """Every worker collects the same tests, so any one's plan will do."""
        plan = getattr(node, "workeroutput", {}).get("rnnverify", {})
        if plan.get("digest"):
            self._plan = plan

    @pytest.hookimpl(tryfirst=True)
    def pytest_report_teststatus(self, report: Any) -> Any:
        if hasattr(report, "rnn_inconclusive"):
            return "inconclusive", "i", ("INCONCLUSIVE", {"yellow": True})
        return None

    def pytest_sessionfinish(self, session: pytest.Session, exitstatus: int) -> None:
        if any(session.config.getoption(name, False) for name in _ONLY_LOOKING):
            return
        # Tests that pass by assertions of their own are pytest's business alone.
        expected = (self._plan["digest"] or self._open or self._ended) and not self._unjudged["passed"]
        if not (self._reports or expected or self._settings.files or self._untaken_cases()):
            return
        self._run = self._whole_run(exitstatus)
        if self._settings.files:
            self._settings.files.write(self._run)
        if not self._run.green and exitstatus == pytest.ExitCode.OK:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def _untaken_cases(self) -> list[str]:
        asked = self._settings.selection.cases if self._settings.chooses_cases else ()
        return [str(case) for case in asked if str(case) not in self._plan["taken"]]

    def _whole_run(self, exitstatus: int) -> "Run":
        from rnnverify.report.run import Run

        settings = self._settings
        words = {
            "passed": "tests that passed without rv.assert_correct",
            "skipped": "skipped or xfailed tests",
        }
        if exitstatus in (pytest.ExitCode.INTERRUPTED, pytest.ExitCode.INTERNAL_ERROR):
            self._troubles["interrupted"] = None
        self._troubles |= dict.fromkeys(f"no test takes --rnn-case {case}" for case in self._untaken_cases())
        grid_ignored = settings.config.option.rnn_grid and "--rnn-grid" not in self._plan["taken"]
        return Run(
            reports=tuple(self._reports),
            left_out=(
                *self._plan["left_out"],
                *(["--rnn-grid (no test names a grid)"] if grid_ignored else []),
                *(words[key] for key, count in self._unjudged.items() if count),
            ),
            unfinished=max(self._plan["tests"] - self._ended, len(self._open)),
            troubles=tuple(sorted(self._troubles)),
            known=settings.known,
            max_inconclusive=settings.max_inconclusive,
            max_unsupported=settings.max_unsupported,
            shard=settings.shard.number,
            shards=settings.shard.total,
            plan=self._plan["digest"],
            seconds=round(time.monotonic() - self._started, 3),
        ).trimmed()

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if self._run is None:
            if count := self._unjudged["passed"]:
                note = (
                    f"rnnverify gives no verdict: {count:,} tests passed without a pass of rv.assert_correct"
                )
                terminalreporter.line(note, yellow=True)
            return
        from rnnverify.report import terminal

        terminalreporter.section("rnnverify")
        terminalreporter.write(terminal.failures(self._run) + terminal.summary(self._run))
        green = self._run.green
        terminalreporter.line(terminal.verdict_line(self._run), green=green, red=not green, bold=True)
