"""The errors of a correct kernel, put into each operation of a step, the backward ones included."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import torch

from rnnverify.arithmetic import FORMATS, Format, Precision
from rnnverify.recurrences.graph import Node, mapped
from rnnverify.recurrences.signature import last
from rnnverify.recurrences.structure import Decay, Structure, is_elementwise, is_exact, origin
from rnnverify.references.roundings import FUNCTION_ROUNDOFFS, TRUNCATION_ROUNDOFFS
from rnnverify.references.stepped.noise import Noise
from rnnverify.references.stepped.programs import Exact

# The least value of each function that a kernel may approximate.
_APPROXIMATED = {"tanh": -1.0, "sigmoid": 0.0, "silu": 0.0}
_BUILT_ON_EXP = {
    *_APPROXIMATED,
    *("softplus", "log_sigmoid_forward", "log", "log1p", "expm1", "erf", "sin", "cos"),
}
# These are their operand times such a function.
_GATED = {"silu", "gelu", "mish"}
_EXPONENTIALS = {"exp", "exp2", "sigmoid", "_softmax"}
# A running sum of log-decays spans about this many steps.
CHUNK = 64
# Two terms are rounded.
_CANCELLED_ROUNDINGS = math.sqrt(2)
# A float32 decay below exp(-104) is 0, whatever its logarithm.
_LEAST_LOG = -104.0
# In formats with a wider range, what underflows does not matter until the results.
_NARROW_RANGE = 1e-30
_TYPES = {"float32": torch.float32, "float16": torch.float16, "bfloat16": torch.bfloat16}
_EXPONENT_BITS = 0x7FF << 52


def _is_real(value: Any) -> bool:
    return isinstance(value, torch.Tensor) and value.is_floating_point()


def _span(values: torch.Tensor) -> torch.Tensor:
    """Of each copy's values and 0."""
    flat = values.reshape(len(values), -1)
    span = flat.amax(1).clamp(min=0) - flat.amin(1).clamp(max=0)
    return span.reshape(-1, *[1] * (values.ndim - 1))


def rounded(values: torch.Tensor, target: Format, flushes: bool = False) -> torch.Tensor:
    if target.levels:
        step = (_span(values) / target.levels).clamp(min=target.smallest_normal)
        return (values / step).round() * step
    if target.name in _TYPES:
        values = values.to(_TYPES[target.name]).to(torch.float64)
    else:
        # Adding a number whose last bit is the format's last bit makes the processor do the rounding.
        power = (
            (values.view(torch.int64) & _EXPONENT_BITS).view(torch.float64).clamp(min=target.smallest_normal)
        )
        shift = power * (1.5 * 2.0 ** (52 - target.fraction_bits))
        values = values + shift - shift
    return values * (values.abs() >= target.smallest_normal) if flushes else values


class Twin(Exact, ABC):
    def __init__(self, structure: Structure, copies: int, device: torch.device, precision: Precision) -> None:
        super().__init__(structure, copies, device)
        self.precision = precision
        self._places = {node: place for place, node in enumerate(self.trace.nodes)}
        self._draws: dict[Node, int] = {}

    @abstractmethod
    def stored(self, node: Node, values: torch.Tensor, target: Format) -> torch.Tensor:
        """Values of this operation, as if they had been held in a format."""

    def uniform(self, node: Node, like: torch.Tensor, is_fixed: bool = False) -> torch.Tensor:
        """From -1 to 1."""
        self._draws[node] = self._draws.get(node, 0) + 1
        is_fixed = is_fixed or node in self.structure.unchanging
        key = self._places[node] * 1024 + self._draws[node] if is_fixed else None
        return self.recorder.call(Noise.uniform, self.noise, tuple(like.shape), key)

    def shaken(self, node: Node, values: torch.Tensor, size: float) -> torch.Tensor:
        return torch.addcmul(values, values, self.uniform(node, values), value=size)

    def computed(self, node: Node, operands: Sequence[Any]) -> Any:
        if is_exact(node):
            return super().computed(node, operands)
        operands = [
            self._operand(node, place, value)
            if isinstance(node.args[place], Node) and _is_real(value)
            else value
            for place, value in enumerate(operands)
        ]
        return mapped(lambda part: self._result(node, operands[0], part), super().computed(node, operands))

    def _format_of(self, node: Node) -> Format:
        """A gradient that comes in for a state is in the states' type too."""
        if node.op is None and node not in self.structure.kept:
            return self.precision.storage
        return self.precision.states if node in self.structure.kept else self.precision.results

    def _operand(self, node: Node, place: int, values: torch.Tensor) -> torch.Tensor:
        precision, source = self.precision, node.args[place]
        if place in self.structure.factors(node):
            is_narrower = precision.operands.fraction_bits < self._format_of(origin(source)).fraction_bits
            # A chunked kernel scales its operands by decays, and rounds them again.
            if is_narrower or (self.structure.linear_states and precision.operands.is_narrow):
                values = self.stored(source, values, precision.operands)
            if precision.operands.is_truncated:
                values = values * (1 - TRUNCATION_ROUNDOFFS / 2 * precision.operands.roundoff)
        if not is_elementwise(node):  # This stands for a sum's error, which cancellation does not shrink.
            size = precision.noise(precision.sums) * math.sqrt(self.structure.terms(node)) / 2
            if size > precision.noise(precision.operands) / 4 or precision.sums.is_narrow:
                values = self.shaken(source, values, size)
        if node.name in _EXPONENTIALS and not precision.results.is_narrow:
            values = self.shaken(source, values, 2 * precision.roundoff)  # A GPU takes exp2(x * log2(e)).
        return values

    def _result(self, node: Node, first_operand: Any, values: Any) -> Any:
        if isinstance(values, torch.Tensor) and values.is_complex():
            return torch.view_as_complex(self._result(node, None, torch.view_as_real(values.resolve_conj())))
        if not _is_real(values) or not values.numel():
            return values
        precision = self.precision
        if node.name in _BUILT_ON_EXP | _GATED and first_operand is not None:
            error = self.uniform(node, values) * (
                FUNCTION_ROUNDOFFS * precision.noise(precision.storage.working)
            )
            if node.name in _APPROXIMATED and precision.declared.activation_error:
                error = error + self._approximation(node, first_operand) * precision.declared.activation_error
            values = values + (error * first_operand if node.name in _GATED else error)
            if node.name in _APPROXIMATED.keys() - _GATED:
                values = values.clamp(_APPROXIMATED[node.name], 1.0)
        return self.stored(node, values, self._format_of(node))

    def _approximation(self, node: Node, operand: torch.Tensor) -> torch.Tensor:
        """A wave of height 1. It is the same whenever the input is, so it adds up over the steps."""
        phase = self.uniform(node, operand.new_empty(self.copies, *[1] * (operand.ndim - 1)), is_fixed=True)
        return (2 * torch.sin(torch.add(operand.clamp(-8, 8), phase, alpha=math.pi))).clamp(-1, 1)


