"""Options that a kernel ignores, or reads as another library does."""

from collections.abc import Callable, Iterator
from typing import Any

from rnnverify.cases.case import Case
from rnnverify.cases.data import Inputs
from rnnverify.cells.description import HIDDEN_STATE
from rnnverify.conventions import CONVENTIONS
from rnnverify.references.protocol import DEED_SEPARATOR
from rnnverify.references.stock.readings.other_case import OtherCase, with_biases_merged, with_sections_zeroed

_PLAIN = {"reverse": False, "clip": None, "input_forget": False, "dropout": 0.0}
# For each flag of a convention: the cases where it matters, and the deed when it is false and when it is
# true.
_FLAGS: dict[str, tuple[Callable[[Case], Any], str, str]] = {
    "first_bias_needs_hx": (
        lambda case: case.network.bias and not case.has(HIDDEN_STATE.initial),
        "without hx, the first step still adds the recurrent bias",
        "without hx, the first step leaves out the recurrent bias",
    ),
    "zeroes_empty_states": (
        lambda case: 0 in case.sequence_lengths,
        "an empty sequence keeps its initial states",
        "an empty sequence gets states of 0",
    ),
    "layers_share_mask": (
        lambda case: case.has_dropout and case.network.num_layers > 2,
        "each layer has a dropout mask of its own",
        "all layers share one dropout mask",
    ),
    "float32_dropout_divisor": (
        lambda case: case.has_dropout and case.dtype == "float64",
        "dropout's divisor is computed in float64",
        "dropout's divisor is computed in float32",
    ),
    "clips_cell": (
        lambda case: case.network.clip and case.network.has_cell_state,
        "clip does not bound c on its way into the last activation",
        "clip also bounds c on its way into the last activation",
    ),
}


def ignored(case: Case, inputs: Inputs) -> Iterator[OtherCase]:
    network = case.network
    for option, value in _PLAIN.items():
        if getattr(network, option) != value:
            yield OtherCase(f"{option} ignored", case.replace(**{option: value}), inputs)
    if network.peepholes:
        yield OtherCase("peepholes ignored", case, with_sections_zeroed(case, inputs, "peephole"))
    if "linear_before_reset" in network.kind.variants:
        where = "before" if network.linear_before_reset else "after"
        other = case.replace(linear_before_reset=not network.linear_before_reset)
        text = f"the other GRU, which applies the reset gate {where} the recurrent product"
        yield OtherCase(text, other, inputs)
        if network.bias and not network.linear_before_reset:  # The bias may stay where this GRU has it.
            yield OtherCase(text, other, with_biases_merged(case, inputs))


def conventions(case: Case, inputs: Inputs) -> Iterator[OtherCase]:
    """Each is named by what it does to this case. Doing without the clip is `ignored`'s to say."""
    own, seen = case.network.rules, {""}
    for name, other in CONVENTIONS.items():
        if case.network.clip and other.clips_gates != own.clips_gates:
            if other.clips_gates:
                yield OtherCase("clip is applied", case.under(name), inputs)
            continue
        text = DEED_SEPARATOR.join(
            _deed(flag, getattr(other, flag))
            for flag, (matters, *_) in _FLAGS.items()
            if getattr(other, flag) != getattr(own, flag) and matters(case)
        )
        if text not in seen:
            seen.add(text)
            yield OtherCase(text, case.under(name), inputs)


def _deed(flag: str, value: bool) -> str:
    names = [
        f'"{name}"'
        for name, rules in CONVENTIONS.items()
        if getattr(rules, flag) == value and rules.clips_gates
    ]
    return f"{_FLAGS[flag][2] if value else _FLAGS[flag][1]} (as under convention={' or '.join(names)})"
