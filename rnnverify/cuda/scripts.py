"""A pass's launches, worked out once and then repeated on any arrays of the same shapes."""

from collections.abc import Callable
from operator import attrgetter
from typing import Any, NamedTuple

from rnnverify.cuda.devices import Launch
from rnnverify.cuda.job import ARRAYS, FIELDS, Job
from rnnverify.cuda.kernels import entries
from rnnverify.cuda.kernels.general import PASSES
from rnnverify.cuda.kernels.phases import Matrix, Sizes
from rnnverify.cuda.kernels.resident import Assignment, Fixed
from rnnverify.cuda.kernels.tiles import CLUSTER, MAILBOX, Tiling, shared_elements, vector_length, workers
from rnnverify.cuda.launcher import Launcher
from rnnverify.cuda.passes import Outline, aligned, outline_of
from rnnverify.cuda.plans import Plan
from rnnverify.engine import Problem
from rnnverify.layouts.descriptor import describe
from rnnverify.network import Network

_FIXED_FIELDS = attrgetter(*Fixed._fields)
# While a pass is recorded, the array in field n of its job seems to start at n times this.
_SPACING = 2**52

# Takes a queue and a job.
Action = Callable[[Any, Any], None]


class Script(NamedTuple):
    outline: Outline
    actions: list[Action]


def record(name: str, problem: Problem, plan: Plan | None) -> Script:
    """Without a plan, the time loops are stepwise."""
    recorder = _Recorder(problem, outline_of(name, problem), plan)
    PASSES[name](recorder)
    return Script(recorder.outline, recorder.actions)


def resident_kernel(network: Network, job: Any, tiling: Tiling) -> entries.Kernel:
    gate_function = describe(network)["activation"].item(0)
    return entries.resident(Fixed._make(_FIXED_FIELDS(job)), gate_function, job.reserve != 0, tiling)


def _placeholder_job(problem: Problem, numbers: tuple[int, ...]) -> Any:
    absent = {name for name in ARRAYS if getattr(problem, name) is None}
    addresses = (0 if name in absent else field * _SPACING for field, name in enumerate(FIELDS))
    return Job(*numbers, *list(addresses)[len(numbers) :])


class _Recorder(Launcher):
    """Its actions must not keep the problem, whose arrays would then never be freed."""

    def __init__(self, problem: Problem, outline: Outline, plan: Plan | None) -> None:
        job = _placeholder_job(problem, outline.numbers)
        super().__init__(problem.network, problem.batch, problem.working_dtype, None, job)
        self.outline, self._plan = outline, plan
        self.actions: list[Action] = []
        self._offsets: tuple[int, int] | None = None  # Of the packed weights and the mailbox.

    def multiply(self, _: Any, out: Matrix, left: Matrix, right: Matrix, sizes: Sizes, adds: bool) -> None:
        working = self._working
        places = [(*divmod(matrix.address, _SPACING), matrix[1:]) for matrix in (out, left, right)]

        def multiply(queue: Any, job: Any) -> None:
            matrices = [Matrix(job[field] + offset, *strides) for field, offset, strides in places]
            queue.multiply(working, *matrices, sizes, adds)

        self.actions.append(multiply)

    def launch_elements(self, phase: Any, count: int, layer: int, step: int) -> None:
        kernel = entries.elements(phase, self._working)
        self.actions.append(lambda queue, job: queue.launch_over(count, kernel, job, count, layer, step))

    def recur(self, time_loop: Any, layer: int) -> None:
        if self._plan is not None:
            self._recur_resident(self._plan, layer)
            return
        # Step by step, a script would grow with the sequences.
        given = self._network, self._batch, self._working
        self.actions.append(lambda queue, job: time_loop.__wrapped__(Launcher(*given, queue, job), layer))

    def _recur_resident(self, plan: Plan, layer: int) -> None:
        sizes, (tiling, teams, _) = self.job, plan
        mailbox_bytes = 0
        if tiling.exchange == MAILBOX:
            places = sizes.directions * sizes.longest * sizes.batch
            mailbox_bytes = places * vector_length(tiling) * sizes.itemsize
        if self._offsets is None:
            self._offsets = self._pack_weights(tiling), self._take_scratch(mailbox_bytes)
        (packed, mailbox), kernel = self._offsets, resident_kernel(self._network, sizes, tiling)
        shape = Launch(
            tiling.members * sizes.directions * teams,
            tiling.threads,
            shared_elements(tiling) * sizes.itemsize,
            together=tiling.exchange == MAILBOX,
            cluster=tiling.members if tiling.exchange == CLUSTER else 1,
        )

        def run_layer(queue: Any, job: Any) -> None:
            assignment = Assignment(layer, teams, job.products + packed, job.products + mailbox)
            queue.poison(assignment.mailbox, mailbox_bytes)
            queue.launch(shape, kernel, job, assignment)

        self.actions.append(run_layer)

    def _pack_weights(self, tiling: Tiling) -> int:
        """Packs every layer's weights into the scratch memory."""
        sizes, kernel = self.job, entries.packing(self._working)
        chunks = sizes.layers * sizes.directions * tiling.members * tiling.chunks * workers(tiling)
        packed = self._take_scratch(chunks * tiling.rows * 4 * sizes.itemsize)
        self.actions.append(
            lambda queue, job: queue.launch_over(chunks, kernel, job, tiling, job.products + packed, chunks)
        )
        return packed

    def _take_scratch(self, nbytes: int) -> int:
        """An offset from `products`, with which the scratch memory starts."""
        offset = self.outline.scratch_bytes
        self.outline = self.outline._replace(scratch_bytes=offset + aligned(nbytes))
        return offset
