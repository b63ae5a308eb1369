"""Tells you whether an RNN, LSTM or GRU kernel is right and, if not, where."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rnnverify import cpu as cpu
    from rnnverify import layouts as layouts
    from rnnverify.activations import Activation as Activation
    from rnnverify.candidates.fitting import fit as fit
    from rnnverify.candidates.onnx_backends import onnx_backend as onnx_backend
    from rnnverify.candidates.onnx_backends import onnx_node as onnx_node
    from rnnverify.candidates.protocol import Candidate as Candidate
    from rnnverify.candidates.protocol import Unsupported as Unsupported
    from rnnverify.candidates.protocol import candidate as candidate
    from rnnverify.candidates.pytorch import torch_like as torch_like
    from rnnverify.cases.axes import covering as covering
    from rnnverify.cases.axes import product as product
    from rnnverify.cases.case import Case as Case
    from rnnverify.cases.data import Inputs as Inputs
    from rnnverify.cases.grids import grid as grid
    from rnnverify.network import Network as Network
    from rnnverify.plugin.api import assert_correct as assert_correct
    from rnnverify.plugin.api import parametrize as parametrize
    from rnnverify.verdict.findings import Report as Report
    from rnnverify.verdict.verify import verify as verify
    from rnnverify.verdict.verify import verify_many as verify_many

# Names load on first use, so that the pytest plugin costs an unrelated test run nothing.
_SUBPACKAGES = ("cpu", "cuda", "layouts", "onnx", "xorwow")
_HOMES = {
    "Activation": "activations",
    "Network": "network",
    "Candidate": "candidates.protocol",
    "Case": "cases.case",
    "Inputs": "cases.data",
    "Report": "verdict.findings",
    "Unsupported": "candidates.protocol",
    "assert_correct": "plugin.api",
    "candidate": "candidates.protocol",
    "covering": "cases.axes",
    "fit": "candidates.fitting",
    "grid": "cases.grids",
    "onnx_backend": "candidates.onnx_backends",
    "onnx_node": "candidates.onnx_backends",
    "parametrize": "plugin.api",
    "product": "cases.axes",
    "torch_like": "candidates.pytorch",
    "verify": "verdict.verify",
    "verify_many": "verdict.verify",
}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name in _SUBPACKAGES:
        return import_module(f"rnnverify.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'rnnverify' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"rnnverify.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return sorted([*_SUBPACKAGES, *_HOMES])
