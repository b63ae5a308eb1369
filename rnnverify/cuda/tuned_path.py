"""The tuned path's kernels for a problem: a plan for each time loop, and a script for each pass."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np

from rnnverify.cuda import job
from rnnverify.cuda.devices import Device
from rnnverify.cuda.passes import NamedPasses, load_job, path_name
from rnnverify.cuda.plans import Plan, Planner, quickest, shape_of
from rnnverify.cuda.scripts import Script, record
from rnnverify.engine import Problem
from rnnverify.layouts import Batch
from rnnverify.network import Network

# The resident kernels count rows in 32 bits.
_MOST_ROWS = 2**31 - 2


class TunedKernels(NamedPasses):
    """The arguments hold all that a script depends on, so problems with equal ones share it."""

    def __init__(
        self, device: Device, planner: Planner, network: Network, batch: Batch, dtype: np.dtype,
        training: bool, has_hx: bool,
    ) -> None:  # fmt: skip
        self._plans: dict[str, Plan | None] = {}
        self._scripts: dict[str, Script] = {}
        loops = ("forward", "backward_data") if training else ("forward",)
        if set(network.variants) <= {"reverse"} and max(batch.rows, batch.size) <= _MOST_ROWS:
            for name in loops:
                shape = shape_of(network, batch, dtype, backward=name != "forward")
                self._plans[name] = planner(shape, batch.longest, device.properties)
        kinds = ["resident" if self._plans.get(name) else "stepwise" for name in loops]
        strategy = kinds[0] if len(set(kinds)) == 1 else "{} forward, {} backward".format(*kinds)
        self.path = path_name("tuned", strategy, device.where)

    def run(self, name: str, problem: Problem) -> None:
        if name not in self._scripts:
            self._scripts[name] = record(name, problem, self._plans.get(name))
        outline, actions = self._scripts[name]
        with problem.space.library.queue() as queue:  # type: ignore[attr-defined]
            numbers = load_job(outline, problem, queue)
            for action in actions:
                action(queue, numbers)


_shared_kernels: Callable[..., TunedKernels] = lru_cache(maxsize=128)(TunedKernels)


def kernels_for(device: Device, problem: Problem, planner: Planner | None) -> TunedKernels:
    sizes = job.unseeded(problem.network), problem.batch, problem.dtype
    given = problem.reserve is not None, problem.hx is not None
    return _shared_kernels(device, planner or quickest, *sizes, *given)
