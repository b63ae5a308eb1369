"""The gradients of the input and the initial states."""

from typing import NamedTuple

from rnnverify.cpu.blas import gemm
from rnnverify.cpu.cells import gru, lstm, rnn
from rnnverify.cpu.dropout import drop
from rnnverify.cpu.intrinsics import Array, borrowed, expanded, routine
from rnnverify.cpu.lane import (
    Lane,
    add,
    clear,
    columns,
    gather_previous,
    lane_of,
    span,
    start_states,
    step_rows,
)
from rnnverify.cpu.rounding import OUTPUT, computed_rows
from rnnverify.layouts import descriptor as codes


@expanded
def _run_lane(
    lane: Lane, step_starts: Array, d_outputs: Array, pre: Array, act: Array, grad: Array,
    initial: Array, previous: Array, dh: Array, dc: Array,
) -> None:  # fmt: skip
    """`initial` and `previous` are the state that the derivative needs: an LSTM's c, a GRU's h."""
    net = lane.net
    state_column = lane.cell_column if net.cell == codes.LSTM else lane.hidden_column
    for turn in range(len(step_starts) - 2, -1, -1):
        start, count, previous_start, continuing = step_rows(lane.in_reverse, step_starts, turn)
        end, d_state = start + count, dh[:count]
        for b in range(count):
            add(d_state[b], span(d_outputs[start + b], lane.direction * net.output_size, net.output_size))
        computed_rows(lane.rounding, d_state)
        if net.cell != codes.RNN:
            gather_previous(previous[:count], pre, state_column, initial, previous_start, continuing)
        if net.cell == codes.LSTM:
            lstm.backward(lane, pre[start:end], act[start:end], grad[start:end], previous, d_state, dc)
        elif net.cell == codes.GRU:
            gru.backward(lane, pre[start:end], act[start:end], grad[start:end], previous, d_state)
        else:
            rnn.backward(lane, pre[start:end], act[start:end], grad[start:end], d_state)
        computed_rows(lane.rounding, d_state, OUTPUT)


@routine
def _add_input_gradient(lane: Lane, grad: Array, d_inputs: Array) -> None:
    width = lane.net.gates * lane.units
    if lane.input_matrix.size:
        gemm(columns(grad, lane.gate_column, width), False, lane.input_matrix, False, d_inputs, True)
    else:
        for row in range(len(grad)):
            for gate in range(lane.net.gates):
                add(d_inputs[row], span(grad[row], lane.gate_column + gate * lane.units, lane.units))
    computed_rows(lane.rounding, d_inputs)


class Arrays(NamedTuple):
    offsets: Array
    step_starts: Array
    w: Array
    initial: Array  # The initial state that the derivative needs: an LSTM's c, or else h.
    planes: Array
    mask: Array
    dy: Array
    dhy: Array
    dcy: Array
    dx: Array
    dhx: Array
    dcx: Array
    workspace: Array
    spares: Array  # For the gradients between layers, in turn.
    previous: Array  # For one step's rows of the state that `initial` starts.


def run(nets: Array, roundings: Array, given: tuple[Array, ...]) -> None:
    arrays = Arrays(*borrowed(given))
    net, rounding = nets[0], roundings[0]
    d_outputs = arrays.dy
    for layer in range(net.layers - 1, -1, -1):
        d_inputs = arrays.spares[(layer - 1) % 2] if layer else arrays.dx
        clear(d_inputs.ravel())
        pre, act, grad = arrays.planes[0, layer], arrays.planes[1, layer], arrays.workspace[layer]
        for direction in range(net.directions):
            lane, index = (
                lane_of(net, rounding, arrays.w, arrays.offsets, layer, direction),
                layer * net.directions + direction,
            )
            start_states(net, arrays.dhx[index], arrays.dhy[index], arrays.step_starts)
            start_states(net, arrays.dcx[index], arrays.dcy[index], arrays.step_starts)
            _run_lane(
                lane,
                arrays.step_starts,
                d_outputs,
                pre,
                act,
                grad,
                arrays.initial[index],
                arrays.previous,
                arrays.dhx[index],
                arrays.dcx[index],
            )
            _add_input_gradient(lane, grad, d_inputs)
        if layer and len(arrays.mask):
            drop(net, arrays.mask[layer - 1].ravel(), d_inputs.ravel())
        d_outputs = d_inputs
