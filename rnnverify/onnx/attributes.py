"""A node's attributes and weights to a `Network`, and a `Network` to attributes."""

import math
from collections.abc import Iterable, Mapping
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from rnnverify.cells import CELLS
from rnnverify.conventions import CONVENTIONS
from rnnverify.layouts import from_onnx
from rnnverify.network import Network
from rnnverify.onnx.activation_lists import read_activations, write_activations
from rnnverify.onnx.schema import LAYOUTS, OPERATORS, WEIGHTS, op_type_of
from rnnverify.support import checks

_LISTS = ("activations", "activation_alpha", "activation_beta")


class Layer(NamedTuple):
    network: Network
    layout: str
    w: np.ndarray


def read_layer(
    op_type: str, attributes: Mapping[str, Any], tensors: Mapping[str, np.ndarray], convention: str
) -> Layer:
    """What a node computes. `tensors` holds at least the weights that the node has."""
    cell = OPERATORS[op_type].cell
    convention = checks.choice("convention", convention, CONVENTIONS)
    given = _plain_attributes(op_type, attributes)
    for name, last_axis in (("W", "input_size"), ("R", "hidden_size")):
        if tensors[name].ndim != 3:
            raise ValueError(
                f"{name} must have shape (directions, gates * hidden_size, {last_axis}); "
                f"got {tensors[name].shape}"
            )
    direction = checks.choice(
        "direction", given.get("direction", "forward"), ("forward", "reverse", "bidirectional")
    )
    activations = read_activations(given, cell, 1 + (direction == "bidirectional"), convention)
    if cell == "tanh" and all(activation.name == "Relu" for activation in activations):
        cell = "relu"
    hidden_size: Any = given.get("hidden_size", tensors["R"].shape[-1])
    network = Network(
        cell,
        input_size=tensors["W"].shape[-1],
        hidden_size=hidden_size,
        bidirectional=direction == "bidirectional",
        reverse=direction == "reverse",
        bias="B" in tensors,
        peepholes="P" in tensors,
        activations=activations,
        clip=None if given.get("clip") == math.inf else given.get("clip"),
        input_forget=given.get("input_forget", False),
        linear_before_reset=_nonzero(given.get("linear_before_reset", cell != "gru")),
        convention=convention,
    )
    layout = LAYOUTS[checks.integer("layout", given.get("layout", 0), 0, 1)]
    return Layer(network, layout, from_onnx(network, {name: tensors.get(name) for name in WEIGHTS}))


def _plain_attributes(op_type: str, attributes: Mapping[str, Any]) -> dict[str, Any]:
    """With checked names, text for bytes and lists for sequences. None stands for an attribute not set."""
    plain = {}
    for spelling, value in attributes.items():
        name = checks.choice(f"an attribute of {op_type}", spelling, OPERATORS[op_type].attributes)
        if value is None:
            continue
        if name in _LISTS and (isinstance(value, str | bytes) or not isinstance(value, Iterable)):
            raise TypeError(f"{name} must be a list; got {value!r}")
        plain[name] = [_text(item) for item in value] if name in _LISTS else _text(value)
    return plain


def _nonzero(value: Any) -> Any:
    """ONNX takes any integer but 0 for true. What is no integer is left for `Network` to refuse."""
    return bool(value) if isinstance(value, Integral) else value


def _text(value: Any) -> Any:
    return value.decode(errors="replace") if isinstance(value, bytes) else value


def write_attributes(network: Network, layout: str, listed_activations: int | None = None) -> dict[str, Any]:
    """The attributes of a node that computes `network`. Those at ONNX's defaults are left out."""
    cell = OPERATORS[op_type_of(network)].cell
    optional = {
        "direction": "bidirectional" if network.bidirectional else "reverse" if network.reverse else None,
        "layout": LAYOUTS.index(layout) or None,
        "clip": network.clip,
        "input_forget": 1 if network.input_forget else None,
        "linear_before_reset": 1 if cell == "gru" and network.linear_before_reset else None,
    }
    attributes: dict[str, Any] = {"hidden_size": network.hidden_size}
    attributes |= {name: value for name, value in optional.items() if value is not None}
    activations = [each for side in range(network.directions) for each in network.activations_of(side)]
    if listed_activations is None and tuple(activations) == CELLS[cell].activations * network.directions:
        return attributes
    written = write_activations(activations, network.rules, listed_activations)
    meant = read_activations(written, cell, network.directions, network.convention)
    if [activation.with_defaults(network.rules) for activation in meant] != activations:
        raise ValueError(f"a list of {listed_activations} activations cannot stand for those of {network}")
    return attributes | written
