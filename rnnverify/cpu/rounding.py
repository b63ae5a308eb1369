"""Pluggable rounding. The half types round the carried state; the verdict's twins disturb every result."""

import math

import numpy as np

from rnnverify.arithmetic import Format
from rnnverify.cpu.intrinsics import Array, Record, from_bits, inlined, routine, to_bits

# The kinds of value, each with a rounding of its own: an intermediate result, a step's output, a state that
# is only carried, and an operand of a product.
KINDS = RESULT, OUTPUT, STATE, OPERAND = range(4)
ROUNDING = np.dtype(
    [
        ("rounds", np.bool_),  # The carried values.
        ("every_result", np.bool_),
        ("shift", np.float64, len(KINDS)),  # 0 for a kind that is not rounded.
        ("smallest_normal", np.float64, len(KINDS)),
        ("largest", np.float64, len(KINDS)),
        ("relative_noise", np.float64, len(KINDS)),
        ("noise_floor", np.float64, len(KINDS)),  # What a value other than 0 gets at least.
        ("grid_scale", np.float64),  # Values are rounded as if they were this much larger.
        ("flushed_below", np.float64),
        ("operand_levels", np.float64),  # Operands are integers, with this many steps over their range.
        ("function_noise", np.float64),  # Absolute, on exp-based activations.
        ("function_error", np.float64, 3),  # The height, frequency and phase of a wave on tanh and sigmoid.
        ("cell_bound", np.float64),  # Unless it is 0, an LSTM's c is clipped to this, as some kernels do.
        ("random", np.int64),
    ],
    align=True,
)
_EXPONENT_BITS = 0x7FF << 52
# Odd numbers with well-mixed bits, from Knuth's 64-bit generator.
_MULTIPLIER, _INCREMENT = 6364136223846793005, 1442695040888963407


def exact() -> np.ndarray:
    rounding = np.zeros(1, ROUNDING)
    rounding["grid_scale"] = 1
    return rounding


def round_to(rounding: np.ndarray, kind: int, target: Format) -> None:
    record = rounding[0]
    record["rounds"], record["shift"][kind] = True, 1.5 * 2.0 ** (52 - target.fraction_bits)
    record["smallest_normal"][kind], record["largest"][kind] = target.smallest_normal, target.largest


@routine
def _round(rounding: Record, kind: int, values: Array) -> None:
    unit, smallest, largest = rounding.shift[kind], rounding.smallest_normal[kind], rounding.largest[kind]
    scale, inverse = rounding.grid_scale, 1 / rounding.grid_scale
    for j in range(values.size):
        value = np.float64(values[j]) * scale
        # Adding a number whose last bit is the format's last bit makes the processor do the rounding.
        shift = max(from_bits(to_bits(value) & _EXPONENT_BITS), smallest) * unit
        rounded = ((value + shift) - shift if shift < np.inf else value) * inverse
        values[j] = rounded * np.inf if abs(rounded) > largest else rounded


@inlined
def _noise(start: int, index: int) -> float:
    """Uniform between -1 and 1. A hash of a counter, so that loops over it vectorise."""
    bits = start + index * _INCREMENT
    return (bits ^ (bits >> 32)) * _MULTIPLIER * 2.0**-63


def add_relative_noise(values: Array, size: float, start: int, noisy: Array) -> None:
    for j in range(values.size):
        noisy[j] = values[j] + values[j] * size * _noise(start, j)


@routine
def disturb(rounding: Record, kind: int, values: Array, absolute_noise: float) -> None:
    start, relative, floor = rounding.random, rounding.relative_noise[kind], rounding.noise_floor[kind]
    if relative > 0 or absolute_noise > 0:
        for j in range(values.size):
            size = max(relative * abs(values[j]), floor if values[j] != 0 else 0.0) + absolute_noise
            values[j] += size * _noise(start, j)
        rounding.random = start + values.size * _INCREMENT
    if rounding.shift[kind]:
        _round(rounding, kind, values)
    if rounding.flushed_below:
        for j in range(values.size):
            values[j] = 0 if abs(values[j]) < rounding.flushed_below else values[j]


@inlined
def carried(rounding: Record, values: Array, kind: int = OUTPUT) -> None:
    """`values` are stored for the next step or layer."""
    if rounding.rounds or rounding.every_result:
        disturb(rounding, kind, values, 0.0)


@inlined
def computed(rounding: Record, values: Array, from_exp: bool = False, kind: int = RESULT) -> None:
    """`values` are an intermediate result."""
    if rounding.every_result:
        disturb(rounding, kind, values, rounding.function_noise if from_exp else 0.0)


@inlined
def computed_rows(rounding: Record, rows: Array, kind: int = RESULT) -> None:
    """As `computed`, for a contiguous matrix. Flattening one is a call, so it waits until it is needed."""
    if rounding.every_result:
        disturb(rounding, kind, rows.ravel(), 0.0)


@routine
def approximate(rounding: Record, values: Array, least: float) -> None:
    """The error of a fast tanh or sigmoid, which is the same whenever the input is, so it adds up."""
    height, frequency, phase = rounding.function_error
    for j in range(values.size):
        turn = values[j] * frequency + phase
        value = values[j] + height * max(-1.0, min(1.0, 8 * abs(turn - math.floor(turn) - 0.5) - 2))
        values[j] = least if value < least else 1.0 if value > 1 else value


@routine
def quantize(values: Array, extent: Array, levels: float) -> None:
    """To integers whose `levels` steps span the values of `extent`, and 0."""
    low = high = 0.0
    for value in extent:
        low, high = min(low, value), max(high, value)
    step = (high - low) / levels
    for j in range(values.size if step else 0):
        values[j] = np.rint(values[j] / step) * step


@routine
def as_operand(rounding: Record, rows: Array, whole: Array, scratch: Array) -> Array:
    """Contiguous rows as a product gets them. `whole` is the tensor that they are a part of."""
    if not scratch.size:
        return rows
    values, copy = rows.ravel(), scratch[: rows.size]
    for j in range(values.size):
        copy[j] = values[j]
    if rounding.operand_levels:
        quantize(copy, whole.ravel(), rounding.operand_levels * rounding.grid_scale)
    else:
        disturb(rounding, OPERAND, copy, 0.0)
    return copy.reshape(rows.shape)


def narrows_operands(rounding: np.ndarray) -> bool:
    return bool(rounding[0]["operand_levels"] or rounding[0]["shift"][OPERAND])
