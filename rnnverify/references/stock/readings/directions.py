"""Steps that are taken in the wrong order, or along the wrong axis."""

import itertools
from collections.abc import Iterator
from functools import partial

import numpy as np

from rnnverify.cases.case import Case
from rnnverify.cases.data import Arrays, Inputs
from rnnverify.cells import STATE_OF
from rnnverify.references.stock.readings.other_case import OtherCase, edited, on_outputs

_PARTS = _WEIGHTS, _STATES, _OUTER, _INNER = (
    "weights",
    "states",
    "halves of y",
    "halves of the inner layers' outputs",
)
_OTHER_LAYOUT = {"seq_major": "batch_major", "batch_major": "seq_major"}


def confused(case: Case, inputs: Inputs) -> Iterator[OtherCase]:
    network = case.network
    if network.reverse or network.bidirectional:
        text = "y of the reverse direction is in the order of processing, last step first"
        yield OtherCase(text, case, inputs, on_outputs(partial(_reverse_part_flipped, case), "y"))
    yield from _axes_confused(case, inputs)
    if not network.bidirectional:
        if not network.reverse:
            yield OtherCase("the sequences run in the opposite direction", case.replace(reverse=True), inputs)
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


def _reverse_part_flipped(case: Case, y: np.ndarray) -> np.ndarray:
    sequences, columns = case.sequences, np.s_[-case.network.output_size :]
    mirrored_steps = sequences.sorted_lengths[sequences.row_ranks] - 1 - sequences.row_steps
    rows = sequences.pack(y).copy()
    rows[:, columns] = rows[sequences.step_starts[mirrored_steps] + sequences.row_ranks, columns]
    return sequences.unpack(rows)


def _axes_confused(case: Case, inputs: Inputs) -> Iterator[OtherCase]:
    """A kernel that assumes the other layout goes by the sizes that it is told, or by the shape of x."""
    if case.layout not in _OTHER_LAYOUT or case.sequences.has_padding:
        return
    text = "batch and steps confused: x and y are taken to be in the other layout"
    other = case.replace(layout=_OTHER_LAYOUT[case.layout], lengths=None)
    x = inputs.x.reshape(other.shape("x"))
    yield OtherCase(text, other, inputs.replace(x=x), on_outputs(lambda y: y.reshape(other.shape("y")), "y"))
    if case.batch != case.steps and not any(name in STATE_OF for name in (*case.given, *case.wanted)):
        yield OtherCase(
            text,
            other.replace(batch=case.steps, steps=case.batch, data="normal"),
            inputs,
            on_outputs(np.asarray),
        )
