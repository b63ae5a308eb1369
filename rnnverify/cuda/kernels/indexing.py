"""Index arithmetic: where the matrices are, and where a unit's values lie in them.

Time loops count `step` from each sequence's own start, which in reverse is its last row. The sequences alive
at a step are then the same in both directions: the first so many ranks.
"""

from typing import NamedTuple

from rnnverify.cuda.kernels.arguments import PEEPHOLES
from rnnverify.cuda.kernels.phases import Context, Matrix, integers, replaceable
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
def length_at(args: Record, rank: int) -> int:
    return integers(args.sequences)[rank]


@device
def unit_at(args: Record, index: int, layer: int, width: int) -> Unit:
    """Counts through (rank, direction, unit), so that the living sequences come first."""
    lane, number = split(index, width)
    rank, direction = split(lane, args.directions)
    return Unit(layer, direction, rank, length_at(args, rank), number)


@replaceable
def step_start(context: Context, time: int) -> int:
    return integers(context.args.sequences)[2 * context.args.batch + time]


@device
def first_row(context: Context, time: int) -> int:
    # While every sequence lives, arithmetic spares the time loop a load.
    return time * context.args.batch if time <= context.args.shortest else step_start(context, time)


@device
def alive_at(context: Context, step: int) -> int:
    return first_row(context, step + 1) - first_row(context, step)


@device
def step_of_row(context: Context, row: int) -> int:
    """The last step whose first row is not past this one."""
    args = context.args
    if row < args.shortest * args.batch:
        return split(row, args.batch)[0]
    low, high = args.shortest, args.longest
    while high - low > 1:
        middle = (low + high) >> 1
        if step_start(context, middle) <= row:
            low = middle
        else:
            high = middle
    return low


@device
def row_of(context: Context, unit: Unit, step: int) -> int:
    in_reverse = context.args.reverse | unit.direction
    return first_row(context, unit.length - 1 - step if in_reverse else step) + unit.rank


@device
def gate_width(args: Record) -> int:
    """The gates of one direction."""
    return args.gates * args.hidden_size


@device
def output_width(args: Record) -> int:
    return args.directions * args.output_size


@device
def input_width(args: Record, layer: int) -> int:
    return output_width(args) if layer > 0 else args.input_size


@device
def plane_size(args: Record) -> int:
    return args.layers * args.rows * args.row_width


@device
def state_index(args: Record, unit: Unit, width: int) -> int:
    return ((unit.layer * args.directions + unit.direction) * args.batch + unit.rank) * width + unit.number


@device
def step_index(args: Record, unit: Unit, width: int) -> int:
    """In `products` or `inner`."""
    return (unit.direction * args.batch + unit.rank) * width + unit.number


@device
def output_index(args: Record, unit: Unit, row: int) -> int:
    """In rows shaped like y."""
    return row * output_width(args) + (unit.direction * args.output_size + unit.number)


@device
def slot_index(args: Record, unit: Unit, row: int, column: int, width: int) -> int:
    """In a plane, for the slot that starts at `column` and gives each direction `width` columns."""
    return (
        row * args.row_width
        + (unit.layer * args.rows * args.row_width + unit.direction * width + unit.number)
        + column
    )


@device
def sum_count(args: Record) -> int:
    """The gradients in `sequence_sums` for each unit: input biases, recurrent biases, peepholes."""
    return 2 * args.gates + PEEPHOLES * args.peepholes


@device
def sums_index(args: Record, unit: Unit) -> int:
    lane = (unit.layer * args.batch + unit.rank) * args.directions + unit.direction
    return lane * sum_count(args) * args.hidden_size + unit.number


@replaceable
def weight_offset(context: Context, layer: int, direction: int, kind: int) -> int:
    args = context.args
    return integers(args.weight_offsets)[(layer * args.directions + direction) * _KIND_COUNT + kind]


@device
def weight_matrix(context: Context, vector: int, layer: int, kind: int) -> Matrix:
    """In w or dw. The input matrices of both directions also read as one tall matrix."""
    args = context.args
    rows, columns = gate_width(args), args.output_size
    if kind == INPUT_MATRIX:
        columns = input_width(args, layer)
    elif kind == PROJECTION:
        rows, columns = args.output_size, args.hidden_size
    return Matrix(vector + weight_offset(context, layer, 0, kind) * args.itemsize, columns, 1, rows * columns)


@device
def recurrent_matrix(context: Context, layer: int) -> Matrix:
    return weight_matrix(context, context.args.w, layer, RECURRENT_MATRIX)


@device
def slot_matrix(args: Record, buffer: int, layer: int, column: int, width: int) -> Matrix:
    """A layer's rows of the reserve or the workspace. Plane 1 starts at column `plane_size`."""
    start = layer * args.rows * args.row_width + column
    return Matrix(buffer + start * args.itemsize, args.row_width, 1, width)


@device
def input_side(args: Record, layer: int) -> Matrix:
    """Where the products with the input matrix wait for their step."""
    if args.reserve:
        return slot_matrix(args, args.reserve, layer, 0, gate_width(args))
    return Matrix(args.spare, args.directions * gate_width(args), 1, gate_width(args))


@device
def output_matrix(args: Record, address: int) -> Matrix:
    return Matrix(address, output_width(args), 1, args.output_size)


@device
def dropout_start(args: Record, layer: int) -> int:
    """Of a layer, in the mask and in the dropped activations."""
    return layer * args.rows * output_width(args)


@device
def dropped_address(args: Record, layer: int) -> int:
    return args.reserve + (2 * plane_size(args) + dropout_start(args, layer)) * args.itemsize


@device
def output_column(args: Record) -> int:
    return args.output_plane * plane_size(args) + args.output_column


@device
def layer_output(args: Record, layer: int) -> Matrix:
    """Inference has each layer overwrite y, once the layer's input side is computed."""
    if args.reserve:
        return slot_matrix(args, args.reserve, layer, output_column(args), args.output_size)
    return output_matrix(args, args.y)


@device
def layer_input(args: Record, layer: int) -> Matrix:
    if layer == 0:
        return Matrix(args.x, args.input_size, 1, 0)
    return (
        output_matrix(args, dropped_address(args, layer - 1)) if args.mask else layer_output(args, layer - 1)
    )


@device
def step_matrix(args: Record, address: int, width: int) -> Matrix:
    """A row for each sequence."""
    return Matrix(address, width, 1, args.batch * width)


@device
def state_matrix(args: Record, states: int, layer: int) -> Matrix:
    """A layer's part of hy or dhx."""
    start = layer * args.batch * output_width(args)
    return step_matrix(args, states + start * args.itemsize, args.output_size)


@device
def upstream_address(args: Record, layer: int) -> int:
    """Of the gradient of a layer's output."""
    return args.dy if layer == args.layers - 1 else args.spare
