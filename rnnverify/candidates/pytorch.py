"""PyTorch's recurrent modules, and anything shaped like them, as candidates."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from rnnverify.arithmetic import DTYPES
from rnnverify.candidates.declaration import Declaration
from rnnverify.candidates.protocol import Candidate, name_of
from rnnverify.candidates.torch_rocm import on_rocm
from rnnverify.cases.case import Case
from rnnverify.cells import CELLS
from rnnverify.support import checks

Factory = Callable[..., Any]
_CLASSES = {"relu": "RNN", "tanh": "RNN", "lstm": "LSTM", "gru": "GRU"}
# What the modules' interface cannot express.
_NEVER = {"skip_input": False, "empty_sequences": False, "states_5d": False}


def torch_like(
    factory: Factory | Mapping[str, Factory], *, device: Any = "cpu", name: str | None = None, **declared: Any
) -> Candidate:
    """A candidate from a class or function that is called like `torch.nn.LSTM`, `GRU` or `RNN`.

    It gets the two sizes and only those keywords that differ from PyTorch's defaults, and returns a module
    with PyTorch's parameter names. It is taken for an LSTM unless its base class or `cells` says otherwise;
    a mapping gives a factory for each cell. Other keywords are those of `Declaration`.
    """
    _torch()
    from rnnverify.candidates.torch_call import ModuleCall
    from rnnverify.candidates.torch_devices import checked_device, detail_of

    factories = _factories(factory, declared.pop("cells", None))
    fixed = [key for key in ("weights", "gate_order", *_NEVER) if declared.get(key)]
    if fixed:
        raise ValueError(f"torch_like cannot declare {', '.join(fixed)}: use rv.candidate for that")
    accepts = declared.pop("accepts", None) or (lambda case: True)
    drops = not declared.get("forward_only") and all(map(_takes_dropout, factories.values()))
    declared = {"variants": (), "convention": "standard", "dropout": drops} | declared | _NEVER
    declared |= {"weights": "torch", "cells": tuple(factories)}
    declaration = Declaration(**declared, accepts=lambda case: _torch_accepts(case) and accepts(case))
    if not set(variants := declaration.capabilities.variants or ()) <= {"proj_size"}:
        raise ValueError(f"torch_like has only the variant proj_size; got {variants}")
    device = checked_device(device, name)
    call = ModuleCall(factories, device, declaration)
    detail = detail_of(device, declaration.arithmetic.tf32)
    name = name or name_of(next(iter(factories.values())))
    return Candidate(call, declaration, name, detail, run_related=call.related)


def _takes_dropout(factory: Factory) -> bool:
    parameters = inspect.signature(factory).parameters.values()
    return any(each.name == "dropout" or each.kind is each.VAR_KEYWORD for each in parameters)


def cpu() -> Candidate:
    return _stock("torch", "cpu", dtypes=tuple(DTYPES), half_weight_sums=True)


def cuda() -> Candidate:
    return _stock("torch-cuda", "cuda", dtypes=tuple(DTYPES))


def cuda_tf32() -> Candidate:
    return _stock("torch-cuda-tf32", "cuda", dtypes="float32", tf32=True)


def _torch() -> Any:
    return checks.import_extra("torch", "torch")


def _modules() -> dict[str, Factory]:
    return {cell: getattr(_torch().nn, name) for cell, name in _CLASSES.items()}


def _stock(name: str, device: str, **declared: Any) -> Candidate:
    torch = _torch()
    found = torch_like(_modules(), device=device, name=name, variants="proj_size", **declared)
    if device == "cpu":
        return found
    number = torch.backends.cudnn.version() or 0
    major, rest = divmod(number, 10**6 if torch.version.hip else 10**4 if number >= 90000 else 10**3)
    minor, patch = divmod(rest, 1000 if torch.version.hip else 100)
    if torch.version.hip:
        return on_rocm(found, f"MIOpen {major}.{minor}.{patch}")
    return replace(found, detail=f"cuDNN {major}.{minor}.{patch}, {found.detail}")


def _factories(factory: Any, cells: Any) -> dict[str, Factory]:
    wanted = Declaration(cells=cells).capabilities.cells
    if isinstance(factory, Mapping):
        given = {checks.choice("cell", cell, CELLS): make for cell, make in factory.items()}
        factories = {cell: make for cell, make in given.items() if wanted is None or cell in wanted}
    else:
        bases = getattr(factory, "__mro__", ())
        inherited = [cell for cell, module in _modules().items() if module in bases]
        factories = dict.fromkeys(wanted or inherited or ["lstm"], factory)
    if not factories or any(not callable(f) or isinstance(f, _torch().nn.Module) for f in factories.values()):
        raise TypeError(f"factory must be a class or function that builds a module; got {factory!r}")
    return factories


def _torch_accepts(case: Case) -> bool:
    """Of several dropout masks, the results show only the last."""
    network = case.network
    shows_masks = not case.has_dropout or network.num_layers == 2
    return any(case.sequence_lengths) and network.proj_size < network.hidden_size and shows_masks
