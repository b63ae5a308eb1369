"""Loading and storing one unit's values. Every kernel reaches the reserve and workspace through these."""

from rnnverify.cuda.job import PEEPHOLES
from rnnverify.cuda.kernels.activations import Activation
from rnnverify.cuda.kernels.cells import Cell, Quad, Step, StepGradients
from rnnverify.cuda.kernels.phases import Context, values
from rnnverify.cuda.kernels.places import (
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
from rnnverify.cuda.kernels.primitives import Real, convert, descriptor_at, device
from rnnverify.layouts.descriptor import CANDIDATE, CELL_OUTPUT, GATE, GRU, LSTM, MAX_ROLES, PEEPHOLE, RNN


@device
def load_gates(context: Context, address: int, start: int, count: int) -> Quad:
    """`count` values that lie a gate apart."""
    array, apart, zero = values(context, address), context.job.hidden_size, context.zero
    return (
        array[start] if count > 0 else zero,
        array[start + apart] if count > 1 else zero,
        array[start + 2 * apart] if count > 2 else zero,
        array[start + 3 * apart] if count > 3 else zero,
    )


@device
def store_gates(context: Context, address: int, start: int, count: int, gates: Quad) -> None:
    array, apart = values(context, address), context.job.hidden_size
    array[start] = gates[0]
    if count > 1:
        array[start + apart] = gates[1]
        array[start + 2 * apart] = gates[2]
    if count > 3:
        array[start + 3 * apart] = gates[3]


@device
def load_bias(context: Context, unit: Unit, kind: int) -> Quad:
    job = context.job
    start = weight_offset(context, unit.layer, unit.direction, kind) + unit.number
    return load_gates(context, job.w, start, job.gates * job.bias)


@device
def _load_activation(context: Context, direction: int, role: int) -> Activation:
    table, entry, zero = descriptor_at(context.job.descriptor), direction * MAX_ROLES + role, context.zero
    alpha, beta = convert(table.alpha[entry], zero), convert(table.beta[entry], zero)
    return Activation(table.activation[entry], alpha, beta, convert(table.clip[entry], zero))


@device
def load_cell(context: Context, unit: Unit) -> Cell:
    start = weight_offset(context, unit.layer, unit.direction, PEEPHOLE) + unit.number
    return Cell(
        _load_activation(context, unit.direction, GATE),
        _load_activation(context, unit.direction, CANDIDATE),
        _load_activation(context, unit.direction, CELL_OUTPUT),
        load_gates(context, context.job.w, start, PEEPHOLES * context.job.peepholes),
        context.zero,
    )


@device
def load_given_state(context: Context, states: int, unit: Unit, width: int) -> Real:
    """From hx, cx, dhy or dcy. For an empty sequence, this is also the result."""
    if states == 0 or (unit.length == 0 and context.job.zeroes_empty_states):
        return context.zero
    return values(context, states)[state_index(context.job, unit, width)]


@device
def start_unit(context: Context, unit: Unit, given: tuple[int, int], running: tuple[int, int]) -> None:
    """Sets the running h and c, or their gradients. With a projection, the two differ in width."""
    job = context.job
    if unit.number < job.output_size:
        hidden = load_given_state(context, given[0], unit, job.output_size)
        values(context, running[0])[state_index(job, unit, job.output_size)] = hidden
    if unit.number < job.hidden_size and job.cell == LSTM:
        cell = load_given_state(context, given[1], unit, job.hidden_size)
        values(context, running[1])[state_index(job, unit, job.hidden_size)] = cell


@device
def load_inputs(context: Context, unit: Unit, row: int) -> Quad:
    """The input side of the gates, without its bias."""
    side = input_side(context.job, unit.layer)
    start = row * side.row_stride + unit.direction * side.direction_stride + unit.number
    return load_gates(context, side.address, start, context.job.gates)


@device
def store_step(context: Context, unit: Unit, row: int, step: Step) -> None:
    job = context.job
    if not job.projected and (job.reserve == 0 or unit.layer == job.layers - 1):
        values(context, job.y)[output_index(job, unit, row)] = step.hidden
    if job.reserve == 0:
        return
    reserve, plane = values(context, job.reserve), plane_size(job)
    gates = slot_index(job, unit, row, 0, gate_width(job))
    store_gates(context, job.reserve, gates, job.gates, step.pre_activations)
    store_gates(context, job.reserve, plane + gates, job.gates, step.gates)
    hidden = slot_index(job, unit, row, job.hidden_column, job.hidden_size)
    if job.cell == LSTM:
        cell = slot_index(job, unit, row, job.cell_column, job.hidden_size)
        reserve[cell], reserve[plane + cell] = step.cell, step.extra
        reserve[hidden], reserve[plane + hidden] = step.hidden, context.zero
    elif job.cell == GRU:
        reserve[hidden], reserve[plane + hidden] = step.hidden, step.extra


@device
def load_step(context: Context, unit: Unit, row: int) -> Step:
    """What the derivative needs of a step, which is all but its h."""
    job, zero = context.job, context.zero
    reserve, plane = values(context, job.reserve), plane_size(job)
    gates = slot_index(job, unit, row, 0, gate_width(job))
    cell = extra = zero
    if job.cell == LSTM:
        place = slot_index(job, unit, row, job.cell_column, job.hidden_size)
        cell, extra = reserve[place], reserve[plane + place]
    elif job.cell == GRU:
        extra = reserve[plane + slot_index(job, unit, row, job.hidden_column, job.hidden_size)]
    pre_activations = load_gates(context, job.reserve, gates, job.gates)
    return Step(
        pre_activations, load_gates(context, job.reserve, plane + gates, job.gates), cell, extra, zero
    )


@device
def load_previous_output(context: Context, unit: Unit, step: int) -> Real:
    job = context.job
    if step == 0:
        return load_given_state(context, job.hx, unit, job.output_size)
    place = slot_index(job, unit, row_of(context, unit, step - 1), output_column(job), job.output_size)
    return values(context, job.reserve)[place]


@device
def load_state(context: Context, unit: Unit, row: int) -> Real:
    """What the next step has as `previous`."""
    job = context.job
    if job.cell == RNN:
        return context.zero
    column = job.cell_column if job.cell == LSTM else job.hidden_column
    return values(context, job.reserve)[slot_index(job, unit, row, column, job.hidden_size)]


@device
def load_previous(context: Context, unit: Unit, step: int) -> Real:
    job = context.job
    if step == 0:
        return load_given_state(context, job.cx if job.cell == LSTM else job.hx, unit, job.hidden_size)
    return load_state(context, unit, row_of(context, unit, step - 1))


@device
def store_gradients(context: Context, unit: Unit, row: int, d_hidden: Real, gradients: StepGradients) -> None:
    job = context.job
    workspace = values(context, job.workspace)
    gates = slot_index(job, unit, row, 0, gate_width(job))
    store_gates(context, job.workspace, gates, job.gates, gradients.gates)
    hidden = slot_index(job, unit, row, job.hidden_column, job.hidden_size)
    if job.cell == LSTM:
        workspace[slot_index(job, unit, row, job.cell_column, job.hidden_size)] = gradients.cell
        workspace[hidden] = d_hidden
    elif job.cell == GRU:
        workspace[hidden] = d_hidden
        if job.linear_before_reset:
            values(context, job.reserve)[plane_size(job) + hidden] = gradients.recurrent[2]


@device
def has_recurrent_bias(context: Context, step: int) -> bool:
    return step > 0 or not context.job.omits_first_bias
