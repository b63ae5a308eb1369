"""The plain torch forms of the ready-made recurrences' authors, as candidates. They run on the CPU.

    rnnverify check benchmarks.recurrences.authors:slstm --grid smoke

Each needs its own package: fla-core, xlstm, mlstm_kernels, mamba-ssm or accelerated-scan.
"""

import sys
from collections.abc import Callable
from importlib import import_module
from importlib.util import find_spec, module_from_spec
from types import ModuleType
from typing import Any

import torch
from torch import Tensor, einsum

import rnnverify as rv
from rnnverify import recurrences as ready

_NO_INITIAL = {"axes": {"initial": False}}


def _load(address: str) -> Any:
    """Without running the `__init__` of the packages above it, which need a GPU or a compiled extension."""
    path, name = address.split(":")
    for depth in range(1, path.count(".") + 1):
        package = ".".join(path.split(".")[:depth])
        sys.modules.setdefault(package, module_from_spec(find_spec(package)))
    return getattr(import_module(path), name)


def _gated_linear_attention(S, q, k, v, g):
    return _load("fla.ops.gla.naive:naive_recurrent_gla")(q * q.shape[-1] ** 0.5, k, v, g, S, True)


def _gated_delta_rule(S, q, k, v, g, beta):
    return _load("fla.ops.gated_delta_rule.naive:naive_recurrent_gated_delta_rule")(
        q, k, v, beta, g, 1, S, True
    )


def _hgrn(h, x, g):
    return _load("fla.ops.hgrn.naive:naive_recurrent_hgrn")(x, g, h, True)


def _diagonal_scan(h, a, x):
    """It cannot take a single step."""
    output = _load("accelerated_scan.ref:scan")(a.mT.contiguous(), x.mT.contiguous()).mT
    return output, output[:, -1]


def _selective_scan(h, u, delta, B, C, A, D):
    sys.modules.setdefault("selective_scan_cuda", ModuleType("the plain form does not call it"))
    scan = _load("mamba_ssm.ops.selective_scan_interface:selective_scan_ref")
    output, h = scan(u.mT, delta.mT, A, B.mT, C.mT, D, return_last_state=True)
    return output.mT, h


def _slstm(h, c, n, m, x, R, b):
    step, outputs = _load("xlstm.blocks.slstm.src.vanilla.slstm:slstm_forward_pointwise"), []
    states = x.new_zeros(4, *x[:, 0, 0].shape) if h is None else torch.stack([h, c, n, m])
    for from_x in x.unbind(1):
        from_h = einsum("bhi,ghoi->bgho", states[0], R)
        states = step(from_x.flatten(1), from_h.flatten(1), b.flatten(), states, {})[0].view_as(states)
        outputs.append(states[0])
    return torch.stack(outputs, 1), *states


def _mlstm(C, n, m, q, k, v, i, f):
    step, outputs = _load("mlstm_kernels.torch.recurrent.native_step:mlstm_recurrent_step__native_fw"), []
    if C is None:
        C, n, m = (q.new_zeros((*k[:, 0].shape, v.shape[-1])[:axes]) for axes in (4, 3, 2))
    states: tuple[Tensor, ...] = C, n, m[..., None]
    for inputs in zip(
        *(x.unbind(1) for x in (q * q.shape[-1] ** 0.5, k, v, i[..., None], f[..., None])), strict=True
    ):
        output, states = step(*states, *inputs)
        outputs.append(output)
    return torch.stack(outputs, 1), *states[:2], states[2][..., 0]


FORMS: dict[str, tuple[Callable[..., Any], dict[str, Any]]] = {
    "gated_linear_attention": (_gated_linear_attention, {}),
    "gated_delta_rule": (_gated_delta_rule, {}),
    "hgrn": (_hgrn, {}),
    "diagonal_scan": (_diagonal_scan, _NO_INITIAL | {"accepts": lambda case: case.steps > 1}),
    "selective_scan": (_selective_scan, _NO_INITIAL),
    "slstm": (_slstm, {}),
    "mlstm": (_mlstm, {}),
}


def __getattr__(name: str) -> rv.Candidate:
    if name not in FORMS:
        raise AttributeError(f"there is no plain form of {name}; there are {', '.join(FORMS)}")
    kernel, declared = FORMS[name]
    return rv.torch_function(kernel, getattr(ready, name), **declared)
