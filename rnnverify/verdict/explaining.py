"""Known other readings of a network. If the candidate passes under one, that is probably its mistake."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from rnnverify.candidates.declaration import Declaration
from rnnverify.cases.case import Case
from rnnverify.cases.data import Inputs, given_inputs
from rnnverify.conventions import CONVENTIONS
from rnnverify.layouts import reorder_gates, weight_layout
from rnnverify.verdict.reference import FORWARD, Reference, Tensors, from_tensor, to_tensor
from rnnverify.verdict.rules import Rule
from rnnverify.verdict.trial import Trial

Arrays = dict[str, np.ndarray]
_KNOWN_ORDERS = {"ifgo": " (PyTorch's and cuDNN's)", "iofg": " (ONNX's)", "rzn": " (PyTorch's and cuDNN's)"}
_TF32_DROPPED_BITS = 13
# The least cosine between the candidate's errors and those that rounding x and w to TF32 causes.
_RESEMBLANCE = 0.4


@dataclass(frozen=True)
class Reading:
    """`reread` turns the candidate's forward outputs into what this reading's case should give."""

    text: str
    case: Case
    inputs: Inputs
    reread: Callable[[Arrays], Arrays] = dict


def explain(trial: Trial, declaration: Declaration, rule: Rule) -> str:
    """A wrong forward pass is explained on its own outputs; a wrong backward pass on all of them."""
    case, inputs, tensors = trial.case, trial.inputs, trial.result.tensors
    wrong = [name for name in trial.comparison.excesses if name in case.wanted]
    if not wrong or not all(np.isfinite(tensors[name]).all() for name in wrong):
        return ""
    if any(name in FORWARD for name in wrong):
        case = case.replace(passes="forward")
        inputs = inputs.replace(dy=None, dhy=None, dcy=None)
    actual = {name: tensors[name] for name in case.wanted if name in tensors}
    mask = trial.result.own_mask
    ours = Reference(case, inputs, mask)
    distance = np.linalg.norm(_errors(actual, ours))
    outputs = {name: from_tensor(case, name, tensor) for name, tensor in actual.items()}
    for reading in _readings(case, inputs):
        reference = Reference(
            reading.case, reading.inputs, mask if reading.case.lengths == case.lengths else None
        )
        seen = {name: to_tensor(reading.case, name, array) for name, array in reading.reread(outputs).items()}
        is_nearer = np.linalg.norm(_errors(seen, reference)) < distance / 2
        if is_nearer and rule.compare(reference, declaration, seen).passes:
            return reading.text
    if case.has_backward and case.network.cell == "relu" and not declaration.relu_passes_zero:
        passing_zero = replace(declaration, relu_passes_zero=True)
        if rule.compare(ours, passing_zero, actual).passes:
            return "a relu with slope 1 at exactly 0 (if that is meant, declare relu_passes_zero=True)"
    if _is_tf32(ours, inputs, actual, declaration):
        return "TF32 products where float32 was promised (if that is meant, declare tf32=True)"
    return ""


def _readings(case: Case, inputs: Inputs) -> Iterator[Reading]:
    network = case.network
    for convention in CONVENTIONS:
        if convention != network.convention:
            yield Reading(f"the {convention} convention", case.under(convention), inputs)
    if case.has_backward:
        yield from _ignored_inputs(case, inputs, ("dhy", "dcy"))
        return
    if network.cell == "gru":
        where = "before" if network.linear_before_reset else "after"
        other = case.replace(linear_before_reset=not network.linear_before_reset)
        yield Reading(
            f"the other GRU, which applies the reset gate {where} the recurrent product", other, inputs
        )
    if case.sequences.has_padding:
        yield from _lengths_ignored(case, inputs)
    yield from _ignored_inputs(case, inputs, ("hx", "cx"))
    for option, value in {"clip": None, "input_forget": False, "activations": None, "dropout": 0.0}.items():
        if getattr(network, option) != value:
            yield Reading(f"{option} ignored", case.replace(**{option: value}), inputs)
    yield from _other_weights(case, inputs)
    yield from _other_directions(case, inputs)


def _ignored_inputs(case: Case, inputs: Inputs, states: tuple[str, str]) -> Iterator[Reading]:
    given = [name for name in states if name in given_inputs(case)]
    for names in (*([name] for name in given), *([given] if len(given) > 1 else [])):
        zeros = {name: np.zeros_like(getattr(inputs, name)) for name in names}
        yield Reading(f"{' and '.join(names)} ignored", case, inputs.replace(**zeros))


def _lengths_ignored(case: Case, inputs: Inputs) -> Iterator[Reading]:
    """The padding of y was not kept, so this reading's own values stand in for it."""
    full, padding = case.replace(lengths=None), case.sequences.padding[..., None]
    for x in (inputs.x, np.where(padding, inputs.x.dtype.type(0), inputs.x)):
        other = inputs.replace(x=x)
        y = from_tensor(full, "y", Reference(full, other).forward().y[None])

        def reread(outputs: Arrays, y: np.ndarray = y) -> Arrays:
            return outputs | ({"y": np.where(padding, y, outputs["y"])} if "y" in outputs else {})

        yield Reading("lengths ignored: every sequence runs through its padding", full, other, reread)


