"""Values within rounding of a point where the step bends or jumps, such as relu's 0. Either side is right.

In a step and its gradients, every such point is an operation that decides something. Some copies are run
exactly, but with each deciding value moved by as much as the other copies, which are twins, show it to vary.
"""

from collections.abc import Sequence
from typing import Any

import torch

from rnnverify.recurrences.graph import Node
from rnnverify.recurrences.structure import origin
from rnnverify.recurrences.tracing import Trace
from rnnverify.references.stepped.twins import Noisy

# The first copies take other sides, in pairs that take opposite ones. The rest are twins.
SIDES, TWINS = 6, 8
_COMPARISONS = {"gt", "ge", "lt", "le", "eq", "ne"}
# These give values and then indices.
_SEARCHES = {"max", "min", "sort", "topk"}
_OF_FIRST_OPERAND = {"sgn", "sign", "floor", "ceil", "round", "trunc", "heaviside", "argmax", "argmin"}
_BENT = ("threshold", "hardtanh", "leaky_relu", "hardsigmoid", "hardswish", "softshrink", "hardshrink")
_OF_SECOND_OPERAND = {f"{name}_backward" for name in (*_BENT, "_prelu_kernel")}
_DECIDING = _COMPARISONS | _SEARCHES | _OF_FIRST_OPERAND | _OF_SECOND_OPERAND
# How many of its standard deviations from a kink, times the precision's gain, a value may be taken across.
_DEVIATIONS = 4.0


def _decides(node: Node) -> bool:
    is_search = node.name not in _SEARCHES or isinstance(node.value, tuple)
    operand = node.args[node.name in _OF_SECOND_OPERAND] if node.name in _DECIDING else None
    return is_search and isinstance(operand, Node) and operand.value.is_floating_point()


def has_kinks(trace: Trace) -> bool:
    return any(map(_decides, trace.nodes))


class OtherSides(Noisy):
    def uniform(self, node: Node, like: torch.Tensor, is_fixed: bool = False) -> torch.Tensor:
        noise = super().uniform(node, like, is_fixed)
        return torch.cat([torch.zeros_like(noise[:SIDES]), noise[SIDES:]])

    def unrelated(self, values: torch.Tensor) -> torch.Tensor:
        return values

    def _approximation(self, node: Node, operand: torch.Tensor) -> torch.Tensor:
        wave = super()._approximation(node, operand)
        return torch.cat([torch.zeros_like(wave[:SIDES]), wave[SIDES:]])

    def computed(self, node: Node, operands: Sequence[Any]) -> Any:
        if not _decides(node):
            return super().computed(node, operands)
        moved, place = list(operands), int(node.name in _OF_SECOND_OPERAND)
        if node.name in _COMPARISONS:
            return self._compared(node, operands)
        if node.name == "threshold_backward" and (relu := origin(node.args[1])).name == "relu":
            moved[1] = self.value(relu.args[0])  # It is given relu's result, which hides how near 0 was.
        moved[place] = moved[place] + self._shifts(node, moved[place])
        if node.name in _SEARCHES:
            return super().computed(node, operands)[0], super().computed(node, moved)[1]
        return super().computed(node, moved)

    def _compared(self, node: Node, operands: Sequence[Any]) -> torch.Tensor:
        is_traced = [isinstance(operand, Node) for operand in node.args[:2]]
        margin = torch.vmap(torch.sub, tuple(0 if own else None for own in is_traced))(*operands[:2])
        if node.name == "eq" and (search := origin(node.args[0]).name) in ("amax", "amin"):
            # This is how their gradient finds its way. Any of the values that nearly tie may win.
            values, extreme = operands[1] + self._shifts(node, operands[1]), operands[0]
            axes = [axis for axis in range(1, values.ndim) if extreme.shape[axis] == 1]
            return values == getattr(torch, search)(values, axes, keepdim=True)
        shifts = self._shifts(node, margin)
        is_equality = node.name in ("eq", "ne")
        moved = torch.where(margin.abs() < shifts, 0.0, margin) if is_equality else margin + shifts
        return getattr(torch, node.name)(moved, 0.0)

    def _shifts(self, node: Node, values: torch.Tensor) -> torch.Tensor:
        """A value that is exactly on a kink moves too, since libraries differ on the slope there."""
        deviation = (values[SIDES:] - values[:1]).square().mean(0).sqrt()
        reach = _DEVIATIONS * self.precision.gain * deviation + (values[0].abs() * 2.0**-48 + 1e-300)
        draws = super().uniform(node, values[: SIDES // 2])
        shifts = (draws.sign() + draws / 2) * reach  # No two are equal, so a tie does not last.
        return torch.cat([shifts, -shifts, torch.zeros_like(values[SIDES:])])
