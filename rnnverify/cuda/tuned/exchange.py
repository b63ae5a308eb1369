"""How each member of a team gets every member's share of a step's vectors into its shared memory.

ALONE: the team is one block, which writes them there.
CLUSTER: each member pushes its share into every member's shared memory, and waits until its own is full.
MAILBOX: global memory has a place for every step, and starts out poisoned. A reader polls until the poison
is gone, so the data is its own flag, and a step costs one round trip.
"""

from typing import NamedTuple

import numpy as np

from rnnverify.cuda.kernels.cells import Quad
from rnnverify.cuda.kernels.gpu_primitives import load_quad, shared_memory, store_quad
from rnnverify.cuda.kernels.phases import Context, values
from rnnverify.cuda.kernels.primitives import Pointer, barrier, device, small, split
from rnnverify.cuda.tuned.exchange_primitives import (
    announce,
    await_signal,
    cluster_barrier,
    is_poison,
    poll_quad,
    post,
    prefetch,
    push_quad,
    start_signal,
)
from rnnverify.cuda.tuned.tiles import (
    ALONE,
    CLUSTER,
    MAILBOX,
    Tiling,
    keep,
    kept,
    outgoing_start,
    share_length,
    vector_length,
    vector_start,
)

_NAN = np.float32(np.nan)
_STEPS_PREFETCHED = 3


class TeamIndex(NamedTuple):
    """A thread's part in its team."""

    member: int
    sequence: int  # In the tile.
    unit: int  # In the member.
    mailbox: int  # The address of the tile's vectors at step 0.


@device
def open_exchange(context: Context, tiling: Tiling) -> None:
    """Zeroes the vectors, for the sake of their padding."""
    shared, index = shared_memory(context.zero), vector_start(tiling, 0, 0) + context.thread
    while index < outgoing_start(tiling, 0):
        shared[index] = context.zero
        index += tiling.threads
    if tiling.exchange == CLUSTER:
        if context.thread == 0:
            start_signal(shared, 0, 1)
            start_signal(shared, 1, 1)
        cluster_barrier()
    barrier()


@device
def close_exchange(tiling: Tiling) -> None:
    if tiling.exchange == CLUSTER:
        cluster_barrier()


@device
def mailbox_index(context: Context, tiling: Tiling, step: int, rank: int) -> int:
    """Direction 1 continues from step `longest`."""
    return (step * small(context.args.batch) + rank) * vector_length(tiling)


@device
def send(context: Context, tiling: Tiling, me: TeamIndex, step: int, length: int, parts: Quad) -> None:
    """Hands the team a unit's h, or the gradient of each of its gates."""
    if tiling.exchange != MAILBOX:
        start = (
            vector_start(tiling, 0, me.sequence)
            if tiling.exchange == ALONE
            else outgoing_start(tiling, me.sequence)
        )
        for part in range(tiling.parts):
            shared_memory(context.zero)[start + me.unit + part * tiling.units] = parts[part]
        return
    mailbox = values(context, me.mailbox)
    own = mailbox_index(context, tiling, 0, me.sequence) + me.member * share_length(tiling) + me.unit
    for part in range(tiling.parts):
        value = _NAN if is_poison(parts[part]) else parts[part]
        post(mailbox, mailbox_index(context, tiling, step, 0) + own + part * tiling.units, value)
    # A later place comes into the cache now, so that no poll waits for main memory.
    later = small(step - _STEPS_PREFETCHED if tiling.backward else step + _STEPS_PREFETCHED)
    if me.unit & 7 == 0 and 0 <= later < length:
        for part in range(tiling.parts):
            prefetch(mailbox, mailbox_index(context, tiling, later, 0) + own + part * tiling.units)


@device
def _poll(context: Context, tiling: Tiling, me: TeamIndex, step: int, alive: int, inbox: Pointer) -> None:
    mailbox, source = values(context, me.mailbox), mailbox_index(context, tiling, step, 0)
    start, apart, end = 4 * context.thread, 4 * tiling.threads, small(alive * vector_length(tiling))
    while start < end:
        pending = True
        while pending:
            for k in range(tiling.polled):
                if k == 0 or small(start + k * apart) < end:
                    keep(inbox, k, poll_quad(mailbox, source + start + k * apart))
                else:
                    keep(inbox, k, (context.zero, context.zero, context.zero, context.zero))
            pending = False
            for k in range(4 * tiling.polled):
                pending |= is_poison(inbox[k])
        for k in range(tiling.polled):
            if k == 0 or small(start + k * apart) < end:
                sequence, column = split(np.uint32(start + k * apart), vector_length(tiling))
                store_quad(
                    shared_memory(context.zero), vector_start(tiling, 0, sequence) + column, kept(inbox, k)
                )
        if tiling.polled * apart >= tiling.sequences * vector_length(tiling):
            break
        start = small(start + tiling.polled * apart)


@device
def _push(context: Context, tiling: Tiling, me: TeamIndex, buffer: int, alive: int) -> None:
    shared, whole = shared_memory(context.zero), tiling.sequences * vector_length(tiling)
    if context.thread == 0:
        announce(shared, buffer, alive * vector_length(tiling) * context.args.itemsize)
    for start in range(0, whole, 4 * tiling.threads):
        sequence, place = split(np.uint32(start + 4 * context.thread), vector_length(tiling))
        if sequence < alive:
            # Each member starts with another receiver, so that they do not all queue at one.
            offset, column = split(np.uint32(place), share_length(tiling))
            receiver = split(np.uint32(me.member + offset), tiling.members)[1]
            target = vector_start(tiling, buffer, sequence) + me.member * share_length(tiling) + column
            push_quad(
                shared, target, receiver, buffer, load_quad(shared, outgoing_start(tiling, sequence) + column)
            )


@device
def receive(
    context: Context, tiling: Tiling, me: TeamIndex, step: int, turn: int, alive: int, inbox: Pointer
) -> int:
    """Waits for the living sequences' vectors and gives their buffer. `turn` counts the block's steps."""
    if tiling.exchange == MAILBOX:
        _poll(context, tiling, me, step, alive, inbox)
    barrier()
    if tiling.exchange != CLUSTER:
        return 0
    _push(context, tiling, me, turn & 1, alive)
    await_signal(shared_memory(context.zero), turn & 1, turn >> 1 & 1)
    return turn & 1
