"""Tells you whether an RNN, LSTM or GRU kernel is right and, if not, where."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rnnverify import cpu as cpu
    from rnnverify import layouts as layouts
    from rnnverify.activations import Activation as Activation
    from rnnverify.network import Network as Network

# Names load on first use, so that the pytest plugin costs an unrelated test run nothing.
_SUBPACKAGES = ("cpu", "cuda", "layouts", "onnx", "xorwow")
_HOMES = {
    "Activation": "activations",
    "Network": "network",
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
