"""How a correct kernel of any recurrence may round its functions and the operands of its products."""

from collections.abc import Callable
from functools import partial

import numpy as np

from rnnverify.arithmetic import Format

Rounding = Callable[[np.ndarray], np.ndarray]
# The absolute error of tanh and sigmoid. With float32's gain it admits a GPU's tanh instruction, which
# cuDNN uses and which is up to 8e-6 off.
FUNCTION_ROUNDOFFS = 12
# What a product loses, as a mean, when both its operands are cut off.
TRUNCATION_ROUNDOFFS = 1.44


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


def roundings(operands: Format) -> list[Rounding]:
    if not operands.levels:
        return [operands.nearest, partial(_truncated, operands)]
    # For each unit; then for each matrix, with and without a step that is never used.
    choices = (((-1,), 1.0), ((-1, -2, -3), 1.0), ((-1, -2, -3), 1 + 0.5 / operands.levels))
    return [partial(quantized, operands=operands, axes=axes, scale=scale) for axes, scale in choices]
