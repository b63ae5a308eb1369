"""The gradients of the inputs and states. dhx and dcx carry the running gradients."""

from rnnverify.cuda.job import PEEPHOLES
from rnnverify.cuda.kernels.cells import Quad, add, step_backward
from rnnverify.cuda.kernels.dropout import drop_gradients
from rnnverify.cuda.kernels.phases import (
    Context,
    Matrix,
    Sizes,
    delegated,
    elementwise,
    multiply,
    shifted,
    values,
)
from rnnverify.cuda.kernels.places import (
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
    job = context.job
    unit = unit_at(job, index, layer, max(job.hidden_size, job.output_size))
    start_unit(context, unit, (job.dhy, job.dcy), (job.dhx, job.dcx))


@device
def _output_gradient(context: Context, unit: Unit, row: int) -> Real:
    """From the next step, and from the layer above."""
    job = context.job
    carried = values(context, job.dhx)[state_index(job, unit, job.output_size)]
    return carried + values(context, upstream_address(job, unit.layer))[output_index(job, unit, row)]


@elementwise
def total_projections(context: Context, index: int, layer: int, step: int) -> None:
    job = context.job
    unit = unit_at(job, index, layer, job.output_size)
    row = row_of(context, unit, step)
    total = _output_gradient(context, unit, row)
    values(context, job.dhx)[state_index(job, unit, job.output_size)] = total
    values(context, job.workspace)[slot_index(job, unit, row, job.output_column, job.output_size)] = total


@elementwise
def reverse_candidates(context: Context, index: int, layer: int, step: int) -> None:
    """The gradient of n alone, for the GRU that resets before its product: that of r depends on it."""
    job = context.job
    unit = unit_at(job, index, layer, job.hidden_size)
    row = row_of(context, unit, step)
    saved, d_hidden = load_step(context, unit, row), _output_gradient(context, unit, row)
    gradients = step_backward(job, load_cell(context, unit), saved, context.zero, d_hidden, context.zero)
    store_gates(context, job.products, step_index(job, unit, gate_width(job)), job.gates, gradients.recurrent)


@device
def _accumulate(context: Context, unit: Unit, step: int, first_sum: int, count: int, terms: Quad) -> None:
    job = context.job
    start = sums_index(job, unit) + first_sum * job.hidden_size
    so_far = load_gates(context, job.sequence_sums, start, count if step < unit.length - 1 else 0)
    store_gates(context, job.sequence_sums, start, count, add(so_far, terms))


@elementwise
def reverse_cells(context: Context, index: int, layer: int, step: int) -> None:
    job, zero = context.job, context.zero
    unit = unit_at(job, index, layer, job.hidden_size)
    row, state = row_of(context, unit, step), state_index(job, unit, job.hidden_size)
    inner = zero
    if job.projected or not job.linear_before_reset:
        inner = values(context, job.inner)[step_index(job, unit, job.hidden_size)]
    d_hidden = inner if job.projected else _output_gradient(context, unit, row)
    d_other = values(context, job.dcx)[state] if job.cell == LSTM else inner
    saved, previous = load_step(context, unit, row), load_previous(context, unit, step)
    gradients = step_backward(job, load_cell(context, unit), saved, previous, d_hidden, d_other)

    store_gradients(context, unit, row, d_hidden, gradients)
    store_gates(context, job.products, step_index(job, unit, gate_width(job)), job.gates, gradients.recurrent)
    values(context, job.dcx if job.cell == LSTM else job.dhx)[state] = gradients.previous
    if job.bias:
        _accumulate(context, unit, step, 0, job.gates, gradients.gates)
        recurrent = gradients.recurrent if has_recurrent_bias(context, step) else (zero, zero, zero, zero)
        _accumulate(context, unit, step, job.gates, job.gates, recurrent)
    if job.peepholes:
        d_i, d_f, d_o, _ = gradients.gates
        terms = (d_i * previous, d_f * previous, d_o * saved.cell, zero)
        _accumulate(context, unit, step, 2 * job.gates, PEEPHOLES, terms)


@delegated("recur")
def recur_backward(context: Context, layer: int) -> None:
    """One layer's time loop, in both directions at once."""
    job = context.job
    directions, units = job.directions, job.hidden_size
    start_gradients(context, job.batch * directions * max(units, job.output_size), layer, 0)
    carried, weights = state_matrix(job, job.dhx, layer), recurrent_matrix(context, layer)
    gates, inner = step_matrix(job, job.products, gate_width(job)), step_matrix(job, job.inner, units)
    gates_fed_by_state = gate_width(job) if job.linear_before_reset else 2 * units
    for step in range(job.longest - 1, -1, -1):
        alive = alive_at(context, step)
        if job.projected:
            total_projections(context, alive * output_width(job), layer, step)
            projection = weight_matrix(context, job.w, layer, PROJECTION)
            multiply(
                context, inner, carried, projection, Sizes(directions, alive, units, job.output_size), False
            )
        if not job.linear_before_reset:
            reverse_candidates(context, alive * directions * units, layer, step)
            candidates, candidate_weights = (
                shifted(job, gates, 0, 2 * units),
                shifted(job, weights, 2 * units, 0),
            )
            multiply(
                context, inner, candidates, candidate_weights, Sizes(directions, alive, units, units), False
            )
        reverse_cells(context, alive * directions * units, layer, step)
        sizes = Sizes(directions, alive, job.output_size, gates_fed_by_state)
        multiply(context, carried, gates, weights, sizes, job.cell == GRU)


@elementwise
def collect_input_gradients(context: Context, index: int, layer: int, step: int) -> None:
    """Skip input: x fed every gate of both directions."""
    job = context.job
    row, number = split(index, job.hidden_size)
    total = context.zero
    for gate in range(job.directions * job.gates):
        total += values(context, job.workspace)[row * job.row_width + gate * job.hidden_size + number]
    values(context, job.dx)[index] = total


@device
def backward_data(context: Context) -> None:
    job = context.job
    for layer in range(job.layers - 1, -1, -1):
        recur_backward(context, layer)
        width = input_width(job, layer)
        if layer == 0 and job.skip_input:
            collect_input_gradients(context, job.rows * width, layer, 0)
        else:
            below = Matrix(job.spare if layer > 0 else job.dx, width, 1, 0)
            gates = slot_matrix(job, job.workspace, layer, 0, gate_width(job))
            sizes = Sizes(1, job.rows, width, job.directions * gate_width(job))
            multiply(context, below, gates, weight_matrix(context, job.w, layer, INPUT_MATRIX), sizes, False)
        if job.mask and layer > 0:
            drop_gradients(context, job.rows * width, layer - 1, 0)
