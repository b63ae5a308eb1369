"""Pre-activations within rounding of a kink, such as relu's at 0. Either side is right, and gradients differ.

The reference takes the candidate's side of each: from its reserve or y where those show it, and otherwise
the choice that best explains its gradients. The limits stay as tight as without kinks.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np

from rnnverify.activations import Activation
from rnnverify.engine import Problem
from rnnverify.engine.passes import FORWARD, PASS_OF
from rnnverify.layouts.buffers import row_layout, split_reserve
from rnnverify.layouts.descriptor import clip_of
from rnnverify.network import Network
from rnnverify.references.protocol import Marks, Reference, Spread, Tensors
from rnnverify.references.stock.passes import Passes

_RANDOM_FLIPS = 3
_TINY = 1e-300
_FIT_ROUNDS = 4
# The length of a flip's effect on all the gradients, in units of their limits.
_FAINT_EFFECT = 2.0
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
        roles = enumerate(network.kind.roles)
        inputs = [((direction * network.gates + gate) * units, role) for gate, role in roles]
        for columns in network.kind.columns:
            if columns.role is not None:
                inputs.append(
                    (row_layout(network).reserve[columns.first].column + direction * units, columns.role)
                )
        for column, role in inputs:
            for value, jumps in _kinks_of(network.activations_of(direction)[role], clip_of(network, role)):
                kinks.append(Kink(slice(column, column + units), value, jumps))
    return tuple(kinks)


def first_plane(problem: Problem) -> np.ndarray:
    return split_reserve(problem.network, problem.batch.rows, problem.reserve)[0][0]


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


def near_kinks(
    network: Network, exact: Tensors, spread: Spread
) -> Iterator[tuple[Kink, np.ndarray, np.ndarray]]:
    """For each kink, the first plane's elements that are within their limits of it, and those limits."""
    plane = exact["reserve"][: network.num_layers]
    reach = spread.element_limits("reserve")[: len(plane)]
    # An element that no twin moves, such as an exact 0, is in no doubt.
    reach[spread.variance("reserve")[: len(plane)] == 0] = -1
    for kink in kinks_of(network):
        near = np.zeros(plane.shape, bool)
        near[..., kink.columns] = np.abs(plane[..., kink.columns] - kink.value) <= reach[..., kink.columns]
        yield kink, near, reach[near]