class Rounding(Twin):
    """It really rounds, which shows errors that repeat from step to step."""

    def stored(self, node: Node, values: torch.Tensor, target: Format) -> torch.Tensor:
        if target is FORMATS["float64"]:
            return self.shaken(node, values, target.roundoff)
        flushes = self.precision.declared.flushes_subnormals and target.least > _NARROW_RANGE
        return rounded(values, target, flushes)


class Noisy(Twin):
    """It adds noise of the size of rounding, and the errors of taking linear states a chunk at a time."""

    def stored(self, node: Node, values: torch.Tensor, target: Format) -> torch.Tensor:
        size = self.precision.noise(target)
        if target.levels:
            step = _span(values) * (size / target.roundoff / target.levels)
            return torch.addcmul(values, step, self.uniform(node, values), value=0.5)
        least = target.smallest_normal if self.precision.declared.flushes_subnormals else target.least
        if least < _NARROW_RANGE:
            return self.shaken(node, values, size)
        reach = torch.maximum(values.abs() * size, values.abs().clamp(max=least))
        return torch.addcmul(values, reach, self.uniform(node, values))

    def unrelated(self, values: torch.Tensor) -> torch.Tensor:
        """The same with another twin's errors, which do not cancel this one's."""
        return values.roll(1, 0)

    def finished(self, node: Node, values: Any) -> Any:
        if node in self.structure.stabilizer_gradients:
            values = self.unrelated(values)
        for key, decay in enumerate(self.structure.decays):
            if node is origin(decay.factor) and not self.precision.states.is_narrow:
                values = values + self._drift(key, decay, values)
            if node is decay.factor_gradient:
                values = values + self._cancellation(key, decay).reshape(values.shape)
        return values

    def _drift(self, key: int, decay: Decay, factor: torch.Tensor) -> torch.Tensor:
        """A decay's error, where it is the exp of the difference of two running sums of logarithms."""
        retention = 1 - factor if decay.is_complement else factor
        logs = retention.log().nan_to_num(0.0).clamp(_LEAST_LOG, 0)
        total = self.recorder.call(Noise.recent_sum, self.noise, key, logs, CHUNK)
        size = self.precision.noise(self.precision.storage.working)
        return retention * total * self.uniform(decay.result_gradient, total) * size

    def _cancellation(self, key: int, decay: Decay) -> torch.Tensor:
        """Kernels get a log-decay's gradient as a running sum, from the end, of q dq - k dk.

        Both terms are about the gradient of a state times what the step adds to it, and they nearly cancel.
        """
        trace, precision = self.trace, self.precision
        factor, state = self.value(decay.factor), self.value(trace.arguments[decay.state])
        factor = factor.reshape(self.copies, *[1] * (state.ndim - factor.ndim), *factor.shape[1:])
        retention = 1 - factor if decay.is_complement else factor
        added = self.value(trace.results[last(decay.state)]) - retention * state
        terms = (added * self.value(decay.result_gradient)).square().sum_to_size(retention.shape).sqrt()
        size = _CANCELLED_ROUNDINGS * max(precision.roundoff, precision.noise(precision.operands))
        errors = terms * self.uniform(decay.result_gradient, terms) * size
        walk = self.recorder.call(Noise.walk, self.noise, key, errors)
        return torch.where(retention > 0, walk / retention, 0.0)
