"""The recurrent product of the resident kernels, whose weights stay in registers for the whole time loop.

A *team* of blocks, its *members*, takes a *tile* of sequences in one direction. Each member owns some
units. A step multiplies the matrix by one *vector* for each sequence: h, or on the way back the gradients
of the gates. A thread holds a *group* of two to four rows of the matrix, and of those one *slice* of the
columns, in *chunks* of four. It leaves its partial sums in shared memory, for the unit's thread to add up.
"""

from typing import NamedTuple

from rnnverify.cuda.kernels.cells import Quad, add
from rnnverify.cuda.kernels.gpu_primitives import load_quad, shared_memory, store_quad
from rnnverify.cuda.kernels.indexing import weight_offset
from rnnverify.cuda.kernels.phases import Context, values
from rnnverify.cuda.kernels.primitives import Pointer, Real, barrier, device, split
from rnnverify.layouts.descriptor import RECURRENT_MATRIX

# How the members of a team exchange their parts of a vector; see `exchange`.
ALONE, CLUSTER, MAILBOX = range(3)
_SIGNAL_ELEMENTS = 4


class Tiling(NamedTuple):
    """A resident kernel is compiled for one tiling, so that its loops unroll and its offsets are fixed."""

    backward: int
    parts: int  # Of the vector, from each unit: 1, or on the way back one for each gate.
    exchange: int
    members: int
    units: int  # Of a member; a multiple of four.
    by_gate: int  # Whether a group is one unit's gates; otherwise it is four units.
    rows: int  # Of a group.
    chunks: int
    sequences: int
    threads: int
    polled: int  # Quads that a thread reads from the mailbox at once.


@device
def share_length(tiling: Tiling) -> int:
    """A vector is each member's share in turn, and a share is each part for all of the member's units."""
    return tiling.parts * tiling.units


@device
def vector_length(tiling: Tiling) -> int:
    return tiling.members * share_length(tiling)


@device
def groups(tiling: Tiling) -> int:
    return tiling.units if tiling.by_gate else tiling.units >> 2


@device
def slices(tiling: Tiling) -> int:
    return (vector_length(tiling) + 4 * tiling.chunks - 1) // (4 * tiling.chunks)


@device
def workers(tiling: Tiling) -> int:
    return groups(tiling) * slices(tiling)


# Shared memory holds the signals, the vectors, the outgoing shares, then the partial sums.
@device
def vector_start(tiling: Tiling, buffer: int, sequence: int) -> int:
    """Zeros pad a vector to the columns that the threads hold. A cluster alternates between two buffers."""
    return _SIGNAL_ELEMENTS + (buffer * tiling.sequences + sequence) * slices(tiling) * tiling.chunks * 4


@device
def outgoing_start(tiling: Tiling, sequence: int) -> int:
    if tiling.exchange == CLUSTER:
        return vector_start(tiling, 2, 0) + sequence * share_length(tiling)
    return vector_start(tiling, 1, 0)


@device
def _partials_start(tiling: Tiling, sequence: int) -> int:
    # The gap of `units` spreads the sequences over the banks.
    return outgoing_start(tiling, tiling.sequences) + sequence * (4 * workers(tiling) + tiling.units)


def shared_elements(tiling: Tiling) -> int:
    return _partials_start(tiling, tiling.sequences)


@device
def _packed_index(tiling: Tiling, block: int, chunk: int, row: int, thread: int) -> int:
    """`block` counts through (layer, direction, member)."""
    return (((block * tiling.chunks + chunk) * tiling.rows + row) * workers(tiling) + thread) * 4


@device
def _weight(context: Context, matrix: int, gate: int, target: int, source: int) -> Real:
    """From the source unit's h to a gate of the target unit; 0 in the padding."""
    size = context.args.hidden_size
    if target >= size or source >= size:
        return context.zero
    return values(context, context.args.w)[matrix + (gate * size + target) * size + source]


