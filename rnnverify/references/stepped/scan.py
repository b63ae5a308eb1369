"""The loop over the steps, forward and backward, for some copies at once.

Python takes too long over 65,536 steps. So a long sequence is cut into segments that ride in the batch, and
each starts from where the one before it ended in the last sweep. A state that forgets needs two sweeps. For
one that does not, those two show how much of its start each value keeps, and a scan over the segments
follows.
"""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import torch
from torch import Tensor

from rnnverify.references.stepped.noise import Noise

Function = Callable[..., list[Tensor]]
SEGMENT_STEPS = 256
_MOST_SWEEPS = 16
# Starts have settled when they move by this share of their largest value, or by less than any type holds.
_SETTLED, _NOTHING = 2.0**-46, 1e-160
# A state has forgotten if a segment keeps this share of it.
_FORGOTTEN = 1e-3
# Above this, only some steps' states are kept for the backward pass, and the others are computed again.
_KEPT_ELEMENTS = 2**25


class Unsettled(Exception):
    """The states remember too long for segments, and not each value by itself."""


@dataclass(frozen=True)
class Problem:
    """Float64 tensors. Those with steps are (steps, rows, ...), and states are (rows, ...).

    active: which steps of which rows belong to a sequence.
    segments: how many each sequence has been cut into. The rows are then (segments, batch).
    """

    states: list[Tensor]
    inputs: list[Tensor]
    weights: list[Tensor]
    active: Tensor
    output_gradient: Tensor | None = None
    state_gradients: list[Tensor] | None = None
    segments: int = 1

    def in_segments(self) -> "Problem":
        steps, segments = len(self.active), math.ceil(len(self.active) / SEGMENT_STEPS)
        index = torch.arange(segments * SEGMENT_STEPS, device=self.active.device).view(segments, -1).T

        def cut(values: Tensor) -> Tensor:
            return values[index.clamp(max=steps - 1)].flatten(1, 2).contiguous()

        active = cut(self.active) & (index < steps).repeat_interleave(self.active.shape[1], 1)
        gradient = None if self.output_gradient is None else cut(self.output_gradient)
        return replace(
            self,
            inputs=list(map(cut, self.inputs)),
            active=active,
            output_gradient=gradient,
            segments=segments,
        )

    def joined(self, values: Tensor) -> Tensor:
        """From (copies, steps, rows, ...) to whole sequences, which may have more steps than before."""
        return values.unflatten(2, (self.segments, -1)).transpose(1, 2).flatten(1, 2)


class Starts(NamedTuple):
    """Where each segment starts in one pass.

    slopes: how much of a change in its start each value keeps to the segment's end.
    sweeps: how many are to follow; None for as many as it takes.
    """

    values: list[Tensor]
    slopes: list[Tensor | None]
    sweeps: int | None = None


