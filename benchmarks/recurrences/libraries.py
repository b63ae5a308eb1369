"""Kernels of fla-core, flashrnn and accelerated-scan, as candidates. They need a GPU and that library.

    rnnverify check benchmarks.recurrences.libraries:chunk_gla

Each is made when it is asked for, so that only its own library is imported.
"""

from collections.abc import Callable
from importlib import import_module
from typing import Any

import torch
from torch import Tensor, einsum
from torch.nn.functional import logsigmoid

import rnnverify as rv
from rnnverify import recurrences as ready

Results = tuple[Tensor, ...]
DEVICE = "cuda"
_KEY = rv.Operand("heads key", "unit")
_ATTENTION = {"q": _KEY, "k": _KEY, "v": "heads value"}
_MATRIX = {"S": "heads key value"}


@rv.recurrence(states=_MATRIX, inputs=_ATTENTION | {"g": rv.Operand("heads", "log_decay")})
def simple_gla(S: Tensor, q: Tensor, k: Tensor, v: Tensor, g: Tensor) -> Results:
    return ready.gated_linear_attention(S, q, k, v, g[..., None])


@rv.recurrence(states=_MATRIX, inputs=_ATTENTION | {"beta": rv.Operand("heads", "gate")})
def delta_rule(S: Tensor, q: Tensor, k: Tensor, v: Tensor, beta: Tensor) -> Results:
    S = S + einsum("bhk,bhv->bhkv", k, beta[..., None] * (v - einsum("bhk,bhkv->bhv", k, S)))
    return einsum("bhk,bhkv->bhv", q, S), S


@rv.recurrence(
    states=_MATRIX,
    inputs=_ATTENTION | {"w": rv.Operand("heads key", "log_decay")},
    weights={"u": "heads key"},
)
def rwkv6(S: Tensor, q: Tensor, k: Tensor, v: Tensor, w: Tensor, u: Tensor) -> Results:
    added = einsum("bhk,bhv->bhkv", k, v)
    return einsum("bhk,bhkv->bhv", q, S + u[..., None] * added), w.exp()[..., None] * S + added


@rv.recurrence(
    states={"h": "heads unit", "c": "heads unit"},
    inputs={"x": "4 heads unit"},
    weights={"R": "4 heads unit unit", "b": "4 heads unit"},
)
def lstm_with_heads(h: Tensor, c: Tensor, x: Tensor, R: Tensor, b: Tensor) -> Results:
    i, f, z, o = (x + einsum("bhi,ghoi->bgho", h, R) + b).unbind(1)
    c = f.sigmoid() * c + i.sigmoid() * z.tanh()
    h = o.sigmoid() * c.tanh()
    return h, h, c


@rv.recurrence(
    states=ready.slstm.signature.states, inputs={"x": "4 heads unit"}, weights={"R": "heads 4 unit unit"}
)
def fla_slstm(h: Tensor, c: Tensor, n: Tensor, m: Tensor, x: Tensor, R: Tensor) -> Results:
    """Its stabilizer starts from 0, and not from the first input gate."""
    i, f, z, o = (x + einsum("bhi,hgio->bgho", h, R)).unbind(1)
    kept = logsigmoid(f) + m
    m = torch.maximum(i, kept)
    i, f = (i - m).exp(), (kept - m).exp()
    c, n = f * c + i * z.tanh(), f * n + i
    h = o.sigmoid() * c / n
    return h, h, c, n, m


def _fla(path: str, recurrence: Any, lengths: Any = "offsets", **declared: Any) -> rv.Candidate:
    module, _, name = path.partition(".")
    function, signature = getattr(import_module(f"fla.ops.{module}"), name), recurrence.signature
    (state,) = signature.states

    def kernel(offsets: Tensor | None = None, **operands: Tensor) -> Results:
        keywords = {"initial_state": operands.pop(state), "output_final_state": True}
        keywords |= {"scale": 1.0} if "q" in operands else {}
        keywords |= {"cu_seqlens": offsets} if lengths else {}
        keywords |= {"beta": operands.pop("beta")} if "beta" in operands else {}
        return function(*(operands[name] for name in signature.operands if name in operands), **keywords)

    usual = {"dtypes": ("float32", "bfloat16"), "states": "float32"}
    return rv.torch_function(kernel, recurrence, device=DEVICE, lengths=lengths, **usual | declared)


