"""Where an element of a recurrence's results is, and the first wrong one in the order of computation."""

from dataclasses import replace

import numpy as np

from rnnverify.cases.recurrent.case import RecurrentCase
from rnnverify.engine.passes import FORWARD
from rnnverify.references.protocol import Marks, Picture, Place, Tensors

CHUNKS = (256, 128, 64, 32, 16)


def _worded(axis: str) -> str:
    return "part" if axis.isdecimal() else axis


def place_of(case: RecurrentCase, name: str, index: tuple[int, ...]) -> Place:
    (role, axes), (_, row, column) = case.layouts[name], map(int, index)
    sequence, step = (row if role == "state" else None), None
    if role == "input":
        sequence, step = map(int, np.argwhere(case.active)[row])
    indices = np.unravel_index(column, [size for _, size in axes]) if axes else ()
    named = tuple((_worded(axis), int(at)) for (axis, _), at in zip(axes, indices, strict=True))
    return Place(case.pass_of(name), step=step, sequence=sequence, slot=name, axes=named)


def first_place(case: RecurrentCase, marks: Marks) -> Place:
    """The forward pass runs from the first step, and the backward pass from the last."""
    forward = [name for name in marks if case.pass_of(name) == FORWARD]
    steps = np.nonzero(case.active)[1]

    def turns(name: str) -> np.ndarray:
        """For each row, a number that grows in the order in which the pass reaches it."""
        role, rows = case.layouts[name].role, marks[name].shape[1]
        if role == "input":
            return steps if forward else -steps
        return np.full(rows, case.steps + (role == "weight"))

    def first(name: str) -> tuple[int, Place]:
        rows = np.flatnonzero(marks[name][0].any(axis=1))
        row = int(rows[turns(name)[rows].argmin()])
        return int(turns(name)[row]), place_of(case, name, (0, row, int(marks[name][0, row].argmax())))

    _, place = min(map(first, forward or marks), key=lambda found: found[0])
    return replace(place, remark=_remark(case, place))


def _remark(case: RecurrentCase, place: Place) -> str:
    if place.sequence is None:
        return ""
    length = case.sequence_lengths[place.sequence]
    if place.step is None:
        return "a sequence of length 0" if not length else "a shorter sequence" if length < case.steps else ""
    # The backward pass comes into a chunk at its last step.
    is_forward = place.pass_name == FORWARD
    end, edge = ("first", place.step) if is_forward else ("last", place.step + 1)
    if case.split and edge == case.split:
        return f"the {end} step of the {'second' if is_forward else 'first'} call"
    edge -= case.split if edge > case.split else 0
    chunk = next((chunk for chunk in CHUNKS if edge and edge % chunk == 0), None)
    if chunk and not case.decode and (is_forward or place.step + 1 < length):
        return f"the {end} step of a chunk of {chunk}"
    return "the last step of a shorter sequence" if place.step + 1 == length < case.steps else ""


def pictures(case: RecurrentCase, scores: Tensors) -> list[Picture]:
    found = []
    for name in (name for name in scores if case.layouts[name].role == "input"):
        by_step = np.zeros((case.steps, scores[name].shape[2]))
        np.maximum.at(by_step, np.nonzero(case.active)[1], scores[name][0])
        found.append(
            Picture(name, None, None, by_step, tuple(_worded(axis) for axis, _ in case.layouts[name].axes))
        )
    return found
