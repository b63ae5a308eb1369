"""Running jobs as a pytest-xdist session that none of the user's pytest settings reach."""

import json
import os
import re
import tempfile
import zlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any
from unittest import mock

import pytest

from rnnverify.sweep import machine
from rnnverify.sweep.jobs import BROKE_THE_GPU, Job

_ISOLATION = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTEST_ADDOPTS": "", "PYTEST_PLUGINS": ""}
_UNUSED_PLUGINS = (
    *("cacheprovider", "doctest", "faulthandler", "junitxml", "logging", "pastebin", "stepwise", "terminal"),
    *("threadexception", "tmpdir", "unittest", "unraisableexception", "warnings"),
)
# No argument may be a path on its own: xdist would want to copy it to remote workers.
_ARGUMENTS = (
    *("-pxdist.plugin", "-prnnverify.sweep.worker", *(f"-pno:{name}" for name in _UNUSED_PLUGINS)),
    *(f"--config-file={os.devnull}", "--noconftest", "--assert=plain", "--capture=no"),
    *("--dist=load", "--maxschedchunk=2"),
)
_SECONDS_TO_STOP = 0.3
_SHOWN_FRAMES = 3


class WorkersFailed(Exception):
    """The session broke off for a reason that is no case's fault."""


def run_jobs(
    jobs: Sequence[Job],
    settings: dict[str, Any],
    workers: Sequence[str],
    on_reports: Callable[[str], None],
    on_lost: Callable[[int, str], None],
) -> None:
    """`workers` are xdist's `--tx` specifications, and `settings` the arguments of an `Executor`.
    `on_lost` is told the index of a job that did not end, and why."""
    with tempfile.TemporaryDirectory(prefix="rnnverify-") as logs, mock.patch.dict(os.environ, _ISOLATION):
        controller = _Controller(jobs, settings, Path(logs), on_reports, on_lost)
        arguments = [*_ARGUMENTS, *(f"--tx={spec}" for spec in workers)]
        status = pytest.main(arguments, plugins=[controller])
    if controller.failure is not None:
        raise controller.failure
    if status not in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED):
        raise WorkersFailed(f"pytest ended with {status!r}")


class _Controller:
    def __init__(
        self,
        jobs: Sequence[Job],
        settings: dict[str, Any],
        logs: Path,
        on_reports: Callable[[str], None],
        on_lost: Callable[[int, str], None],
    ) -> None:
        self._orders = {"jobs": zlib.compress(json.dumps(jobs).encode(), 1), "settings": settings}
        self._logs, self._on_reports, self._on_lost = logs, on_reports, on_lost
        self._started: set[Any] = set()
        self._nodes: Any = None
        self.failure: BaseException | None = None

    def pytest_xdist_setupnodes(self, config: pytest.Config, specs: Sequence[Any]) -> None:
        self._nodes = config.pluginmanager.getplugin("dsession").nodemanager  # type: ignore[union-attr]
        self._nodes.roots = []  # Else xdist copies pytest into a remote worker's folder, which is the user's.
        machine.assign_seats(specs)
        for spec in specs:
            spec.env.update(_ISOLATION)

    def pytest_configure_node(self, node: Any) -> None:
        node.workerinput["rnnverify"] = self._orders | {"log": str(self._logs / node.gateway.id)}

    def pytest_xdist_node_collection_finished(self, node: Any) -> None:
        self._started.add(node)

    def pytest_testnodedown(self, node: Any, error: object) -> None:
        if error and node not in self._started:  # xdist would replace it for ever.
            raise WorkersFailed(f"a worker could not start: {str(error).strip().splitlines()[-1]}")

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if hasattr(report, "rnn_reports"):
            self._on_reports(report.rnn_reports)
        elif hasattr(report, "rnn_lost"):
            self._on_lost(_index(report.nodeid), report.rnn_lost.decode())
        elif hasattr(report, "rnn_unfit"):
            raise WorkersFailed(f"a worker could not load the candidate: {report.rnn_unfit.decode()}")

    def pytest_handlecrashitem(self, crashitem: str, report: Any) -> None:
        log = self._logs / report.node.gateway.id
        self._on_lost(
            _index(crashitem), _cause_of_death(log.read_text(errors="replace") if log.exists() else "")
        )

    def pytest_keyboard_interrupt(self, excinfo: pytest.ExceptionInfo[BaseException]) -> None:
        self._stop(KeyboardInterrupt())

    def pytest_internalerror(self, excinfo: pytest.ExceptionInfo[BaseException]) -> bool:
        error = excinfo.value
        last_line = f"{type(error).__name__}: {error}".strip().splitlines()[-1]
        self._stop(error if isinstance(error, WorkersFailed) else WorkersFailed(last_line))
        return True

    def _stop(self, failure: BaseException) -> None:
        self.failure = self.failure or failure
        if self._nodes is not None:
            self._nodes.EXIT_TIMEOUT = _SECONDS_TO_STOP
            self._nodes.teardown_nodes()


def _index(nodeid: str) -> int:
    return int(nodeid.rpartition("::")[2])


def _cause_of_death(log: str) -> str:
    """From what faulthandler wrote."""
    if log.startswith(BROKE_THE_GPU):
        return log
    if hang := re.match(r"Timeout \((.*)\)!", log):
        cause = f"it hung: no answer within the timeout ({hang[1]})"
    elif signal := re.match(r"(?:Fatal Python error|Windows fatal exception): (.*)", log):
        cause = f"it crashed the process: {signal[1]}"
    else:
        return "it crashed the process: the worker exited, was killed or lost its connection"
    stack = next((stack for stack in log.split("\n\n") if "watchdog.py" in stack), "")
    frames = re.findall(r'File "(.*)", line (\d+) in (.*)', stack.partition("watchdog.py")[0])
    places = [f"{function} at {Path(file).name}:{line}" for file, line, function in frames[:_SHOWN_FRAMES]]
    return f"{cause} in {', from '.join(places)}" if places else cause
