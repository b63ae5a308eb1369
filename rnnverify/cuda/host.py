"""The general CUDA kernel, compiled for the CPU with one thread. It needs no GPU and no CUDA package."""

from collections.abc import Iterable
from typing import Any

from rnnverify.cuda import many
from rnnverify.cuda.general import GeneralKernels
from rnnverify.cuda.runtime.queues import HostQueue
from rnnverify.engine import HOST, Engine

_KERNELS = GeneralKernels(HostQueue, HostQueue.where)
_ENGINE = Engine("cuda-host", lambda x: HOST, lambda problem: _KERNELS)

inference = _ENGINE.inference
forward = _ENGINE.forward
backward_data = _ENGINE.backward_data
backward_weights = _ENGINE.backward_weights


def run_many(items: Iterable[many.Item]) -> list[dict[str, Any]]:
    """As `rnnverify.cuda.run_many`."""
    return many.run_many(items, HostQueue)


__all__ = ["backward_data", "backward_weights", "forward", "inference", "run_many"]
