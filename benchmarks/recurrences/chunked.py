"""Correct kernels that take a chunk of steps at a time. Each method is a place to plant a fault.

They compute in float32, and round the operands of products, in both passes, to the type of their inputs.
"""

import itertools
from typing import Any

import torch
from torch import Tensor, einsum
from torch.nn.functional import logsigmoid, pad

import rnnverify as rv
from rnnverify import recurrences

Results = tuple[Tensor, ...]


@rv.recurrence(
    states={"S": "heads key value"},
    inputs={"q": rv.Operand("groups key", "unit"), "k": rv.Operand("groups key", "unit"), "v": "heads value"}
    | {"g": rv.Operand("heads", "log_decay")},
    weights={"skip": "heads"},
)
def grouped_attention(S: Tensor, q: Tensor, k: Tensor, v: Tensor, g: Tensor, skip: Tensor) -> Results:
    """As in Mamba-2: neighbouring heads share q and k."""
    q, k = (x.repeat_interleave(v.shape[1] // x.shape[1], 1) for x in (q, k))
    S = g.exp()[..., None, None] * S + k[..., None] * v[..., None, :]
    return (q[..., None] * S).sum(-2) + skip[:, None] * v, S


class Chunked:
    recurrence: Any

    def __init__(self, chunk: int = 64) -> None:
        self.chunk_steps = chunk

    def candidate(self, **declared: Any) -> rv.Candidate:
        usual = {
            "dtypes": ("float32", "float16", "bfloat16"),
            "states": "float32",
            "lengths": ("padded", "offsets"),
        }
        return rv.torch_function(self, self.recurrence, name=type(self).__name__, **usual | declared)

    def __call__(
        self, lengths: Tensor | None = None, offsets: Tensor | None = None, **operands: Any
    ) -> Results:
        signature = self.recurrence.signature
        inputs = [self.loaded(operands[name]) for name in signature.inputs]
        self.dtype = inputs[0].dtype
        self.weights = [self.weight(operands[name]) for name in signature.weights]
        batch = len(inputs[0]) if offsets is None else len(offsets) - 1
        sizes = {
            axis: size
            for name, x in operands.items()
            if x is not None
            for axis, size in zip(signature.operands[name].axes[::-1], x.shape[::-1], strict=False)
        }
        states = [
            self.initial(operands[name], (batch, *state.sized(sizes)))
            for name, state in signature.states.items()
        ]
        inputs = [x.float() for x in inputs]
        if offsets is not None:
            output, *states = self.end_to_end(states, inputs, offsets.tolist())
        elif lengths is not None:
            output, *states = self.padded(states, inputs, lengths.tolist())
        else:
            output, *states = self.sequence(states, inputs)
        return self.stored(output), *map(self.final, states)

    def loaded(self, x: Tensor) -> Tensor:
        return x

    def weight(self, w: Tensor) -> Tensor:
        return w.float()

    def initial(self, state: Tensor | None, shape: tuple[int, ...]) -> Tensor:
        return torch.zeros(shape) if state is None else state

    def stored(self, output: Tensor) -> Tensor:
        return output.to(self.dtype)

    def final(self, state: Tensor) -> Tensor:
        return state

    def end_to_end(self, states: list[Tensor], inputs: list[Tensor], offsets: list[int]) -> Results:
        spans = enumerate(itertools.pairwise(offsets))
        parts = [
            self.one_of_many([s[n : n + 1] for s in states], [x[:, a:b] for x in inputs])
            for n, (a, b) in spans
        ]
        outputs, *ends = zip(*parts, strict=True)
        return torch.cat([y for y in outputs if y is not None], 1), *map(torch.cat, ends)

    def padded(self, states: list[Tensor], inputs: list[Tensor], lengths: list[int]) -> Results:
        packed = [torch.cat([row[:n] for row, n in zip(x, lengths, strict=True)])[None] for x in inputs]
        output, *states = self.end_to_end(states, packed, [0, *itertools.accumulate(lengths)])
        rows = (
            pad(y, (0, 0) * (y.ndim - 1) + (0, inputs[0].shape[1] - len(y))) for y in output[0].split(lengths)
        )
        return torch.stack(list(rows)), *states

    def one_of_many(self, states: list[Tensor], inputs: list[Tensor]) -> tuple[Any, ...]:
        return self.sequence(states, inputs) if inputs[0].shape[1] else (None, *states)

    def sequence(self, states: list[Tensor], inputs: list[Tensor]) -> Results:
        outputs = []
        for index, pieces in enumerate(zip(*(x.split(self.chunk_steps, 1) for x in inputs), strict=True)):
            output, *states = self.chunk(*(self.carried(s, index) for s in states), *pieces, *self.weights)
            outputs.append(output)
        return torch.cat(outputs, 1), *states

    def carried(self, state: Tensor, index: int) -> Tensor:
        return state

    def chunk(self, *operands: Tensor) -> Results:
        raise NotImplementedError

    def operand(self, x: Tensor) -> Tensor:
        return x.to(self.dtype).float()

    def product(self, equation: str, a: Tensor, b: Tensor) -> Tensor:
        return einsum(equation, self.operand(a), self.operand(b))

    def running_sum(self, g: Tensor) -> Tensor:
        return g.cumsum(1)

    def causal(self, G: Tensor, diagonal: int = 0) -> Tensor:
        """Shaped to mask (batch, t, s, ...)."""
        steps = G.shape[1]
        return (
            torch.ones(steps, steps, dtype=torch.bool).tril(diagonal).view(steps, steps, *[1] * (G.ndim - 2))
        )

    def between(self, G: Tensor) -> Tensor:
        """The decay from step s to step t, as (batch, t, s, ...)."""
        return (G[:, :, None] - G[:, None]).masked_fill(~self.causal(G), -torch.inf).exp()

    def across(self, G: Tensor) -> Tensor:
        """The decay over the whole chunk."""
        return G[:, -1].exp()


class GroupedAttention(Chunked):
    recurrence = grouped_attention

    def by_head(self, x: Tensor, heads: int) -> Tensor:
        return x.repeat_interleave(heads // x.shape[2], 2)

    def chunk(self, S, q, k, v, g, skip):
        q, k, G = self.by_head(q, v.shape[2]), self.by_head(k, v.shape[2]), self.running_sum(g)
        scores = self.product("bthk,bshk->btsh", q, k) * self.between(G)
        output = (
            self.product("btsh,bshv->bthv", scores, v)
            + self.product("bthk,bhkv->bthv", q, S) * G.exp()[..., None]
        )
        added = self.product("bshk,bshv->bhkv", k * (G[:, -1:] - G).exp()[..., None], v)
        return output + skip[:, None] * v, self.across(G)[..., None, None] * S + added


class GatedLinearAttention(Chunked):
    recurrence = recurrences.gated_linear_attention

    def chunk(self, S, q, k, v, g):
        G = self.running_sum(g)
        scores = (q[:, :, None] * k[:, None] * self.between(G)).sum(-1)
        output = self.product("btsh,bshv->bthv", scores, v) + self.product("bthk,bhkv->bthv", q * G.exp(), S)
        added = self.product("bshk,bshv->bhkv", k * (G[:, -1:] - G).exp(), v)
        return output, self.across(G)[..., None] * S + added


class GatedDeltaRule(Chunked):
    recurrence = recurrences.gated_delta_rule

    def inverse(self, lower: Tensor) -> Tensor:
        """Of 1 + lower."""
        identity = torch.eye(lower.shape[-1])
        return torch.linalg.solve_triangular(lower, identity, upper=False, unitriangular=True)

    def chunk(self, S, q, k, v, g, beta):
        G = self.running_sum(g)
        decays, so_far = self.between(G), G.exp()[..., None]
        lower = self.product("bthk,bshk->btsh", k, k) * decays * beta[:, :, None] * self.causal(G, -1)
        inverse = self.inverse(lower.permute(0, 3, 1, 2))
        u, w = (self.product("bhts,bshx->bthx", inverse, beta[..., None] * x) for x in (v, k * so_far))
        new = self.operand(u) - self.product("bthk,bhkv->bthv", w, S)
        scores = self.product("bthk,bshk->btsh", q, k) * decays
        output = self.product("btsh,bshv->bthv", scores, new) + self.product("bthk,bhkv->bthv", q, S) * so_far
        added = self.product("bshk,bshv->bhkv", k * (G[:, -1:] - G).exp()[..., None], new)
        return output, self.across(G)[..., None, None] * S + added


class MLstm(Chunked):
    recurrence = recurrences.mlstm

    def stabilizer(self, of_state: Tensor, of_inputs: Tensor) -> Tensor:
        return torch.maximum(of_state, of_inputs.amax(2))

    def floor(self, m: Tensor) -> Tensor:
        return (-m).exp()

    def chunk(self, C, n, m, q, k, v, i, f):
        G = self.running_sum(logsigmoid(f))
        of_state = G + m[:, None]
        of_inputs = (G[:, :, None] - G[:, None] + i[:, None]).masked_fill(~self.causal(G), -torch.inf)
        m = self.stabilizer(of_state, of_inputs)
        kept, taken = (of_state - m).exp(), (of_inputs - m[:, :, None]).exp()
        scores = self.product("bthk,bshk->btsh", q, k) * taken
        top = (
            self.product("btsh,bshv->bthv", scores, v)
            + self.product("bthk,bhkv->bthv", q, C) * kept[..., None]
        )
        bottom = scores.sum(2) + self.product("bthk,bhk->bth", q, n) * kept
        k = k * taken[:, -1, ..., None]
        C = kept[:, -1, :, None, None] * C + self.product("bshk,bshv->bhkv", k, v)
        n = kept[:, -1, :, None] * n + k.sum(1)
        return top / (torch.maximum(bottom.abs(), self.floor(m)) + 1e-6)[..., None], C, n, m[:, -1]


class Hgrn(Chunked):
    recurrence = recurrences.hgrn

    def chunk(self, h, x, g):
        G = self.running_sum(g)
        output = (self.between(G) * x[:, None]).sum(2) + G.exp() * h[:, None]
        return output, output[:, -1]


class DiagonalScan(Chunked):
    recurrence = recurrences.diagonal_scan

    def scanned(self, h: Tensor, a: Tensor, x: Tensor) -> Tensor:
        """Hillis and Steele's scan."""
        for shift in (2**level for level in range((x.shape[1] - 1).bit_length())):
            x = torch.cat([x[:, :shift], a[:, shift:] * x[:, :-shift] + x[:, shift:]], 1)
            a = torch.cat([a[:, :shift], a[:, shift:] * a[:, :-shift]], 1)
        return a * h[:, None] + x

    def chunk(self, h, a, x):
        output = self.scanned(h, a, x)
        return output, output[:, -1]


class MinGru(DiagonalScan):
    recurrence = recurrences.min_gru

    def chunk(self, h, z, x):
        return super().chunk(h, 1 - z, z * x)


class SelectiveScan(DiagonalScan):
    recurrence = recurrences.selective_scan

    def chunk(self, h, u, delta, B, C, A, D):
        decays = torch.exp2(delta[..., None] * (A * 1.4426950408889634))
        states = self.scanned(h, decays, (delta * u)[..., None] * B[:, :, None])
        return (states * C[:, :, None]).sum(-1) + D * u, states[:, -1]
