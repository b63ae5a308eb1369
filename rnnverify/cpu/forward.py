"""The forward pass: one loop over layers and dropout, one over time."""

from typing import NamedTuple

from rnnverify.cpu.blas import gemm
from rnnverify.cpu.cells import gru, lstm, rnn
from rnnverify.cpu.dropout import drop
from rnnverify.cpu.intrinsics import Array, borrowed, expanded, routine
from rnnverify.cpu.lane import Lane, add, assign, clear, columns, lane_of, span, start_states, step_rows
from rnnverify.cpu.rounding import as_operand, carried, computed, computed_rows
from rnnverify.layouts import descriptor as codes


@routine
def _input_side(lane: Lane, inputs: Array, pre: Array, scratch: Array) -> None:
    """a = W @ x + b_in, for these rows."""
    width = lane.net.gates * lane.units
    if lane.input_matrix.size:
        operand = as_operand(lane.rounding, inputs, inputs, scratch)
        gemm(operand, False, lane.input_matrix, True, columns(pre, lane.gate_column, width), False)
    for row in range(len(pre)):
        totals = span(pre[row], lane.gate_column, width)
        if not lane.input_matrix.size:
            for gate in range(lane.net.gates):
                assign(totals[gate * lane.units :], inputs[row])
        add(totals, lane.input_bias)
        computed(lane.rounding, totals)


@routine
def _recurrent_side(lane: Lane, h: Array, biased: int, recurrent: Array) -> None:
    """q = R @ h + b_rec, with the bias in the first `biased` rows only."""
    # Where the product alone carries the state, a twin rounds it first, and can lose a small bias at each
    # step.
    bias_comes_last = lane.net.gates == 1 and lane.rounding.rounds and lane.rounding.every_result
    for b in range(len(h)):
        if b < biased and lane.net.bias and not bias_comes_last:
            assign(recurrent[b], lane.recurrent_bias)
        else:
            clear(recurrent[b])
    width = (lane.net.gates if lane.net.linear_before_reset else 2) * lane.units
    gemm(h, False, lane.recurrent_matrix[:width], True, columns(recurrent, 0, width), True)
    computed_rows(lane.rounding, recurrent)
    for b in range(biased if bias_comes_last else 0):
        add(recurrent[b], lane.recurrent_bias)
        computed(lane.rounding, recurrent[b])


@expanded
def _run_lane(
    lane: Lane, step_starts: Array, omits_first_bias: bool, inputs: Array, outputs: Array,
    pre: Array, act: Array, recurrent: Array, h: Array, c: Array, scratch: Array,
) -> None:  # fmt: skip
    """`pre` and `act` hold a window of the rows: all of them in training, some steps' worth in inference."""
    net, rows = lane.net, len(inputs)
    window_start = window_end = 0
    for turn in range(len(step_starts) - 1):
        start, count, _, continuing = step_rows(lane.in_reverse, step_starts, turn)
        if start < window_start or start + count > window_end:
            window_start = max(start + count - len(pre), 0) if lane.in_reverse else start
            window_end = min(window_start + len(pre), rows)
            _input_side(lane, inputs[window_start:window_end], pre[: window_end - window_start], scratch)
        first = start - window_start
        step_pre, step_act, state = pre[first : first + count], act[first : first + count], h[:count]
        products = recurrent[:count]
        operand = as_operand(lane.rounding, state, h, scratch)
        _recurrent_side(lane, operand, continuing if omits_first_bias else count, products)
        if net.cell == codes.LSTM:
            lstm.forward(lane, step_pre, step_act, products, state, c)
        elif net.cell == codes.GRU:
            gru.forward(lane, step_pre, step_act, products, state)
        else:
            rnn.forward(lane, step_pre, step_act, products, state)
        for b in range(count):
            assign(outputs[start + b][lane.direction * net.output_size :], state[b])


class Arrays(NamedTuple):
    offsets: Array
    step_starts: Array
    x: Array
    w: Array
    hx: Array
    cx: Array
    y: Array
    hy: Array
    cy: Array
    planes: Array
    dropped: Array
    mask: Array
    spare: Array
    recurrent: Array
    scratch: Array


def run(
    nets: Array, roundings: Array, training: bool, omits_first_bias: bool, given: tuple[Array, ...]
) -> None:
    arrays = Arrays(*borrowed(given))
    net, rounding = nets[0], roundings[0]
    inputs = arrays.x
    for layer in range(net.layers):
        # Layers write to y and a spare in turn, ending on y.
        outputs = arrays.spare if (net.layers - layer) % 2 == 0 else arrays.y
        pre, act = arrays.planes[0, layer if training else 0], arrays.planes[1, layer if training else 0]
        for direction in range(net.directions):
            lane, index = (
                lane_of(net, rounding, arrays.w, arrays.offsets, layer, direction),
                layer * net.directions + direction,
            )
            start_states(net, arrays.hy[index], arrays.hx[index], arrays.step_starts)
            start_states(net, arrays.cy[index], arrays.cx[index], arrays.step_starts)
            _run_lane(
                lane,
                arrays.step_starts,
                omits_first_bias,
                inputs,
                outputs,
                pre,
                act,
                arrays.recurrent,
                arrays.hy[index],
                arrays.cy[index],
                arrays.scratch,
            )
        inputs = outputs
        if layer < len(arrays.dropped):
            inputs = arrays.dropped[layer]
            assign(inputs.ravel(), outputs.ravel())
            drop(net, arrays.mask[layer].ravel(), inputs.ravel())
            carried(rounding, inputs.ravel())
