"""The entry points of GPU kernels. Each argument is a whole number or a named tuple of them."""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from rnnverify.cuda.kernels.general import BODIES
from rnnverify.cuda.kernels.gpu_primitives import position
from rnnverify.cuda.kernels.moves import Move, move_element
from rnnverify.cuda.kernels.phases import Context
from rnnverify.cuda.kernels.primitives import arguments_at, device

# Of a block, in every kernel but the resident ones.
THREADS = 256


class Kernel(NamedTuple):
    function: Callable[..., None]
    variant: str  # Tells apart, on disk, the functions that share a name.
    arguments: tuple[Any, ...]
    most_threads: int = THREADS


@device
def grid_position() -> tuple[int, int]:
    thread, threads, block, blocks = position()
    return block * threads + thread, blocks * threads


@cache
def general(name: str, working: np.dtype) -> Kernel:
    """A block for each of the `Arguments` in the table."""
    run, zero = BODIES[name], working.type(0)

    def general_kernel(table: int) -> None:
        thread, threads, block, _ = position()
        run(Context(arguments_at(table, block), zero, thread, threads))

    return Kernel(general_kernel, f"{name}_{working}", (int,))


@cache
def moving(working: np.dtype) -> Kernel:
    zero = working.type(0)

    def moving_kernel(move: Move) -> None:
        index, threads = grid_position()
        while index < move.lines * move.batch * move.width:
            move_element(move, index, zero)
            index += threads

    return Kernel(moving_kernel, str(working), (Move,))
