"""The general kernel's body: a whole pass over one problem, with every shape and option read at run time."""

from typing import Any

from rnnverify.cuda.kernels import host_products  # noqa: F401
from rnnverify.cuda.kernels.backward_data import backward_data
from rnnverify.cuda.kernels.backward_weights import backward_weights
from rnnverify.cuda.kernels.forward import forward
from rnnverify.cuda.kernels.phases import ELEMENTWISE, Context
from rnnverify.cuda.kernels.primitives import Real, arguments_at
from rnnverify.engine.passes import BACKWARD_DATA, BACKWARD_WEIGHTS, FORWARD

BODIES: dict[str, Any] = {FORWARD: forward, BACKWARD_DATA: backward_data, BACKWARD_WEIGHTS: backward_weights}
# Complete, now that the passes are imported.
PHASES = tuple(ELEMENTWISE)


def on_host(name: str) -> Any:
    """One thread takes the problems in turn."""
    run = BODIES[name]

    def general(table: int, count: int, zero: Real) -> None:
        for index in range(count):
            run(Context(arguments_at(table, index), zero, 0, 1))

    return general
