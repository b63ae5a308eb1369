"""The gradient of the weights, from the reserve and the workspace."""

from typing import NamedTuple

from rnnverify.cpu.blas import gemm
from rnnverify.cpu.cells import lstm
from rnnverify.cpu.intrinsics import Array, borrowed, routine
from rnnverify.cpu.lane import Lane, add, assign, clear, columns, gather_previous, lane_of, span, step_rows
from rnnverify.cpu.rounding import computed
from rnnverify.layouts import descriptor as codes


@routine
def _gather_all_previous(
    in_reverse: bool, step_starts: Array, plane: Array, column: int, initial: Array, scratch: Array
) -> Array:
    rows, width = len(plane), initial.shape[1]
    previous = scratch[: rows * width].reshape(rows, width)
    for turn in range(len(step_starts) - 1):
        start, count, previous_start, continuing = step_rows(in_reverse, step_starts, turn)
        gather_previous(previous[start : start + count], plane, column, initial, previous_start, continuing)
    return previous


@routine
def _sum_rows(lane: Lane, step_starts: Array, grad: Array, omits_first: bool, bias: Array) -> None:
    clear(bias)
    for turn in range(len(step_starts) - 1):
        start, count, _, continuing = step_rows(lane.in_reverse, step_starts, turn)
        for row in range(start, start + (continuing if omits_first else count)):
            add(bias, span(grad[row], lane.gate_column, bias.size))


@routine
def _recurrent_matrix(lane: Lane, act: Array, grad: Array, previous_h: Array) -> None:
    units = lane.units
    width = (lane.net.gates if lane.net.linear_before_reset else 2) * units
    gemm(
        columns(grad, lane.gate_column, width), True, previous_h, False, lane.recurrent_matrix[:width], False
    )
    if not lane.net.linear_before_reset:
        d_candidates, terms = (
            columns(grad, lane.gate_column + width, units),
            columns(act, lane.hidden_column, units),
        )
        gemm(d_candidates, True, terms, False, lane.recurrent_matrix[width:], False)


class Arrays(NamedTuple):
    offsets: Array
    step_starts: Array
    x: Array
    hx: Array
    cx: Array
    planes: Array
    dropped: Array
    workspace: Array
    dw: Array
    scratch: Array


def run(nets: Array, roundings: Array, omits_first_bias: bool, given: tuple[Array, ...]) -> None:
    arrays = Arrays(*borrowed(given))
    net, rounding = nets[0], roundings[0]
    units = net.hidden_size
    for layer in range(net.layers):
        if layer == 0:
            inputs = columns(arrays.x, 0, net.input_size)
        elif len(arrays.dropped):
            inputs = columns(arrays.dropped[layer - 1], 0, net.directions * net.output_size)
        else:
            inputs = columns(
                arrays.planes[net.output_plane, layer - 1],
                net.output_column,
                net.directions * net.output_size,
            )
        pre, act, grad, outputs = (
            arrays.planes[0, layer],
            arrays.planes[1, layer],
            arrays.workspace[layer],
            arrays.planes[net.output_plane, layer],
        )
        for direction in range(net.directions):
            lane, index = (
                lane_of(net, rounding, arrays.dw, arrays.offsets, layer, direction),
                layer * net.directions + direction,
            )
            if lane.input_matrix.size:
                gemm(
                    columns(grad, lane.gate_column, net.gates * units),
                    True,
                    inputs,
                    False,
                    lane.input_matrix,
                    False,
                )
            _sum_rows(lane, arrays.step_starts, grad, False, lane.input_bias)

            if net.cell == codes.GRU and net.linear_before_reset:
                # As in MIOpen, n's gradient gives way to that of its recurrent term.
                for row in range(len(grad)):
                    assign(
                        grad[row][lane.gate_column + 2 * units :], span(act[row], lane.hidden_column, units)
                    )
            previous = _gather_all_previous(
                lane.in_reverse,
                arrays.step_starts,
                outputs,
                lane.output_column,
                arrays.hx[index],
                arrays.scratch,
            )
            _recurrent_matrix(lane, act, grad, previous)
            _sum_rows(lane, arrays.step_starts, grad, omits_first_bias, lane.recurrent_bias)

            if net.peepholes:
                previous = _gather_all_previous(
                    lane.in_reverse,
                    arrays.step_starts,
                    pre,
                    lane.cell_column,
                    arrays.cx[index],
                    arrays.scratch,
                )
                clear(lane.peepholes.ravel())
                lstm.peephole_gradient(lane, pre, grad, previous)
            if net.projected:
                d_outputs = columns(grad, lane.output_column, net.output_size)
                gemm(d_outputs, True, columns(pre, lane.hidden_column, units), False, lane.projection, False)
    computed(rounding, arrays.dw)
