"""The tuned path: cuBLAS for the products, and a kernel for each phase or for a whole time loop."""

from typing import TYPE_CHECKING

from rnnverify.cuda import general
from rnnverify.cuda.passes import PassRunner
from rnnverify.cuda.runtime.spaces import space_for
from rnnverify.engine import Engine, Problem

if TYPE_CHECKING:
    from rnnverify.cuda.tuned.plans import Planner


def kernels_for(problem: Problem, planner: "Planner | None" = None) -> PassRunner:
    """`planner` replaces the choice of strategy."""
    if problem.batch.rows == 0:  # Only states and zeros are left to write.
        return general.kernels_for(problem)
    from rnnverify.cuda.tuned.passes import shared_kernels  # It loads the CUDA packages.

    return shared_kernels(problem, planner)


_ENGINE = Engine("cuda", space_for, kernels_for)
inference = _ENGINE.inference
forward = _ENGINE.forward
backward_data = _ENGINE.backward_data
backward_weights = _ENGINE.backward_weights
