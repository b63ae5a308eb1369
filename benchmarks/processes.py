"""A benchmark's jobs on several processes."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from typing import Any

import click

from rnnverify.support.machine import cores

workers_option = click.option("-n", "workers", default=cores(), help="Processes.")


def each(function: Callable[..., Any], jobs: Iterable[tuple], workers: int) -> Iterator[tuple[tuple, Any]]:
    """Each job with its result, in order."""
    os.environ.update(dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1"))
    with ProcessPoolExecutor(workers, get_context("spawn")) as pool:
        for job, future in [(job, pool.submit(function, *job)) for job in jobs]:
            yield job, future.result()
