"""The pytest plugin of a sweep's workers: each job is a test. It loads NumPy only once it has its share of
the machine."""

import faulthandler
import pickle
import signal
import warnings
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest

from rnnverify.support.machine import take_share
from rnnverify.sweep.deaths import Log, loss_by
from rnnverify.sweep.printing import print_to


class _JobItem(pytest.Item):
    def __init__(self, *, job: Any, worker: Any, **arguments: Any) -> None:
        super().__init__(**arguments)
        self._job, self._worker = job, worker

    def runtest(self) -> None:
        news = "rnn_unfit"
        try:
            self._worker.candidate  # noqa: B018
            news = "rnn_lost"
            self._worker.run(self._job, lambda text: self._tell(rnn_reports=text))
        except BaseException as error:  # Such as sys.exit in the candidate.
            cause, is_ours = loss_by(error)
            self._tell(**{news: cause.encode(errors="replace")}, rnn_is_ours=is_ours)

    def _tell(self, **news: Any) -> None:
        report = pytest.TestReport(self.nodeid, ("", None, ""), {}, "passed", None, "call", **news)
        self.config.hook.pytest_runtest_logreport(report=report)


@pytest.hookimpl(wrapper=True)
def pytest_cmdline_main(config: pytest.Config) -> Iterator[Any]:
    if not hasattr(config, "workerinput"):
        return (yield)
    # Ctrl-C reaches every process of the terminal, and is the controller's to act on.
    handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        return (yield)
    finally:
        signal.signal(signal.SIGINT, handler)


def pytest_collection(session: pytest.Session) -> bool | None:
    orders = getattr(session.config, "workerinput", {}).get("rnnverify")
    if orders is None:
        return None
    take_share()
    from rnnverify.sweep.jobs import Worker

    # A candidate may live in a test module, whose marks this session does not know.
    warnings.simplefilter("ignore", pytest.PytestUnknownMarkWarning)
    log = Log(Path(orders["log"]))
    faulthandler.enable(log.file)
    settings, jobs = pickle.loads(zlib.decompress(orders["work"]))
    print_to(settings.printed)
    worker = Worker(settings, log)
    session.items = [
        _JobItem.from_parent(session, name=str(index), job=job, worker=worker) for index, job in jobs.items()
    ]
    session.config.hook.pytest_collection_finish(session=session)
    return True
