"""The activation functions and their derivatives, a row at a time. Comparisons are written to keep NaN."""

import math

from rnnverify.cpu.elementary import sigmoid, tanh
from rnnverify.cpu.intrinsics import Array, Record, inlined, routine
from rnnverify.cpu.rounding import approximate, computed
from rnnverify.layouts import descriptor as codes


@inlined
def _clipped(x: float, bound: float) -> float:
    return bound if x > bound else -bound if x < -bound else x


@routine
def _rare_function(kind: int, alpha: float, beta: float, x: float) -> float:
    if kind == codes.AFFINE:
        return alpha * x + beta
    if kind == codes.LEAKY_RELU:
        return alpha * x if x < 0 else x
    if kind == codes.THRESHOLDED_RELU:
        return 0.0 if x < alpha else x
    if kind == codes.STRICT_THRESHOLDED_RELU:
        return 0.0 if x <= alpha else x
    if kind == codes.SCALED_TANH:
        return alpha * math.tanh(beta * x)
    if kind == codes.HARD_SIGMOID:
        line = alpha * x + beta
        return 0.0 if line < 0 else 1.0 if line > 1 else line
    if kind == codes.ELU:
        return alpha * math.expm1(x) if x < 0 else x
    if kind == codes.SOFTSIGN:
        return math.copysign(1.0, x) if math.isinf(x) else x / (1 + abs(x))
    return (x if x > 0 else 0.0) + math.log1p(math.exp(-abs(x)))


@routine
def _rare_slope(kind: int, alpha: float, beta: float, x: float) -> float:
    if kind == codes.AFFINE:
        return alpha
    if kind == codes.LEAKY_RELU:
        return alpha if x <= 0 else 1.0
    if kind == codes.THRESHOLDED_RELU:
        return 0.0 if x < alpha else 1.0
    if kind == codes.STRICT_THRESHOLDED_RELU:
        return 0.0 if x <= alpha else 1.0
    if kind == codes.SCALED_TANH:
        return alpha * beta * (1 - math.tanh(beta * x) ** 2)
    if kind == codes.HARD_SIGMOID:
        line = alpha * x + beta
        return 0.0 if line <= 0 or line >= 1 else alpha
    if kind == codes.ELU:
        return alpha * math.exp(x) if x <= 0 else 1.0
    if kind == codes.SOFTSIGN:
        return 1 / (1 + abs(x)) ** 2
    return 1 / (1 + math.exp(-x))


@routine
def _slope_from_output(kind: int, alpha: float, beta: float, x: float, y: float) -> float:
    """As kernels compute it, which cancels where the function is flat."""
    if kind == codes.SCALED_TANH and alpha:
        return beta * (alpha - y * y / alpha)
    if kind == codes.ELU and x <= 0:
        return y + alpha
    if kind == codes.SOFTSIGN:
        return (1 - abs(y)) ** 2
    return -math.expm1(-y) if kind == codes.SOFTPLUS else _rare_slope(kind, alpha, beta, x)


@routine
def activate(net: Record, function: int, rounding: Record, inputs: Array, outputs: Array) -> None:
    kind, bound = net.activation[function], net.clip[function]
    if kind == codes.SIGMOID:
        for j in range(inputs.size):
            outputs[j] = sigmoid(_clipped(inputs[j], bound))
    elif kind == codes.TANH:
        for j in range(inputs.size):
            outputs[j] = tanh(_clipped(inputs[j], bound))
    elif kind == codes.RELU:
        for j in range(inputs.size):
            outputs[j] = 0.0 if inputs[j] < 0 else _clipped(inputs[j], bound)
    else:
        alpha, beta = net.alpha[function], net.beta[function]
        for j in range(inputs.size):
            outputs[j] = _rare_function(kind, alpha, beta, _clipped(inputs[j], bound))
    if rounding.function_error[0] and kind in (codes.SIGMOID, codes.TANH):
        approximate(rounding, outputs, 0.0 if kind == codes.SIGMOID else -1.0)
    from_exp = kind in (codes.SIGMOID, codes.TANH, codes.SCALED_TANH, codes.ELU, codes.SOFTPLUS)
    computed(rounding, outputs, from_exp)


@routine
def differentiate(
    net: Record, function: int, rounding: Record, inputs: Array, outputs: Array, gradient: Array
) -> None:
    """Turn the gradient of an activation's outputs into that of its inputs, in place."""
    kind, bound = net.activation[function], net.clip[function]
    if kind == codes.SIGMOID:
        for j in range(inputs.size):
            gradient[j] *= outputs[j] * (1 - outputs[j])
    elif kind == codes.TANH:
        for j in range(inputs.size):
            gradient[j] *= 1 - outputs[j] * outputs[j]
    elif kind == codes.RELU:
        for j in range(inputs.size):
            gradient[j] = 0.0 if inputs[j] <= 0 else gradient[j]
    else:
        alpha, beta = net.alpha[function], net.beta[function]
        for j in range(inputs.size):
            if rounding.every_result:
                gradient[j] *= _slope_from_output(kind, alpha, beta, float(inputs[j]), float(outputs[j]))
            else:
                gradient[j] *= _rare_slope(kind, alpha, beta, float(inputs[j]))
    if bound < math.inf:
        for j in range(inputs.size):
            gradient[j] = 0.0 if abs(inputs[j]) > bound else gradient[j]
    computed(rounding, gradient)
