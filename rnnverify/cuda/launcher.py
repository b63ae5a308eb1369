"""The tuned path: a pass runs as Python, and each of its phases becomes a kernel or a cuBLAS call."""

from collections.abc import Callable
from operator import attrgetter
from typing import Any

from rnnverify.cuda.devices import Device, Launch
from rnnverify.cuda.kernels import entries
from rnnverify.cuda.kernels.general import PASSES
from rnnverify.cuda.kernels.phases import Matrix, Sizes
from rnnverify.cuda.kernels.resident import Assignment, Fixed
from rnnverify.cuda.kernels.tiles import CLUSTER, MAILBOX, Tiling, shared_elements, vector_length, workers
from rnnverify.cuda.passes import QueuedKernels, path_name
from rnnverify.cuda.plans import Plan, Planner, shape_of
from rnnverify.engine import Problem
from rnnverify.layouts.descriptor import describe, weight_offsets
from rnnverify.network import Network

_FIXED_FIELDS = attrgetter(*Fixed._fields)
_ALIGNMENT = 256
# The resident kernels count rows in 32 bits.
_MOST_ROWS = 2**31 - 2


def resident_kernel(network: Network, job: Any, tiling: Tiling) -> entries.Kernel:
    gate_function = describe(network)["activation"].item(0)
    return entries.resident(Fixed._make(_FIXED_FIELDS(job)), gate_function, job.reserve != 0, tiling)


class Launcher:
    """Stands in for the `Context` of a pass. Each method gets the function that it replaces."""

    def __init__(self, problem: Problem, queue: Any, job: Any, plan: Plan | None) -> None:
        self.job = job
        self._network, self._batch, self._working = problem.network, problem.batch, problem.working_dtype
        self._queue, self._plan = queue, plan
        self._addresses: tuple[int, int] | None = None

    def step_start(self, _: Any, time: int) -> int:
        return self._batch.step_starts.item(time)

    def weight_offset(self, _: Any, layer: int, direction: int, kind: int) -> int:
        return weight_offsets(self._network).item(layer, direction, kind)

    def multiply(self, _: Any, out: Matrix, left: Matrix, right: Matrix, sizes: Sizes, adds: bool) -> None:
        self._queue.multiply(self._working, out, left, right, sizes, adds)

    def launch_elements(self, phase: Any, count: int, layer: int, step: int) -> None:
        self._queue.launch_over(count, entries.elements(phase, self._working), self.job, count, layer, step)

    def recur(self, time_loop: Any, layer: int) -> None:
        if self._plan is None:
            time_loop.__wrapped__(self, layer)
            return
        job, (tiling, teams, _) = self.job, self._plan
        mailbox_bytes = 0
        if tiling.exchange == MAILBOX:
            mailbox_bytes = job.directions * job.longest * job.batch * vector_length(tiling) * job.itemsize
        if self._addresses is None:
            self._addresses = self._pack_weights(tiling, mailbox_bytes)
        assignment = Assignment(layer, teams, *self._addresses)
        self._queue.poison(assignment.mailbox, mailbox_bytes)
        shape = Launch(
            tiling.members * job.directions * teams,
            tiling.threads,
            shared_elements(tiling) * job.itemsize,
            together=tiling.exchange == MAILBOX,
            cluster=tiling.members if tiling.exchange == CLUSTER else 1,
        )
        self._queue.launch(shape, resident_kernel(self._network, job, tiling), job, assignment)

    def _pack_weights(self, tiling: Tiling, mailbox_bytes: int) -> tuple[int, int]:
        """Packs every layer's weights. Gives their address, and that of the mailbox."""
        job, queue = self.job, self._queue
        chunks = job.layers * job.directions * tiling.members * tiling.chunks * workers(tiling)
        packed_bytes = -(-chunks * tiling.rows * 4 * job.itemsize // _ALIGNMENT) * _ALIGNMENT
        queue.require("this pass", packed_bytes + mailbox_bytes)
        packed = queue.reserve(packed_bytes + mailbox_bytes)
        queue.launch_over(chunks, entries.packing(self._working), job, tiling, packed, chunks)
        return packed, packed + packed_bytes


class TunedKernels(QueuedKernels):
    def __init__(
        self, new_queue: Callable[[], Any], device: Device, problem: Problem, planner: Planner
    ) -> None:
        network, batch = problem.network, problem.batch
        self._plans: dict[str, Plan | None] = {}
        if set(network.variants) <= {"reverse"} and max(batch.rows, batch.size) <= _MOST_ROWS:
            self._plans["forward"] = planner(shape_of(problem, False), batch.longest, device.properties)
            if problem.reserve is not None:
                self._plans["backward_data"] = planner(
                    shape_of(problem, True), batch.longest, device.properties
                )
        there, back = (
            "resident" if self._plans.get(name) else "stepwise" for name in ("forward", "backward_data")
        )
        strategy = there if there == back or problem.reserve is None else f"{there} forward, {back} backward"
        super().__init__(new_queue, path_name("tuned", strategy, device.where))

    def _run(self, name: str, problem: Problem, queue: Any, numbers: Any) -> None:
        PASSES[name](Launcher(problem, queue, numbers, self._plans.get(name)))
