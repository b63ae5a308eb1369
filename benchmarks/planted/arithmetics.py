"""Correct kernels with an arithmetic that has to be declared."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import ml_dtypes
import numpy as np

import rnnverify as rv
from benchmarks.planted.catalogue import dw_summed_in_half, half_accumulator, with_bits
from benchmarks.planted.model import Array, Model, Tap, candidate
from rnnverify.cells import STATE_OF


@dataclass(frozen=True)
class Declared:
    """A kernel of the type `dtype` that is correct if it declares `keyword=value`."""

    dtype: str
    keyword: str
    value: Any
    taps: Mapping[str, Tap]
    limited: Mapping[str, Any] = field(default_factory=dict)

    def candidate(self, declared: bool = True, faults: Mapping[str, Tap] | None = None) -> rv.Candidate:
        kernel = candidate(f"{self.keyword}={self.value}", {**self.taps, **(faults or {})})
        if self.keyword == "states":
            kernel = rv.Candidate(partial(_with_wide_states, kernel), kernel.declaration, kernel.name)
        return rv.candidate(
            kernel, dtypes=self.dtype, **self.limited, **{self.keyword: self.value} if declared else {}
        )


def _with_wide_states(kernel: rv.Candidate, case: rv.Case, inputs: rv.Inputs) -> dict[str, Array]:
    wide = rv.Inputs(**{name: array.astype(np.float32) for name, array in inputs.arrays().items()})
    result = kernel(case.replace(dtype="float32"), wide)
    return {
        name: array if name in STATE_OF else array.astype(inputs.x.dtype) for name, array in result.items()
    }


def rounded_to(dtype: Any) -> Tap:
    largest = float(ml_dtypes.finfo(dtype).max)
    return lambda values, model: np.clip(values, -largest, largest).astype(dtype).astype(model.real)


def int8_product(left_axes: Any, right_axes: Any, to_integer: Any = np.rint) -> Tap:
    def product(operands: tuple[Array, Array], model: Model) -> Array:
        left, right = operands
        left_step, right_step = (
            np.abs(values).max(axes, keepdims=True, initial=1e-20) / 127
            for values, axes in ((left, left_axes), (right, right_axes))
        )
        return to_integer(left / left_step) @ np.rint(right / right_step) * left_step * right_step

    return product


def fast_functions(tanh: Any) -> dict[str, Tap]:
    return {
        "tanh": lambda x, model: tanh(x).astype(model.real),
        "sigmoid": lambda x, model: (tanh(x / 2) / 2 + 0.5).astype(model.real),
    }


def rational_tanh(x: Array) -> Array:
    """Lambert's continued fraction, cut off where it is 1e-4 off at most."""
    x = np.clip(x, -4.97, 4.97)
    square = x * x
    return (
        x
        * (135135 + square * (17325 + square * (378 + square)))
        / (135135 + square * (62370 + square * (3150 + 28 * square)))
    )


def stepped_tanh(x: Array) -> Array:
    """The nearest entry of a table: 2e-3 off at most."""
    return np.tanh(np.rint(x * 256) / 256)


def _flushed(values: Array, model: Model) -> Array:
    return np.where(np.abs(values) < 2.0**-14, 0, values).astype(np.float16).astype(model.real)


_FORWARD = {"forward_only": True}
ARITHMETICS = {
    "TF32": Declared(
        "float32", "tf32", True, {"operand": lambda values, _: with_bits(values, 10, truncate=True)}
    ),
    "float16 products": Declared("float32", "products", "float16", {"operand": rounded_to(np.float16)}),
    "bfloat16 products": Declared(
        "float32", "products", "bfloat16", {"operand": rounded_to(ml_dtypes.bfloat16)}
    ),
    "float8 products": Declared(
        "bfloat16", "products", "float8", {"operand": rounded_to(ml_dtypes.float8_e4m3fn)}, _FORWARD
    ),
    "int8, a scale a row": Declared("float32", "products", "int8", {"product": int8_product(1, 0)}, _FORWARD),
    "int8, a scale a tensor": Declared(
        "float32", "products", "int8", {"product": int8_product(None, None)}, _FORWARD
    ),
    "float16 sums": Declared("float16", "sums", "float16", {"product": half_accumulator}, _FORWARD),
    "float32 states": Declared("bfloat16", "states", "float32", {"operand": rounded_to(ml_dtypes.bfloat16)}),
    "a rational tanh": Declared("float32", "activation_error", 1e-4, fast_functions(rational_tanh)),
    "a table of tanh": Declared("float32", "activation_error", 2e-3, fast_functions(stepped_tanh)),
    "flushed subnormals": Declared(
        "float16", "flushes_subnormals", True, {"store": _flushed, "operand": _flushed}
    ),
    "dw summed in halves": Declared("bfloat16", "half_weight_sums", True, {"weight sum": dw_summed_in_half}),
}
