"""The gradient of the weights. Every sum has a fixed order, so results repeat bit for bit."""

from rnnverify.cuda.kernels.indexing import (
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
from rnnverify.cuda.kernels.phases import Context, Sizes, elementwise, multiply, shifted, transposed, values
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
    args = context.args
    lane, number = split(index, args.output_size)
    place, direction = split(lane, args.directions)
    step = step_of_row(context, place)
    rank = place - first_row(context, step)
    unit = Unit(layer, direction, rank, length_at(args, rank), number)
    row = row_of(context, unit, step)
    values(context, args.spare)[output_index(args, unit, row)] = load_previous_output(context, unit, step)
    if args.cell == GRU and args.linear_before_reset:
        term = slot_index(args, unit, row, plane_size(args) + args.hidden_column, args.hidden_size)
        candidate = slot_index(args, unit, row, 2 * args.hidden_size, gate_width(args))
        values(context, args.workspace)[candidate] = values(context, args.reserve)[term]


@elementwise
def sum_sequences(context: Context, index: int, _: int, step: int) -> None:
    """The gradients of all layers' biases and peepholes."""
    args = context.args
    line, number = split(index, args.hidden_size)
    lane, which = split(line, sum_count(args))
    layer, direction = split(lane, args.directions)
    side, gate = split(which, args.gates)
    if side < 2 and not args.bias:
        return
    total = context.zero
    for rank in range(alive_at(context, 0) if args.rows else 0):
        place = sums_index(args, Unit(layer, direction, rank, 0, number)) + which * args.hidden_size
        total += values(context, args.sequence_sums)[place]
    kind = INPUT_BIAS if side == 0 else RECURRENT_BIAS if side == 1 else PEEPHOLE
    values(context, args.dw)[
        weight_offset(context, layer, direction, kind) + gate * args.hidden_size + number
    ] = total


@device
def backward_weights(context: Context) -> None:
    args = context.args
    directions, units = args.directions, args.hidden_size
    for layer in range(args.layers):
        gates = transposed(slot_matrix(args, args.workspace, layer, 0, gate_width(args)))
        if layer > 0 or not args.skip_input:
            out = weight_matrix(context, args.dw, layer, INPUT_MATRIX)
            sizes = Sizes(1, directions * gate_width(args), input_width(args, layer), args.rows)
            multiply(context, out, gates, layer_input(args, layer), sizes, False)

        gather_recurrent_side(context, args.rows * output_width(args), layer, 0)
        out = weight_matrix(context, args.dw, layer, RECURRENT_MATRIX)
        gates_fed_by_state = gate_width(args) if args.linear_before_reset else 2 * units
        sizes = Sizes(directions, gates_fed_by_state, args.output_size, args.rows)
        multiply(context, out, gates, output_matrix(args, args.spare), sizes, False)
        if not args.linear_before_reset:
            terms = slot_matrix(args, args.reserve, layer, plane_size(args) + args.hidden_column, units)
            out, candidates = shifted(args, out, 2 * units, 0), shifted(args, gates, 2 * units, 0)
            multiply(context, out, candidates, terms, Sizes(directions, units, units, args.rows), False)

        if args.projected:
            out = weight_matrix(context, args.dw, layer, PROJECTION)
            projected = transposed(
                slot_matrix(args, args.workspace, layer, args.output_column, args.output_size)
            )
            hidden = slot_matrix(args, args.reserve, layer, args.hidden_column, units)
            multiply(
                context, out, projected, hidden, Sizes(directions, args.output_size, units, args.rows), False
            )
    if args.bias or args.peepholes:
        sum_sequences(context, args.layers * directions * sum_count(args) * units, 0, 0)
