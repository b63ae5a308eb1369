"""The entry point of every GPU kernel. Each argument is a whole number or a named tuple of them."""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from rnnverify.cuda.job import Job
from rnnverify.cuda.kernels.general import PASSES
from rnnverify.cuda.kernels.gpu_primitives import local_job, position, registers
from rnnverify.cuda.kernels.moves import Move, move_element
from rnnverify.cuda.kernels.phases import Context
from rnnverify.cuda.kernels.primitives import device, job_at
from rnnverify.cuda.kernels.resident import Assignment, Fixed, Held, fix, plain_cell, run_layer
from rnnverify.cuda.kernels.tiles import Tiling, pack_chunk

# Of a block, in every kernel but the resident ones.
THREADS = 256


class Kernel(NamedTuple):
    function: Callable[..., None]
    variant: str
    arguments: tuple[Any, ...]
    most_threads: int = THREADS


@device
def _grid_position() -> tuple[int, int]:
    thread, threads, block, blocks = position()
    return block * threads + thread, blocks * threads


@cache
def general(name: str, working: np.dtype) -> Kernel:
    """A block for each job in the table."""
    run, zero = PASSES[name], working.type(0)

    def general_kernel(table: int) -> None:
        thread, threads, block, _ = position()
        run(Context(job_at(table, block), zero, thread, threads))

    return Kernel(general_kernel, f"{name}_{working}", (int,))


@cache
def elements(phase: Any, working: np.dtype) -> Kernel:
    """One elementwise phase of a pass, spread over the whole GPU."""
    zero = working.type(0)

    def phase_kernel(numbers: Any, count: int, layer: int, step: int) -> None:
        thread, threads = _grid_position()
        phase(Context(local_job(numbers), zero, thread, threads), count, layer, step)

    return Kernel(phase_kernel, f"{phase.__name__}_{working}", (Job, int, int, int))


@cache
def packing(working: np.dtype) -> Kernel:
    zero = working.type(0)

    def packing_kernel(numbers: Any, tiling: Tiling, packed: int, count: int) -> None:
        index, threads = _grid_position()
        context = Context(local_job(numbers), zero, index, threads)
        while index < count:
            pack_chunk(context, tiling, packed, index)
            index += threads

    return Kernel(packing_kernel, str(working), (Job, Tiling, int, int))


@cache
def resident(fixed: Fixed, gate_function: int, training: bool, tiling: Tiling) -> Kernel:
    weight_count, polled_count = 4 * tiling.rows * tiling.chunks, 4 * tiling.polled
    zero = np.dtype(f"f{fixed.itemsize}").type(0)

    def resident_kernel(numbers: Any, assignment: Assignment) -> None:
        job = local_job(numbers)
        fix(job, fixed)
        # Either branch tells the compiler whether there is a reserve.
        if not training:
            job.reserve = 0
        elif job.reserve == 0:
            return
        thread, _, block, _ = position()
        held = Held(registers(weight_count, zero), registers(polled_count, zero))
        context = Context(job, zero, thread, tiling.threads)
        run_layer(context, plain_cell(gate_function, zero), tiling, assignment, block, held)

    variant = "_".join(str(abs(number)) for number in (*fixed, gate_function, int(training), *tiling))
    return Kernel(resident_kernel, variant, (Job, Assignment), tiling.threads)


@cache
def moving(working: np.dtype) -> Kernel:
    zero = working.type(0)

    def moving_kernel(move: Move) -> None:
        index, threads = _grid_position()
        while index < move.lines * move.batch * move.width:
            move_element(move, index, zero)
            index += threads

    return Kernel(moving_kernel, str(working), (Move,))
