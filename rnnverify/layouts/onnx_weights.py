"""One layer's weights to and from ONNX's tensors W, R, B and P."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from rnnverify.layouts.weights import weight_layout
from rnnverify.network import Network, checked_network
from rnnverify.support import checks
from rnnverify.support.arrays import to_numpy

_SECTIONS = {
    "W": ("input_matrix",),
    "R": ("recurrent_matrix",),
    "B": ("input_bias", "recurrent_bias"),
    "P": ("peephole",),
}


def onnx_shapes(network: Network) -> dict[str, tuple[int, ...]]:
    """The tensors that the network has."""
    if checked_network(network).num_layers > 1 or network.skip_input or network.proj_size:
        raise ValueError(f"ONNX weights need one layer without skip_input or proj_size; got {network}")
    directions, rows = network.directions, network.gates * network.hidden_size
    shapes: dict[str, tuple[int, ...]] = {
        "W": (directions, rows, network.input_size),
        "R": (directions, rows, network.hidden_size),
    }
    if network.bias:
        shapes["B"] = (directions, 2 * rows)
    if network.peepholes:
        shapes["P"] = (directions, 3 * network.hidden_size)
    return shapes


def to_onnx(network: Network, w: Any) -> dict[str, np.ndarray]:
    views, gates = weight_layout(network).views(w), network.kind.places_in("onnx")
    weight_layout(network).require_room(views["recurrent_matrix", 0].dtype)
    tensors = {}
    for name, shape in onnx_shapes(network).items():
        parts = [views[kind, 0] for kind in _SECTIONS[name]]
        tensors[name] = np.stack([part[:, gates[: part.shape[1]]] for part in parts], axis=1).reshape(shape)
    return tensors


def from_onnx(network: Network, tensors: Mapping[str, Any]) -> np.ndarray:
    shapes = onnx_shapes(network)
    checks.instance("tensors", tensors, Mapping, "a dict of W, R, B and P")
    given = {name: to_numpy(name, tensor) for name, tensor in tensors.items() if tensor is not None}
    if set(given) != set(shapes):
        raise ValueError(f"this network has the ONNX tensors {list(shapes)}; got {list(given)}")
    dtype = given["W"].dtype
    for name, shape in shapes.items():
        if given[name].shape != shape:
            raise ValueError(f"{name} must have shape {shape}; got {given[name].shape}")
        if given[name].dtype != dtype:
            raise TypeError(f"{name} must be {dtype}, like W; got {given[name].dtype}")
    weight_layout(network).require_room(dtype)
    w = np.empty(network.weight_size, dtype)
    views, gates = weight_layout(network).views(w), network.kind.places_in("onnx")
    for name in shapes:
        parts = given[name].reshape(network.directions, len(_SECTIONS[name]), -1)
        for index, kind in enumerate(_SECTIONS[name]):
            view = views[kind, 0]
            view[:, gates[: view.shape[1]]] = parts[:, index].reshape(view.shape)
    return w
