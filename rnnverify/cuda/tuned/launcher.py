"""The tuned path runs a pass as Python, with a context that turns each phase into a kernel or cuBLAS call."""

from functools import partial
from typing import Any

from rnnverify.cuda.kernels.general import PHASES
from rnnverify.cuda.kernels.indexing import step_start, weight_offset
from rnnverify.cuda.kernels.phases import Matrix, Sizes, multiply
from rnnverify.cuda.packing import Packer
from rnnverify.cuda.tuned import entries
from rnnverify.layouts.descriptor import weight_offsets


class HostContext:
    """Stands in for the `Context` of a pass. It reads the host's copies of the tables."""

    def __init__(self, packer: Packer, args: Any) -> None:
        self.packer, self.args = packer, args

    def step_start(self, time: int) -> int:
        return self.packer.batch.step_starts.item(time)

    def weight_offset(self, layer: int, direction: int, kind: int) -> int:
        return weight_offsets(self.packer.network).item(layer, direction, kind)


class Launcher(HostContext):
    """Puts each phase on a queue at once."""

    def __init__(self, packer: Packer, args: Any, queue: Any) -> None:
        super().__init__(packer, args)
        self._queue = queue

    def multiply(self, out: Matrix, left: Matrix, right: Matrix, sizes: Sizes, adds: bool) -> None:
        self._queue.multiply(self.packer.working, out, left, right, sizes, adds)

    def run_phase(self, count: int, layer: int, step: int, phase: Any) -> None:
        kernel = entries.elements(phase, self.packer.working)
        self._queue.launch_over(count, kernel, self.args, count, layer, step)


step_start.register(HostContext, HostContext.step_start)
weight_offset.register(HostContext, HostContext.weight_offset)
multiply.register(Launcher, Launcher.multiply)
for _phase in PHASES:
    _phase.register(Launcher, partial(Launcher.run_phase, phase=_phase))
