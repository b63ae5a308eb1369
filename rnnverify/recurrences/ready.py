"""Ready-made recurrences. Each leaves out the scale of q, which a kernel's wrapper sets to 1."""

import torch
from torch import Tensor, einsum
from torch.nn.functional import layer_norm, logsigmoid

from rnnverify.recurrences.definition import recurrence
from rnnverify.recurrences.signature import Operand

Results = tuple[Tensor, ...]
_UNIT_KEY = Operand("heads key", "unit")
_ATTENTION: dict[str, str | Operand] = {"q": _UNIT_KEY, "k": _UNIT_KEY, "v": "heads value"}


def _normalized(values: Tensor, gain: Tensor, bias: Tensor) -> Tensor:
    return layer_norm(values.flatten(1), [gain.numel()]).view_as(values) * gain + bias


@recurrence(
    states={"h": "hidden", "c": "hidden"},
    inputs={"x": "input"},
    weights={"W": "4 hidden input", "R": "4 hidden hidden", "gains": "2 4 hidden", "biases": "2 4 hidden"}
    | {"cell_gain": "hidden", "cell_bias": "hidden"},
)
def layer_norm_lstm(
    h: Tensor, c: Tensor, x: Tensor, W: Tensor, R: Tensor,
    gains: Tensor, biases: Tensor, cell_gain: Tensor, cell_bias: Tensor,
) -> Results:  # fmt: skip
    """Ba, Kiros and Hinton (2016), with the gates in PyTorch's order."""
    from_x = _normalized(einsum("bi,ghi->bgh", x, W), gains[0], biases[0])
    from_h = _normalized(einsum("bi,ghi->bgh", h, R), gains[1], biases[1])
    i, f, g, o = (from_x + from_h).unbind(1)
    c = f.sigmoid() * c + i.sigmoid() * g.tanh()
    h = o.sigmoid() * _normalized(c, cell_gain, cell_bias).tanh()
    return h, h, c


@recurrence(
    states={"h": "heads unit", "c": "heads unit", "n": Operand("heads unit", "positive"), "m": "heads unit"},
    inputs={"x": "4 heads unit"},
    weights={"R": "4 heads unit unit", "b": "4 heads unit"},
)
def slstm(h: Tensor, c: Tensor, n: Tensor, m: Tensor, x: Tensor, R: Tensor, b: Tensor) -> Results:
    """Beck et al. (2024). x is already projected. With n = 0 there is no past for m to keep."""
    i, f, z, o = (x + einsum("bhi,ghoi->bgho", h, R) + b).unbind(1)
    kept = logsigmoid(f) + m
    m = torch.where(n == 0, i, torch.maximum(i, kept))
    i, f = (i - m).exp(), (kept - m).clamp(max=0).exp()
    c, n = f * c + i * z.tanh(), f * n + i
    h = o.sigmoid() * c / n
    return h, h, c, n, m


@recurrence(
    states={"C": "heads key value", "n": "heads key", "m": "heads"},
    inputs={**_ATTENTION, "i": "heads", "f": "heads"},
)
def mlstm(C: Tensor, n: Tensor, m: Tensor, q: Tensor, k: Tensor, v: Tensor, i: Tensor, f: Tensor) -> Results:
    """Beck et al. (2024). i and f are the gates' pre-activations."""
    kept = logsigmoid(f) + m
    m = torch.maximum(i, kept)
    i, f = (i - m).exp()[..., None], (kept - m).exp()[..., None]
    C = f[..., None] * C + einsum("bhk,bhv->bhkv", i * k, v)
    n = f * n + i * k
    scale = torch.maximum((q * n).sum(-1).abs(), (-m).exp()) + 1e-6
    return einsum("bhk,bhkv->bhv", q, C) / scale[..., None], C, n, m


@recurrence(states={"h": "channels"}, inputs={"a": Operand("channels", "gate"), "x": "channels"})
def diagonal_scan(h: Tensor, a: Tensor, x: Tensor) -> Results:
    h = a * h + x
    return h, h


@recurrence(states={"h": "channels"}, inputs={"x": "channels", "g": Operand("channels", "log_decay")})
def hgrn(h: Tensor, x: Tensor, g: Tensor) -> Results:
    """The diagonal scan with its gate as a logarithm: Qin, Yang and Zhong (2023)."""
    h = g.exp() * h + x
    return h, h


@recurrence(states={"h": "channels"}, inputs={"z": Operand("channels", "gate"), "x": "channels"})
def min_gru(h: Tensor, z: Tensor, x: Tensor) -> Results:
    """Feng et al. (2024). x is the candidate state."""
    h = (1 - z) * h + z * x
    return h, h


@recurrence(
    states={"h": "channels state"},
    inputs={"u": "channels", "delta": Operand("channels", "positive"), "B": "state", "C": "state"},
    weights={"A": Operand("channels state", "log_decay"), "D": "channels"},
)
def selective_scan(
    h: Tensor, u: Tensor, delta: Tensor, B: Tensor, C: Tensor, A: Tensor, D: Tensor
) -> Results:
    """Mamba: Gu and Dao (2023). delta is past its softplus."""
    h = (delta[..., None] * A).exp() * h + einsum("bc,bs->bcs", delta * u, B)
    return einsum("bcs,bs->bc", h, C) + D * u, h


@recurrence(
    states={"S": "heads key value"},
    inputs={**_ATTENTION, "g": Operand("heads key", "log_decay")},
)
def gated_linear_attention(S: Tensor, q: Tensor, k: Tensor, v: Tensor, g: Tensor) -> Results:
    """Yang et al. (2023)."""
    S = g.exp()[..., None] * S + einsum("bhk,bhv->bhkv", k, v)
    return einsum("bhk,bhkv->bhv", q, S), S


@recurrence(
    states={"S": "heads key value"},
    inputs={**_ATTENTION, "g": Operand("heads", "log_decay"), "beta": Operand("heads", "gate")},
)
def gated_delta_rule(S: Tensor, q: Tensor, k: Tensor, v: Tensor, g: Tensor, beta: Tensor) -> Results:
    """Yang, Kautz and Hatamizadeh (2024)."""
    S = g.exp()[..., None, None] * S
    S = S + einsum("bhk,bhv->bhkv", k, beta[..., None] * (v - einsum("bhk,bhkv->bhv", k, S)))
    return einsum("bhk,bhkv->bhv", q, S), S
