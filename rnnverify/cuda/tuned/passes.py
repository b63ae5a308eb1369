"""The tuned path's kernels for a problem: a plan for each time loop, and a script for each pass."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np

from rnnverify.cuda.packing import unseeded
from rnnverify.cuda.passes import PassRunner, path_name
from rnnverify.cuda.runtime.devices import Device
from rnnverify.cuda.runtime.spaces import library_of
from rnnverify.cuda.tuned.plans import Plan, Planner, quickest, shape_of
from rnnverify.cuda.tuned.scripts import Script
from rnnverify.engine import Problem
from rnnverify.engine.passes import BACKWARD_DATA, FORWARD
from rnnverify.layouts import Batch
from rnnverify.network import Network

# The resident kernels count rows in 32 bits.
_MOST_ROWS = 2**31 - 2


class TunedKernels(PassRunner):
    """The arguments hold all that a script depends on, so problems with equal ones share it."""

    def __init__(
        self, device: Device, planner: Planner, network: Network, batch: Batch, dtype: np.dtype,
        training: bool, has_hx: bool,
    ) -> None:  # fmt: skip
        self._plans: dict[str, Plan | None] = {}
        self._scripts: dict[str, Script] = {}
        loops = (FORWARD, BACKWARD_DATA) if training else (FORWARD,)
        if set(network.variants) <= {"reverse"} and max(batch.rows, batch.size) <= _MOST_ROWS:
            for name in loops:
                shape = shape_of(network, batch, dtype, backward=name != FORWARD)
                self._plans[name] = planner(shape, batch.longest, device.properties)
        kinds = ["resident" if self._plans.get(name) else "stepwise" for name in loops]
        strategy = kinds[0] if len(set(kinds)) == 1 else "{} forward, {} backward".format(*kinds)
        self.path = path_name("tuned", strategy, device.where)

    def run(self, name: str, problem: Problem) -> None:
        if name not in self._scripts:
            self._scripts[name] = Script(name, problem, self._plans.get(name))
        with library_of(problem).queue() as queue:
            self._scripts[name].run(queue, problem)


_remembered: Callable[..., TunedKernels] = lru_cache(maxsize=128)(TunedKernels)


def shared_kernels(problem: Problem, planner: Planner | None) -> TunedKernels:
    return _remembered(
        library_of(problem).device,
        planner or quickest,
        unseeded(problem.network),
        problem.batch,
        problem.dtype,
        training=problem.reserve is not None,
        has_hx=problem.hx is not None,
    )
