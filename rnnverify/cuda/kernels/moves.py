"""Copying between a caller's device array, with its layout, strides and type, and a working array."""

from typing import NamedTuple

import numpy as np

from rnnverify.cuda.kernels.halves import AS_WORKING, decode, encode
from rnnverify.cuda.kernels.phases import integers
from rnnverify.cuda.kernels.primitives import Real, convert, device, pointer, reinterpret, split

_HALF, _DOUBLE = np.uint16(0), np.float64(0)


class Move(NamedTuple):
    """The caller's array has the axes (line, sequence, column), with strides in bytes."""

    inward: int
    working: int
    caller: int
    storage: int
    lines: int
    batch: int
    width: int
    line_stride: int
    sequence_stride: int
    column_stride: int
    sequences: int  # The address of the batch's table, or 0 if the sequences keep their order.
    lines_are_steps: int  # Then the working array has packed rows.
    padding: int  # The bits of the marker as a float64.


@device
def move_element(move: Move, index: int, zero: Real) -> None:
    row, column = split(index, move.width)
    line, rank = split(row, move.batch)
    table = integers(move.sequences)
    sequence = table[move.batch + rank] if move.sequences else rank
    is_padding = move.lines_are_steps != 0 and line >= table[rank]
    if move.lines_are_steps and not is_padding:
        row = table[2 * move.batch + line] + rank
    working, place = pointer(move.working, zero), row * move.width + column
    address = (
        move.caller + line * move.line_stride + sequence * move.sequence_stride + column * move.column_stride
    )

    if not move.inward:
        value = convert(reinterpret(np.int64(move.padding), _DOUBLE), zero) if is_padding else working[place]
        if move.storage == AS_WORKING:
            pointer(address, zero)[0] = value
        else:
            pointer(address, _HALF)[0] = encode(np.float32(value), move.storage)
    elif not is_padding:
        if move.storage == AS_WORKING:
            working[place] = pointer(address, zero)[0]
        else:
            working[place] = decode(np.int64(pointer(address, _HALF)[0]), move.storage)
