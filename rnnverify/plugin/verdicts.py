"""Verdicts under pytest, where one fault can fail a thousand tests."""

from dataclasses import replace
from typing import Any

from rnnverify.candidates.protocol import Candidate
from rnnverify.plugin.lookahead import Lookahead
from rnnverify.plugin.marks import case_of
from rnnverify.plugin.settings import Settings
from rnnverify.report.run import picture_rank
from rnnverify.verdict.diagnosis.failures import kind_of_failure, simplicity
from rnnverify.verdict.limits.rules import Rule, as_rule
from rnnverify.verdict.report import ANY_CASE, Report
from rnnverify.verdict.verify import pictured, shrunk, verify, verify_many


class Verdicts:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._lookahead: Lookahead | None = None
        self._best: dict[Any, Any] = {}

    def verify(self, item: Any, candidate: Candidate, case: Any, options: dict[str, Any]) -> Report:
        """`item` is the running test, if there is one."""
        report = None
        if self._settings.in_worker:  # Only there does the run go on after a process ends.
            candidate = self._settings.watchdog.watching(candidate)
        elif item is not None and not options:
            self._lookahead = self._lookahead or Lookahead(item.session.items)
            report = self._lookahead.verify(item.nodeid, candidate, case)
        if item is None or case_of(item) is None or not options.keys() <= {"rule", "rtol", "atol"}:
            return _found_by(item, verify(candidate, case, **options))
        if report is None:
            report = next(verify_many(candidate, [case], **options))
        return self._detailed(candidate, _found_by(item, report), as_rule(**options))

    def _detailed(self, candidate: Candidate, report: Report, rule: Rule) -> Report:
        """Details take many calls, so only those failures get them that the summary may show."""
        if report.status not in ("fail", "error"):
            return report
        kind = kind_of_failure(report)
        is_simplest = self._is_best((kind, "simplest"), simplicity(report.case))
        if self._is_best((kind, "pictured"), picture_rank(report)) or is_simplest:
            report = pictured(candidate, report, rule)
        return shrunk(candidate, report, rule) if is_simplest else report

    def _is_best(self, key: Any, rank: Any) -> bool:
        self._best[key] = min(self._best.get(key, rank), rank)
        return self._best[key] == rank


def _found_by(item: Any, report: Report) -> Report:
    """A candidate that no module holds is made again by its test."""
    if report.source != "?" or item is None:
        return report
    test = item.config.cwd_relative_nodeid(item.nodeid)
    return replace(
        report, source=test if case_of(item) is None else test.replace(str(case_of(item)), ANY_CASE)
    )
