"""Candidates by name."""

from dataclasses import replace
from pkgutil import resolve_name
from typing import Any

from rnnverify.candidates.loading import load_object
from rnnverify.candidates.protocol import Candidate, candidate
from rnnverify.support import checks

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
    "onnxruntime": "rnnverify.candidates.onnx_backends:onnxruntime",
}
_BUILT: dict[str, Candidate] = {}


def as_candidate(value: Any) -> Candidate:
    """A candidate from itself, a plain function, a built-in name, or "module:object"."""
    if isinstance(value, Candidate):
        return value
    if isinstance(value, str):
        if ":" in value:
            return _imported(value)
        return _built_in(checks.choice("a candidate that is not module:object", value, BUILT_IN))
    return candidate()(value)


def is_built_in(subject: Candidate) -> bool:
    return _BUILT.get(subject.name) is subject


def _built_in(name: str) -> Candidate:
    if name not in _BUILT:
        _BUILT[name] = resolve_name(BUILT_IN[name])()
    return _BUILT[name]


def _imported(name: str) -> Candidate:
    return replace(as_candidate(load_object("candidate", name)), name=name)
