"""Weights that are read in another way."""

import itertools
from collections.abc import Iterator
from functools import partial

import numpy as np

from rnnverify.cases.case import Case
from rnnverify.cases.data import Inputs
from rnnverify.layouts import reorder_gates, weight_layout
from rnnverify.references.stock.readings.other_case import (
    OtherCase,
    edited,
    with_biases_merged,
    with_sections_zeroed,
)

_LIBRARIES = {"torch": " (PyTorch's and cuDNN's)", "onnx": " (ONNX's)"}
_BIASES = {
    "the input bias": ("input_bias",),
    "the recurrent bias": ("recurrent_bias",),
    "both biases": ("input_bias", "recurrent_bias"),
}


def misread(case: Case, inputs: Inputs) -> Iterator[OtherCase]:
    network = case.network
    for words, kinds in _BIASES.items() if network.bias else ():
        yield OtherCase(f"{words} ignored", case, with_sections_zeroed(case, inputs, *kinds))
    if network.bias and network.linear_before_reset and "linear_before_reset" in network.kind.variants:
        text = "the two biases are summed, so the reset gate misses the recurrent one"
        yield OtherCase(text, case, with_biases_merged(case, inputs))
    for gate in (gate for gate, share in network.kind.remembering.items() if share > 0):
        yield _with_forget_bias(case, inputs, gate)
        w = edited(case, inputs.w, partial(_negated, network.kind.gates.index(gate)))
        yield OtherCase(f"1 - {gate} in the place of gate {gate}", case, inputs.replace(w=w))
    if not network.proj_size:
        w = edited(
            case, inputs.w, lambda kind, _, view: view.swapaxes(2, 3) if kind == "recurrent_matrix" else view
        )
        yield OtherCase("each gate's recurrent matrix transposed", case, inputs.replace(w=w))
    yield from _gate_orders(case, inputs)


def _with_forget_bias(case: Case, inputs: Inputs, gate: str) -> OtherCase:
    """In float64, since a narrow type would round the sum."""
    other = case.replace(bias=True)
    w = np.zeros(other.network.weight_size)
    views = weight_layout(other.network).views(w)
    for key, view in weight_layout(case.network).views(inputs.w).items():
        views[key][...] = view
    for layer in range(case.network.num_layers):
        views["input_bias", layer][:, case.network.kind.gates.index(gate)] += 1
    return OtherCase(f"a forget bias of 1, added to gate {gate}", other, inputs.replace(w=w))


def _negated(gate: int, kind: str, layer: int, view: np.ndarray) -> np.ndarray:
    if kind != "projection":
        view[:, gate] *= -1
    return view


def _gate_orders(case: Case, inputs: Inputs) -> Iterator[OtherCase]:
    network, ours = case.network, case.network.kind.gates
    orders = ["".join(order) for order in itertools.permutations(ours)][1:]
    known = {order: _LIBRARIES[library] for library, order in network.kind.gate_orders.items()}
    for order in sorted(orders, key=lambda order: order not in known):
        text = f"the gate order {', '.join(order)}{known.get(order, '')}, not {', '.join(ours)}"
        yield OtherCase(text, case, inputs.replace(w=reorder_gates(network, inputs.w, order, ours)))
