"""Correct kernels of recurrences that must go step by step. They group and spell their arithmetic
otherwise."""

import torch
from torch import Tensor

import rnnverify as rv
from benchmarks.recurrences.chunked import Chunked, Results
from rnnverify import recurrences


@rv.recurrence(
    states={"h": "hidden"}, inputs={"x": "input"}, weights={"W": "2 input hidden", "R": "2 hidden hidden"}
)
def light_gru(h: Tensor, x: Tensor, W: Tensor, R: Tensor) -> Results:
    """With a kink at each end of its activation."""
    z, candidate = x @ W + h @ R
    h = torch.lerp(candidate.relu().clamp(max=2), h, z.sigmoid())
    return h, h


def _sigmoid(x: Tensor) -> Tensor:
    return 0.5 * (x / 2).tanh() + 0.5


def _normalized(x: Tensor, gain: Tensor, bias: Tensor) -> Tensor:
    centred = x - x.mean(-1, keepdim=True)
    return (
        centred * (centred.square().mean(-1, keepdim=True) + 1e-5).rsqrt() * gain.flatten() + bias.flatten()
    )


class LightGru(Chunked):
    recurrence = light_gru

    def activated(self, x: Tensor) -> Tensor:
        return torch.minimum(x * (x > 0), torch.tensor(2.0))

    def chunk(self, h, x, W, R):
        outputs = []
        for from_x in self.product("bti,gih->tgbh", x, W):
            z, candidate = self.operand(from_x) + self.product("bi,gih->gbh", h, R)
            h = _sigmoid(z) * h + _sigmoid(-z) * self.activated(candidate)
            outputs.append(h)
        return torch.stack(outputs, 1), h


class LayerNormLstm(Chunked):
    recurrence = recurrences.layer_norm_lstm

    def chunk(self, h, c, x, W, R, gains, biases, cell_gain, cell_bias):
        outputs = []
        for from_x in _normalized(self.product("bti,oi->tbo", x, W.flatten(0, 1)), gains[0], biases.sum(0)):
            from_h = _normalized(self.product("bi,oi->bo", h, R.flatten(0, 1)), gains[1], torch.zeros(1))
            i, f, g, o = (from_x + from_h).chunk(4, -1)
            c = torch.addcmul(_sigmoid(f) * c, _sigmoid(i), 2 * (2 * g).sigmoid() - 1)
            h = _sigmoid(o) * _normalized(c, cell_gain, cell_bias).tanh()
            outputs.append(h)
        return torch.stack(outputs, 1), h, c


class SLstm(Chunked):
    recurrence = recurrences.slstm

    def chunk(self, h, c, n, m, x, R, b):
        outputs = []
        for from_x in (x + b).unbind(1):
            i, f, z, o = (from_x + self.product("bhi,ghoi->bgho", h, R)).unbind(1)
            gap = m - torch.nn.functional.softplus(-f) - i
            keeps = (gap > 0) & (n != 0)
            m = torch.where(keeps, i + gap, i)
            i, f = torch.where(keeps, -gap, 0).exp(), gap.clamp(max=0).exp()
            c, n = f * c + i * z.tanh(), f * n + i
            h = _sigmoid(o) * (c * n.reciprocal())
            outputs.append(h)
        return torch.stack(outputs, 1), h, c, n, m
