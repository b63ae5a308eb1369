"""The gradients of the inputs and states. dhx and dcx carry the running gradients."""

from rnnverify.cuda.kernels.arguments import PEEPHOLES
from rnnverify.cuda.kernels.cells import Quad, add, step_backward
from rnnverify.cuda.kernels.dropout import drop_gradients
from rnnverify.cuda.kernels.indexing import (
    Unit,
    alive_at,
    gate_width,
    input_width,
    output_index,
    output_width,
    recurrent_matrix,
    row_of,
    slot_index,
    slot_matrix,
    state_index,
    state_matrix,
    step_index,
    step_matrix,
    sums_index,
    unit_at,
    upstream_address,
    weight_matrix,
)
from rnnverify.cuda.kernels.phases import (
    Context,
    Matrix,
    Sizes,
    elementwise,
    multiply,
    replaceable,
    shifted,
    values,
)
from rnnverify.cuda.kernels.primitives import Real, device, split
from rnnverify.cuda.kernels.units import (
    has_recurrent_bias,
    load_cell,
    load_gates,
    load_previous,
    load_step,
    start_unit,
    store_gates,
    store_gradients,
)
from rnnverify.layouts.descriptor import GRU, INPUT_MATRIX, LSTM, PROJECTION


@elementwise
def start_gradients(context: Context, index: int, layer: int, step: int) -> None:
    args = context.args
    unit = unit_at(args, index, layer, max(args.hidden_size, args.output_size))
    start_unit(context, unit, (args.dhy, args.dcy), (args.dhx, args.dcx))


@device
def _output_gradient(context: Context, unit: Unit, row: int) -> Real:
    """From the next step, and from the layer above."""
    args = context.args
    carried = values(context, args.dhx)[state_index(args, unit, args.output_size)]
    return carried + values(context, upstream_address(args, unit.layer))[output_index(args, unit, row)]


@elementwise
def total_projections(context: Context, index: int, layer: int, step: int) -> None:
    args = context.args
    unit = unit_at(args, index, layer, args.output_size)
    row = row_of(context, unit, step)
    total = _output_gradient(context, unit, row)
    values(context, args.dhx)[state_index(args, unit, args.output_size)] = total
    values(context, args.workspace)[slot_index(args, unit, row, args.output_column, args.output_size)] = total


@elementwise
def reverse_candidates(context: Context, index: int, layer: int, step: int) -> None:
    """The gradient of n alone, for the GRU that resets before its product: that of r depends on it."""
    args = context.args
    unit = unit_at(args, index, layer, args.hidden_size)
    row = row_of(context, unit, step)
    saved, d_hidden = load_step(context, unit, row), _output_gradient(context, unit, row)
    gradients = step_backward(args, load_cell(context, unit), saved, context.zero, d_hidden, context.zero)
    store_gates(
        context, args.products, step_index(args, unit, gate_width(args)), args.gates, gradients.recurrent
    )


@device
def _accumulate(context: Context, unit: Unit, step: int, first_sum: int, count: int, terms: Quad) -> None:
    args = context.args
    start = sums_index(args, unit) + first_sum * args.hidden_size
    so_far = load_gates(context, args.sequence_sums, start, count if step < unit.length - 1 else 0)
    store_gates(context, args.sequence_sums, start, count, add(so_far, terms))


@elementwise
def reverse_cells(context: Context, index: int, layer: int, step: int) -> None:
    args, zero = context.args, context.zero
    unit = unit_at(args, index, layer, args.hidden_size)
    row, state = row_of(context, unit, step), state_index(args, unit, args.hidden_size)
    inner = zero
    if args.projected or not args.linear_before_reset:
        inner = values(context, args.inner)[step_index(args, unit, args.hidden_size)]
    d_hidden = inner if args.projected else _output_gradient(context, unit, row)
    d_other = values(context, args.dcx)[state] if args.cell == LSTM else inner
    saved, previous = load_step(context, unit, row), load_previous(context, unit, step)
    gradients = step_backward(args, load_cell(context, unit), saved, previous, d_hidden, d_other)

    store_gradients(context, unit, row, d_hidden, gradients)
    store_gates(
        context, args.products, step_index(args, unit, gate_width(args)), args.gates, gradients.recurrent
    )
    values(context, args.dcx if args.cell == LSTM else args.dhx)[state] = gradients.previous
    if args.bias:
        _accumulate(context, unit, step, 0, args.gates, gradients.gates)
        recurrent = gradients.recurrent if has_recurrent_bias(context, step) else (zero, zero, zero, zero)
        _accumulate(context, unit, step, args.gates, args.gates, recurrent)
    if args.peepholes:
        d_i, d_f, d_o, _ = gradients.gates
        terms = (d_i * previous, d_f * previous, d_o * saved.cell, zero)
        _accumulate(context, unit, step, 2 * args.gates, PEEPHOLES, terms)


@replaceable
def backward_time_loop(context: Context, layer: int) -> None:
    """One layer's time loop, in both directions at once."""
    args = context.args
    directions, units = args.directions, args.hidden_size
    start_gradients(context, args.batch * directions * max(units, args.output_size), layer, 0)
    carried, weights = state_matrix(args, args.dhx, layer), recurrent_matrix(context, layer)
    gates, inner = step_matrix(args, args.products, gate_width(args)), step_matrix(args, args.inner, units)
    gates_fed_by_state = gate_width(args) if args.linear_before_reset else 2 * units
    for step in range(args.longest - 1, -1, -1):
        alive = alive_at(context, step)
        if args.projected:
            total_projections(context, alive * output_width(args), layer, step)
            projection = weight_matrix(context, args.w, layer, PROJECTION)
            multiply(
                context, inner, carried, projection, Sizes(directions, alive, units, args.output_size), False
            )
        if not args.linear_before_reset:
            reverse_candidates(context, alive * directions * units, layer, step)
            candidates, candidate_weights = (
                shifted(args, gates, 0, 2 * units),
                shifted(args, weights, 2 * units, 0),
            )
            multiply(
                context, inner, candidates, candidate_weights, Sizes(directions, alive, units, units), False
            )
        reverse_cells(context, alive * directions * units, layer, step)
        sizes = Sizes(directions, alive, args.output_size, gates_fed_by_state)
        multiply(context, carried, gates, weights, sizes, args.cell == GRU)


@elementwise
def collect_input_gradients(context: Context, index: int, layer: int, step: int) -> None:
    """Skip input: x fed every gate of both directions."""
    args = context.args
    row, number = split(index, args.hidden_size)
    total = context.zero
    for gate in range(args.directions * args.gates):
        total += values(context, args.workspace)[row * args.row_width + gate * args.hidden_size + number]
    values(context, args.dx)[index] = total


@device
def backward_data(context: Context) -> None:
    args = context.args
    for layer in range(args.layers - 1, -1, -1):
        backward_time_loop(context, layer)
        width = input_width(args, layer)
        if layer == 0 and args.skip_input:
            collect_input_gradients(context, args.rows * width, layer, 0)
        else:
            below = Matrix(args.spare if layer > 0 else args.dx, width, 1, 0)
            gates = slot_matrix(args, args.workspace, layer, 0, gate_width(args))
            sizes = Sizes(1, args.rows, width, args.directions * gate_width(args))
            multiply(context, below, gates, weight_matrix(context, args.w, layer, INPUT_MATRIX), sizes, False)
        if args.mask and layer > 0:
            drop_gradients(context, args.rows * width, layer - 1, 0)
