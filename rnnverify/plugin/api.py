"""`rv.parametrize` and `rv.assert_correct`."""

import unittest
from collections.abc import Iterable
from typing import Any

import pytest

from rnnverify.candidates.lookup import as_candidate
from rnnverify.cases.protocol import BaseCase
from rnnverify.plugin.checking import Checking
from rnnverify.plugin.marks import MARKER
from rnnverify.support.machine import take_share
from rnnverify.support.text import one_line
from rnnverify.sweep.selection import as_grid
from rnnverify.verdict.report import Report
from rnnverify.verdict.verify import verify


class NotCorrect(AssertionError):
    """The status is fail, error or inconclusive."""

    rnn_report: Report


class NotSupported(pytest.skip.Exception, unittest.SkipTest):  # type: ignore[name-defined]
    """The status is unsupported. pytest and unittest skip the test; elsewhere it is an ordinary exception."""

    rnn_report: Report


def parametrize(
    grid: str | Iterable[BaseCase | str] = "standard", candidate: Any = None, **narrowing: Any
) -> pytest.MarkDecorator:
    """Give a test's argument `case` each case of a grid that the candidate supports (see `rv.fit`)."""
    take_share()
    grid = as_grid(grid)
    if narrowing and not isinstance(grid, str):
        raise ValueError(f"only a named grid can be narrowed; got a list of cases and {', '.join(narrowing)}")
    return getattr(pytest.mark, MARKER)(grid=grid, candidate=candidate, narrowing=narrowing)


def assert_correct(candidate: Any, case: BaseCase | str, **options: Any) -> Report:
    """Raise unless `rv.verify(candidate, case, **options)` passes. An unsupported case skips the test."""
    __tracebackhide__ = True
    take_share()
    candidate = as_candidate(candidate)
    checking = Checking.current()
    if checking is None:
        report = verify(candidate, case, **options)
    else:
        report = checking.verify(candidate, case, options)
    if report.status == "pass":
        return report
    unsupported = report.status == "unsupported"
    error = NotSupported(one_line(report.reason)) if unsupported else NotCorrect(str(report))
    error.rnn_report = report
    raise error
