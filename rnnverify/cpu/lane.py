"""A lane is one direction of one layer: its weights, its columns in a row, and its order of steps."""

from typing import NamedTuple

from rnnverify.cpu.intrinsics import Array, Record, expanded, inlined, routine
from rnnverify.layouts import descriptor as codes


class Lane(NamedTuple):
    """The arrays are views of w (or of dw), and are empty where the network has no such part."""

    net: Record
    rounding: Record
    direction: int
    in_reverse: bool
    units: int
    gate_column: int
    cell_column: int
    hidden_column: int
    output_column: int
    functions: int  # Add a role to get an index for `activate`.
    input_matrix: Array
    recurrent_matrix: Array
    input_bias: Array
    recurrent_bias: Array
    peepholes: Array
    projection: Array


@routine
def _matrix(w: Array, offset: int, rows: int, columns: int) -> Array:
    rows = 0 if offset == codes.ABSENT else rows
    return w[offset : offset + rows * columns].reshape(rows, columns)


@inlined
def _vector(w: Array, offset: int, size: int) -> Array:
    return w[offset : offset + (0 if offset == codes.ABSENT else size)]


@expanded
def lane_of(net: Record, rounding: Record, w: Array, offsets: Array, layer: int, direction: int) -> Lane:
    at, units = offsets[layer, direction], net.hidden_size
    gate_rows = net.gates * units
    input_size = net.directions * net.output_size if layer else net.input_size
    return Lane(
        net,
        rounding,
        direction,
        direction == 1 or net.reverse == 1,
        units,
        direction * gate_rows,
        net.cell_column + direction * units,
        net.hidden_column + direction * units,
        net.output_column + direction * net.output_size,
        direction * codes.MAX_ROLES,
        _matrix(w, at[codes.INPUT_MATRIX], gate_rows, input_size),
        _matrix(w, at[codes.RECURRENT_MATRIX], gate_rows, net.output_size),
        _vector(w, at[codes.INPUT_BIAS], gate_rows),
        _vector(w, at[codes.RECURRENT_BIAS], gate_rows),
        _matrix(w, at[codes.PEEPHOLE], 3 * net.peepholes, units),
        _matrix(w, at[codes.PROJECTION], net.output_size, units),
    )


@inlined
def span(row: Array, column: int, width: int) -> Array:
    return row[column : column + width]


@inlined
def columns(rows: Array, column: int, width: int) -> Array:
    return rows[:, column : column + width]


@routine
def step_rows(in_reverse: bool, step_starts: Array, turn: int) -> tuple[int, int, int, int]:
    """For a lane's `turn`-th step: its first row and row count, then the previous step's first row and
    how many sequences continue from there. The rest start here."""
    steps = len(step_starts) - 1
    step = steps - 1 - turn if in_reverse else turn
    start, count = step_starts[step], step_starts[step + 1] - step_starts[step]
    if turn == 0:
        return start, count, 0, 0
    before = step + 1 if in_reverse else step - 1
    return start, count, step_starts[before], min(count, step_starts[before + 1] - step_starts[before])


@routine
def add(target: Array, source: Array) -> None:
    for j in range(source.size):
        target[j] += source[j]


@routine
def assign(target: Array, source: Array) -> None:
    for j in range(source.size):
        target[j] = source[j]


@routine
def clear(target: Array) -> None:
    for j in range(target.size):
        target[j] = 0


@routine
def multiply(target: Array, left: Array, right: Array) -> None:
    for j in range(target.size):
        target[j] = left[j] * right[j]


@routine
def add_product(target: Array, left: Array, right: Array) -> None:
    for j in range(target.size):
        target[j] += left[j] * right[j]


@routine
def gather_previous(
    target: Array, plane: Array, column: int, initial: Array, previous_start: int, continuing: int
) -> None:
    """The state that each sequence of a step started from."""
    for b in range(len(target)):
        source = span(plane[previous_start + b], column, target.shape[1]) if b < continuing else initial[b]
        assign(target[b], source)


@routine
def start_states(net: Record, states: Array, initial: Array, step_starts: Array) -> None:
    """Set a lane's running states. Sequences of length 0 keep what they get here."""
    alive = step_starts[1] if len(step_starts) > 1 else 0
    for b in range(len(states)):
        if b >= alive and net.zeroes_empty_states:
            clear(states[b])
        else:
            assign(states[b], initial[b])
