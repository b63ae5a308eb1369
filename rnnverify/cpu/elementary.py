"""sigmoid and tanh in float64, within a few ulp of libm. Unlike libm's, they inline and vectorise."""

import math

from rnnverify.cpu.intrinsics import from_bits, inlined, to_bits

_LOG2_E = 1 / math.log(2)
# log 2 in two parts; the first has so few bits that its multiples are exact.
_LOG_2_HIGH, _LOG_2_LOW = 6.93147180369123816490e-01, 1.90821492927058770002e-10
# Adding this leaves a number's nearest integer in its low bits.
_INTEGER_SHIFT = 1.5 * 2.0**52
_TAYLOR = tuple(1 / math.factorial(n) for n in range(13, 1, -1))
_UNDERFLOW = -746.0
_TANH_IS_ONE = 20.0


@inlined
def _reduce(x: float) -> tuple[int, float]:
    """(k, m) with exp(x) = 2**k * (1 + m). NaN gives m = NaN."""
    shifted = x * _LOG2_E + _INTEGER_SHIFT
    k = shifted - _INTEGER_SHIFT
    rest = x - k * _LOG_2_HIGH - k * _LOG_2_LOW
    series = 0.0
    for index in range(len(_TAYLOR)):
        series = series * rest + _TAYLOR[index]
    return to_bits(shifted) - to_bits(_INTEGER_SHIFT), rest + rest * rest * series


@inlined
def _power_of_two(k: int) -> float:
    return from_bits((k + 1023) << 52)


@inlined
def sigmoid(x: float) -> float:
    exponent = -abs(x)
    k, m = _reduce(_UNDERFLOW if exponent < _UNDERFLOW else exponent)
    # Two factors, so that results below the normal range come out right.
    small = (1 + m) * _power_of_two(k >> 1) * _power_of_two(k - (k >> 1))
    return (1.0 if x >= 0 else small) / (1 + small)


@inlined
def tanh(x: float) -> float:
    size = abs(x)
    k, m = _reduce(-2 * (_TANH_IS_ONE if size > _TANH_IS_ONE else size))
    scale = _power_of_two(k)
    expm1 = scale * m + (scale - 1)
    return math.copysign(expm1 / (2 + expm1), x)