@device
def pack_chunk(context: Context, tiling: Tiling, packed: int, index: int) -> None:
    """Gathers one chunk of one thread's weights, so that the time loop's kernel loads them coalesced."""
    line, thread = split(index, workers(tiling))
    block, chunk = split(line, tiling.chunks)
    lane, member = split(block, tiling.members)
    layer, direction = split(lane, context.args.directions)
    matrix = weight_offset(context, layer, direction, RECURRENT_MATRIX)
    own_slice, group = split(thread, groups(tiling))
    sender, place = split((chunk * slices(tiling) + own_slice) * 4, share_length(tiling))
    part, other = split(place, tiling.units)
    other += sender * tiling.units
    for row in range(tiling.rows):
        unit = member * tiling.units + (group if tiling.by_gate else 4 * group + row)
        gate = row if tiling.by_gate else part
        target, source = (other, unit) if tiling.backward else (unit, other)
        down, across = tiling.backward, 1 - tiling.backward
        quad = (
            _weight(context, matrix, gate, target, source),
            _weight(context, matrix, gate, target + down, source + across),
            _weight(context, matrix, gate, target + 2 * down, source + 2 * across),
            _weight(context, matrix, gate, target + 3 * down, source + 3 * across),
        )
        store_quad(values(context, packed), _packed_index(tiling, block, chunk, row, thread), quad)


@device
def keep(held: Pointer, index: int, quad: Quad) -> None:
    held[4 * index], held[4 * index + 1], held[4 * index + 2], held[4 * index + 3] = quad


@device
def kept(held: Pointer, index: int) -> Quad:
    return held[4 * index], held[4 * index + 1], held[4 * index + 2], held[4 * index + 3]


@device
def load_weights(context: Context, tiling: Tiling, packed: int, block: int, weights: Pointer) -> None:
    thread = min(context.thread, workers(tiling) - 1)
    for chunk in range(tiling.chunks):
        for row in range(tiling.rows):
            quad = load_quad(values(context, packed), _packed_index(tiling, block, chunk, row, thread))
            keep(weights, chunk * tiling.rows + row, quad)


@device
def _dot(total: Real, weights: Quad, vector: Quad) -> Real:
    return (
        total
        + weights[0] * vector[0]
        + weights[1] * vector[1]
        + weights[2] * vector[2]
        + weights[3] * vector[3]
    )


@device
def multiply_tile(context: Context, tiling: Tiling, buffer: int, alive: int, weights: Pointer) -> None:
    shared, own_slice = shared_memory(context.zero), split(context.thread, groups(tiling))[0]
    if workers(tiling) == tiling.threads or own_slice < slices(tiling):
        for sequence in range(alive):
            first = second = third = fourth = context.zero
            for chunk in range(tiling.chunks):
                quad = load_quad(
                    shared,
                    vector_start(tiling, buffer, sequence) + 4 * own_slice + 4 * chunk * slices(tiling),
                )
                first = _dot(first, kept(weights, chunk * tiling.rows), quad)
                second = _dot(second, kept(weights, chunk * tiling.rows + 1), quad)
                if tiling.rows > 2:
                    third = _dot(third, kept(weights, chunk * tiling.rows + 2), quad)
                if tiling.rows > 3:
                    fourth = _dot(fourth, kept(weights, chunk * tiling.rows + 3), quad)
            store_quad(
                shared, _partials_start(tiling, sequence) + 4 * context.thread, (first, second, third, fourth)
            )
    barrier()


@device
def product_of(context: Context, tiling: Tiling, sequence: int, unit: int) -> Quad:
    """A unit's sum over the slices: for each gate, or alone in the first place."""
    shared, zero, apart = shared_memory(context.zero), context.zero, 4 * groups(tiling)
    start = _partials_start(tiling, sequence)
    if tiling.by_gate:
        total = load_quad(shared, start + 4 * unit)
        for other in range(1, slices(tiling)):
            total = add(total, load_quad(shared, start + 4 * unit + other * apart))
        return total
    # Four chains of additions in turn, as this sum is on the critical path of every step.
    first = second = third = fourth = -zero
    for other in range(slices(tiling)):
        first, second, third, fourth = second, third, fourth, first + shared[start + unit + other * apart]
    return (first + second) + (third + fourth), zero, zero, zero
