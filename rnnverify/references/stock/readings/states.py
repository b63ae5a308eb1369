"""States that are ignored, or taken from the wrong place."""

from collections.abc import Callable, Iterator

import numpy as np

from rnnverify.cases.case import Case
from rnnverify.cases.data import Arrays, Inputs
from rnnverify.references.stock.readings.other_case import OtherCase, on_outputs


def ignored(case: Case, inputs: Inputs) -> Iterator[OtherCase]:
    """The initial states or, in the backward passes, the gradients of the final ones."""
    named = (f"d{state.final}" if case.has_backward else state.initial for state in case.network.kind.states)
    given = [name for name in named if name in case.given]
    for names in (*([name] for name in given), *([given] if len(given) > 1 else [])):
        zeros = {name: np.zeros_like(getattr(inputs, name)) for name in names}
        yield OtherCase(f"{' and '.join(names)} ignored", case, inputs.replace(**zeros))


def misplaced(case: Case, inputs: Inputs) -> Iterator[OtherCase]:
    states = case.network.kind.states
    initial = [state.initial for state in states if case.has(state.initial)]
    final = [state.final for state in states if case.has(state.final)]
    if not case.network.proj_size:
        if len(final) == 2:
            yield OtherCase(f"{' and '.join(final)} swapped", case, inputs, _swapping(*final))
        if len(initial) == 2:
            yield OtherCase(
                f"{' and '.join(initial)} swapped", case, Inputs(**_swapping(*initial)(inputs.arrays()))
            )
    if min(case.shape(states[0].final)[:2]) == 1:
        return
    text = "{} states transposed: batch and directions are confused"
    for there, back in ((_stored_by_sequence, _read_by_sequence), (_read_by_sequence, _stored_by_sequence)):
        if initial:
            yield OtherCase(
                text.format("initial"), case, Inputs(**on_outputs(there, *initial)(inputs.arrays()))
            )
        if final:
            yield OtherCase(text.format("final"), case, inputs, on_outputs(back, *final))


def _swapping(first: str, second: str) -> Callable[[Arrays], Arrays]:
    return lambda arrays: (
        arrays | ({first: arrays[second], second: arrays[first]} if {first, second} <= arrays.keys() else {})
    )


def _stored_by_sequence(states: np.ndarray) -> np.ndarray:
    return states.swapaxes(0, 1).reshape(states.shape)


def _read_by_sequence(states: np.ndarray) -> np.ndarray:
    return states.reshape(states.shape[1], states.shape[0], *states.shape[2:]).swapaxes(0, 1)
