"""The entry points of the tuned path's kernels."""

from functools import cache
from typing import Any

import numpy as np

from rnnverify.cuda.kernels.arguments import Arguments
from rnnverify.cuda.kernels.entries import Kernel, grid_position
from rnnverify.cuda.kernels.gpu_primitives import as_record, position, registers
from rnnverify.cuda.kernels.phases import Context
from rnnverify.cuda.tuned.resident import Assignment, Fixed, Registers, fix, plain_cell, run_layer
from rnnverify.cuda.tuned.tiles import Tiling, pack_chunk


@cache
def elements(phase: Any, working: np.dtype) -> Kernel:
    """One elementwise phase of a pass, spread over the whole GPU."""
    zero = working.type(0)

    def phase_kernel(numbers: Any, count: int, layer: int, step: int) -> None:
        thread, threads = grid_position()
        phase(Context(as_record(numbers), zero, thread, threads), count, layer, step)

    return Kernel(phase_kernel, f"{phase.__name__}_{working}", (Arguments, int, int, int))


@cache
def packing(working: np.dtype) -> Kernel:
    zero = working.type(0)

    def packing_kernel(numbers: Any, tiling: Tiling, packed: int, count: int) -> None:
        index, threads = grid_position()
        context = Context(as_record(numbers), zero, index, threads)
        while index < count:
            pack_chunk(context, tiling, packed, index)
            index += threads

    return Kernel(packing_kernel, str(working), (Arguments, Tiling, int, int))


@cache
def resident(fixed: Fixed, gate_function: int, training: bool, tiling: Tiling, working: np.dtype) -> Kernel:
    weight_count, polled_count = 4 * tiling.rows * tiling.chunks, 4 * tiling.polled
    zero = working.type(0)

    def resident_kernel(numbers: Any, assignment: Assignment) -> None:
        args = as_record(numbers)
        fix(args, fixed)
        # Either branch tells the compiler whether there is a reserve.
        if not training:
            args.reserve = 0
        elif args.reserve == 0:
            return
        thread, _, block, _ = position()
        held = Registers(registers(weight_count, zero), registers(polled_count, zero))
        context = Context(args, zero, thread, tiling.threads)
        run_layer(context, plain_cell(gate_function, zero), tiling, assignment, block, held)

    variant = f"{fixed} {gate_function} {training} {tiling} {working}"
    return Kernel(resident_kernel, variant, (Arguments, Assignment), tiling.threads)
