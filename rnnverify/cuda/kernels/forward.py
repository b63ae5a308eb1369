"""The forward pass, which is inference when the job has no reserve. hy and cy carry the running state."""

from rnnverify.cuda.kernels.cells import Step, add, step_forward
from rnnverify.cuda.kernels.dropout import draw_masks, drop_outputs
from rnnverify.cuda.kernels.halves import stored
from rnnverify.cuda.kernels.phases import (
    Context,
    Sizes,
    delegated,
    elementwise,
    multiply,
    shifted,
    transposed,
    values,
)
from rnnverify.cuda.kernels.places import (
    Unit,
    alive_at,
    gate_width,
    input_side,
    input_width,
    layer_input,
    output_index,
    output_width,
    plane_size,
    recurrent_matrix,
    row_of,
    slot_index,
    state_index,
    state_matrix,
    step_index,
    step_matrix,
    unit_at,
    weight_matrix,
)
from rnnverify.cuda.kernels.primitives import device, split
from rnnverify.cuda.kernels.units import (
    has_recurrent_bias,
    load_bias,
    load_cell,
    load_gates,
    load_inputs,
    start_unit,
    store_step,
)
from rnnverify.layouts.descriptor import INPUT_BIAS, INPUT_MATRIX, LSTM, PROJECTION, RECURRENT_BIAS


@elementwise
def spread_input(context: Context, index: int, layer: int, step: int) -> None:
    """Skip input: x itself is the input side of every gate."""
    job = context.job
    row, column = split(index, job.directions * gate_width(job))
    side = input_side(job, layer)
    value = values(context, job.x)[row * job.input_size + split(column, job.hidden_size)[1]]
    values(context, side.address)[row * side.row_stride + column] = value


@elementwise
def start_states(context: Context, index: int, layer: int, step: int) -> None:
    job = context.job
    unit = unit_at(job, index, layer, max(job.hidden_size, job.output_size))
    start_unit(context, unit, (job.hx, job.cx), (job.hy, job.cy))


@device
def _compute_step(context: Context, unit: Unit, step: int) -> Step:
    job = context.job
    inputs = add(
        load_inputs(context, unit, row_of(context, unit, step)), load_bias(context, unit, INPUT_BIAS)
    )
    recurrent = load_gates(context, job.products, step_index(job, unit, gate_width(job)), job.gates)
    if has_recurrent_bias(context, step):
        recurrent = add(recurrent, load_bias(context, unit, RECURRENT_BIAS))
    previous = values(context, job.cy if job.cell == LSTM else job.hy)[
        state_index(job, unit, job.hidden_size)
    ]
    return step_forward(job, load_cell(context, unit), inputs, recurrent, previous)


@elementwise
def reset_states(context: Context, index: int, layer: int, step: int) -> None:
    """r * h, for the GRU that resets before its product."""
    job = context.job
    unit = unit_at(job, index, layer, job.hidden_size)
    values(context, job.inner)[step_index(job, unit, job.hidden_size)] = _compute_step(
        context, unit, step
    ).extra


@elementwise
def advance_cells(context: Context, index: int, layer: int, step: int) -> None:
    job = context.job
    unit = unit_at(job, index, layer, job.hidden_size)
    result = _compute_step(context, unit, step)
    store_step(context, unit, row_of(context, unit, step), result)
    if job.cell == LSTM:
        values(context, job.cy)[state_index(job, unit, job.hidden_size)] = result.cell
    if job.projected:
        values(context, job.inner)[step_index(job, unit, job.hidden_size)] = result.hidden
    else:
        values(context, job.hy)[state_index(job, unit, job.hidden_size)] = result.hidden


@elementwise
def store_projections(context: Context, index: int, layer: int, step: int) -> None:
    job = context.job
    unit = unit_at(job, index, layer, job.output_size)
    row, state = row_of(context, unit, step), state_index(job, unit, job.output_size)
    projected = stored(values(context, job.hy)[state], job.storage)
    values(context, job.hy)[state] = values(context, job.y)[output_index(job, unit, row)] = projected
    if job.reserve:
        reserve, place = (
            values(context, job.reserve),
            slot_index(job, unit, row, job.output_column, job.output_size),
        )
        reserve[place], reserve[plane_size(job) + place] = projected, context.zero


@delegated("recur")
def recur_forward(context: Context, layer: int) -> None:
    """One layer's time loop, in both directions at once."""
    job = context.job
    directions, units = job.directions, job.hidden_size
    start_states(context, job.batch * directions * max(units, job.output_size), layer, 0)
    states, weights = state_matrix(job, job.hy, layer), transposed(recurrent_matrix(context, layer))
    products, inner = step_matrix(job, job.products, gate_width(job)), step_matrix(job, job.inner, units)
    for step in range(job.longest):
        alive = alive_at(context, step)
        multiply(
            context,
            products,
            states,
            weights,
            Sizes(directions, alive, gate_width(job), job.output_size),
            False,
        )
        if not job.linear_before_reset:
            reset_states(context, alive * directions * units, layer, step)
            candidates, candidate_weights = (
                shifted(job, products, 0, 2 * units),
                shifted(job, weights, 0, 2 * units),
            )
            multiply(
                context, candidates, inner, candidate_weights, Sizes(directions, alive, units, units), False
            )
        advance_cells(context, alive * directions * units, layer, step)
        if job.projected:
            projection = transposed(weight_matrix(context, job.w, layer, PROJECTION))
            multiply(
                context, states, inner, projection, Sizes(directions, alive, job.output_size, units), False
            )
            store_projections(context, alive * output_width(job), layer, step)


@device
def forward(context: Context) -> None:
    job = context.job
    columns = job.directions * gate_width(job)
    if job.mask:
        draw_masks(context, job.streams, 0, 0)
    for layer in range(job.layers):
        if layer == 0 and job.skip_input:
            spread_input(context, job.rows * columns, layer, 0)
        else:
            weights = transposed(weight_matrix(context, job.w, layer, INPUT_MATRIX))
            sizes = Sizes(1, job.rows, columns, input_width(job, layer))
            multiply(context, input_side(job, layer), layer_input(job, layer), weights, sizes, False)
        recur_forward(context, layer)
        if job.mask and layer < job.layers - 1:
            drop_outputs(context, job.rows * output_width(job), layer, 0)
