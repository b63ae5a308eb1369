"""The forward pass, which is inference when there is no reserve. hy and cy carry the running state."""

from rnnverify.cuda.kernels.cells import Step, add, step_forward
from rnnverify.cuda.kernels.dropout import draw_masks, drop_outputs
from rnnverify.cuda.kernels.halves import stored
from rnnverify.cuda.kernels.indexing import (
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
from rnnverify.cuda.kernels.phases import (
    Context,
    Sizes,
    elementwise,
    multiply,
    replaceable,
    shifted,
    transposed,
    values,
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
    args = context.args
    row, column = split(index, args.directions * gate_width(args))
    side = input_side(args, layer)
    value = values(context, args.x)[row * args.input_size + split(column, args.hidden_size)[1]]
    values(context, side.address)[row * side.row_stride + column] = value


@elementwise
def start_states(context: Context, index: int, layer: int, step: int) -> None:
    args = context.args
    unit = unit_at(args, index, layer, max(args.hidden_size, args.output_size))
    start_unit(context, unit, (args.hx, args.cx), (args.hy, args.cy))


@device
def _compute_step(context: Context, unit: Unit, step: int) -> Step:
    args = context.args
    inputs = add(
        load_inputs(context, unit, row_of(context, unit, step)), load_bias(context, unit, INPUT_BIAS)
    )
    recurrent = load_gates(context, args.products, step_index(args, unit, gate_width(args)), args.gates)
    if has_recurrent_bias(context, step):
        recurrent = add(recurrent, load_bias(context, unit, RECURRENT_BIAS))
    previous = values(context, args.cy if args.cell == LSTM else args.hy)[
        state_index(args, unit, args.hidden_size)
    ]
    return step_forward(args, load_cell(context, unit), inputs, recurrent, previous)


@elementwise
def reset_states(context: Context, index: int, layer: int, step: int) -> None:
    """r * h, for the GRU that resets before its product."""
    args = context.args
    unit = unit_at(args, index, layer, args.hidden_size)
    values(context, args.inner)[step_index(args, unit, args.hidden_size)] = _compute_step(
        context, unit, step
    ).extra


@elementwise
def advance_cells(context: Context, index: int, layer: int, step: int) -> None:
    args = context.args
    unit = unit_at(args, index, layer, args.hidden_size)
    result = _compute_step(context, unit, step)
    store_step(context, unit, row_of(context, unit, step), result)
    if args.cell == LSTM:
        values(context, args.cy)[state_index(args, unit, args.hidden_size)] = result.cell
    if args.projected:
        values(context, args.inner)[step_index(args, unit, args.hidden_size)] = result.hidden
    else:
        values(context, args.hy)[state_index(args, unit, args.hidden_size)] = result.hidden


@elementwise
def store_projections(context: Context, index: int, layer: int, step: int) -> None:
    args = context.args
    unit = unit_at(args, index, layer, args.output_size)
    row, state = row_of(context, unit, step), state_index(args, unit, args.output_size)
    projected = stored(values(context, args.hy)[state], args.storage)
    values(context, args.hy)[state] = values(context, args.y)[output_index(args, unit, row)] = projected
    if args.reserve:
        reserve, place = (
            values(context, args.reserve),
            slot_index(args, unit, row, args.output_column, args.output_size),
        )
        reserve[place], reserve[plane_size(args) + place] = projected, context.zero


@replaceable
def forward_time_loop(context: Context, layer: int) -> None:
    """One layer's time loop, in both directions at once."""
    args = context.args
    directions, units = args.directions, args.hidden_size
    start_states(context, args.batch * directions * max(units, args.output_size), layer, 0)
    states, weights = state_matrix(args, args.hy, layer), transposed(recurrent_matrix(context, layer))
    products, inner = step_matrix(args, args.products, gate_width(args)), step_matrix(args, args.inner, units)
    for step in range(args.longest):
        alive = alive_at(context, step)
        multiply(
            context,
            products,
            states,
            weights,
            Sizes(directions, alive, gate_width(args), args.output_size),
            False,
        )
        if not args.linear_before_reset:
            reset_states(context, alive * directions * units, layer, step)
            candidates, candidate_weights = (
                shifted(args, products, 0, 2 * units),
                shifted(args, weights, 0, 2 * units),
            )
            multiply(
                context, candidates, inner, candidate_weights, Sizes(directions, alive, units, units), False
            )
        advance_cells(context, alive * directions * units, layer, step)
        if args.projected:
            projection = transposed(weight_matrix(context, args.w, layer, PROJECTION))
            multiply(
                context, states, inner, projection, Sizes(directions, alive, args.output_size, units), False
            )
            store_projections(context, alive * output_width(args), layer, step)


@device
def forward(context: Context) -> None:
    args = context.args
    columns = args.directions * gate_width(args)
    if args.mask:
        draw_masks(context, args.streams, 0, 0)
    for layer in range(args.layers):
        if layer == 0 and args.skip_input:
            spread_input(context, args.rows * columns, layer, 0)
        else:
            weights = transposed(weight_matrix(context, args.w, layer, INPUT_MATRIX))
            sizes = Sizes(1, args.rows, columns, input_width(args, layer))
            multiply(context, input_side(args, layer), layer_input(args, layer), weights, sizes, False)
        forward_time_loop(context, layer)
        if args.mask and layer < args.layers - 1:
            drop_outputs(context, args.rows * output_width(args), layer, 0)
