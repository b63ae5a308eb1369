"""Running one problem a pass at a time, and the general path for it."""

from collections.abc import Callable
from itertools import accumulate
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from rnnverify import xorwow
from rnnverify.cuda import job
from rnnverify.cuda.queues import HostQueue, addresses_of
from rnnverify.engine import Problem
from rnnverify.layouts import Batch
from rnnverify.network import Network

_ALIGNMENT = 256
_ARRAYS_OF = attrgetter(*job.ARRAYS)


class Outline(NamedTuple):
    """All of a pass's job that depends neither on where its arrays lie nor on the dropout seed."""

    numbers: tuple[int, ...]
    tables: tuple[Network, Batch]
    table_offsets: tuple[int, ...]
    scratch_offsets: tuple[int, ...]
    scratch_bytes: int
    streams: int  # That this pass draws from.
    sums: int  # That this pass leaves for the next.


def aligned(nbytes: int) -> int:
    return nbytes + -nbytes % _ALIGNMENT


def outline_of(name: str, problem: Problem) -> Outline:
    network, batch = job.unseeded(problem.network), problem.batch
    *sizes, sums = job.scratch_sizes(problem)
    *scratch, end = accumulate((aligned(size * problem.working_dtype.itemsize) for size in sizes), initial=0)
    tables = accumulate((table.nbytes for table in job.network_tables(network)), initial=0)
    return Outline(
        job.numbers(problem),
        (network, batch),
        tuple(tables),
        tuple(scratch),
        end,
        job.streams(problem) if name == "forward" else 0,
        sums if name == "backward_data" else 0,
    )


def _joined_tables(network: Network, batch: Batch) -> np.ndarray:
    return np.frombuffer(b"".join(table.tobytes() for table in job.fixed_tables(network, batch)), np.int64)


def load_job(outline: Outline, problem: Problem, queue: HostQueue) -> Any:
    """The problem's job, with tables and scratch memory that last as long as the queue's block."""
    if outline.sums:
        problem.carried = problem.empty(outline.sums)
    queue.require("this pass", outline.scratch_bytes)
    scratch, tables = queue.reserve(outline.scratch_bytes), queue.constant(_joined_tables, outline.tables)
    generators = 0
    if outline.streams:
        generators = queue.constant(
            xorwow.pool, (problem.network.dropout_seed, outline.streams), fleeting=True
        )
    *arrays, sums = addresses_of(*_ARRAYS_OF(problem), problem.carried)
    return job.Job(
        *outline.numbers,
        *[tables + offset for offset in outline.table_offsets],
        generators,
        *arrays,
        *[scratch + offset for offset in outline.scratch_offsets],
        sums,
    )


def path_name(strategy: str, *details: str) -> str:
    details = tuple(filter(None, details))
    return f"{strategy} ({', '.join(details)})" if details else strategy


class NamedPasses:
    path: str

    def forward(self, problem: Problem) -> None:
        self.run("forward", problem)

    def backward_data(self, problem: Problem) -> None:
        self.run("backward_data", problem)

    def backward_weights(self, problem: Problem) -> None:
        self.run("backward_weights", problem)

    def run(self, name: str, problem: Problem) -> None:
        raise NotImplementedError


class GeneralKernels(NamedPasses):
    def __init__(self, new_queue: Callable[[], HostQueue], where: str) -> None:
        self._new_queue, self.path = new_queue, path_name("general", where)

    def run(self, name: str, problem: Problem) -> None:
        with self._new_queue() as queue:
            numbers = load_job(outline_of(name, problem), problem, queue)
            table = queue.reserve(job.JOB_RECORD.itemsize)
            queue.write(table, np.array(numbers, np.int64))
            queue.run_general(name, problem.working_dtype, table, 1)
