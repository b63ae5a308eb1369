"""Candidates by name."""

from dataclasses import replace
from pkgutil import resolve_name
from typing import Any

from rnnverify.candidates.declaration import Declaration
from rnnverify.candidates.loading import load_object
from rnnverify.candidates.protocol import Candidate, Function, name_of
from rnnverify.candidates.recurrent.adapters import array_function
from rnnverify.support import checks
from rnnverify.support.machine import take_share

# Each names a function that builds the candidate, so that only its own libraries are loaded.
BUILT_IN = {
    "cpu": "rnnverify.candidates.engines:cpu",
    "cuda": "rnnverify.candidates.engines:cuda",
    "cuda-general": "rnnverify.candidates.engines:cuda_general",
    "cuda-tuned": "rnnverify.candidates.engines:cuda_tuned",
    "cuda-host": "rnnverify.candidates.engines:cuda_host",
    "torch": "rnnverify.candidates.pytorch:cpu",
    "torch-cuda": "rnnverify.candidates.pytorch:cuda",
    "torch-cuda-tf32": "rnnverify.candidates.pytorch:cuda_tf32",
    "onnxruntime": "rnnverify.candidates.onnx_runtimes:onnxruntime",
    "onnx-reference": "rnnverify.candidates.onnx_runtimes:onnx_reference",
    "openvino": "rnnverify.candidates.onnx_runtimes:openvino",
    "keras": "rnnverify.candidates.keras_layers:keras",
}
_BUILT: dict[str, Candidate] = {}


def candidate(function: Function | str | None = None, /, *, name: str | None = None, **declared: Any) -> Any:
    """Declare what a function supports (see `Declaration`). Use it as a decorator, or call it.

    Given a candidate or its name, it adds to what that one has declared. With `recurrence=`, the
    function is a kernel of that recurrence (see `RecurrentDeclaration`).
    """
    own_name = None if name is None else checks.instance("name", name, str, "text")

    def wrap(function: Function | str) -> Candidate:
        if isinstance(function, Candidate | str):
            found = as_candidate(function)
            return replace(
                found, declaration=found.declaration.updated(**declared), name=own_name or found.name
            )
        if isinstance(function, type):
            raise TypeError(
                f"a candidate must be a function of (case, inputs); got the class {function.__name__}. "
                "Give an instance, or use rnnverify.torch_like for a class like torch.nn.LSTM"
            )
        if not callable(function):
            raise TypeError(
                f"a candidate must be a function of (case, inputs); got {type(function).__name__}"
            )
        if "recurrence" in declared:
            return array_function(function, own_name or name_of(function), **declared)
        return Candidate(function, Declaration(**declared), own_name or name_of(function))

    return wrap if function is None else wrap(function)


def as_candidate(value: Any) -> Candidate:
    """A candidate from itself, a plain function, a built-in name, or "module:object"."""
    if isinstance(value, Candidate):
        return value
    if isinstance(value, str):
        if ":" in value:
            return _imported(value)
        return _built_in(checks.choice("a candidate that is not module:object", value, BUILT_IN))
    plain = candidate()(value)
    plain.origin.held = value
    plain.origin.modules = (getattr(value, "__module__", ""), *plain.origin.modules)
    return plain


def is_built_in(subject: Candidate) -> bool:
    return _BUILT.get(subject.name) is subject


def _built_in(name: str) -> Candidate:
    if name not in _BUILT:
        take_share()
        _BUILT[name] = resolve_name(BUILT_IN[name])().found_at(name)
    return _BUILT[name]


def _imported(name: str) -> Candidate:
    return replace(as_candidate(load_object("candidate", name)), name=name).found_at(name)
