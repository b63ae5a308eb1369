"""Case strings, such as `lstm-i7-h40-l2-bi-f16-batch_major-len6.3.1`. Users store them: only ever add."""

import difflib
import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import numpy as np

from rnnverify.activations import Activation
from rnnverify.arithmetic import DTYPES, FORMATS
from rnnverify.cases.lengths import KINDS, make_lengths
from rnnverify.layouts.sequences import LAYOUTS

MAX_BATCH = 2**20
# A field, in the order of writing, and either the prefix of its value or a word for each value.
_SPELLINGS: dict[str, str | dict[Any, str]] = {
    "input_size": "i",
    "hidden_size": "h",
    "proj_size": "proj",
    "num_layers": "l",
    "bidirectional": {True: "bi"},
    "reverse": {True: "reverse"},
    "bias": {False: "nobias"},
    "skip_input": {True: "skip"},
    "dropout": "drop",
    "dropout_seed": "dropseed",
    "dropout_states": "dropstates",
    "peepholes": {True: "peepholes"},
    "input_forget": {True: "input_forget"},
    "linear_before_reset": {False: "reset_first"},
    "clip": "clip",
    "activations": "act_",
    "listed_activations": "listed",
    "placeholders": "placeholders",
    "convention": {name: name for name in ("standard", "miopen", "onnxruntime", "migraphx")},
    "dtype": {name: FORMATS[name].word for name in DTYPES},
    "layout": {name: name for name in LAYOUTS},
    "batch": "b",
    "steps": "t",
    "lengths": "len",
    "training": {False: "inference"},
    "passes": {"forward": "forward", "backward_data": "backward_data"},
    "absent": "no_",
    "states_5d": {True: "5d"},
    "algorithm": "algo",
    "data": {"saturating": "saturating", "final": "final", "miopen": "miopen_data"},
    "strided": {True: "strided"},
    "nan_padding": {True: "nan_padding"},
    "calls": "calls",
    "seed": "seed",
}
_WORDS = {
    word: (name, value)
    for name, words in _SPELLINGS.items()
    if isinstance(words, dict)
    for value, word in words.items()
}
_PREFIXES = {prefix: name for name, prefix in _SPELLINGS.items() if isinstance(prefix, str)}
_PREFIXED = re.compile(r"(act_|no_|len|[a-z]+(?=\d))(.*)")
_LENGTH_RUN = re.compile(r"(\d+)(?:x(\d+)|to(\d+)(?:by([1-9]\d*))?)?")
# Longer lists are written as a kind or as runs.
_SPELT_OUT = 8


def format_fields(values: dict[str, Any], defaults: dict[str, Any]) -> str:
    """The parts for the fields of a network or of a case, each after a minus sign."""
    if values.get("lengths") is not None:
        lengths = values["lengths"]
        text = _write_lengths(lengths, values["steps"], values["layout"] == "packed")
        values = values | {"lengths": text}
        if not text.startswith("_"):
            defaults = defaults | {"batch": len(lengths), "steps": max(lengths, default=0)}
    parts = [""]
    for name, spelling in _SPELLINGS.items():
        if name in values and (value := values[name]) != defaults.get(name, ...):
            parts.append(spelling[value] if isinstance(spelling, dict) else spelling + _write(value))
    return "-".join(parts)


def format_seed(seed: int) -> str:
    return f"-{_SPELLINGS['seed']}{seed}" if seed else ""


def _write(value: Any) -> str:
    if isinstance(value, float):  # The minus sign separates the parts, so it is spelt "m".
        return np.format_float_positional(value, trim="-").replace("-", "m")
    if isinstance(value, Activation):
        return "_".join(
            [value.name.lower(), *(_write(v) for v in (value.alpha, value.beta) if v is not None)]
        )
    return "+".join(map(_write, value)) if isinstance(value, tuple) else str(value)