class Scan:
    """`starts` are those that an exact scan has found, by pass. This scan puts its own there if it has
    none."""

    def __init__(self, problem: Problem, copies: int, noise: Noise, starts: dict[str, Starts]) -> None:
        self._problem, self._copies, self._noise, self._starts = problem, copies, noise, starts
        self._steps = len(problem.active)
        self._weights = [self._copied(values) for values in problem.weights]
        self._inputs = list(zip(*map(self._by_step, problem.inputs), strict=True))
        is_full = problem.active.all(1).tolist()
        self._masks = [None if full else active for full, active in zip(is_full, problem.active, strict=True)]
        kept = self._steps * copies * problem.segments * sum(state.numel() for state in problem.states)
        self._stride = 1 if kept <= _KEPT_ELEMENTS else math.isqrt(self._steps)
        self._kept: list[list[Tensor]] = []

    def _copied(self, values: Tensor) -> Tensor:
        return values.expand(self._copies, *values.shape).contiguous()

    def _by_step(self, values: Tensor) -> Sequence[Tensor]:
        return values[:, None].expand(-1, self._copies, *values.shape[1:]).unbind()

    def _where_active(
        self, step: int, values: Sequence[Tensor], others: Sequence[Tensor | float]
    ) -> list[Tensor]:
        if (mask := self._masks[step]) is None:
            return list(values)
        pairs = zip(values, others, strict=True)
        return [
            torch.where(mask.view(-1, *[1] * (own.ndim - 2)), own, other).contiguous() for own, other in pairs
        ]

    def _step(self, function: Function, step: int, states: list[Tensor]) -> tuple[Tensor, list[Tensor]]:
        output, *new = function(self._noise, *states, *self._inputs[step], *self._weights)
        return output, self._where_active(step, new, states)

    def forward(self, function: Function) -> list[Tensor]:
        """The output, as (copies, steps, batch, ...), and the last states."""

        def sweep(states: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
            outputs, self._kept = [], []
            for step in range(self._steps):
                if self._problem.output_gradient is not None and step % self._stride == 0:
                    self._kept.append(states)
                output, states = self._step(function, step, states)
                outputs.append(output)
            return states, outputs

        states, outputs = self._settled("forward", sweep, self._problem.states)
        return [self._problem.joined(torch.stack(outputs, 1)), *states]

    def _states_from_the_end(self, forward: Function) -> Iterator[tuple[int, list[Tensor]]]:
        for block, first in reversed(list(enumerate(range(0, self._steps, self._stride)))):
            states = [self._kept[block]]
            for step in range(first, min(first + self._stride, self._steps) - 1):
                states.append(self._step(forward, step, states[-1])[1])
            yield from reversed(list(enumerate(states, first)))

    def backward(self, forward: Function, function: Function, sum_noise: float) -> list[Tensor]:
        """The gradients of the states, inputs and weights. `sum_noise` is on the terms of the last, and
        them."""
        problem = self._problem
        assert problem.output_gradient is not None and problem.state_gradients is not None
        incoming, count = self._by_step(problem.output_gradient), len(problem.states)
        weights_from = count + len(problem.inputs)

        def noisy(values: Tensor) -> Tensor:
            return (
                values.addcmul(values, self._noise.uniform(tuple(values.shape)), value=sum_noise)
                if sum_noise
                else values
            )

        def sweep(carried: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
            by_step, sums = [], [torch.zeros_like(values) for values in self._weights]
            for step, states in self._states_from_the_end(forward):
                own = self._where_active(step, [incoming[step][:1], *carried], [0.0] * (1 + count))
                own[0] = own[0].expand_as(incoming[step])
                gradients = function(self._noise, *states, *self._inputs[step], *self._weights, *own)
                carried = self._where_active(step, gradients[:count], carried)
                by_step.append(gradients[count:weights_from])
                for total, term in zip(sums, gradients[weights_from:], strict=True):
                    total += noisy(term)
            stacked = (torch.stack(values, 1) for values in zip(*reversed(by_step), strict=True))
            return carried, [*map(problem.joined, stacked), *map(noisy, sums)]

        states, others = self._settled("backward", sweep, problem.state_gradients)
        return [*states, *others]

    def _settled(
        self,
        name: str,
        sweep: Callable[[list[Tensor]], tuple[list[Tensor], list[Tensor]]],
        first: list[Tensor],
    ) -> tuple[list[Tensor], list[Tensor]]:
        """What a pass carries out of its last segment, and what else its last sweep gave."""
        segments = self._problem.segments
        if segments == 1:
            return sweep(list(map(self._copied, first)))
        order = range(segments) if name == "forward" else range(segments)[::-1]
        guess = [values.repeat(segments, *[1] * (values.ndim - 1)) for values in first]
        known = self._starts.get(name, Starts(guess, [None] * len(first)))
        starts, slopes, history = list(map(self._copied, known.values)), known.slopes, []
        for sweeps in range(1, _MOST_SWEEPS + 1):
            self._noise.start_sweep()
            ends, others = sweep(starts)
            carried_out = [values.chunk(segments, 1)[order[-1]] for values in ends]
            if sweeps == known.sweeps:
                return carried_out, others
            if known.sweeps is None:
                if all(_has_settled(*pair, order) for pair in zip(starts, ends, strict=True)):
                    # A twin's errors are forgotten long before the last bits of a wrong start are.
                    needed = 1 + sweeps // 6 + any(slope is not None for slope in slopes)
                    self._starts[name] = Starts([values[0] for values in starts], slopes, needed)
                    return carried_out, others
                history += [starts, ends] if sweeps <= 2 else []
                slopes = list(map(_slopes, *history)) if sweeps == 2 else slopes
            starts = [_following(*each, order) for each in zip(starts, ends, slopes, strict=True)]
        raise Unsettled


def _slopes(start: Tensor, end: Tensor, other_start: Tensor, other_end: Tensor) -> Tensor | None:
    """None for a state that forgets, or whose values do not each keep a share of their own."""
    slopes = ((other_end - end) / (other_start - start)).nan_to_num(0.0, 0.0, 0.0)
    is_share = (slopes.abs() <= 1 + 2.0**-10).double().mean() > 0.99
    return slopes.clamp(-1, 1) if is_share and slopes.abs().mean() > _FORGOTTEN else None


def _following(start: Tensor, end: Tensor, slope: Tensor | None, order: range) -> Tensor:
    """The starts of the next sweep."""
    starts, ends = start.chunk(len(order), 1), end.chunk(len(order), 1)
    slopes = None if slope is None else slope.chunk(len(order), 1)
    following = list(starts)
    for before, after in itertools.pairwise(order):
        following[after] = ends[before]
        if slopes is not None:
            following[after] = ends[before] + slopes[before] * (following[before] - starts[before])
    return torch.cat(following, 1)


def _has_settled(start: Tensor, end: Tensor, order: range) -> bool:
    following = _following(start, end, None, order)
    moved, size = (
        values.abs().reshape(end.shape[1], -1).amax(1) for values in (following - start, following)
    )
    # A sum that passes near 0 has the rounding errors of the values before.
    return bool((moved <= _SETTLED * torch.maximum(size, size.median()) + _NOTHING).all())
