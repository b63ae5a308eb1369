"""A case's inputs with the operands of products really rounded to a narrower format."""

import itertools
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from rnnverify.arithmetic import Format
from rnnverify.cases.case import Case
from rnnverify.cases.data import Inputs
from rnnverify.layouts import weight_layout

Rounding = Callable[[np.ndarray], np.ndarray]


def is_matrix(section: np.ndarray) -> bool:
    """Of a weight vector's sections, those with the axes (direction, gate, unit, column)."""
    return section.ndim == 4


def quantized(values: np.ndarray, operands: Format, axes: tuple[int, ...], scale: float = 1.0) -> np.ndarray:
    """Integers share a step along `axes`. `scale` makes the grid that much finer."""
    if not operands.levels:
        return operands.nearest(values * scale) / scale
    step = np.abs(values).max(axes, keepdims=True, initial=1e-300) / (operands.levels * scale)
    return np.rint(values / step) * step


def _truncated(operands: Format, values: np.ndarray) -> np.ndarray:
    """Less the shrinking that they all share, which many other causes have too."""
    errors = operands.nearest(values, towards_zero=True) - values
    return values + errors - values * (np.vdot(errors, values) / max(np.vdot(values, values), 1e-300))


def rounded_inputs(case: Case, inputs: Inputs, operands: Format) -> Iterator[Inputs]:
    """In each way of rounding: the operands of all products, of the recurrent ones, and of the others."""
    roundings: list[Rounding] = [operands.nearest, partial(_truncated, operands)]
    if operands.levels:  # For each unit; then for each matrix, with and without a step that is never used.
        choices = (((-1,), 1.0), ((-1, -2, -3), 1.0), ((-1, -2, -3), 1 + 0.5 / operands.levels))
        roundings = [partial(quantized, operands=operands, axes=axes, scale=scale) for axes, scale in choices]
    sides = (("input_matrix", "recurrent_matrix"), ("recurrent_matrix",), ("input_matrix",))
    for rounding, kinds in itertools.product(roundings, sides):
        w, x = inputs.w.astype(np.float64), inputs.x.astype(np.float64)
        for (kind, _), view in weight_layout(case.network).views(w).items():
            view[...] = rounding(view) if kind in kinds else view
        if "input_matrix" in kinds and not operands.levels:
            x = case.sequences.unpack(rounding(case.sequences.pack(x)))
        yield inputs.replace(x=x, w=w)
