"""i, f, o = f(a + q + peephole * c);  g = g(a + q);  c = i * g + f * c;  h = projection @ (o * h(c))"""

from rnnverify.cells.description import CANDIDATE, CELL_OUTPUT, GATE
from rnnverify.cpu.activations import activate, differentiate
from rnnverify.cpu.blas import gemm
from rnnverify.cpu.intrinsics import Array, inlined, routine
from rnnverify.cpu.lane import Lane, add, add_product, assign, clear, columns, multiply, span
from rnnverify.cpu.rounding import STATE, carried, computed


@inlined
def _split(gates: Array, units: int) -> tuple[Array, Array, Array, Array]:
    return gates[:units], gates[units : 2 * units], gates[2 * units : 3 * units], gates[3 * units :]


@routine
def forward(lane: Lane, pre: Array, act: Array, recurrent: Array, h: Array, c: Array) -> None:
    net, rounding, units = lane.net, lane.rounding, lane.units
    # With peepholes, o has to wait for the new c.
    early = (2 if net.peepholes else 3) * units
    for b in range(len(h)):
        totals, gates = span(pre[b], lane.gate_column, 4 * units), span(act[b], lane.gate_column, 4 * units)
        total_i, total_f, total_o, total_g = _split(totals, units)
        admit, forget, emit, candidate = _split(gates, units)
        cell, activated_cell = span(pre[b], lane.cell_column, units), span(act[b], lane.cell_column, units)
        hidden, state = span(pre[b], lane.hidden_column, units), c[b]

        add(totals, recurrent[b])
        if net.peepholes:
            add_product(total_i, lane.peepholes[0], state)
            add_product(total_f, lane.peepholes[1], state)
        computed(rounding, totals)
        activate(net, lane.functions + GATE, rounding, totals[:early], gates[:early])
        activate(net, lane.functions + CANDIDATE, rounding, total_g, candidate)
        if net.input_forget:
            for j in range(units):
                forget[j] = 1 - admit[j]
            computed(rounding, forget)

        multiply(cell, forget, state)
        if rounding.rounds and rounding.every_result:  # Near f = 1 this loses the same way at each step.
            computed(rounding, cell, False, STATE)
        add_product(cell, admit, candidate)
        for j in range(units if rounding.cell_bound else 0):
            cell[j] = min(max(cell[j], -rounding.cell_bound), rounding.cell_bound)
        carried(rounding, cell, STATE)
        assign(state, cell)

        if net.peepholes:
            add_product(total_o, lane.peepholes[2], cell)
            computed(rounding, total_o)
            activate(net, lane.functions + GATE, rounding, total_o, emit)
        activate(net, lane.functions + CELL_OUTPUT, rounding, cell, activated_cell)
        multiply(hidden, emit, activated_cell)
        clear(span(act[b], lane.hidden_column, units))
        if net.projected:
            computed(rounding, hidden)
            clear(span(act[b], lane.output_column, net.output_size))

    if net.projected:
        outputs = columns(pre, lane.output_column, net.output_size)
        gemm(columns(pre, lane.hidden_column, units), False, lane.projection, True, outputs, False)
    for b in range(len(h)):
        output = span(pre[b], lane.output_column, net.output_size)
        carried(rounding, output)
        assign(h[b], output)


@routine
def backward(
    lane: Lane, pre: Array, act: Array, grad: Array, previous_c: Array, dh: Array, dc: Array
) -> None:
    net, rounding, units = lane.net, lane.rounding, lane.units
    for b in range(len(dh)):
        assign(span(grad[b], lane.output_column, net.output_size), dh[b])
    if net.projected:
        gemm(dh, False, lane.projection, False, columns(grad, lane.hidden_column, units), False)

    for b in range(len(dh)):
        totals, gates = span(pre[b], lane.gate_column, 4 * units), span(act[b], lane.gate_column, 4 * units)
        d_gates = span(grad[b], lane.gate_column, 4 * units)
        _, _, total_o, total_g = _split(totals, units)
        admit, forget, emit, candidate = _split(gates, units)
        d_admit, d_forget, d_emit, d_candidate = _split(d_gates, units)
        cell, activated_cell = span(pre[b], lane.cell_column, units), span(act[b], lane.cell_column, units)
        d_cell, d_hidden = span(grad[b], lane.cell_column, units), span(grad[b], lane.hidden_column, units)
        d_state = dc[b]

        if net.projected:
            computed(rounding, d_hidden)
        multiply(d_emit, d_hidden, activated_cell)
        differentiate(net, lane.functions + GATE, rounding, total_o, emit, d_emit)
        multiply(d_cell, d_hidden, emit)
        differentiate(net, lane.functions + CELL_OUTPUT, rounding, cell, activated_cell, d_cell)
        add(d_cell, d_state)
        if net.peepholes:
            add_product(d_cell, lane.peepholes[2], d_emit)
        computed(rounding, d_cell)

        multiply(d_admit, d_cell, candidate)
        multiply(d_forget, d_cell, previous_c[b])
        multiply(d_candidate, d_cell, admit)
        if net.input_forget:
            for j in range(units):
                d_admit[j] -= d_forget[j]
            clear(d_forget)
        both = (1 if net.input_forget else 2) * units
        differentiate(net, lane.functions + GATE, rounding, totals[:both], gates[:both], d_gates[:both])
        differentiate(net, lane.functions + CANDIDATE, rounding, total_g, candidate, d_candidate)

        multiply(d_state, d_cell, forget)
        if net.peepholes:
            add_product(d_state, lane.peepholes[0], d_admit)
            add_product(d_state, lane.peepholes[1], d_forget)
        computed(rounding, d_state, False, STATE)
    gemm(columns(grad, lane.gate_column, 4 * units), False, lane.recurrent_matrix, False, dh, False)


@routine
def peephole_gradient(lane: Lane, pre: Array, grad: Array, previous_c: Array) -> None:
    """Add these rows' share to a lane of dw."""
    for row in range(len(grad)):
        d_admit, d_forget, d_emit, _ = _split(span(grad[row], lane.gate_column, 4 * lane.units), lane.units)
        add_product(lane.peepholes[0], d_admit, previous_c[row])
        add_product(lane.peepholes[1], d_forget, previous_c[row])
        add_product(lane.peepholes[2], d_emit, span(pre[row], lane.cell_column, lane.units))
