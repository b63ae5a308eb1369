"""Recurrences that the package does not ship, and a plain loop over any step."""

import torch
from torch.nn.functional import linear

import rnnverify as rv


def loop(recurrence):
    """It computes in the type of its inputs."""
    signature = recurrence.signature

    def kernel(**operands):
        inputs, outputs = [operands[name] for name in signature.inputs], []
        given = (
            (signature.operands[name].axes[::-1], x.shape[::-1])
            for name, x in operands.items()
            if x is not None
        )
        sizes = {axis: size for axes, shape in given for axis, size in zip(axes, shape, strict=False)}
        states = [
            inputs[0].new_zeros(len(inputs[0]), *state.sized(sizes))
            if operands[name] is None
            else operands[name]
            for name, state in signature.states.items()
        ]
        for values in zip(*(x.unbind(1) for x in inputs), strict=True):
            output, *states = recurrence(
                *(state.clone() for state in states), *values, *map(operands.get, signature.weights)
            )
            outputs.append(output)
        return torch.stack(outputs, 1), *states

    return kernel


def case_of(candidate, options):
    """At the usual sizes."""
    signature = candidate.declaration.recurrence.signature
    sizes = "".join(f".{name}_{size}" for name, size in zip(signature.size_names, (4, 8, 6, 2), strict=False))
    return f"step.{signature.name}{sizes}-{options}"


@rv.recurrence(
    states={"h": "hidden", "c": "hidden"},
    inputs={"x": "input"},
    weights={"W": "4 hidden input", "R": "4 hidden hidden", "b_W": "4 hidden", "b_R": "4 hidden"},
)
def lstm(h, c, x, W, R, b_W, b_R):
    gates = linear(x, W.flatten(0, 1), b_W.flatten()) + linear(h, R.flatten(0, 1), b_R.flatten())
    i, f, g, o = gates.chunk(4, 1)
    c = f.sigmoid() * c + i.sigmoid() * g.tanh()
    h = o.sigmoid() * c.tanh()
    return h, h, c


@rv.recurrence(states={"total": "channels"}, inputs={"x": "channels"})
def running_sum(total, x):
    total += x
    return total, total


def summed(total, x):
    output = x.cumsum(1) if total is None else total[:, None] + x.cumsum(1)
    return output, output[:, -1]


@rv.recurrence(
    states={"re": "modes", "im": "modes"},
    inputs={"x": "modes"},
    weights={"r": rv.Operand("modes", "gate"), "angle": "modes"},
)
def rotation(re, im, x, r, angle):
    h = torch.polar(r, angle) * torch.complex(re, im) + x
    return h.real, h.real, h.imag


@rv.recurrence(states={"window": "3 channels"}, inputs={"x": "channels"}, weights={"w": "4 channels"})
def short_convolution(window, x, w):
    window = torch.cat([window, x[:, None]], 1)
    return torch.nn.functional.silu((window * w).sum(1)), window[:, 1:]


@rv.recurrence(states={"s": ""}, inputs={"x": "", "a": rv.Operand("", "gate")}, weights={"w": ""})
def scalar(s, x, a, w):
    s = a * s + w * x
    return s, s


@rv.recurrence(states={"h": "channels"}, inputs={"x": "channels"})
def written_in_parts(h, x):
    new = torch.zeros(h.shape)
    new[:, 0] = x[:, 0].float()
    new[:, 1:] = h[:, :-1] * 0.5 + x[:, 1:]
    new[:, -3:-1] *= 0.5
    return new.tanh(), new