@lru_cache(maxsize=256)
def _write_lengths(lengths: tuple[int, ...], steps: int, is_packed: bool) -> str:
    if len(lengths) > _SPELT_OUT and steps >= 2 and len(set(lengths)) > 1:
        for kind in KINDS:
            if lengths == make_lengths(kind, len(lengths), steps, is_packed):
                return f"_{kind}"
    return ".".join(_runs(lengths))


def _runs(lengths: tuple[int, ...]) -> Iterator[str]:
    start = 0
    while start < len(lengths):
        end = start + 1
        stride = lengths[end] - lengths[start] if end < len(lengths) else 0
        while end < len(lengths) and lengths[end] - lengths[end - 1] == stride:
            end += 1
        if len(lengths) <= _SPELT_OUT or end - start < (4 if stride else 3):
            end = start + 1
            yield str(lengths[start])
        elif stride == 0:
            yield f"{lengths[start]}x{end - start}"
        else:
            yield f"{lengths[start]}to{lengths[end - 1]}" + (f"by{abs(stride)}" if abs(stride) > 1 else "")
        start = end


def _read_runs(text: str) -> tuple[int, ...]:
    lengths: list[int] = []
    for run in text.split(".") if text else ():
        match = _LENGTH_RUN.fullmatch(run)
        if match is None:
            raise ValueError(f"lengths are written like 6.3.1, 5x20 or 30to2by4; got {run!r}")
        first, copies = int(match[1]), int(match[2] or 1)
        last, stride = int(match[3] or first), int(match[4] or 1)
        if len(lengths) + copies * (abs(last - first) // stride + 1) > MAX_BATCH:
            raise ValueError(f"a case holds at most {MAX_BATCH} lengths")
        lengths += (
            list(range(first, last + 1, stride) if last >= first else range(first, last - 1, -stride))
            * copies
        )
    return tuple(lengths)


def parse(text: str) -> dict[str, Any]:
    cell, *parts = text.strip().lower().split("-")
    values: dict[str, Any] = {"cell": cell}
    for part in parts:
        name, value = _WORDS.get(part) or _read_prefixed(part)
        if name in values:
            raise ValueError(f"{name} is given twice, the second time as {part!r}")
        values[name] = value
    if "input_size" not in values or "hidden_size" not in values:
        raise ValueError("it needs the input and hidden sizes, as in lstm-i7-h13-len6.3.1")
    if isinstance(values.get("lengths"), str):
        if values.get("batch", MAX_BATCH + 1) > MAX_BATCH or "steps" not in values:
            raise ValueError(
                f"a kind of lengths needs steps and a batch up to {MAX_BATCH}, as in b32-t10-len_ragged"
            )
        packed = values.get("layout") == "packed"
        values["lengths"] = make_lengths(values["lengths"], values["batch"], values["steps"], packed)
    return values


@lru_cache(maxsize=1024)
def _read_prefixed(part: str) -> tuple[str, Any]:
    match = _PREFIXED.fullmatch(part)
    if match is None or match[1] not in _PREFIXES:
        nearest = difflib.get_close_matches(match[1] if match else part, [*_WORDS, *_PREFIXES], n=1)
        raise ValueError(f"unknown part {part!r}" + (f" (did you mean {nearest[0]!r}?)" if nearest else ""))
    name, text = _PREFIXES[match[1]], match[2]
    if name == "lengths":
        return name, text[1:] if text[:1] == "_" and text[1:] in KINDS else _read_runs(text)
    if name == "absent":
        return name, tuple(text.split("+"))
    if name == "activations":
        items = (item.split("_", 2) for item in text.split("+"))
        return name, tuple(Activation(kind, *(_read_real(part, v) for v in rest)) for kind, *rest in items)
    if name in ("dropout", "clip"):
        return name, _read_real(part, text)
    if not text.isdecimal():
        raise ValueError(f"{name} must be a whole number; got {part!r}")
    return name, int(text)


def _read_real(part: str, text: str) -> float:
    if not re.fullmatch(r"m?\d+(\.\d+)?", text):
        raise ValueError(f"{part!r} needs a number such as 0.25 or m1.5; got {text!r}")
    return float(text.replace("m", "-"))
