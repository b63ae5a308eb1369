"""h = f(a + q)"""

from rnnverify.cpu.activations import activate, differentiate
from rnnverify.cpu.blas import gemm
from rnnverify.cpu.intrinsics import Array, routine
from rnnverify.cpu.lane import Lane, add, assign, columns, span
from rnnverify.cpu.rounding import carried, computed


@routine
def forward(lane: Lane, pre: Array, act: Array, recurrent: Array, h: Array) -> None:
    for b in range(len(h)):
        total, hidden = span(pre[b], lane.gate_column, lane.units), span(act[b], lane.gate_column, lane.units)
        add(total, recurrent[b])
        computed(lane.rounding, total)
        activate(lane.net, lane.functions, lane.rounding, total, hidden)
        carried(lane.rounding, hidden)
        assign(h[b], hidden)


@routine
def backward(lane: Lane, pre: Array, act: Array, grad: Array, dh: Array) -> None:
    column, units = lane.gate_column, lane.units
    for b in range(len(dh)):
        gradient = span(grad[b], column, units)
        assign(gradient, dh[b])
        total, hidden = span(pre[b], column, units), span(act[b], column, units)
        differentiate(lane.net, lane.functions, lane.rounding, total, hidden, gradient)
    gemm(columns(grad, column, units), False, lane.recurrent_matrix, False, dh, False)
