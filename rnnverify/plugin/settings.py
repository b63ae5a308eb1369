"""The `--rnn-` options, checked."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

from rnnverify.support import checks
from rnnverify.support.machine import take_share
from rnnverify.support.text import printable
from rnnverify.sweep.shards import Shard

if TYPE_CHECKING:
    from rnnverify.report.known import KnownFailure, KnownFailures
    from rnnverify.report.writing import ReportFiles
    from rnnverify.sweep.selection import Selection
    from rnnverify.sweep.watchdog import Watchdog


@contextmanager
def _as_usage_error() -> Iterator[None]:
    try:
        yield
    except (ValueError, TypeError, OSError) as error:
        raise pytest.UsageError(printable(f"rnnverify: {error}")) from None


class Settings:
    """Options that are given are checked at once. The others load nothing until a test needs them.

    What is lazy belongs here: pytest 8.2 reads every property of a plugin in its search for fixtures.
    """

    def __init__(self, config: pytest.Config) -> None:
        self.config, option = config, config.option
        self.in_worker = hasattr(config, "workerinput")
        self._choices = (
            option.rnn_grid,
            option.rnn_case,
            option.rnn_cell,
            option.rnn_dtype,
            option.rnn_seed,
            option.rnn_set,
        )
        self.chooses_cases = any(self._choices)
        self.known: tuple[KnownFailure, ...] = ()
        self.files: ReportFiles | None = None
        with _as_usage_error():
            self.shard = Shard.parse(option.rnn_shard)
            self.timeout = checks.real("--rnn-timeout", option.rnn_timeout, 0)
            self.max_inconclusive = checks.real("--rnn-max-inconclusive", option.rnn_max_inconclusive, 0, 1)
            self.max_unsupported = checks.real("--rnn-max-unsupported", option.rnn_max_unsupported, 0, 1)
            known = self._path(option.rnn_known_failures)
            if known is not None:
                from rnnverify.report.known import read_known_failures

                self.known = read_known_failures(known)
            if not self.in_worker and (option.rnn_json or option.rnn_html):
                from rnnverify.report import writing

                paths = {"json": self._path(option.rnn_json), "html": self._path(option.rnn_html)}
                self.files = writing.ReportFiles((known,), **paths)
            if not self.in_worker and self.chooses_cases:
                self.selection  # noqa: B018

    def _path(self, text: str | None) -> Path | None:
        return None if text is None else self.config.invocation_params.dir / text

    @cached_property
    def selection(self) -> "Selection":
        take_share()
        from rnnverify.sweep.selection import Selection

        return Selection.parse(*self._choices)

    @cached_property
    def excuses(self) -> "KnownFailures":
        from rnnverify.report.known import KnownFailures

        return KnownFailures(self.known)

    @cached_property
    def watchdog(self) -> "Watchdog":
        from rnnverify.sweep.watchdog import Watchdog

        return Watchdog(self.timeout, os.dup(2))
