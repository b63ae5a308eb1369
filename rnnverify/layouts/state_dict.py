"""Weights to and from the names and gate order of a PyTorch state dict."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from rnnverify.layouts.weights import Parameter, weight_layout
from rnnverify.network import Network
from rnnverify.support import checks
from rnnverify.support.arrays import to_numpy

_NAMES = {
    "input_matrix": "weight_ih",
    "recurrent_matrix": "weight_hh",
    "input_bias": "bias_ih",
    "recurrent_bias": "bias_hh",
    "projection": "weight_hr",
    # PyTorch has no peepholes. They keep our order: i, f, o.
    "peephole": "weight_peephole",
}


def _entries(network: Network) -> Iterator[tuple[str, Parameter, list[int]]]:
    """Name, place and gate order of each tensor, in the order of a module's parameters."""
    sections = weight_layout(network).sections
    for layer in range(network.num_layers):
        for direction, suffix in enumerate(("", "_reverse")[: network.directions]):
            for kind, name in _NAMES.items():
                if (kind, layer) in sections:
                    gates = {"projection": [0], "peephole": [0, 1, 2]}.get(
                        kind, network.kind.places_in("torch")
                    )
                    yield f"{name}_l{layer}{suffix}", sections[kind, layer].part(direction), gates


def _stacked(parameter: Parameter) -> tuple[int, ...]:
    gates, units, *columns = parameter.shape
    return (gates * units, *columns)


def to_state_dict(network: Network, w: Any) -> dict[str, np.ndarray]:
    layout = weight_layout(network)
    w = layout.checked(w)
    layout.require_room(w.dtype)
    return {name: place.of(w)[gates].reshape(_stacked(place)) for name, place, gates in _entries(network)}


def from_state_dict(network: Network, state: Mapping[str, Any]) -> np.ndarray:
    entries = list(_entries(network))
    names = {name for name, _, _ in entries}
    if names != set(checks.instance("state", state, Mapping, "a state dict")):
        missing, surplus = sorted(names - set(state)), sorted(map(str, set(state) - names))
        raise ValueError(
            f"the state dict does not fit the network: it lacks {missing} and has surplus {surplus}"
        )
    tensors = {name: to_numpy(name, state[name]) for name in names}
    types = {tensor.dtype for tensor in tensors.values()}
    if len(types) > 1:
        raise TypeError(f"the state dict must hold one type; got {' and '.join(sorted(map(str, types)))}")
    for name, place, _ in entries:
        if tensors[name].shape != _stacked(place):
            raise ValueError(f"{name} must have shape {_stacked(place)}; got {tensors[name].shape}")
    (dtype,) = types
    weight_layout(network).require_room(dtype)
    w = np.empty(network.weight_size, dtype)
    for name, place, gates in entries:
        place.of(w)[gates] = tensors[name].reshape(place.shape)
    return w
