"""Running one problem a pass at a time, and the general path for it."""

from collections.abc import Callable
from typing import Any

import numpy as np

from rnnverify.cuda import job
from rnnverify.cuda.queues import HostQueue, address_of
from rnnverify.engine import Problem

_ALIGNED_ELEMENTS = 64


def load_job(problem: Problem, queue: HostQueue) -> Any:
    """The problem's job, with tables and scratch memory that last as long as the queue's block."""
    *sizes, sums = job.scratch_sizes(problem)
    if sums and problem.carried is None:
        problem.carried = problem.empty(sums)
    itemsize = problem.working_dtype.itemsize
    products, inner, spare = (-(-size // _ALIGNED_ELEMENTS) * _ALIGNED_ELEMENTS * itemsize for size in sizes)
    queue.require("this pass", products + inner + spare)
    scratch = queue.reserve(products + inner + spare)
    return job.Job(
        *job.numbers(problem),
        *[queue.constant(*table) if table else 0 for table in job.tables(problem)],
        *[address_of(getattr(problem, name)) for name in job.ARRAYS],
        scratch,
        scratch + products,
        scratch + products + inner,
        address_of(problem.carried),
    )


def path_name(strategy: str, *details: str) -> str:
    details = tuple(filter(None, details))
    return f"{strategy} ({', '.join(details)})" if details else strategy


class QueuedKernels:
    """Runs each pass of a problem's job on a fresh queue."""

    def __init__(self, new_queue: Callable[[], Any], path: str) -> None:
        self._new_queue, self.path = new_queue, path

    def forward(self, problem: Problem) -> None:
        self._submit("forward", problem)

    def backward_data(self, problem: Problem) -> None:
        self._submit("backward_data", problem)

    def backward_weights(self, problem: Problem) -> None:
        self._submit("backward_weights", problem)

    def _submit(self, name: str, problem: Problem) -> None:
        with self._new_queue() as queue:
            self._run(name, problem, queue, load_job(problem, queue))

    def _run(self, name: str, problem: Problem, queue: Any, numbers: Any) -> None:
        raise NotImplementedError


class GeneralKernels(QueuedKernels):
    def __init__(self, new_queue: Callable[[], Any], where: str) -> None:
        super().__init__(new_queue, path_name("general", where))

    def _run(self, name: str, problem: Problem, queue: Any, numbers: Any) -> None:
        table = queue.reserve(job.JOB_RECORD.itemsize)
        queue.write(table, np.array(numbers, np.int64))
        queue.run_general(name, problem.working_dtype, table, 1)
