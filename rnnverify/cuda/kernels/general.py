"""The general kernel's body: a whole pass over one job, with every shape and option read at run time."""

from typing import Any

from rnnverify.cuda.kernels.backward_data import backward_data
from rnnverify.cuda.kernels.backward_weights import backward_weights
from rnnverify.cuda.kernels.forward import forward
from rnnverify.cuda.kernels.phases import Context
from rnnverify.cuda.kernels.primitives import Real, job_at

PASSES: dict[str, Any] = {
    "forward": forward,
    "backward_data": backward_data,
    "backward_weights": backward_weights,
}


def on_host(name: str) -> Any:
    """One thread takes the jobs in turn."""
    run = PASSES[name]

    def general(table: int, count: int, zero: Real) -> None:
        for index in range(count):
            run(Context(job_at(table, index), zero, 0, 1))

    return general