def _fla_slstm() -> rv.Candidate:
    from fla.ops.slstm import fused_recurrent_slstm

    def kernel(h: Any, c: Any, n: Any, m: Any, x: Tensor, R: Tensor, offsets: Tensor | None) -> Results:
        output, states = fused_recurrent_slstm(x, R, None if h is None else (h, c, n, m), True, offsets)
        return output, *states

    # Its documentation gives no gradient to m, and takes none from the last states.
    declared = {
        "lengths": "offsets",
        "without": "d_m",
        "axes": {"loss": ["output", "none"]},
        "states": "float32",
    }
    return rv.torch_function(kernel, fla_slstm, device=DEVICE, dtypes=("float32", "bfloat16"), **declared)


def _flashrnn(cell: str, recurrence: Any, **axes: Any) -> rv.Candidate:
    from flashrnn import flashrnn

    def kernel(x: Tensor, R: Tensor, b: Tensor, **states: Any) -> Results:
        given = [states[name] for name in recurrence.signature.states]
        initial = None if given[0] is None else torch.stack(given)[:, :, None]
        dtype = str(x.dtype).removeprefix("torch.")
        every, last = flashrnn(x, R, b, initial, cell, backend="triton_fused", dtype=dtype)
        return every[0], *last[:, :, 0]

    # It compiles for each number of steps, and takes only powers of two as units.
    axes |= {"heads": 2, "unit": 32, "steps": [1, 32, 33, 65], "batch": [2, 17]}
    return rv.torch_function(
        kernel, recurrence, device=DEVICE, dtypes=("float32", "bfloat16"), tf32=True, axes=axes
    )


def _accelerated_scan(module: str, **axes: Any) -> rv.Candidate:
    scan = import_module(f"accelerated_scan.{module}").scan

    def kernel(h: None, a: Tensor, x: Tensor) -> Results:
        output = scan(a.mT.contiguous(), x.mT.contiguous()).mT
        return output, output[:, -1]

    axes["initial"] = False
    return rv.torch_function(
        kernel, ready.diagonal_scan, device=DEVICE, dtypes=("float32", "bfloat16"), axes=axes
    )


_GLA, _GATED_DELTA = ready.gated_linear_attention, ready.gated_delta_rule
KERNELS: dict[str, Callable[[], rv.Candidate]] = {
    "fused_recurrent_gla": lambda: _fla("gla.fused_recurrent_gla", _GLA),
    "chunk_gla": lambda: _fla("gla.chunk_gla", _GLA, tf32=True),
    "fused_recurrent_simple_gla": lambda: _fla("simple_gla.fused_recurrent_simple_gla", simple_gla),
    "fused_chunk_simple_gla": lambda: _fla("simple_gla.fused_chunk_simple_gla", simple_gla, tf32=True),
    "fused_recurrent_hgrn": lambda: _fla("hgrn.fused_recurrent_hgrn", ready.hgrn, states=None),
    "chunk_hgrn": lambda: _fla("hgrn.chunk_hgrn", ready.hgrn, lengths=()),
    "fused_recurrent_delta_rule": lambda: _fla("delta_rule.fused_recurrent_delta_rule", delta_rule),
    "chunk_delta_rule": lambda: _fla("delta_rule.chunk_delta_rule", delta_rule, dtypes="bfloat16"),
    "fused_recurrent_gated_delta_rule": lambda: _fla(
        "gated_delta_rule.fused_recurrent_gated_delta_rule", _GATED_DELTA, forward_only=True
    ),
    # With Triton 3.4 to 3.7.0 on Hopper, it refuses to run its backward pass.
    "chunk_gated_delta_rule": lambda: _fla(
        "gated_delta_rule.chunk_gated_delta_rule", _GATED_DELTA, dtypes="bfloat16", forward_only=True
    ),
    "fused_recurrent_rwkv6": lambda: _fla("rwkv6.fused_recurrent_rwkv6", rwkv6),
    "fused_recurrent_slstm": _fla_slstm,
    "flashrnn_lstm": lambda: _flashrnn("lstm", lstm_with_heads),
    # It takes n to be at least 1, as it is from a state of zeros, and m to have no gradient.
    "flashrnn_slstm": lambda: _flashrnn("slstm", ready.slstm, initial=False, loss=["output", "none"]),
    "scalar_scan": lambda: _accelerated_scan("scalar"),
    "warp_scan": lambda: _accelerated_scan("warp", steps=[32, 64, 128, 256, 1024]),
}


def __getattr__(name: str) -> rv.Candidate:
    if name not in KERNELS:
        raise AttributeError(f"there is no kernel {name}; there are {', '.join(KERNELS)}")
    return KERNELS[name]()
