"""Loading and storing one unit's values. Every kernel reaches the reserve and workspace through these."""

from rnnverify.cuda.kernels.activations import Activation
from rnnverify.cuda.kernels.arguments import PEEPHOLES
from rnnverify.cuda.kernels.cells import Cell, Quad, Step, StepGradients
from rnnverify.cuda.kernels.indexing import (
    Unit,
    gate_width,
    input_side,
    output_column,
    output_index,
    plane_size,
    row_of,
    slot_index,
    state_index,
    weight_offset,
)
from rnnverify.cuda.kernels.phases import Context, values
from rnnverify.cuda.kernels.primitives import Real, convert, descriptor_at, device
from rnnverify.layouts.descriptor import CANDIDATE, CELL_OUTPUT, GATE, GRU, LSTM, MAX_ROLES, PEEPHOLE, RNN


@device
def load_gates(context: Context, address: int, start: int, count: int) -> Quad:
    """`count` values that lie a gate apart."""
    array, apart, zero = values(context, address), context.args.hidden_size, context.zero
    return (
        array[start] if count > 0 else zero,
        array[start + apart] if count > 1 else zero,
        array[start + 2 * apart] if count > 2 else zero,
        array[start + 3 * apart] if count > 3 else zero,
    )


@device
def store_gates(context: Context, address: int, start: int, count: int, gates: Quad) -> None:
    array, apart = values(context, address), context.args.hidden_size
    if count > 0:
        array[start] = gates[0]
    if count > 1:
        array[start + apart] = gates[1]
    if count > 2:
        array[start + 2 * apart] = gates[2]
    if count > 3:
        array[start + 3 * apart] = gates[3]


@device
def load_bias(context: Context, unit: Unit, kind: int) -> Quad:
    args = context.args
    start = weight_offset(context, unit.layer, unit.direction, kind) + unit.number
    return load_gates(context, args.w, start, args.gates * args.bias)


@device
def _load_activation(context: Context, direction: int, role: int) -> Activation:
    table, entry, zero = descriptor_at(context.args.descriptor), direction * MAX_ROLES + role, context.zero
    alpha, beta = convert(table.alpha[entry], zero), convert(table.beta[entry], zero)
    return Activation(table.activation[entry], alpha, beta, convert(table.clip[entry], zero))


@device
def load_cell(context: Context, unit: Unit) -> Cell:
    start = weight_offset(context, unit.layer, unit.direction, PEEPHOLE) + unit.number
    return Cell(
        _load_activation(context, unit.direction, GATE),
        _load_activation(context, unit.direction, CANDIDATE),
        _load_activation(context, unit.direction, CELL_OUTPUT),
        load_gates(context, context.args.w, start, PEEPHOLES * context.args.peepholes),
        context.zero,
    )


@device
def load_given_state(context: Context, states: int, unit: Unit, width: int) -> Real:
    """From hx, cx, dhy or dcy. For an empty sequence, this is also the result."""
    if states == 0 or (unit.length == 0 and context.args.zeroes_empty_states):
        return context.zero
    return values(context, states)[state_index(context.args, unit, width)]


@device
def start_unit(context: Context, unit: Unit, given: tuple[int, int], running: tuple[int, int]) -> None:
    """Sets the running h and c, or their gradients. With a projection, the two differ in width."""
    args = context.args
    if unit.number < args.output_size:
        hidden = load_given_state(context, given[0], unit, args.output_size)
        values(context, running[0])[state_index(args, unit, args.output_size)] = hidden
    if unit.number < args.hidden_size and args.cell == LSTM:
        cell = load_given_state(context, given[1], unit, args.hidden_size)
        values(context, running[1])[state_index(args, unit, args.hidden_size)] = cell


@device
def load_inputs(context: Context, unit: Unit, row: int) -> Quad:
    """The input side of the gates, without its bias."""
    side = input_side(context.args, unit.layer)
    start = row * side.row_stride + unit.direction * side.direction_stride + unit.number
    return load_gates(context, side.address, start, context.args.gates)