def _edited(
    case: Case, w: np.ndarray, edit: Callable[[str, int, np.ndarray], np.ndarray | int]
) -> np.ndarray:
    w = w.copy()
    for (kind, layer), view in weight_layout(case.network).views(w).items():
        view[...] = edit(kind, layer, view.copy())
    return w


def _other_weights(case: Case, inputs: Inputs) -> Iterator[Reading]:
    network, ours = case.network, "".join(case.network.gate_names)
    orders = ["".join(order) for order in itertools.permutations(ours)][1:]
    for order in sorted(orders, key=lambda order: order not in _KNOWN_ORDERS):
        text = f"the gate order {', '.join(order)}{_KNOWN_ORDERS.get(order, '')}, not {', '.join(ours)}"
        yield Reading(text, case, inputs.replace(w=reorder_gates(network, inputs.w, order, ours)))
    for ignored in dict.fromkeys(
        kind for kind, _ in weight_layout(network).sections if "bias" in kind or kind == "peephole"
    ):
        w = _edited(case, inputs.w, lambda kind, _, view, ignored=ignored: 0 if kind == ignored else view)  # type: ignore[misc]
        yield Reading(f"the {ignored.replace('_', ' ')} ignored", case, inputs.replace(w=w))
    if not network.proj_size:
        w = _edited(
            case, inputs.w, lambda kind, _, view: view.swapaxes(2, 3) if kind == "recurrent_matrix" else view
        )
        yield Reading("each gate's recurrent matrix transposed", case, inputs.replace(w=w))


def _other_directions(case: Case, inputs: Inputs) -> Iterator[Reading]:
    network = case.network
    if not network.bidirectional:
        yield Reading(
            "the sequences run in the opposite direction", case.replace(reverse=not network.reverse), inputs
        )
        return

    def halves(array: np.ndarray) -> np.ndarray:
        return np.roll(array, network.output_size, axis=-1)

    def pairs(states: np.ndarray) -> np.ndarray:
        return states[np.arange(len(states)) ^ 1]

    things = ("weights", "states", "halves of y", "halves of the inner layers' outputs")
    for choice in sorted(itertools.product((False, True), repeat=4), key=sum)[1:]:
        weights, states, outer, inner = choice
        if inner and network.num_layers == 1:
            continue

        def edit(
            kind: str, layer: int, view: np.ndarray, weights: bool = weights, inner: bool = inner
        ) -> np.ndarray:
            view = view[::-1] if weights else view
            return halves(view) if inner and layer and kind == "input_matrix" else view

        def reread(outputs: Arrays, states: bool = states, outer: bool = outer) -> Arrays:
            return {
                n: (halves(a) if outer else a) if n == "y" else pairs(a) if states else a
                for n, a in outputs.items()
            }

        swapped = {
            name: pairs(array) for name, array in inputs.arrays().items() if states and name in ("hx", "cx")
        }
        text = f"directions swapped in the {', '.join(itertools.compress(things, choice))}"
        yield Reading(text, case, inputs.replace(w=_edited(case, inputs.w, edit), **swapped), reread)


def _errors(actual: Tensors, reference: Reference) -> np.ndarray:
    expected = reference.finish(reference.forward())
    return np.concatenate([(tensor - expected[name]).reshape(-1) for name, tensor in actual.items()])


def _is_tf32(reference: Reference, inputs: Inputs, actual: Tensors, declaration: Declaration) -> bool:
    """Small errors of any cause fit TF32's limits, so they must also resemble those of TF32 operands."""
    case = reference.case
    if case.dtype != "float32" or declaration.tf32:
        return False
    errors = _errors(actual, reference)
    for offset in (1 << _TF32_DROPPED_BITS - 1, 0):  # To nearest, and towards zero.

        def narrow(array: np.ndarray, offset: int = offset) -> np.ndarray:
            bits = np.ascontiguousarray(array).view(np.uint32) + offset
            return (bits >> _TF32_DROPPED_BITS << _TF32_DROPPED_BITS).view(np.float32)

        w = _edited(case, inputs.w, lambda kind, _, view: view if view.ndim == 3 else narrow(view))
        effect = errors - _errors(
            actual, Reference(case, inputs.replace(x=narrow(inputs.x), w=w), reference.mask)
        )
        if effect @ errors > _RESEMBLANCE * np.linalg.norm(effect) * np.linalg.norm(errors):
            return Rule().compare(reference, replace(declaration, tf32=True), actual).passes
    return False
