"""z, r = f(a + q);  n = g(a + r * q), or g(a + R @ (r * h) + b_rec);  h = (1 - z) * n + z * h"""

from rnnverify.cells.description import CANDIDATE, GATE
from rnnverify.cpu.activations import activate, differentiate
from rnnverify.cpu.blas import gemm
from rnnverify.cpu.intrinsics import Array, inlined, routine
from rnnverify.cpu.lane import Lane, add, add_product, assign, columns, multiply, span
from rnnverify.cpu.rounding import STATE, carried, computed


@inlined
def _split(row: Array, lane: Lane) -> tuple[Array, Array, Array]:
    column, units = lane.gate_column, lane.units
    return span(row, column, units), span(row, column + units, units), span(row, column + 2 * units, units)


@routine
def forward(lane: Lane, pre: Array, act: Array, recurrent: Array, h: Array) -> None:
    """Without linear_before_reset, n's part of `recurrent` arrives holding only the bias."""
    net, rounding, units = lane.net, lane.rounding, lane.units
    for b in range(len(h)):
        totals, gates = span(pre[b], lane.gate_column, 2 * units), span(act[b], lane.gate_column, 2 * units)
        add(totals, recurrent[b][: 2 * units])
        computed(rounding, totals)
        activate(net, lane.functions + GATE, rounding, totals, gates)
        term = span(act[b], lane.hidden_column, units)
        if net.linear_before_reset:
            assign(term, recurrent[b][2 * units :])
        else:
            multiply(term, gates[units:], h[b])
            computed(rounding, term)

    if not net.linear_before_reset:
        terms, recurrent_n = columns(act, lane.hidden_column, units), columns(recurrent, 2 * units, units)
        gemm(terms, False, lane.recurrent_matrix[2 * units :], True, recurrent_n, True)

    for b in range(len(h)):
        update, reset, candidate = _split(act[b], lane)
        total_n, hidden, state = _split(pre[b], lane)[2], span(pre[b], lane.hidden_column, units), h[b]
        if net.linear_before_reset:
            add_product(total_n, reset, recurrent[b][2 * units :])
        else:
            computed(rounding, recurrent[b][2 * units :])
            add(total_n, recurrent[b][2 * units :])
        computed(rounding, total_n)
        activate(net, lane.functions + CANDIDATE, rounding, total_n, candidate)
        if rounding.every_result:  # A twin takes the form that loses more, h + (1 - z) * (n - h).
            for j in range(units):
                hidden[j] = (1 - update[j]) * (candidate[j] - state[j])
            computed(rounding, hidden)
            add(hidden, state)
            if rounding.rounds:  # The other form rounds z * h, near z = 1 the same way at each step.
                kept = recurrent[b][:units]
                multiply(kept, update, state)
                computed(rounding, kept, False, STATE)
                for j in range(units):
                    hidden[j] += kept[j] - update[j] * state[j]
        else:
            for j in range(units):
                hidden[j] = (1 - update[j]) * candidate[j] + update[j] * state[j]
        carried(rounding, hidden)
        assign(state, hidden)


@routine
def backward(lane: Lane, pre: Array, act: Array, grad: Array, previous_h: Array, dh: Array) -> None:
    net, rounding, units = lane.net, lane.rounding, lane.units
    matrix_n = lane.recurrent_matrix[2 * units :]
    for b in range(len(dh)):
        update, _, candidate = _split(act[b], lane)
        d_update, _, d_candidate = _split(grad[b], lane)
        d_hidden, state = span(grad[b], lane.hidden_column, units), previous_h[b]
        assign(d_hidden, dh[b])
        for j in range(units):
            d_update[j] = d_hidden[j] * (state[j] - candidate[j])
        for j in range(units):
            d_candidate[j] = d_hidden[j] * (1 - update[j])
        differentiate(
            net, lane.functions + CANDIDATE, rounding, _split(pre[b], lane)[2], candidate, d_candidate
        )
        multiply(dh[b], d_hidden, update)

    if not net.linear_before_reset:  # The gradient of r * h waits in r's columns.
        d_candidates = columns(grad, lane.gate_column + 2 * units, units)
        gemm(d_candidates, False, matrix_n, False, columns(grad, lane.gate_column + units, units), False)

    for b in range(len(dh)):
        reset, term = _split(act[b], lane)[1], span(act[b], lane.hidden_column, units)
        _, d_reset, d_candidate = _split(grad[b], lane)
        if net.linear_before_reset:
            multiply(d_reset, d_candidate, term)
            multiply(term, d_candidate, reset)  # MIOpen keeps the gradient of q_n where q_n was.
            computed(rounding, term)
        else:
            add_product(dh[b], d_reset, reset)
            multiply(d_reset, d_reset, previous_h[b])
        totals, gates = span(pre[b], lane.gate_column, 2 * units), span(act[b], lane.gate_column, 2 * units)
        differentiate(
            net, lane.functions + GATE, rounding, totals, gates, span(grad[b], lane.gate_column, 2 * units)
        )
        computed(rounding, dh[b])

    gemm(
        columns(grad, lane.gate_column, 2 * units), False, lane.recurrent_matrix[: 2 * units], False, dh, True
    )
    if net.linear_before_reset:
        gemm(columns(act, lane.hidden_column, units), False, matrix_n, False, dh, True)