@device
def store_step(context: Context, unit: Unit, row: int, step: Step) -> None:
    args = context.args
    if not args.projected and (args.reserve == 0 or unit.layer == args.layers - 1):
        values(context, args.y)[output_index(args, unit, row)] = step.hidden
    if args.reserve == 0:
        return
    reserve, plane = values(context, args.reserve), plane_size(args)
    gates = slot_index(args, unit, row, 0, gate_width(args))
    store_gates(context, args.reserve, gates, args.gates, step.pre_activations)
    store_gates(context, args.reserve, plane + gates, args.gates, step.gates)
    hidden = slot_index(args, unit, row, args.hidden_column, args.hidden_size)
    if args.cell == LSTM:
        cell = slot_index(args, unit, row, args.cell_column, args.hidden_size)
        reserve[cell], reserve[plane + cell] = step.cell, step.extra
        reserve[hidden], reserve[plane + hidden] = step.hidden, context.zero
    elif args.cell == GRU:
        reserve[hidden], reserve[plane + hidden] = step.hidden, step.extra


@device
def load_step(context: Context, unit: Unit, row: int) -> Step:
    """What the derivative needs of a step, which is all but its h."""
    args, zero = context.args, context.zero
    reserve, plane = values(context, args.reserve), plane_size(args)
    gates = slot_index(args, unit, row, 0, gate_width(args))
    cell = extra = zero
    if args.cell == LSTM:
        place = slot_index(args, unit, row, args.cell_column, args.hidden_size)
        cell, extra = reserve[place], reserve[plane + place]
    elif args.cell == GRU:
        extra = reserve[plane + slot_index(args, unit, row, args.hidden_column, args.hidden_size)]
    pre_activations = load_gates(context, args.reserve, gates, args.gates)
    return Step(
        pre_activations, load_gates(context, args.reserve, plane + gates, args.gates), cell, extra, zero
    )


@device
def load_previous_output(context: Context, unit: Unit, step: int) -> Real:
    args = context.args
    if step == 0:
        return load_given_state(context, args.hx, unit, args.output_size)
    place = slot_index(args, unit, row_of(context, unit, step - 1), output_column(args), args.output_size)
    return values(context, args.reserve)[place]


@device
def load_state(context: Context, unit: Unit, row: int) -> Real:
    """What the next step has as `previous`."""
    args = context.args
    if args.cell == RNN:
        return context.zero
    column = args.cell_column if args.cell == LSTM else args.hidden_column
    return values(context, args.reserve)[slot_index(args, unit, row, column, args.hidden_size)]


@device
def load_previous(context: Context, unit: Unit, step: int) -> Real:
    args = context.args
    if step == 0:
        return load_given_state(context, args.cx if args.cell == LSTM else args.hx, unit, args.hidden_size)
    return load_state(context, unit, row_of(context, unit, step - 1))


@device
def store_gradients(context: Context, unit: Unit, row: int, d_hidden: Real, gradients: StepGradients) -> None:
    args = context.args
    workspace = values(context, args.workspace)
    gates = slot_index(args, unit, row, 0, gate_width(args))
    store_gates(context, args.workspace, gates, args.gates, gradients.gates)
    hidden = slot_index(args, unit, row, args.hidden_column, args.hidden_size)
    if args.cell == LSTM:
        workspace[slot_index(args, unit, row, args.cell_column, args.hidden_size)] = gradients.cell
        workspace[hidden] = d_hidden
    elif args.cell == GRU:
        workspace[hidden] = d_hidden
        if args.linear_before_reset:
            values(context, args.reserve)[plane_size(args) + hidden] = gradients.recurrent[2]


@device
def has_recurrent_bias(context: Context, step: int) -> bool:
    return step > 0 or not context.args.omits_first_bias
