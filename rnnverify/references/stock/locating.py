"""The first wrong place in the order of computation."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from rnnverify.cases.case import Case
from rnnverify.cells.description import HIDDEN_STATE
from rnnverify.engine.passes import BACKWARD_DATA, BACKWARD_WEIGHTS, FORWARD, PASS_OF
from rnnverify.layouts.buffers import plane_shape, row_layout, slot_view
from rnnverify.network import Network
from rnnverify.references.protocol import Marks, Place, Suspects
from rnnverify.references.stock.coordinates import place_of
from rnnverify.references.stock.kinks import may_wake

_BUFFERS = ("reserve", "workspace")


def locate(case: Case, exact: dict[str, np.ndarray], suspects: Suspects) -> Place:
    network, wrong = case.network, dict(suspects.marks)
    place, buffers = _first_place(case, wrong), [name for name in _BUFFERS if name in suspects.returned]
    if buffers and suspects.spread is not None:
        if suspects.is_faint:
            unsure = may_wake(network, exact, suspects.spread, buffers)
            for regions in _origins(case, place, buffers):
                for name, marks in suspects.standing_out(regions, unsure).items():
                    wrong[name] = marks | wrong.get(name, False)
            place = _first_place(case, wrong)
        place = _earlier_in_unit(case, place, suspects, buffers)
    buffer = "reserve" if place.pass_name == FORWARD else "workspace"
    single = network.num_layers == 1 and network.gates == 1 and place.slot == "y"
    may_hide = suspects.is_faint and not _is_in_a_buffer(place)
    is_exact = (buffer in buffers and not may_hide) or place.pass_name == BACKWARD_WEIGHTS or single
    remarks = [place.remark or _remark(case, place)]
    if not is_exact and place.pass_name == FORWARD and place.layer:
        remarks.append("or a layer below, if its error faded before its last step")
    return replace(place, exact=is_exact, remark="; ".join(filter(None, remarks)))


def _is_in_a_buffer(place: Place) -> bool:
    return place.slot.startswith((*_BUFFERS, "dropped"))


def _first_place(case: Case, wrong: Marks) -> Place:
    if any(PASS_OF[name] == FORWARD for name in wrong):
        return _in_buffer(case, "reserve", wrong) or _in_forward_outputs(case, wrong)
    return _in_buffer(case, "workspace", wrong) or _in_gradients(case, wrong)


def _origins(case: Case, place: Place, buffers: list[str]) -> Iterator[Marks]:
    """Regions where an error that shows here can have started. The smaller one is, the less chance hides."""
    network, batch = case.network, case.sequences
    layers, rows, width = plane_shape(network, batch.rows)
    shapes = {name: ((2 if name == "reserve" else 1) * layers, rows, width) for name in buffers}
    in_sequence = (
        np.bool_(True) if place.sequence is None else (batch.row_sequences == place.sequence)[:, None]
    )
    yield {name: np.broadcast_to(in_sequence, shape) for name, shape in shapes.items()}
    if place.pass_name == BACKWARD_WEIGHTS and place.slot != "dw.projection":
        in_unit = {name: np.zeros(shape, bool) for name, shape in shapes.items()}
        for buffer, outer, column in _values_of_unit(network, place, buffers):
            in_unit[buffer][outer, :, column] = True
        yield in_unit


def _values_of_unit(network: Network, place: Place, buffers: list[str]) -> Iterator[tuple[str, int, int]]:
    """The buffer, first index and column of each, in the order of computation."""
    for buffer in buffers:
        for name, gate in (stage for stage in _stages(network, buffer) if stage[0] != "projected"):
            outer, columns = _columns(network, buffer, name, gate, place.layer or 0, place.direction or 0)
            yield buffer, outer, int(columns[place.unit])


def _earlier_in_unit(case: Case, place: Place, suspects: Suspects, buffers: list[str]) -> Place:
    """An error may be under its block's limit where it starts, and show only in what is computed from it."""
    network, rows = case.network, np.flatnonzero(case.sequences.row_sequences == place.sequence)
    if not _is_of_a_unit(network, place) or not len(rows):
        return place
    last_step = 0 if network.runs_in_reverse(place.direction or 0) else -1
    row = int(rows[last_step if place.step is None else place.step])
    so_far = [name for name in buffers if name == "reserve" or place.pass_name != FORWARD]
    for buffer, outer, column in _values_of_unit(network, place, so_far):
        earlier = place_of(case, buffer, (outer, row, column))
        if earlier == place or suspects.is_suspect(buffer, (outer, row, column)):
            return earlier
    return place


def _is_of_a_unit(network: Network, place: Place) -> bool:
    """Whether the place holds one of the values that a unit computes in a step, or a copy of one."""
    if place.slot in ("y", HIDDEN_STATE.final, "dropped"):
        return not network.proj_size
    slots = {
        f"{buffer}.{name}"
        for buffer in _BUFFERS
        for name in getattr(row_layout(network), buffer)
        if name != "projected"
    }
    return place.slot in {*slots, *(state.final for state in network.kind.states)}


