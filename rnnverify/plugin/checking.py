"""The plugin's part in a process that runs tests: it makes their cases, and notes their verdicts."""

from collections.abc import Generator
from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar

import pytest

from rnnverify.plugin.cut_short import has_more_to_check
from rnnverify.plugin.marks import MARKER, case_of
from rnnverify.plugin.settings import Settings
from rnnverify.support.text import one_line
from rnnverify.sweep.shards import plan_digest

if TYPE_CHECKING:
    from rnnverify.candidates.protocol import Candidate
    from rnnverify.cases.protocol import BaseCase
    from rnnverify.verdict.report import Report


class Checking:
    """It adds to pytest's reports, which xdist carries to the summary: `rnn_case` at the setup of a test of
    `rv.parametrize`, `rnn_reports` (JSON) where there are verdicts, `rnn_inconclusive`, and `rnn_trouble`
    where a test checked less than it was written to."""

    _running: ClassVar[list["Checking"]] = []  # A test may run pytest in its own process.

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.plan: dict[str, Any] = {"left_out": [], "taken": [], "tests": 0, "digest": ""}
        self._passes: list[Report] = []
        self._item: Any = None
        self._verdicts: Any = None
        if settings.in_worker:
            settings.config.workeroutput["rnnverify"] = self.plan  # type: ignore[attr-defined]
        self._running.append(self)
        settings.config.add_cleanup(lambda: self._running.remove(self))

    @classmethod
    def current(cls) -> "Checking | None":
        return cls._running[-1] if cls._running else None

    def verify(self, candidate: "Candidate", case: Any, options: dict[str, Any]) -> "Report":
        from rnnverify.plugin.verdicts import Verdicts

        self._verdicts = self._verdicts or Verdicts(self.settings)
        report = self._verdicts.verify(self._item, candidate, case, options)
        if report.status == "pass":  # The others count if their exception ends the test.
            self._passes.append(report)
        return report

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        self._item = item

    def pytest_generate_tests(self, metafunc: pytest.Metafunc) -> None:
        cases: dict[str, BaseCase] = {}
        marks = list(metafunc.definition.iter_markers(MARKER))
        for mark in marks:
            try:
                cases |= {str(case): case for case in self._cases_of(**mark.kwargs)}
            except (ValueError, TypeError, ImportError, RuntimeError) as error:
                message = f"rv.parametrize of {metafunc.definition.name}: {error}"
                raise pytest.fail.Exception(one_line(message), pytrace=False) from None
        if marks:
            metafunc.parametrize("case", list(cases.values()), ids=list(cases))

    def _cases_of(self, grid: Any, candidate: Any, narrowing: dict[str, Any]) -> list["BaseCase"]:
        """It also notes which of the chosen grids and cases some test takes."""
        selection = self.settings.selection
        fitted = selection.fitted(grid, candidate, **narrowing)
        self.plan["left_out"] += fitted.left_out
        self.plan["taken"] += ["--rnn-grid"] if isinstance(grid, str) else []
        for case in selection.cases:
            if replace(selection, cases=(case,)).fitted(grid, candidate, **narrowing).cases:
                self.plan["taken"].append(str(case))
        return fitted.cases

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, config: pytest.Config, items: list[pytest.Item]) -> None:
        ours = {item.nodeid for item in items if item.get_closest_marker(MARKER)}
        if not ours:
            return
        others = ours - set(self.settings.shard.of(list(ours)))
        self.plan["digest"] = plan_digest(ours)
        if others:
            config.hook.pytest_deselected(items=[item for item in items if item.nodeid in others])
            items[:] = [item for item in items if item.nodeid not in others]

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        if self.plan["digest"]:
            self.plan["tests"] = sum(case_of(item) is not None for item in session.items)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, Any, Any]:
        error = call.excinfo and call.excinfo.value  # Before pytest swaps a skip for one of its own.
        outcome = yield
        error = error or (call.excinfo and call.excinfo.value)  # That of a unittest.TestCase comes late.
        case = case_of(item)
        if case is not None and call.when == "setup":
            outcome.rnn_case = str(case)
        elif call.when == "setup" and _has_empty_grid(item) and not self.settings.chooses_cases:
            outcome.rnn_trouble = f"{item.nodeid.partition('[')[0]} has no case to check"
        reports, self._passes = self._passes, []
        if error is not None and not hasattr(outcome, "wasxfail"):
            reports += self._ending(item, case, error, outcome)
            if outcome.skipped and reports and _is_cut_short(item, error, reports):
                outcome.rnn_trouble = (
                    f"{item.nodeid.partition('[')[0]} checks several cases or candidates, and one ended it "
                    f"early: "
                    "give each a test of its own, with rv.parametrize"
                )
        if reports:
            from rnnverify.report.records import dump_reports

            outcome.rnn_reports = dump_reports(reports)
        return outcome

    def _ending(
        self, item: pytest.Item, case: "BaseCase | None", error: BaseException, outcome: Any
    ) -> list["Report"]:
        """The report on a test that ended in an exception, whose outcome it may change."""
        report = getattr(error, "rnn_report", None)
        if report is None:
            if case is None or not outcome.failed or outcome.when == "teardown":
                return []
            report = error_of_test(item.nodeid, case, f"{type(error).__name__}: {error}")
        elif outcome.failed and report.status != "inconclusive":
            outcome.longrepr = str(error)  # The report says it all; frames of the test add nothing.
        if report.status == "inconclusive":
            outcome.outcome, outcome.rnn_inconclusive = "skipped", True
            outcome.longrepr = (str(item.path), item.location[1], one_line(f"inconclusive: {report.reason}"))
        self.excuse_if_known(report, outcome)
        return [report]

    def excuse_if_known(self, report: "Report", outcome: Any) -> None:
        if entry := self.settings.excuses.excuse(report):
            outcome.outcome, outcome.wasxfail = "skipped", one_line(entry.reason)


def _is_cut_short(item: Any, error: BaseException, reports: list["Report"]) -> bool:
    """A skip or an excuse would hide that the rest of the test never ran."""
    if hasattr(error, "rnn_report") and reports[-1].status != "unsupported":
        return len({report.case for report in reports}) > 1
    return has_more_to_check(error, getattr(item, "function", None))


def error_of_test(nodeid: str, case: "BaseCase", reason: str) -> "Report":
    """For a test that broke before any verdict. Its name stands for the candidate's."""
    from rnnverify.verdict.report import Report

    return Report(case, "error", nodeid.partition("[")[0], reason=reason[:2000])


def _has_empty_grid(item: pytest.Item) -> bool:
    return bool(item.get_closest_marker(MARKER)) and hasattr(item, "callspec") and case_of(item) is None