def may_wake(network: Network, exact: Tensors, spread: Spread, buffers: list[str]) -> Marks:
    """Rounding may turn on a relu near its kink, though it is off in every twin."""
    found = [near for _, near, _ in near_kinks(network, exact, spread)] if kinks_of(network) else []
    near = np.any(found, axis=0) if found else np.zeros((network.num_layers, 1, 1), bool)
    return {
        name: (exact[name] == 0) & np.tile(near, (len(exact[name]) // len(near), 1, 1)) for name in buffers
    }


class NearKinks:
    """The elements of a forward pass that are near a kink. `reference_on` makes a reference of another."""

    def __init__(
        self,
        passes: Passes,
        forward: Problem,
        exact: Tensors,
        spread: Spread,
        passes_zero: bool,
        reference_on: Callable[[Problem], Reference],
    ) -> None:
        self._passes, self._forward, self._spread = passes, forward, spread
        self._passes_zero, self._reference_on = passes_zero, reference_on
        places, values, self._jump_reach = [], [], 0.0
        for kink, near, reach in near_kinks(forward.network, exact, spread):
            places.append(np.flatnonzero(near))
            values.append(np.full(len(places[-1]), kink.value))
            if kink.jumps:
                self._jump_reach = max(self._jump_reach, reach.max(initial=0.0))
        self._places, self._kinks = np.concatenate(places), np.concatenate(values)
        self._above = forward.reserve[self._places] > self._kinks
        self.count = len(self._places)
        self._flips, self._unknown = np.zeros((2, self.count), bool)

    def on_the_sides_of(self, actual: Tensors, wrong: set[str]) -> Reference | None:
        """Sides change only gradients, so they cannot excuse a wrong forward pass, unless a function
        jumps."""
        has_gradients = any(PASS_OF[name] != FORWARD for name in actual)
        if not has_gradients or (any(PASS_OF[name] == FORWARD for name in wrong) and not self._jump_reach):
            return None
        self._flips, self._unknown = self._seen_in(actual)
        if self._can_fit(self._unknown) and not self._jump_reach:
            self._flips, self._unknown = self._fit(actual, self._flips, self._unknown)
        return self._reference_on(self._flipped(self._flips)) if self._flips.any() else None

    def equally_right(self) -> Iterator[Tensors]:
        yield from self._on_random_sides()
        for network in self._other_thresholds():
            yield self._passes.finish(self._passes.forward(before=partial(_set_network, network), keep=True))

    def _on_random_sides(self) -> Iterator[Tensors]:
        """Where there were too many to fit, or the fit could not tell."""
        random = np.random.Generator(np.random.PCG64(0))
        for _ in range(_RANDOM_FLIPS if self._unknown.any() else 0):
            half = random.random(self.count) < 0.5
            for part in (half, ~half):
                tensors = self._passes.finish(self._flipped(self._flips ^ (self._unknown & part)))
                yield {name: tensor for name, tensor in tensors.items() if PASS_OF[name] != FORWARD}

    def _flipped(self, flips: np.ndarray) -> Problem:
        """The forward pass with these elements just on the other side."""
        problem = self._forward.copy()
        problem.reserve = problem.reserve.copy()
        kinks, towards = self._kinks[flips], np.where(self._above[flips], -1.0, 1.0)
        problem.reserve[self._places[flips]] = kinks + towards * np.maximum(np.abs(kinks) * 2.0**-48, _TINY)
        return problem

    def _seen_in(self, actual: Tensors) -> tuple[np.ndarray, np.ndarray]:
        """(which elements the candidate's results show on the other side, which they do not show)"""
        network, shown = self._forward.network, np.full(first_plane(self._forward).shape, np.nan)
        is_relu = network.kind.activations == (Activation("Relu"),) and network.activations is None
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

    def _can_fit(self, unknown: np.ndarray) -> bool:
        count, size = int(unknown.sum()), self._forward.reserve.size + self._forward.w.size
        return count <= _FIT_PASSES and count * size <= _FIT_ELEMENTS

    def _fit(self, actual: Tensors, flips: np.ndarray, unknown: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The flips that best explain the candidate's gradients, which are nearly linear in them, and those
        whose effect is too faint to tell."""
        names = [name for name in actual if PASS_OF[name] != FORWARD]
        scale = np.concatenate([self._spread.element_limits(name).reshape(-1) for name in names])
        # Where the reference has no gradient at all, a flip may bring one: no limit there is trusted.
        scale = np.maximum(
            scale, np.median(scale[scale > 2 * scale.min()]) / 100 if (scale > 2 * scale.min()).any() else 1.0
        )
        target = np.concatenate([actual[name].reshape(-1) for name in names]) / scale

        def gradients(flips: np.ndarray) -> np.ndarray:
            tensors = self._passes.finish(self._flipped(flips))
            return np.concatenate([tensors[name].reshape(-1) for name in names]) / scale

        free, current = np.flatnonzero(unknown), gradients(flips)
        faint = np.zeros_like(unknown)
        for _ in range(_FIT_ROUNDS if len(free) else 0):
            effects = np.array(
                [gradients(flips ^ (np.arange(self.count) == index)) - current for index in free]
            )
            faint[free] = np.einsum("ij,ij->i", effects, effects) < _FAINT_EFFECT**2
            trial = flips.copy()
            trial[free] ^= _best_subset(effects, target - current)
            result = gradients(trial)
            if np.square(target - result).sum() >= np.square(target - current).sum():
                break
            flips, current = trial, result
            if np.abs(target - current).max() < 1 / 2:
                break
        return flips, faint

    def _other_thresholds(self) -> list[Network]:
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
            for shift in (self._jump_reach * share for share in (-1, -0.2, 0.2, 1))
            if 0 < self._jump_reach < math.inf  # Infinite where the twins overflow.
        ]


def _set_network(network: Network, problem: Problem) -> None:
    problem.network = network


def _best_subset(effects: np.ndarray, residual: np.ndarray) -> np.ndarray:
    """Which rows of `effects` sum most nearly to `residual`: least squares, rounded, then single changes."""
    gram, pull = effects @ effects.T, effects @ residual
    chosen = np.linalg.solve(gram + np.eye(len(gram)) * (1 + 1e-12 * gram.diagonal().max()), pull) > 0.5
    left = pull - gram @ chosen
    for _ in range(4 * len(gram)):
        signs = np.where(chosen, -1.0, 1.0)
        gains = 2 * signs * left - gram.diagonal()
        if gains.max() <= 1e-3:
            break
        best = gains.argmax()
        chosen[best] ^= True
        left -= signs[best] * gram[best]
    return chosen
