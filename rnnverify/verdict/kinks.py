"""Pre-activations within rounding of a kink, such as relu's at 0. Either side is right, and gradients differ.

The reference takes the candidate's side of each: from its reserve or y where those show it, and otherwise
the choice that best explains its gradients. The limits stay as tight as without kinks.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from rnnverify.activations import Activation
from rnnverify.engine import Problem
from rnnverify.layouts.buffers import plane_shape, row_layout, workspace_size
from rnnverify.layouts.descriptor import CELL_OUTPUT, clip_of
from rnnverify.network import Network
from rnnverify.verdict.limits import Limits
from rnnverify.verdict.reference import BACKWARD, Reference, Tensors

_ROLE_OF_GATE = {"relu": (0,), "tanh": (0,), "lstm": (0, 0, 0, 1), "gru": (0, 0, 1)}
_TINY = 1e-300
_FIT_ROUNDS = 4
# Bounds on the fit: backward passes a round, and the elements of reserve and weights that they go through.
_FIT_PASSES, _FIT_ELEMENTS = 400, 40_000_000


class Kink(NamedTuple):
    columns: slice
    value: float
    jumps: bool  # The function itself, not only its slope.


def _kinks_of(activation: Activation, bound: float) -> list[tuple[float, bool]]:
    alpha, beta = activation.alpha or 0.0, activation.beta or 0.0
    points = [(-bound, False), (bound, False)] if bound < math.inf else []
    if activation.name in ("Relu", "LeakyRelu") or (activation.name == "Elu" and alpha != 1):
        points.append((0.0, False))
    elif activation.name == "ThresholdedRelu":
        points.append((alpha, alpha != 0))
    elif activation.name == "HardSigmoid" and alpha:
        points += [(-beta / alpha, False), ((1 - beta) / alpha, False)]
    return points


@lru_cache(maxsize=512)
def kinks_of(network: Network) -> tuple[Kink, ...]:
    """Where in a row of the reserve's first plane an activation's input is, and the values that matter."""
    units, kinks = network.hidden_size, []
    for direction in range(network.directions):
        inputs = [
            ((direction * network.gates + gate) * units, role)
            for gate, role in enumerate(_ROLE_OF_GATE[network.cell])
        ]
        if network.has_cell_state:
            inputs.append((row_layout(network).reserve["cell"].column + direction * units, CELL_OUTPUT))
        for column, role in inputs:
            for value, jumps in _kinks_of(network.activations_of(direction)[role], clip_of(network, role)):
                kinks.append(Kink(slice(column, column + units), value, jumps))
    return tuple(kinks)


def first_plane(problem: Problem) -> np.ndarray:
    rows = problem.batch.rows
    return problem.reserve[: workspace_size(problem.network, rows)].reshape(
        plane_shape(problem.network, rows)
    )


def take_sides(twin: Problem, model: Problem) -> None:
    """Put a twin on the model's side of every kink, so that its error is rounding alone."""
    for kink in kinks_of(model.network):
        theirs, ours = first_plane(twin)[..., kink.columns], first_plane(model)[..., kink.columns]
        np.copyto(theirs, ours, where=np.sign(theirs - kink.value) != np.sign(ours - kink.value))


def pass_zeros(forward: Problem) -> None:
    """Move what is exactly on a kink at 0 to just above it, so that its gradient passes."""
    for kink in (kink for kink in kinks_of(forward.network) if kink.value == 0):
        inputs = first_plane(forward)[..., kink.columns]
        inputs[inputs == 0] = _TINY


def near_kinks(network: Network, limits: Limits) -> Iterator[tuple[Kink, np.ndarray, np.ndarray]]:
    """For each kink, the first plane's elements that are within their limits of it, and those limits."""
    plane = limits.expected["reserve"][: network.num_layers]
    reach = limits.details("reserve", limits.expected["reserve"]).limits[: len(plane)]
    # An element that no twin moves, such as an exact 0, is in no doubt.
    reach[limits.variance("reserve")[: len(plane)] == 0] = -1
    for kink in kinks_of(network):
        near = np.zeros(plane.shape, bool)
        near[..., kink.columns] = np.abs(plane[..., kink.columns] - kink.value) <= reach[..., kink.columns]
        yield kink, near, reach[near]


