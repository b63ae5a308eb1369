"""Kernels that are wrong in one value of their reserve or workspace."""

import random
from typing import Any, NamedTuple

import rnnverify as rv
from benchmarks.planted.model import Style, candidate

WITH_BUFFERS = Style(returns_buffers=True)
_SLOTS = {
    "lstm": "reserve.pre_activations reserve.gates reserve.cell reserve.activated_cell reserve.hidden "
    "workspace.hidden workspace.cell workspace.gates",
    "gru": "reserve.pre_activations reserve.gates reserve.recurrent_term reserve.hidden "
    "workspace.hidden workspace.gates",
    "tanh": "reserve.pre_activations reserve.hidden workspace.gates",
    "relu": "reserve.pre_activations reserve.hidden workspace.gates",
}


class Spot(NamedTuple):
    """The fields of a report's place."""

    pass_name: str
    layer: int
    direction: int
    step: int
    sequence: int
    gate: str | None
    unit: int
    slot: str

    @classmethod
    def of(cls, place: Any) -> "Spot":
        return cls._make(getattr(place, name) for name in cls._fields)


def _has_gates(slot: str) -> bool:
    return slot.endswith(("gates", "pre_activations"))


def random_spot(case: rv.Case, choices: random.Random) -> Spot:
    network, batch = case.network, case.sequences
    slot = choices.choice(_SLOTS[network.cell].split())
    layer, direction = choices.randrange(network.num_layers), choices.randrange(network.directions)
    row = choices.randrange(batch.rows)
    gate, unit = choices.choice(network.gate_names), choices.randrange(network.hidden_size)
    pass_name = "forward" if slot.startswith("reserve") else "backward_data"
    when = int(batch.row_steps[row]), int(batch.row_sequences[row])
    letter = gate if _has_gates(slot) and network.gates > 1 else None
    return Spot(pass_name, layer, direction, *when, letter, unit, slot)


def wrong_at(case: rv.Case, spot: Spot, size: float) -> Any:
    """A kernel whose value v at the spot is off by `size` times (1 + |v|)."""
    gate = case.network.gate_names.index(spot.gate) if spot.gate else 0
    index = (spot.sequence, gate, spot.unit) if _has_gates(spot.slot) else (spot.sequence, spot.unit)

    def change(value: Any, model: Any) -> Any:
        if (model.layer, model.direction, model.step) == (spot.layer, spot.direction, spot.step):
            value = value.copy()
            value[index] += size * (1 + abs(value[index]))
        return value

    return candidate("planted", {spot.slot: change}, WITH_BUFFERS)


def training_cases(dtype: str, grid: str = "standard") -> list[rv.Case]:
    """A fault's size is set against values of about 1, so the data is of the kinds that have those."""
    plain = {"data": ["normal", "saturating", "final"], "gradient_scale": 1, "zeros": None, "earlier": None}
    cases = rv.grid(grid, dtype=dtype, **plain, passes="backward_weights")
    return [
        case.replace(calls=1)
        for case in cases
        if case.has_backward and case.sequences.rows and case.cost < 0.05
    ]
