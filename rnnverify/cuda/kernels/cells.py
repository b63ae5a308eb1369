"""One unit's step, and its derivative, for each cell. Every kernel gets its arithmetic from here.

Values for each gate travel as four numbers; a cell with fewer gates leaves zeros in the rest.
"""

from typing import NamedTuple

from rnnverify.cuda.kernels.activations import Activation, activate, differentiate
from rnnverify.cuda.kernels.halves import stored
from rnnverify.cuda.kernels.primitives import ONE, Real, Record, device
from rnnverify.layouts.descriptor import GRU, LSTM, RNN

Quad = tuple[Real, Real, Real, Real]
# Compiled code cannot refuse a cell, so the packer refuses any that goes beyond these.
KNOWN_CELLS = (RNN, LSTM, GRU)
MOST_GATES = 4


class Cell(NamedTuple):
    """What stays the same for a unit from step to step."""

    gate: Activation
    candidate: Activation
    cell_output: Activation
    peepholes: Quad
    zero: Real


class Step(NamedTuple):
    """What a step leaves in the reserve."""

    pre_activations: Quad
    gates: Quad
    cell: Real
    extra: Real  # An LSTM's activated cell, or a GRU's recurrent term.
    hidden: Real


class StepGradients(NamedTuple):
    gates: Quad  # Of the pre-activations, which is also that of their input side.
    recurrent: Quad  # Of their recurrent side.
    cell: Real
    previous: Real  # Of the previous c, or a GRU's previous h other than through the recurrent matrix.


@device
def _rnn(args: Record, cell: Cell, inputs: Quad, recurrent: Quad) -> Step:
    zero = cell.zero
    pre = inputs[0] + recurrent[0]
    hidden = stored(activate(cell.gate, pre), args.storage)
    return Step((pre, zero, zero, zero), (hidden, zero, zero, zero), zero, zero, hidden)


@device
def _rnn_gradients(cell: Cell, step: Step, d_hidden: Real) -> StepGradients:
    zero = cell.zero
    d_gates = (differentiate(cell.gate, step.pre_activations[0], step.gates[0], d_hidden), zero, zero, zero)
    return StepGradients(d_gates, d_gates, zero, zero)


@device
def _lstm(args: Record, cell: Cell, inputs: Quad, recurrent: Quad, previous_c: Real) -> Step:
    pre_i, pre_f = inputs[0] + recurrent[0], inputs[1] + recurrent[1]
    pre_o, pre_g = inputs[2] + recurrent[2], inputs[3] + recurrent[3]
    if args.peepholes:
        pre_i += cell.peepholes[0] * previous_c
        pre_f += cell.peepholes[1] * previous_c
    i = activate(cell.gate, pre_i)
    f = ONE - i if args.input_forget else activate(cell.gate, pre_f)
    g = activate(cell.candidate, pre_g)
    c = stored(i * g + f * previous_c, args.storage)
    if args.peepholes:
        pre_o += cell.peepholes[2] * c
    o = activate(cell.gate, pre_o)
    activated_c = activate(cell.cell_output, c)
    hidden = o * activated_c if args.projected else stored(o * activated_c, args.storage)
    return Step((pre_i, pre_f, pre_o, pre_g), (i, f, o, g), c, activated_c, hidden)


@device
def _lstm_gradients(
    args: Record, cell: Cell, step: Step, previous_c: Real, d_hidden: Real, d_next_c: Real
) -> StepGradients:
    pre_i, pre_f, pre_o, pre_g = step.pre_activations
    i, f, o, g = step.gates
    d_o = differentiate(cell.gate, pre_o, o, d_hidden * step.extra)
    d_c = d_next_c + differentiate(cell.cell_output, step.cell, step.extra, d_hidden * o)
    if args.peepholes:
        d_c += d_o * cell.peepholes[2]
    d_g = differentiate(cell.candidate, pre_g, g, d_c * i)
    d_i = differentiate(cell.gate, pre_i, i, d_c * (g - previous_c if args.input_forget else g))
    d_f = cell.zero if args.input_forget else differentiate(cell.gate, pre_f, f, d_c * previous_c)
    d_previous_c = d_c * f
    if args.peepholes:
        d_previous_c += d_i * cell.peepholes[0] + d_f * cell.peepholes[1]
    return StepGradients((d_i, d_f, d_o, d_g), (d_i, d_f, d_o, d_g), d_c, d_previous_c)


@device
def _gru(args: Record, cell: Cell, inputs: Quad, recurrent: Quad, previous_h: Real) -> Step:
    """Without linear_before_reset, `recurrent[2]` is the product with the recurrent term, r * previous_h."""
    zero = cell.zero
    pre_z, pre_r = inputs[0] + recurrent[0], inputs[1] + recurrent[1]
    z, r = activate(cell.gate, pre_z), activate(cell.gate, pre_r)
    term = recurrent[2] if args.linear_before_reset else r * previous_h
    pre_n = inputs[2] + (r * term if args.linear_before_reset else recurrent[2])
    n = activate(cell.candidate, pre_n)
    hidden = stored((ONE - z) * n + z * previous_h, args.storage)
    return Step((pre_z, pre_r, pre_n, zero), (z, r, n, zero), zero, term, hidden)


@device
def _gru_gradients(
    args: Record, cell: Cell, step: Step, previous_h: Real, d_hidden: Real, d_term: Real
) -> StepGradients:
    """`d_term` is the gradient of r * previous_h, which counts only without linear_before_reset."""
    pre_z, pre_r, pre_n, zero = step.pre_activations
    z, r, n, _ = step.gates
    d_z = differentiate(cell.gate, pre_z, z, d_hidden * (previous_h - n))
    d_n = differentiate(cell.candidate, pre_n, n, d_hidden * (ONE - z))
    if args.linear_before_reset:
        d_activated_r, d_recurrent_n, d_previous_h = d_n * step.extra, d_n * r, d_hidden * z
    else:
        d_activated_r, d_recurrent_n, d_previous_h = d_term * previous_h, d_n, d_hidden * z + d_term * r
    d_r = differentiate(cell.gate, pre_r, r, d_activated_r)
    return StepGradients((d_z, d_r, d_n, zero), (d_z, d_r, d_recurrent_n, zero), zero, d_previous_h)


@device
def step_forward(args: Record, cell: Cell, inputs: Quad, recurrent: Quad, previous: Real) -> Step:
    """Both sides come with their biases. `previous` is an LSTM's last c, or a GRU's last h."""
    if args.cell == LSTM:
        return _lstm(args, cell, inputs, recurrent, previous)
    if args.cell == GRU:
        return _gru(args, cell, inputs, recurrent, previous)
    return _rnn(args, cell, inputs, recurrent)


@device
def step_backward(
    args: Record, cell: Cell, step: Step, previous: Real, d_hidden: Real, d_other: Real
) -> StepGradients:
    """`d_other` is the gradient that reaches an LSTM's c from the next step, or a GRU's recurrent term."""
    if args.cell == LSTM:
        return _lstm_gradients(args, cell, step, previous, d_hidden, d_other)
    if args.cell == GRU:
        return _gru_gradients(args, cell, step, previous, d_hidden, d_other)
    return _rnn_gradients(cell, step, d_hidden)


@device
def add(left: Quad, right: Quad) -> Quad:
    return left[0] + right[0], left[1] + right[1], left[2] + right[2], left[3] + right[3]