class Doubts:
    """The elements of a forward pass that are near a kink."""

    def __init__(self, forward: Problem, limits: Limits, passes_zero: bool) -> None:
        self._forward, self._passes_zero = forward, passes_zero
        places, values, self.jump_reach = [], [], 0.0
        for kink, near, reach in near_kinks(forward.network, limits):
            places.append(np.flatnonzero(near))
            values.append(np.full(len(places[-1]), kink.value))
            if kink.jumps:
                self.jump_reach = max(self.jump_reach, reach.max(initial=0.0))
        self._places, self._kinks = np.concatenate(places), np.concatenate(values)
        self._above = forward.reserve[self._places] > self._kinks
        self.count = len(self._places)

    def flipped(self, flips: np.ndarray) -> Problem:
        """The forward pass with these elements just on the other side."""
        problem = self._forward.copy()
        problem.reserve = problem.reserve.copy()
        kinks, towards = self._kinks[flips], np.where(self._above[flips], -1.0, 1.0)
        problem.reserve[self._places[flips]] = kinks + towards * np.maximum(np.abs(kinks) * 2.0**-48, _TINY)
        return problem

    def seen_in(self, actual: Tensors) -> tuple[np.ndarray, np.ndarray]:
        """(which elements the candidate's results show on the other side, which they do not show)"""
        network, shown = self._forward.network, np.full(first_plane(self._forward).shape, np.nan)
        is_relu = network.cell == "relu" and network.activations is None
        if "reserve" in actual:
            shown = actual["reserve"][: network.num_layers]
            if is_relu and "workspace" in actual:  # What was rounded to 0 shows its side in its gradient.
                shown = np.where(shown == 0, np.where(actual["workspace"] == 0, -1.0, 1.0), shown)
        elif "y" in actual and is_relu:
            # Where the gradient passes at 0, an output of 0 does not tell.
            shown[-1] = np.where(actual["y"][0] > 0, actual["y"][0], np.nan if self._passes_zero else -1.0)
        values = shown.reshape(-1)[self._places]
        # A stored value may have been rounded onto the kink, or across it.
        resolution = np.abs(self._kinks) * 2.0**-7
        known = np.abs(values - self._kinks) > resolution
        return known & ((values > self._kinks) != self._above), ~known

    def can_fit(self, unknown: np.ndarray) -> bool:
        count, size = int(unknown.sum()), self._forward.reserve.size + self._forward.w.size
        return count <= _FIT_PASSES and count * size <= _FIT_ELEMENTS

    def fit(
        self, reference: Reference, limits: Limits, actual: Tensors, flips: np.ndarray, unknown: np.ndarray
    ) -> np.ndarray:
        """The flips that best explain the candidate's gradients, which are nearly linear in them."""
        names = [name for name in BACKWARD if name in actual]
        scale = np.concatenate([limits.details(name, actual[name]).limits.reshape(-1) for name in names])
        # Where the reference has no gradient at all, a flip may bring one: no limit there is trusted.
        scale = np.maximum(
            scale, np.median(scale[scale > 2 * scale.min()]) / 100 if (scale > 2 * scale.min()).any() else 1.0
        )
        target = np.concatenate([actual[name].reshape(-1) for name in names]) / scale

        def gradients(flips: np.ndarray) -> np.ndarray:
            tensors = reference.finish(self.flipped(flips))
            return np.concatenate([tensors[name].reshape(-1) for name in names]) / scale

        free, current = np.flatnonzero(unknown), gradients(flips)
        for _ in range(_FIT_ROUNDS if len(free) else 0):
            effects = np.array(
                [gradients(flips ^ (np.arange(self.count) == index)) - current for index in free]
            )
            trial = flips.copy()
            trial[free] ^= _best_subset(effects, target - current)
            result = gradients(trial)
            if np.square(target - result).sum() >= np.square(target - current).sum():
                break
            flips, current = trial, result
            if np.abs(target - current).max() < 1 / 2:
                break
        return flips

    def other_thresholds(self) -> list[Network]:
        """The network with its jumps moved just below, and just above, every element in doubt."""
        network = self._forward.network
        listed = [activation for d in range(network.directions) for activation in network.activations_of(d)]
        return [
            replace(
                network,
                activations=[
                    replace(a, alpha=a.alpha + shift) if a.name == "ThresholdedRelu" and a.alpha else a
                    for a in listed
                ],
            )
            for shift in (self.jump_reach * share for share in (-1, -0.2, 0.2, 1))
            if 0 < self.jump_reach < math.inf  # Infinite where the twins overflow.
        ]


def _best_subset(effects: np.ndarray, residual: np.ndarray) -> np.ndarray:
    """Which rows of `effects` sum most nearly to `residual`: least squares, rounded, then single changes."""
    gram, pull = effects @ effects.T, effects @ residual
    chosen = np.linalg.lstsq(gram + np.eye(len(gram)), pull, rcond=None)[0] > 0.5
    for _ in range(4 * len(gram)):
        signs = np.where(chosen, -1.0, 1.0)
        gains = 2 * signs * (pull - gram @ chosen) - gram.diagonal()
        if gains.max() <= 1e-3:
            break
        chosen[gains.argmax()] ^= True
    return chosen
