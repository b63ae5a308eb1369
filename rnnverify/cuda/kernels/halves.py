"""float16 and bfloat16, as float32 values and as 16 bits. Rounding is to nearest, ties to even."""

from functools import cache
from typing import Any

import numpy as np

from rnnverify.arithmetic import format_of
from rnnverify.cuda.kernels.primitives import ZERO, Real, convert, device, reinterpret
from rnnverify.support import checks

# How values are stored: in the working type itself, or in one of the narrow formats.
AS_WORKING, FLOAT16, BFLOAT16 = range(3)
_NARROW_CODES = {"float16": FLOAT16, "bfloat16": BFLOAT16}

_WORD = np.uint32(0)
_SIGN, _EXPONENT, _MAGNITUDE = 0x80000000, 0x7F800000, 0x7FFFFFFF
_FLOAT16_EXPONENT, _FLOAT16_QUIET_NAN = 0x7C00, 0x7E00
_FLOAT16_SMALLEST_NORMAL, _FLOAT16_OVERFLOW = np.float32(2.0**-14), np.float32(65520)
# float32 has 13 more bits of fraction than float16, and an exponent bias that is greater by 112.
_EXTRA_BITS = 13
_EXTRA_RANGE, _EXTRA_RANGE_INVERSE = np.float32(2.0**112), np.float32(2.0**-112)


@cache
def storage_code(dtype: np.dtype) -> int:
    storage = format_of(dtype)
    if not storage.is_narrow:
        return AS_WORKING
    return _NARROW_CODES[checks.choice("the type of a CUDA kernel's values", storage.name, _NARROW_CODES)]


@device
def _bits(x: Real) -> int:
    return np.int64(reinterpret(np.float32(x), _WORD))  # type: ignore[return-value]


@device
def _from_bits(bits: int) -> Real:
    return reinterpret(np.uint32(bits), ZERO)


@device
def _nearest_float16(x: Real) -> Real:
    size = abs(x)
    if size >= _FLOAT16_OVERFLOW:
        return _from_bits(_bits(x) & _SIGN | _EXPONENT)
    # In the sum with this power of two, float32's last place is float16's.
    shifter = _from_bits((_bits(max(size, _FLOAT16_SMALLEST_NORMAL)) & _EXPONENT) + (_EXTRA_BITS << 23))
    return _from_bits(_bits(x) & _SIGN | _bits((size + shifter) - shifter))


@device
def _nearest_bfloat16(x: Real) -> Real:
    bits = _bits(x)
    return _from_bits((bits + 0x7FFF + (bits >> 16 & 1)) & 0xFFFF0000)


@device
def stored(x: Real, storage: int) -> Real:
    """What `x` becomes when it is kept in the storage type."""
    if storage == AS_WORKING or x != x:
        return x
    single = np.float32(x)
    return convert(_nearest_float16(single) if storage == FLOAT16 else _nearest_bfloat16(single), x)


@device
def encode(x: Real, storage: int) -> int:
    """The 16 bits of the half nearest to a float32."""
    rounded = stored(x, storage)
    if storage == BFLOAT16:
        return _bits(rounded) >> 16 | (0x40 if x != x else 0)
    sign = (_bits(rounded) & _SIGN) >> 16
    if _bits(rounded) & _EXPONENT == _EXPONENT:
        return sign | (_FLOAT16_QUIET_NAN if x != x else _FLOAT16_EXPONENT)
    return sign | (_bits(rounded * _EXTRA_RANGE_INVERSE) & _MAGNITUDE) >> _EXTRA_BITS


@device
def decode(bits: Any, storage: int) -> Real:
    if storage == BFLOAT16:
        return _from_bits(bits << 16)
    widened = (bits & 0x8000) << 16 | (bits & 0x7FFF) << _EXTRA_BITS
    if bits & _FLOAT16_EXPONENT == _FLOAT16_EXPONENT:
        return _from_bits(widened | _EXPONENT)
    return _from_bits(widened) * _EXTRA_RANGE
