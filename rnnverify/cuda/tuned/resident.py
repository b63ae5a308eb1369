"""A layer's whole time loop in one kernel. One thread follows each unit of each sequence in a tile.

What a step reads from global memory is loaded during the step before it.
"""

import math
from typing import NamedTuple

from rnnverify.cuda.kernels.activations import Activation
from rnnverify.cuda.kernels.cells import Cell, Step, add, step_backward, step_forward
from rnnverify.cuda.kernels.indexing import (
    Unit,
    length_at,
    output_index,
    row_of,
    state_index,
    sums_index,
    upstream_address,
)
from rnnverify.cuda.kernels.phases import Context, values
from rnnverify.cuda.kernels.primitives import Pointer, Real, Record, convert, device, small, split
from rnnverify.cuda.kernels.units import (
    has_recurrent_bias,
    load_bias,
    load_given_state,
    load_inputs,
    load_previous,
    load_state,
    load_step,
    store_gates,
    store_gradients,
    store_step,
)
from rnnverify.cuda.tuned.exchange import (
    TeamIndex,
    close_exchange,
    mailbox_index,
    open_exchange,
    receive,
    send,
)
from rnnverify.cuda.tuned.tiles import Tiling, load_weights, multiply_tile, product_of
from rnnverify.layouts.descriptor import GRU, INPUT_BIAS, LSTM, RECURRENT_BIAS, TANH

_NEVER = 2**31 - 1


class Fixed(NamedTuple):
    """The arguments that a resident kernel is compiled for."""

    cell: int
    gates: int
    hidden_size: int
    directions: int
    reverse: int
    row_width: int
    cell_column: int
    hidden_column: int
    storage: int
    itemsize: int


class Assignment(NamedTuple):
    """What differs between launches."""

    layer: int
    teams: int  # For each direction.
    packed: int  # The address of the weights, in the order in which threads load them.
    mailbox: int


class Registers(NamedTuple):
    """A thread's arrays in registers."""

    weights: Pointer
    inbox: Pointer


@device
def fix(args: Record, fixed: Fixed) -> None:
    """Overwrites fields with constants of the same value, so that every other case compiles away."""
    args.cell, args.gates, args.hidden_size = fixed.cell, fixed.gates, fixed.hidden_size
    args.directions, args.reverse, args.row_width = fixed.directions, fixed.reverse, fixed.row_width
    args.cell_column, args.hidden_column = fixed.cell_column, fixed.hidden_column
    args.storage, args.itemsize = fixed.storage, fixed.itemsize
    args.output_size, args.linear_before_reset = fixed.hidden_size, 1
    args.peepholes = args.input_forget = args.projected = 0
    args.batch, args.shortest = small(args.batch), small(args.shortest)


@device
def plain_cell(gate_function: int, zero: Real) -> Cell:
    no_clip = convert(math.inf, zero)
    tanh = Activation(TANH, zero, zero, no_clip)
    return Cell(Activation(gate_function, zero, zero, no_clip), tanh, tanh, (zero, zero, zero, zero), zero)


@device
def _row_of(context: Context, unit: Unit, step: int) -> int:
    return small(row_of(context, unit, step))


@device
def _count_alive(args: Record, tiling: Tiling, first: int, step: int) -> tuple[int, int, int]:
    """How many of the tile's sequences live at this step, and the steps between which that holds."""
    if tiling.sequences == 1:
        return 1, 0, _NEVER
    alive, start, end = 0, 0, _NEVER
    for rank in range(first, min(first + tiling.sequences, args.batch)):
        length = small(length_at(args, rank))
        if length <= step:
            start = length
            break
        alive, end = alive + 1, length
    return small(alive), small(start), small(end)


@device
def _store_states(context: Context, unit: Unit, hidden: tuple[int, Real], cell: tuple[int, Real]) -> None:
    """Each is an address and a value."""
    state = state_index(context.args, unit, context.args.hidden_size)
    values(context, hidden[0])[state] = hidden[1]
    if context.args.cell == LSTM:
        values(context, cell[0])[state] = cell[1]


@device
def _is_real(args: Record, tiling: Tiling, unit: Unit) -> bool:
    """A unit past the hidden size only sends zeros."""
    return tiling.members * tiling.units == args.hidden_size or unit.number < args.hidden_size


@device
def _forward_tile(
    context: Context, cell: Cell, tiling: Tiling, me: TeamIndex, unit: Unit, held: Registers, turn: int
) -> None:
    args, zero = context.args, context.zero
    first, is_real = unit.rank - me.sequence, _is_real(args, tiling, unit)
    hidden = state = zero
    coming = input_bias = recurrent_bias = (zero, zero, zero, zero)
    coming_row = 0
    if is_real and unit.length >= 0:
        hidden = load_given_state(context, args.hx, unit, args.hidden_size)
        state = load_given_state(context, args.cx, unit, args.hidden_size)
    if is_real and unit.length > 0:
        input_bias, recurrent_bias = (
            load_bias(context, unit, INPUT_BIAS),
            load_bias(context, unit, RECURRENT_BIAS),
        )
        coming_row = _row_of(context, unit, 0)
        coming = load_inputs(context, unit, coming_row)
    if unit.length > 0:
        send(context, tiling, me, 0, unit.length, (hidden, zero, zero, zero))

    step, steps = 0, small(length_at(args, first))
    alive, _, until = _count_alive(args, tiling, first, step)
    while step < steps:
        following = small(step + 1)
        if step >= until:
            alive, _, until = _count_alive(args, tiling, first, step)
        buffer = receive(context, tiling, me, step, turn + step, alive, held.inbox)
        inputs, row = add(coming, input_bias), coming_row
        if is_real and following < unit.length:
            coming_row = _row_of(context, unit, following)
            coming = load_inputs(context, unit, coming_row)
        multiply_tile(context, tiling, buffer, alive, held.weights)
        if step < unit.length:
            recurrent = product_of(context, tiling, me.sequence, me.unit)
            if has_recurrent_bias(context, step):
                recurrent = add(recurrent, recurrent_bias)
            result = step_forward(args, cell, inputs, recurrent, state if args.cell == LSTM else hidden)
            hidden, state = result.hidden if is_real else zero, result.cell
            if following < unit.length:
                send(context, tiling, me, following, unit.length, (hidden, zero, zero, zero))
            if is_real:
                store_step(context, unit, row, result)
        step = following
    if is_real and unit.length >= 0:
        _store_states(context, unit, (args.hy, hidden), (args.cy, state))


