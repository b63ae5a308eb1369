"""A pass's launches, worked out once and then repeated on any arrays of the same shapes."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from rnnverify.cuda.kernels.arguments import ARRAYS
from rnnverify.cuda.kernels.backward_data import backward_time_loop
from rnnverify.cuda.kernels.forward import forward_time_loop
from rnnverify.cuda.kernels.general import BODIES, PHASES
from rnnverify.cuda.kernels.phases import Matrix, Sizes, multiply
from rnnverify.cuda.packing import Packer, arrays_of
from rnnverify.cuda.tuned import entries
from rnnverify.cuda.tuned.launcher import HostContext, Launcher
from rnnverify.cuda.tuned.plans import Plan
from rnnverify.cuda.tuned.resident_launch import ResidentLaunch
from rnnverify.engine import Problem

# Takes a queue and the arguments of the kernels.
Action = Callable[[Any, Any], None]


@dataclass(frozen=True)
class Address:
    """An address that is not known yet: so many bytes past the one in a field of the arguments."""

    field: str
    offset: int = 0

    def __add__(self, nbytes: int) -> "Address":
        return Address(self.field, self.offset + nbytes)


class Script:
    """Without a plan, the time loops are stepwise. It keeps none of the problem's arrays."""

    def __init__(self, name: str, problem: Problem, plan: Plan | None) -> None:
        self._name, self._packer = name, Packer(problem)
        resident = plan and ResidentLaunch(self._packer, plan, training=problem.reserve is not None)
        self._extra_bytes = resident.scratch_bytes if resident else 0
        present = arrays_of(problem)
        args = self._packer.pack(
            tables=Address("descriptor"),
            generators=Address("generators"),
            arrays=[Address(field) if field in present else 0 for field in ARRAYS],
            scratch=Address("products"),
            sums=Address("sequence_sums"),
        )
        recorder = _Recorder(self._packer, args, resident)
        BODIES[name](recorder)
        self._actions = recorder.actions

    def run(self, queue: Any, problem: Problem) -> None:
        args = self._packer.pack_on(queue, self._name, problem, self._extra_bytes)
        for action in self._actions:
            action(queue, args)


class _Recorder(HostContext):
    """Notes an action for each phase. Its arguments hold an `Address` for each array."""

    def __init__(self, packer: Packer, args: Any, resident: ResidentLaunch | None) -> None:
        super().__init__(packer, args)
        self._resident = resident
        self.actions: list[Action] = [resident.pack_weights] if resident else []

    def multiply(self, out: Any, left: Any, right: Any, sizes: Sizes, adds: bool) -> None:
        """Each is a `Matrix` at an `Address`."""
        working = self.packer.working
        places = [(at.field, at.offset, strides) for at, *strides in (out, left, right)]

        def action(queue: Any, args: Any) -> None:
            matrices = [Matrix(getattr(args, field) + offset, *strides) for field, offset, strides in places]
            queue.multiply(working, *matrices, sizes, adds)

        self.actions.append(action)

    def run_phase(self, count: int, layer: int, step: int, phase: Any) -> None:
        kernel = entries.elements(phase, self.packer.working)
        self.actions.append(lambda queue, args: queue.launch_over(count, kernel, args, count, layer, step))

    def run_time_loop(self, layer: int, time_loop: Any) -> None:
        packer = self.packer
        if self._resident:
            self.actions.append(partial(self._resident.run_layer, layer))
        else:  # Recorded step by step, a script would grow with the sequences.
            self.actions.append(lambda queue, args: time_loop(Launcher(packer, args, queue), layer))


multiply.register(_Recorder, _Recorder.multiply)
for _phase in PHASES:
    _phase.register(_Recorder, partial(_Recorder.run_phase, phase=_phase))
for _loop in (forward_time_loop, backward_time_loop):
    _loop.register(_Recorder, partial(_Recorder.run_time_loop, time_loop=_loop))
