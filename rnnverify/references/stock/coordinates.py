"""From an index in a tensor to the layer, direction, step, sequence, gate and unit that it stands for."""

import math

import numpy as np

from rnnverify.cases.case import Case
from rnnverify.cells import STATE_OF
from rnnverify.engine.passes import PASS_OF
from rnnverify.layouts import weight_layout
from rnnverify.layouts.buffers import row_layout
from rnnverify.references.protocol import Place


def place_of(case: Case, name: str, index: tuple[int, ...]) -> Place:
    network, batch = case.network, case.sequences
    outer, row, column = map(int, index)
    if name == "dw":
        return _weight_place(case, column)
    if name in STATE_OF:
        layer, direction = divmod(outer, network.directions)
        return Place(PASS_OF[name], layer, direction, None, int(batch.order[row]), None, column, name)
    when = int(batch.row_steps[row]), int(batch.row_sequences[row])
    if name == "dx":
        return Place(PASS_OF[name], None, None, *when, None, column, name)
    if name in ("y", "dropped"):
        direction, unit = divmod(column, network.output_size)
        return Place(
            PASS_OF[name],
            network.num_layers - 1 if name == "y" else outer,
            direction,
            *when,
            None,
            unit,
            name,
        )
    plane, layer = divmod(outer, network.num_layers)
    for slot_name, slot in reversed(getattr(row_layout(network), name).items()):
        if slot.plane == plane and 0 <= column - slot.column < math.prod(slot.shape):
            direction, *gate, unit = map(int, np.unravel_index(column - slot.column, slot.shape))
            letter = network.gate_names[gate[0]] if gate and network.gates > 1 else None
            return Place(PASS_OF[name], layer, direction, *when, letter, unit, f"{name}.{slot_name}")
    return Place(PASS_OF[name], layer, None, *when, None, None, f"{name} (a slot that holds 0)")


def _weight_place(case: Case, offset: int) -> Place:
    network = case.network
    (kind, layer), section = next(
        item for item in weight_layout(network).sections.items() if offset < item[1].offset + item[1].size
    )
    direction, gate, unit, *column = map(int, np.unravel_index(offset - section.offset, section.shape))
    letter = network.gate_names[gate] if network.gates > 1 and kind != "projection" else None
    remark = f"column {column[0]}" if column else ""
    return Place(PASS_OF["dw"], layer, direction, None, None, letter, unit, f"dw.{kind}", remark=remark)