class _Operands(NamedTuple):
    row: int
    previous_row: int
    saved: Step
    previous: Real
    upstream: Real


@device
def _load_operands(context: Context, unit: Unit, step: int, row: int, initial: Real) -> _Operands:
    args = context.args
    upstream = values(context, upstream_address(args, unit.layer))[output_index(args, unit, row)]
    saved, previous_row, previous = load_step(context, unit, row), row, initial
    if step > 0:
        previous_row = _row_of(context, unit, small(step - 1))
        previous = load_state(context, unit, previous_row)
    return _Operands(row, previous_row, saved, previous, upstream)


@device
def _backward_tile(
    context: Context, cell: Cell, tiling: Tiling, me: TeamIndex, unit: Unit, held: Registers, turn: int
) -> None:
    args, zero = context.args, context.zero
    first, is_real = unit.rank - me.sequence, _is_real(args, tiling, unit)
    d_hidden = d_state = initial = zero
    zeros = input_sums = recurrent_sums = (zero, zero, zero, zero)
    operands = coming = _Operands(first, first, Step(zeros, zeros, zero, zero, zero), zero, zero)
    if is_real and unit.length >= 0:
        d_hidden = load_given_state(context, args.dhy, unit, args.hidden_size)
        d_state = load_given_state(context, args.dcy, unit, args.hidden_size)
    if is_real and unit.length > 0:
        initial = load_previous(context, unit, 0)
        operands = _load_operands(
            context, unit, unit.length - 1, _row_of(context, unit, unit.length - 1), initial
        )

    step = small(length_at(args, first) - 1)
    alive, since, _ = _count_alive(args, tiling, first, step)
    while step >= 0:
        if step < unit.length:
            total = d_hidden + operands.upstream
            gradients = step_backward(args, cell, operands.saved, operands.previous, total, d_state)
            send(context, tiling, me, step, unit.length, gradients.recurrent if is_real else zeros)
            if is_real:
                store_gradients(context, unit, operands.row, total, gradients)
            d_state = gradients.previous
            input_sums = add(input_sums, gradients.gates)
            if has_recurrent_bias(context, step):
                recurrent_sums = add(recurrent_sums, gradients.recurrent)
        if step < since:
            alive, since, _ = _count_alive(args, tiling, first, step)
        buffer = receive(context, tiling, me, step, turn, alive, held.inbox)
        if is_real and 0 < step < unit.length:
            coming = _load_operands(context, unit, small(step - 1), operands.previous_row, initial)
        multiply_tile(context, tiling, buffer, alive, held.weights)
        if step < unit.length:
            d_hidden = product_of(context, tiling, me.sequence, me.unit)[0]
            if args.cell == GRU:
                d_hidden += d_state
            operands = coming
        step, turn = small(step - 1), turn + 1
    if is_real and unit.length >= 0:
        _store_states(context, unit, (args.dhx, d_hidden), (args.dcx, d_state))
        sums = sums_index(args, unit)
        store_gates(context, args.sequence_sums, sums, args.gates, input_sums)
        store_gates(
            context, args.sequence_sums, sums + args.gates * args.hidden_size, args.gates, recurrent_sums
        )


@device
def run_layer(
    context: Context, cell: Cell, tiling: Tiling, assignment: Assignment, block: int, held: Registers
) -> None:
    args, layer = context.args, assignment.layer
    lane, member = split(block, tiling.members)
    team, direction = split(lane, args.directions)
    sequence, number = split(context.thread, tiling.units)
    load_weights(
        context,
        tiling,
        assignment.packed,
        (layer * args.directions + direction) * tiling.members + member,
        held.weights,
    )
    open_exchange(context, tiling)
    first, turn = team * tiling.sequences, 0
    while first < args.batch:
        rank = first + sequence
        # A thread with no sequence only multiplies.
        length = small(length_at(args, rank) if sequence < tiling.sequences and rank < args.batch else -1)
        unit = Unit(layer, direction, rank, length, member * tiling.units + number)
        mailbox = (
            assignment.mailbox
            + mailbox_index(context, tiling, direction * args.longest, first) * args.itemsize
        )
        me = TeamIndex(member, sequence, number, mailbox)
        if tiling.backward:
            _backward_tile(context, cell, tiling, me, unit, held, turn)
        else:
            _forward_tile(context, cell, tiling, me, unit, held, turn)
        first, turn = first + assignment.teams * tiling.sequences, turn + length_at(args, first)
    close_exchange(tiling)
