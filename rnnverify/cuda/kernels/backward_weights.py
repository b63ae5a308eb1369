"""The gradient of the weights. Every sum has a fixed order, so results repeat bit for bit."""

from rnnverify.cuda.kernels.phases import Context, Sizes, elementwise, multiply, shifted, transposed, values
from rnnverify.cuda.kernels.places import (
    Unit,
    alive_at,
    first_row,
    gate_width,
    input_width,
    layer_input,
    length_at,
    output_index,
    output_matrix,
    output_width,
    plane_size,
    row_of,
    slot_index,
    slot_matrix,
    step_of_row,
    sum_count,
    sums_index,
    weight_matrix,
    weight_offset,
)
from rnnverify.cuda.kernels.primitives import device, split
from rnnverify.cuda.kernels.units import load_previous_output
from rnnverify.layouts.descriptor import (
    GRU,
    INPUT_BIAS,
    INPUT_MATRIX,
    PEEPHOLE,
    PROJECTION,
    RECURRENT_BIAS,
    RECURRENT_MATRIX,
)


@elementwise
def gather_recurrent_side(context: Context, index: int, layer: int, _: int) -> None:
    """Puts the h that fed each row in `spare`, and a GRU's recurrent gradient of n in the workspace."""
    job = context.job
    lane, number = split(index, job.output_size)
    place, direction = split(lane, job.directions)
    step = step_of_row(context, place)
    rank = place - first_row(context, step)
    unit = Unit(layer, direction, rank, length_at(job, rank), number)
    row = row_of(context, unit, step)
    values(context, job.spare)[output_index(job, unit, row)] = load_previous_output(context, unit, step)
    if job.cell == GRU and job.linear_before_reset:
        term = slot_index(job, unit, row, plane_size(job) + job.hidden_column, job.hidden_size)
        candidate = slot_index(job, unit, row, 2 * job.hidden_size, gate_width(job))
        values(context, job.workspace)[candidate] = values(context, job.reserve)[term]


@elementwise
def sum_sequences(context: Context, index: int, _: int, step: int) -> None:
    """The gradients of all layers' biases and peepholes."""
    job = context.job
    line, number = split(index, job.hidden_size)
    lane, which = split(line, sum_count(job))
    layer, direction = split(lane, job.directions)
    side, gate = split(which, job.gates)
    if side < 2 and not job.bias:
        return
    total = context.zero
    for rank in range(alive_at(context, 0) if job.rows else 0):
        place = sums_index(job, Unit(layer, direction, rank, 0, number)) + which * job.hidden_size
        total += values(context, job.sequence_sums)[place]
    kind = INPUT_BIAS if side == 0 else RECURRENT_BIAS if side == 1 else PEEPHOLE
    values(context, job.dw)[
        weight_offset(context, layer, direction, kind) + gate * job.hidden_size + number
    ] = total


@device
def backward_weights(context: Context) -> None:
    job = context.job
    directions, units = job.directions, job.hidden_size
    for layer in range(job.layers):
        gates = transposed(slot_matrix(job, job.workspace, layer, 0, gate_width(job)))
        if layer > 0 or not job.skip_input:
            out = weight_matrix(context, job.dw, layer, INPUT_MATRIX)
            sizes = Sizes(1, directions * gate_width(job), input_width(job, layer), job.rows)
            multiply(context, out, gates, layer_input(job, layer), sizes, False)

        gather_recurrent_side(context, job.rows * output_width(job), layer, 0)
        out = weight_matrix(context, job.dw, layer, RECURRENT_MATRIX)
        gates_fed_by_state = gate_width(job) if job.linear_before_reset else 2 * units
        sizes = Sizes(directions, gates_fed_by_state, job.output_size, job.rows)
        multiply(context, out, gates, output_matrix(job, job.spare), sizes, False)
        if not job.linear_before_reset:
            terms = slot_matrix(job, job.reserve, layer, plane_size(job) + job.hidden_column, units)
            out, candidates = shifted(job, out, 2 * units, 0), shifted(job, gates, 2 * units, 0)
            multiply(context, out, candidates, terms, Sizes(directions, units, units, job.rows), False)

        if job.projected:
            out = weight_matrix(context, job.dw, layer, PROJECTION)
            projected = transposed(slot_matrix(job, job.workspace, layer, job.output_column, job.output_size))
            hidden = slot_matrix(job, job.reserve, layer, job.hidden_column, units)
            multiply(
                context, out, projected, hidden, Sizes(directions, job.output_size, units, job.rows), False
            )
    if job.bias or job.peepholes:
        sum_sequences(context, job.layers * directions * sum_count(job) * units, 0, 0)
