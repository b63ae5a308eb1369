"""Running jobs as a pytest-xdist session that none of the user's pytest settings reach."""

import os
import pickle
import tempfile
import zlib
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import pytest

from rnnverify.support import machine
from rnnverify.sweep.deaths import Loss, cause_of_death, loss_by
from rnnverify.sweep.jobs import Job, Worker, WorkerSettings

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


class Stop(Exception):
    """Raised where reports are taken, it ends the workers at once."""


class WorkersFailed(Stop):
    """The session broke off for a reason that is no case's fault."""


def run_jobs(
    jobs: Sequence[Job],
    settings: WorkerSettings,
    workers: Sequence[str],
    on_reports: Callable[[int, str], None],
    on_lost: Callable[[int, Loss], None],
) -> None:
    """`workers` are xdist's `--tx` specifications; with none, the jobs run in this process, unguarded.
    `on_reports` is given a job's index and reports as JSON; `on_lost` the index of one that did not end."""
    if not workers:
        return _run_here(jobs, Worker(settings), on_reports, on_lost)
    waiting = dict(enumerate(jobs))
    while waiting:
        count = len(waiting)
        with tempfile.TemporaryDirectory(prefix="rnnverify-") as logs, pytest.MonkeyPatch.context() as patch:
            for name, value in _ISOLATION.items():
                patch.setenv(name, value)
            controller = _Controller(waiting, settings, Path(logs), on_reports, on_lost)
            status = pytest.main([*_ARGUMENTS, *(f"--tx={spec}" for spec in workers[:count])], [controller])
        failure = controller.failure
        # xdist breaks off if it writes to a worker in the moment of its death. A new session goes on.
        if isinstance(failure, OSError) and len(waiting) < count:
            continue
        if isinstance(failure, KeyboardInterrupt | Stop):
            raise failure
        if waiting:
            cause = _last_line(f"{type(failure).__name__}: {failure}") if failure else f"pytest's {status!r}"
            raise WorkersFailed(f"the workers broke off: {cause}")


def _run_here(
    jobs: Sequence[Job],
    worker: Worker,
    on_reports: Callable[[int, str], None],
    on_lost: Callable[[int, Loss], None],
) -> None:
    for index, job in enumerate(jobs):
        try:
            worker.run(job, partial(on_reports, index))
        except Stop:
            raise
        except Exception as error:
            on_lost(index, loss_by(error))


class _Controller:
    """A plugin of the session. It takes each job out of `waiting` when it has ended, well or badly."""

    def __init__(
        self,
        waiting: dict[int, Job],
        settings: WorkerSettings,
        logs: Path,
        on_reports: Callable[[int, str], None],
        on_lost: Callable[[int, Loss], None],
    ) -> None:
        self._waiting = waiting
        self._orders = {"work": zlib.compress(pickle.dumps((settings, waiting)), 1)}
        self._logs, self._on_reports, self._on_lost = logs, on_reports, on_lost
        self._started: set[Any] = set()
        self._nodes: Any = None
        self.failure: BaseException | None = None

    def pytest_xdist_setupnodes(self, config: pytest.Config, specs: Sequence[Any]) -> None:
        self._nodes = config.pluginmanager.getplugin("dsession").nodemanager
        self._nodes.roots = []  # Else xdist copies pytest into a remote worker's folder, which is the user's.
        machine.assign_shares(specs)
        for spec in specs:
            spec.env.update(_ISOLATION)

    def pytest_configure_node(self, node: Any) -> None:
        node.workerinput["rnnverify"] = self._orders | {"log": str(self._logs / node.gateway.id)}

    def pytest_xdist_node_collection_finished(self, node: Any) -> None:
        self._started.add(node)

    def pytest_testnodedown(self, node: Any, error: object) -> None:
        if error and node not in self._started:  # xdist would replace it for ever.
            raise WorkersFailed(f"a worker could not start: {_last_line(str(error))}")

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if hasattr(report, "rnn_reports"):
            self._on_reports(_index(report.nodeid), report.rnn_reports)
        elif hasattr(report, "rnn_lost"):
            self._on_lost(_index(report.nodeid), Loss(report.rnn_lost.decode(), report.rnn_is_ours))
        elif hasattr(report, "rnn_unfit"):
            raise WorkersFailed(f"a worker could not load the candidate: {report.rnn_unfit.decode()}")

    def pytest_runtest_logfinish(self, nodeid: str) -> None:
        self._waiting.pop(_index(nodeid), None)

    def pytest_handlecrashitem(self, crashitem: str, report: Any) -> None:
        self._waiting.pop(_index(crashitem), None)
        self._on_lost(_index(crashitem), cause_of_death(self._logs / report.node.gateway.id))

    def pytest_keyboard_interrupt(self, excinfo: pytest.ExceptionInfo[BaseException]) -> None:
        self._stop(KeyboardInterrupt())

    def pytest_internalerror(self, excinfo: pytest.ExceptionInfo[BaseException]) -> bool:
        self._stop(excinfo.value)
        return True

    def _stop(self, failure: BaseException) -> None:
        self.failure = self.failure or failure
        if self._nodes is not None:
            self._nodes.EXIT_TIMEOUT = _SECONDS_TO_STOP
            self._nodes.teardown_nodes()


def _last_line(text: str) -> str:
    return text.strip().rpartition("\n")[2]


def _index(nodeid: str) -> int:
    return int(nodeid.rpartition("::")[2])
