"""Pluggable rounding. The half types round the carried state; the verdict's twins disturb every result."""

import numpy as np

from rnnverify.cpu.intrinsics import Array, Record, from_bits, inlined, routine, to_bits
from rnnverify.dtypes import float_limits

ROUNDING = np.dtype(
    [
        ("rounds", np.bool_),  # To the format below.
        ("every_result", np.bool_),  # Not only the carried state.
        ("shift", np.float64),
        ("smallest_normal", np.float64),
        ("largest", np.float64),
        ("relative_noise", np.float64),
        ("noise_floor", np.float64),  # What a result other than 0 gets at least.
        ("function_noise", np.float64),  # Absolute, on exp-based activations.
        ("random", np.int64),
    ],
    align=True,
)
_EXPONENT_BITS = 0x7FF << 52
# Knuth's 64-bit linear congruential generator.
_MULTIPLIER, _INCREMENT = 6364136223846793005, 1442695040888963407


def exact() -> np.ndarray:
    return np.zeros(1, ROUNDING)


def to_nearest(dtype: np.dtype, fraction_bits: int | None = None) -> np.ndarray:
    """Rounds the carried state to `dtype`, or to its range with fewer bits."""
    limits, rounding = float_limits(dtype), exact()
    rounding["rounds"] = True
    rounding["shift"] = 1.5 * 2.0 ** (52 - (fraction_bits or limits.nmant))
    rounding["smallest_normal"], rounding["largest"] = float(limits.smallest_normal), float(limits.max)
    return rounding


@inlined
def _nearest(rounding: Record, value: float) -> float:
    # Adding a number whose last bit is the format's last bit makes the processor do the rounding.
    shift = max(from_bits(to_bits(value) & _EXPONENT_BITS), rounding.smallest_normal) * rounding.shift
    rounded = (value + shift) - shift if shift < np.inf else value
    return rounded * np.inf if abs(rounded) > rounding.largest else rounded


@routine
def _disturb(rounding: Record, values: Array, absolute_noise: float) -> None:
    random, relative, floor = rounding.random, rounding.relative_noise, rounding.noise_floor
    if relative > 0 or absolute_noise > 0:
        for j in range(values.size):
            random = random * _MULTIPLIER + _INCREMENT
            size = max(relative * abs(values[j]), floor if values[j] != 0 else 0.0) + absolute_noise
            values[j] += size * (random * 2.0**-63)
        rounding.random = random
    if rounding.rounds:
        for j in range(values.size):
            values[j] = _nearest(rounding, np.float64(values[j]))


@inlined
def carried(rounding: Record, values: Array) -> None:
    """`values` are stored for the next step or layer."""
    if rounding.rounds or rounding.every_result:
        _disturb(rounding, values, 0.0)


@inlined
def computed(rounding: Record, values: Array, from_exp: bool = False) -> None:
    """`values` are an intermediate result."""
    if rounding.every_result:
        _disturb(rounding, values, rounding.function_noise if from_exp else 0.0)


@inlined
def computed_rows(rounding: Record, rows: Array) -> None:
    """As `computed`, for a contiguous matrix. Flattening one is a call, so it waits until it is needed."""
    if rounding.every_result:
        _disturb(rounding, rows.ravel(), 0.0)
