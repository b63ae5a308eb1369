"""The tuned path runs a pass as Python, and turns each of its phases into a kernel or a cuBLAS call."""

from typing import Any

import numpy as np

from rnnverify.cuda.kernels import entries
from rnnverify.cuda.kernels.phases import Matrix, Sizes
from rnnverify.layouts import Batch
from rnnverify.layouts.descriptor import weight_offsets
from rnnverify.network import Network


class Launcher:
    """Stands in for the `Context` of a pass. Each method gets the function that it replaces."""

    def __init__(self, network: Network, batch: Batch, working: np.dtype, queue: Any, job: Any) -> None:
        self.job = job
        self._network, self._batch, self._working, self._queue = network, batch, working, queue

    def step_start(self, _: Any, time: int) -> int:
        return self._batch.step_starts.item(time)

    def weight_offset(self, _: Any, layer: int, direction: int, kind: int) -> int:
        return weight_offsets(self._network).item(layer, direction, kind)

    def multiply(self, _: Any, out: Matrix, left: Matrix, right: Matrix, sizes: Sizes, adds: bool) -> None:
        self._queue.multiply(self._working, out, left, right, sizes, adds)

    def launch_elements(self, phase: Any, count: int, layer: int, step: int) -> None:
        self._queue.launch_over(count, entries.elements(phase, self._working), self.job, count, layer, step)
