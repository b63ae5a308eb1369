"""The activation functions with their clip, and their derivatives. Every comparison lets NaN through."""

from typing import NamedTuple

import numpy as np

from rnnverify.cuda.kernels.primitives import ONE, ZERO, Real, device, exp, expm1, log1p, reciprocal, tanh
from rnnverify.layouts.descriptor import (
    AFFINE,
    ELU,
    HARD_SIGMOID,
    LEAKY_RELU,
    RELU,
    SCALED_TANH,
    SIGMOID,
    SOFTSIGN,
    STRICT_THRESHOLDED_RELU,
    TANH,
    THRESHOLDED_RELU,
)

_INFINITY = np.float32(np.inf)


class Activation(NamedTuple):
    code: int
    alpha: Real
    beta: Real
    clip: Real


@device
def _bounded(x: Real, low: Real, high: Real) -> Real:
    return low if x < low else high if x > high else x


@device
def _sigmoid(x: Real) -> Real:
    return reciprocal(ONE + exp(-x))


@device
def _is_cut(code: int, alpha: Real, x: Real) -> bool:
    """Whether a ThresholdedRelu gives 0."""
    return x < alpha or (code == STRICT_THRESHOLDED_RELU and x == alpha)


@device
def activate(function: Activation, unclipped: Real) -> Real:
    code, alpha, beta, clip = function
    x = _bounded(unclipped, -clip, clip)
    if code == SIGMOID:
        return _sigmoid(x)
    if code == TANH:
        return tanh(x)
    if code == RELU:
        return ZERO if x < ZERO else x
    if code == AFFINE:
        return alpha * x + beta
    if code == LEAKY_RELU:
        return alpha * x if x < ZERO else x
    if code in (THRESHOLDED_RELU, STRICT_THRESHOLDED_RELU):
        return ZERO if _is_cut(code, alpha, x) else x
    if code == SCALED_TANH:
        return alpha * tanh(beta * x)
    if code == HARD_SIGMOID:
        return _bounded(alpha * x + beta, ZERO, ONE)
    if code == ELU:
        return alpha * expm1(x) if x < ZERO else x
    if code == SOFTSIGN:
        return _bounded(x, -ONE, ONE) if abs(x) == _INFINITY else x / (ONE + abs(x))
    return (x if x > ZERO else ZERO) + log1p(exp(-abs(x)))


@device
def _slope(function: Activation, x: Real, y: Real) -> Real:
    code, alpha, beta, _ = function
    if code == SIGMOID:
        return y * (ONE - y)
    if code == TANH:
        return ONE - y * y
    if code == AFFINE:
        return alpha
    if code == LEAKY_RELU:
        return alpha if x <= ZERO else ONE
    if code in (THRESHOLDED_RELU, STRICT_THRESHOLDED_RELU):
        return ZERO if _is_cut(code, alpha, x) else ONE
    if code == SCALED_TANH:
        inner = tanh(beta * x)
        return alpha * beta * (ONE - inner * inner)
    if code == HARD_SIGMOID:
        line = alpha * x + beta
        return ZERO if line <= ZERO or line >= ONE else alpha
    if code == ELU:
        return alpha * exp(x) if x <= ZERO else ONE
    if code == SOFTSIGN:
        return reciprocal((ONE + abs(x)) * (ONE + abs(x)))
    return _sigmoid(x)


@device
def differentiate(function: Activation, x: Real, y: Real, d_y: Real) -> Real:
    """The gradient of `x`, where the function gave `y`. As in PyTorch, relu and clip stop even a NaN."""
    if abs(x) > function.clip:
        return ZERO
    if function.code == RELU:
        return ZERO if x <= ZERO else d_y
    return d_y * _slope(function, x, y)