def _columns(
    network: Network, buffer: str, name: str, gate: int | None, layer: int, direction: int
) -> tuple[int, np.ndarray]:
    """A stage's index on the first axis of its tensor, and its column for each unit."""
    slot = getattr(row_layout(network), buffer)[name]
    columns = slot_view(np.arange(row_layout(network).width), slot)[direction]
    return slot.plane * network.num_layers + layer, columns if gate is None else columns[gate]


def _stages(network: Network, buffer: str) -> list[tuple[str, int | None]]:
    """The (slot, gate) of a step, each after all that it depends on."""
    cell, slots = network.kind, getattr(row_layout(network), buffer)
    key = next(((buffer, name) for name in network.variants if (buffer, name) in cell.stages), buffer)
    of_gates = [name for name in ("pre_activations", "gates") if name in slots]
    stages: list[tuple[str, int | None]] = []
    for stage in cell.stages[key]:
        if stage in network.gate_names:
            stages += [(slot, cell.gates.index(stage)) for slot in of_gates]
        elif stage in slots:
            stages.append((stage, None))
    return stages


def _turns(case: Case, direction: int, backward: bool) -> np.ndarray:
    """A number for each packed row that grows in the order in which a pass reaches it."""
    steps = case.sequences.row_steps
    return -steps if case.network.runs_in_reverse(direction) != backward else steps


def _first_row(case: Case, wrong_rows: np.ndarray, direction: int, backward: bool) -> int:
    rows = np.flatnonzero(wrong_rows)
    return int(rows[_turns(case, direction, backward)[rows].argmin()])


def _in_buffer(case: Case, buffer: str, wrong: Marks) -> Place | None:
    network, backward, layers = case.network, buffer == "workspace", case.network.num_layers
    for layer in reversed(range(layers)) if backward else range(layers):
        for direction in range(network.directions if buffer in wrong else 0):
            found = []
            for order, (name, gate) in enumerate(_stages(network, buffer)):
                outer, columns = _columns(network, buffer, name, gate, layer, direction)
                marks = wrong[buffer][outer][:, columns]
                if marks.any():
                    row = _first_row(case, marks.any(axis=1), direction, backward)
                    index = (outer, row, int(columns[marks[row].argmax()]))
                    found.append((_turns(case, direction, backward)[row], order, index))
            if found:
                return place_of(case, buffer, min(found)[2])
        if not backward and "dropped" in wrong and wrong["dropped"][layer : layer + 1].any():
            return _first(case, "dropped", wrong["dropped"], layer)
    return _first(case, buffer, wrong[buffer]) if buffer in wrong else None


def _first(case: Case, name: str, marks: np.ndarray, outer: int | None = None) -> Place:
    outer = int(marks.any(axis=(1, 2)).argmax()) if outer is None else outer
    return place_of(case, name, (outer, *np.argwhere(marks[outer])[0]))


def _in_forward_outputs(case: Case, wrong: Marks) -> Place:
    network = case.network
    finals = (state.final for state in reversed(network.kind.states))
    states = [_first(case, name, wrong[name]) for name in finals if name in wrong]
    lowest = min(states, key=lambda place: (place.layer, place.direction), default=None)
    if lowest is not None and ("y" not in wrong or lowest.layer != network.num_layers - 1):
        return lowest
    marks = wrong["y"][0].reshape(-1, network.directions, network.output_size)
    direction = int(marks.any(axis=(0, 2)).argmax())
    row = _first_row(case, marks[:, direction].any(axis=1), direction, backward=False)
    return place_of(
        case, "y", (0, row, direction * network.output_size + int(marks[row, direction].argmax()))
    )


def _in_gradients(case: Case, wrong: Marks) -> Place:
    """The highest layer with a wrong gradient; dx can add the step only for the lowest."""
    places = [
        _first(case, name, wrong[name], int(outer))
        for name in (f"d{state.initial}" for state in reversed(case.network.kind.states))
        if name in wrong
        for outer in np.flatnonzero(wrong[name].any(axis=(1, 2)))
    ]
    if "dw" in wrong:
        offsets = np.flatnonzero(wrong["dw"])
        if not places and "dx" not in wrong:
            return place_of(case, "dw", (0, 0, offsets[0]))
        sampled = (place_of(case, "dw", (0, 0, offset)) for offset in offsets[:: len(offsets) // 256 + 1])
        places += [Place(BACKWARD_DATA, place.layer, place.direction, slot="dw") for place in sampled]
    highest = max(places, key=lambda place: place.layer or 0, default=Place(BACKWARD_DATA, 0))
    if highest.layer or "dx" not in wrong:
        return highest
    directions = {place.direction for place in places} or ({0} if case.network.directions == 1 else set())
    direction = directions.pop() if len(directions) == 1 else None
    row = _first_row(case, wrong["dx"][0].any(axis=1), direction or 0, backward=True)
    return replace(
        place_of(case, "dx", (0, row, wrong["dx"][0, row].argmax())), layer=0, direction=direction, unit=None
    )


def _remark(case: Case, place: Place) -> str:
    if place.sequence is None:
        return ""
    length = case.sequence_lengths[place.sequence]
    if length == 0:
        return "a sequence of length 0"
    if place.step == length - 1 and length < case.steps:
        return "the last step of a shorter sequence"
    if place.step is None:
        return "a shorter sequence" if length < case.steps else ""
    return ""
