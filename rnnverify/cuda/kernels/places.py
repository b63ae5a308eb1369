"""Index arithmetic: where a job keeps its matrices, and where a unit's values lie in them.

Time loops count `step` from each sequence's own start, which in reverse is its last row. The sequences alive
at a step are then the same in both directions: the first so many ranks.
"""

from typing import NamedTuple

from rnnverify.cuda.job import PEEPHOLES
from rnnverify.cuda.kernels.phases import Context, Matrix, delegated, integers
from rnnverify.cuda.kernels.primitives import Record, device, split
from rnnverify.layouts.descriptor import INPUT_MATRIX, PROJECTION, RECURRENT_MATRIX
from rnnverify.layouts.weights import KINDS

_KIND_COUNT = len(KINDS)


class Unit(NamedTuple):
    """One number of one sequence's state."""

    layer: int
    direction: int
    rank: int
    length: int
    number: int


@device
def length_at(job: Record, rank: int) -> int:
    return integers(job.sequences)[rank]


@device
def unit_at(job: Record, index: int, layer: int, width: int) -> Unit:
    """Counts through (rank, direction, unit), so that the living sequences come first."""
    lane, number = split(index, width)
    rank, direction = split(lane, job.directions)
    return Unit(layer, direction, rank, length_at(job, rank), number)


@delegated("step_start")
def step_start(context: Context, time: int) -> int:
    return integers(context.job.sequences)[2 * context.job.batch + time]


@device
def first_row(context: Context, time: int) -> int:
    # While every sequence lives, arithmetic spares the time loop a load.
    return time * context.job.batch if time <= context.job.shortest else step_start(context, time)


@device
def alive_at(context: Context, step: int) -> int:
    return first_row(context, step + 1) - first_row(context, step)


@device
def step_of_row(context: Context, row: int) -> int:
    """The last step whose first row is not past this one."""
    job = context.job
    if row < job.shortest * job.batch:
        return split(row, job.batch)[0]
    low, high = job.shortest, job.longest
    while high - low > 1:
        middle = (low + high) >> 1
        if step_start(context, middle) <= row:
            low = middle
        else:
            high = middle
    return low


@device
def row_of(context: Context, unit: Unit, step: int) -> int:
    in_reverse = context.job.reverse | unit.direction
    return first_row(context, unit.length - 1 - step if in_reverse else step) + unit.rank


@device
def gate_width(job: Record) -> int:
    """The gates of one direction."""
    return job.gates * job.hidden_size


@device
def output_width(job: Record) -> int:
    return job.directions * job.output_size


@device
def input_width(job: Record, layer: int) -> int:
    return output_width(job) if layer > 0 else job.input_size


@device
def plane_size(job: Record) -> int:
    return job.layers * job.rows * job.row_width


@device
def state_index(job: Record, unit: Unit, width: int) -> int:
    return ((unit.layer * job.directions + unit.direction) * job.batch + unit.rank) * width + unit.number


@device
def step_index(job: Record, unit: Unit, width: int) -> int:
    """In `products` or `inner`."""
    return (unit.direction * job.batch + unit.rank) * width + unit.number


@device
def output_index(job: Record, unit: Unit, row: int) -> int:
    """In rows shaped like y."""
    return row * output_width(job) + (unit.direction * job.output_size + unit.number)


@device
def slot_index(job: Record, unit: Unit, row: int, column: int, width: int) -> int:
    """In a plane, for the slot that starts at `column` and gives each direction `width` columns."""
    return (
        row * job.row_width
        + (unit.layer * job.rows * job.row_width + unit.direction * width + unit.number)
        + column
    )


@device
def sum_count(job: Record) -> int:
    """The gradients in `sequence_sums` for each unit: input biases, recurrent biases, peepholes."""
    return 2 * job.gates + PEEPHOLES * job.peepholes


@device
def sums_index(job: Record, unit: Unit) -> int:
    lane = (unit.layer * job.batch + unit.rank) * job.directions + unit.direction
    return lane * sum_count(job) * job.hidden_size + unit.number


@delegated("weight_offset")
def weight_offset(context: Context, layer: int, direction: int, kind: int) -> int:
    job = context.job
    return integers(job.weight_offsets)[(layer * job.directions + direction) * _KIND_COUNT + kind]


@device
def weight_matrix(context: Context, vector: int, layer: int, kind: int) -> Matrix:
    """In w or dw. The input matrices of both directions also read as one tall matrix."""
    job = context.job
    rows, columns = gate_width(job), job.output_size
    if kind == INPUT_MATRIX:
        columns = input_width(job, layer)
    elif kind == PROJECTION:
        rows, columns = job.output_size, job.hidden_size
    return Matrix(vector + weight_offset(context, layer, 0, kind) * job.itemsize, columns, 1, rows * columns)


@device
def recurrent_matrix(context: Context, layer: int) -> Matrix:
    return weight_matrix(context, context.job.w, layer, RECURRENT_MATRIX)


@device
def slot_matrix(job: Record, buffer: int, layer: int, column: int, width: int) -> Matrix:
    """A layer's rows of the reserve or the workspace. Plane 1 starts at column `plane_size`."""
    start = layer * job.rows * job.row_width + column
    return Matrix(buffer + start * job.itemsize, job.row_width, 1, width)


@device
def input_side(job: Record, layer: int) -> Matrix:
    """Where the products with the input matrix wait for their step."""
    if job.reserve:
        return slot_matrix(job, job.reserve, layer, 0, gate_width(job))
    return Matrix(job.spare, job.directions * gate_width(job), 1, gate_width(job))


@device
def output_matrix(job: Record, address: int) -> Matrix:
    return Matrix(address, output_width(job), 1, job.output_size)


@device
def dropout_start(job: Record, layer: int) -> int:
    """Of a layer, in the mask and in the dropped activations."""
    return layer * job.rows * output_width(job)


@device
def dropped_address(job: Record, layer: int) -> int:
    return job.reserve + (2 * plane_size(job) + dropout_start(job, layer)) * job.itemsize


@device
def output_column(job: Record) -> int:
    return job.output_plane * plane_size(job) + job.output_column


@device
def layer_output(job: Record, layer: int) -> Matrix:
    """Inference has each layer overwrite y, once the layer's input side is computed."""
    if job.reserve:
        return slot_matrix(job, job.reserve, layer, output_column(job), job.output_size)
    return output_matrix(job, job.y)


@device
def layer_input(job: Record, layer: int) -> Matrix:
    if layer == 0:
        return Matrix(job.x, job.input_size, 1, 0)
    return output_matrix(job, dropped_address(job, layer - 1)) if job.mask else layer_output(job, layer - 1)


@device
def step_matrix(job: Record, address: int, width: int) -> Matrix:
    """A row for each sequence."""
    return Matrix(address, width, 1, job.batch * width)


@device
def state_matrix(job: Record, states: int, layer: int) -> Matrix:
    """A layer's part of hy or dhx."""
    start = layer * job.batch * output_width(job)
    return step_matrix(job, states + start * job.itemsize, job.output_size)


@device
def upstream_address(job: Record, layer: int) -> int:
    """Of the gradient of a layer's output."""
    return job.dy if layer == job.layers - 1 else job.spare
