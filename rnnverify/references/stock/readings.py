"""Known other readings of a network. If the candidate passes under one, that is probably its mistake."""

import itertools
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from rnnverify.cases.case import Case
from rnnverify.cases.data import Arrays, Inputs
from rnnverify.cells import STATE_OF
from rnnverify.conventions import CONVENTIONS
from rnnverify.layouts import reorder_gates, weight_layout
from rnnverify.references.stock.passes import Passes
from rnnverify.references.stock.tensors import from_tensor

_LIBRARIES = {"torch": " (PyTorch's and cuDNN's)", "onnx": " (ONNX's)"}
_PARTS = _WEIGHTS, _STATES, _OUTER, _INNER = (
    "weights",
    "states",
    "halves of y",
    "halves of the inner layers' outputs",
)


class OtherCase(NamedTuple):
    """`reread` turns the candidate's outputs into what this case should give."""

    text: str
    case: Case
    inputs: Inputs
    reread: Callable[[Arrays], Arrays] = dict


def readings(case: Case, inputs: Inputs) -> Iterator[OtherCase]:
    network = case.network
    for convention in CONVENTIONS:
        if convention != network.convention:
            yield OtherCase(f"the {convention} convention", case.under(convention), inputs)
    if case.has_backward:
        yield from _ignored_inputs(case, inputs, [f"d{state.final}" for state in network.kind.states])
        return
    if "linear_before_reset" in network.kind.variants:
        where = "before" if network.linear_before_reset else "after"
        other = case.replace(linear_before_reset=not network.linear_before_reset)
        yield OtherCase(
            f"the other GRU, which applies the reset gate {where} the recurrent product", other, inputs
        )
    if case.sequences.has_padding:
        yield from _lengths_ignored(case, inputs)
    yield from _ignored_inputs(case, inputs, [state.initial for state in network.kind.states])
    for option, value in {"clip": None, "input_forget": False, "activations": None, "dropout": 0.0}.items():
        if getattr(network, option) != value:
            yield OtherCase(f"{option} ignored", case.replace(**{option: value}), inputs)
    yield from _other_weights(case, inputs)
    yield from _other_directions(case, inputs)


def _ignored_inputs(case: Case, inputs: Inputs, states: list[str]) -> Iterator[OtherCase]:
    given = [name for name in states if name in case.given]
    for names in (*([name] for name in given), *([given] if len(given) > 1 else [])):
        zeros = {name: np.zeros_like(getattr(inputs, name)) for name in names}
        yield OtherCase(f"{' and '.join(names)} ignored", case, inputs.replace(**zeros))


def _lengths_ignored(case: Case, inputs: Inputs) -> Iterator[OtherCase]:
    """The padding of y was not kept, so this reading's own values stand in for it."""
    full, padding = case.replace(lengths=None), case.sequences.padding[..., None]
    for x in (inputs.x, np.where(padding, inputs.x.dtype.type(0), inputs.x)):
        other = inputs.replace(x=x)
        y = from_tensor(full, "y", Passes(full, other).forward().y[None])

        def reread(outputs: Arrays, y: np.ndarray = y) -> Arrays:
            return outputs | ({"y": np.where(padding, y, outputs["y"])} if "y" in outputs else {})

        yield OtherCase("lengths ignored: every sequence runs through its padding", full, other, reread)


def edited(case: Case, w: np.ndarray, edit: Callable[[str, int, np.ndarray], np.ndarray | int]) -> np.ndarray:
    w = w.copy()
    for (kind, layer), view in weight_layout(case.network).views(w).items():
        view[...] = edit(kind, layer, view.copy())
    return w


def _other_weights(case: Case, inputs: Inputs) -> Iterator[OtherCase]:
    network, ours = case.network, "".join(case.network.gate_names)
    orders = ["".join(order) for order in itertools.permutations(ours)][1:]
    known = {order: _LIBRARIES[library] for library, order in network.kind.gate_orders.items()}
    for order in sorted(orders, key=lambda order: order not in known):
        text = f"the gate order {', '.join(order)}{known.get(order, '')}, not {', '.join(ours)}"
        yield OtherCase(text, case, inputs.replace(w=reorder_gates(network, inputs.w, order, ours)))
    for ignored in dict.fromkeys(
        kind for kind, _ in weight_layout(network).sections if "bias" in kind or kind == "peephole"
    ):
        w = edited(case, inputs.w, lambda kind, _, view, ignored=ignored: 0 if kind == ignored else view)  # type: ignore[misc]
        yield OtherCase(f"the {ignored.replace('_', ' ')} ignored", case, inputs.replace(w=w))
    if not network.proj_size:
        w = edited(
            case, inputs.w, lambda kind, _, view: view.swapaxes(2, 3) if kind == "recurrent_matrix" else view
        )
        yield OtherCase("each gate's recurrent matrix transposed", case, inputs.replace(w=w))


def _other_directions(case: Case, inputs: Inputs) -> Iterator[OtherCase]:
    network = case.network
    if not network.bidirectional:
        yield OtherCase(
            "the sequences run in the opposite direction", case.replace(reverse=not network.reverse), inputs
        )
        return
    parts = _PARTS if network.num_layers > 1 else _PARTS[:-1]
    for count in range(1, len(parts) + 1):
        yield from (
            _directions_swapped(case, inputs, chosen) for chosen in itertools.combinations(parts, count)
        )


def _directions_swapped(case: Case, inputs: Inputs, parts: tuple[str, ...]) -> OtherCase:
    def swapped_halves(array: np.ndarray, part: str) -> np.ndarray:
        return np.roll(array, case.network.output_size, axis=-1) if part in parts else array

    def swapped(name: str, array: np.ndarray) -> np.ndarray:
        if name in STATE_OF and _STATES in parts:
            return array[np.arange(len(array)) ^ 1]
        return swapped_halves(array, _OUTER) if name == "y" else array

    def edit(kind: str, layer: int, view: np.ndarray) -> np.ndarray:
        view = view[::-1] if _WEIGHTS in parts else view
        return swapped_halves(view, _INNER) if layer and kind == "input_matrix" else view

    def reread(arrays: Arrays) -> Arrays:
        return {name: swapped(name, array) for name, array in arrays.items()}

    other = Inputs(**reread(inputs.arrays())).replace(w=edited(case, inputs.w, edit))
    return OtherCase(f"directions swapped in the {', '.join(parts)}", case, other, reread)
