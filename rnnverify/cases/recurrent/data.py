"""A case's inputs. As for the stock cells, stored cases depend on the numbers: never change them."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from rnnverify.arithmetic import FORMATS, stored_as
from rnnverify.cases.drawing import draw
from rnnverify.cases.recurrent.fields import RecurrentFields
from rnnverify.cases.views import kind_of_view
from rnnverify.recurrences.signature import LENGTHS, OFFSETS, Operand, Signature
from rnnverify.support import memory

# The range of each kind that is drawn evenly, by the kind of data. A long memory is about 128 steps.
_RANGES = {
    "gate": {"normal": (0.05, 0.95), "long": (1 - 1 / 64, 1.0), "strong": (0.002, 0.05)},
    "log_decay": {"normal": (-1.0, -0.05), "long": (-1 / 64, 0.0), "strong": (-10.0, -0.25)},
    "positive": {"normal": (0.1, 1.5)},
}
# A decay of exp(-100) is 0 in float32, and its inverse is infinite.
_RESETS, _RESET_SHARE = {"gate": 0.0, "log_decay": -100.0}, 1 / 24
_BIAS, _SPIKE, _SPIKE_SHARE = 4.0, 128.0, 1 / 48


class StepInputs:
    """NumPy arrays by name, as attributes; None where the case has none.

    They are the step's operands; `d_output` and `d_last_S` for each state S; and `lengths` or `offsets`.
    """

    def __init__(self, /, **arrays: Any) -> None:
        self.__dict__.update(arrays)

    def arrays(self) -> dict[str, Any]:
        return {name: value for name, value in self.__dict__.items() if value is not None}

    def replace(self, /, **changes: Any) -> "StepInputs":
        return StepInputs(**self.__dict__ | changes)


def kinds_of_data(signature: Signature) -> tuple[str, ...]:
    """Those that differ for these operands."""
    inputs, weights = (
        {each.kind for each in role.values()} for role in (signature.inputs, signature.weights)
    )
    differs = {
        "normal": True,
        "long": bool((inputs | weights) & _RESETS.keys()),
        "strong": bool((inputs | weights) & _RESETS.keys()),
        "resets": bool(inputs & _RESETS.keys()),
        "biased": "normal" in inputs,
        "spikes": "normal" in inputs,
    }
    return tuple(kind for kind in differs if differs[kind])


def make_inputs(case: RecurrentFields) -> StepInputs:
    signature, arrays = case.signature, {}
    memory.require_host(
        "the data of this case", 3 * 8 * sum(math.prod(case.shape(name)) for name in case.given)
    )
    identity = f"{case.features} {case.batch} {case.steps} {case.seed}"
    for name in case.given:
        role, axes = case.layouts[name]
        shape = (case.batch, case.steps, *(size for _, size in axes)) if role == "input" else case.shape(name)
        numbers = partial(_numbers, f"{identity} {name}")
        if name in signature.operands:
            values = _operand(numbers, shape, signature.operands[name], role, case.data)
        else:
            values = numbers(shape, bell=True) * case.gradient_scale * _room(case)
        if role != "weight" and kind_of_view(case.strided, name) == "broadcast":
            values[...] = values[:1, :1] if role == "input" and name not in signature.operands else values[:1]
        if role == "input" and case.packed:
            values = values[case.active][None]
        arrays[name] = stored_as(values, case.dtype)
    return StepInputs(**dict.fromkeys(possible_inputs(signature)) | arrays | extents_of(case))


def _room(case: RecurrentFields) -> float:
    """As loss scaling would, this keeps the gradients of large data within a narrow range."""
    return 1.0 if case.data != "biased" or FORMATS[case.dtype].holds(2.0**16) else 2.0**-8


def possible_inputs(signature: Signature) -> tuple[str, ...]:
    return (*signature.operands, *signature.incoming, LENGTHS, OFFSETS)


def extents_of(case: RecurrentFields) -> dict[str, np.ndarray]:
    if case.lengths is None:
        return {}
    lengths = np.array(case.lengths, np.int64)
    return {OFFSETS: np.cumsum([0, *lengths], dtype=np.int64)} if case.packed else {LENGTHS: lengths}


def _numbers(key: str, shape: tuple[int, ...], use: str = "", bell: bool = False) -> np.ndarray:
    return draw(shape, f"{key} {use}", bell)


def _operand(
    numbers: Callable[..., np.ndarray], shape: tuple[int, ...], operand: Operand, role: str, data: str
) -> np.ndarray:
    if operand.kind == "unit":
        values = numbers(shape, bell=True)
        return values / np.sqrt(np.square(values).cumsum(-1)[..., -1:])
    if operand.kind in _RANGES:
        ranges = _RANGES[operand.kind]
        low, high = ranges.get("long" if data == "resets" else data, ranges["normal"])
        values = np.asarray(low + (high - low) * (numbers(shape) + 1) / 2)
        if data == "resets" and role == "input" and operand.kind in _RESETS:
            values[numbers(shape[:2], "resets") < 2 * _RESET_SHARE - 1] = _RESETS[operand.kind]
        return values
    if role == "weight":
        return np.asarray(numbers(shape) / math.sqrt(_fan_in(operand, shape)))
    values = numbers(shape, bell=True)
    if role == "input" and data == "biased":
        values += _biases(numbers, shape)
    elif role == "input" and data == "spikes":
        chance = numbers(shape, "spikes") / _SPIKE_SHARE
        values = np.where(np.abs(chance) < 1, _SPIKE * chance, values)
    return values


def _fan_in(operand: Operand, shape: tuple[int, ...]) -> int:
    """A matrix may be laid out either way, so the larger of its sizes stands for it."""
    named = [size for axis, size in zip(operand.axes, shape, strict=True) if not axis.isdecimal()]
    return max(named[-2:]) if len(named) > 1 else 1


def _biases(numbers: Callable[..., np.ndarray], shape: tuple[int, ...]) -> np.ndarray:
    """They last a whole sequence, so gates that the step computes stay open or shut. Neighbours are
    opposite."""
    signs = np.where(numbers((1, 1, *shape[2:]), "biases") < 0, -_BIAS, _BIAS)
    return signs * (1 - 2 * (np.arange(shape[0]) % 2)).reshape(-1, *[1] * (len(shape) - 1))
