"""A stock cell's arrays as the verdict's tensors, whose last two axes are packed rows (or ranks) and columns.

Besides the outputs there are "reserve" (its two planes, layer by layer), "dropped" and "workspace". A block
is a gate, or a state, of one direction of one layer.
"""

import math
from collections.abc import Iterable
from functools import lru_cache

import numpy as np

from rnnverify.cases.case import Case
from rnnverify.cells import STATE_OF
from rnnverify.layouts import weight_layout
from rnnverify.layouts.buffers import row_layout, split_reserve
from rnnverify.network import Network
from rnnverify.references.protocol import Tensors


def in_working_form(case: Case, name: str, array: np.ndarray) -> np.ndarray:
    """A float64 copy of an input or output, as packed rows or in rank order."""
    if name in STATE_OF:
        array = case.sequences.sort_states(array.reshape(array.shape[:3]))
    elif name not in ("w", "dw"):
        array = case.sequences.pack(array)
    return array.astype(np.float64, order="C")


def to_tensor(case: Case, name: str, array: np.ndarray) -> np.ndarray:
    """A copy of an output, from the case's layout."""
    array = in_working_form(case, name, array)
    return array[(None,) * (3 - array.ndim)]


def from_tensor(case: Case, name: str, tensor: np.ndarray) -> np.ndarray:
    if name in ("y", "dx"):
        return case.sequences.unpack(tensor[0])
    return (tensor if name == "dw" else case.sequences.unsort_states(tensor)).reshape(case.shape(name))


def reserve_tensors(case: Case, values: np.ndarray) -> Tensors:
    """Views of a reserve."""
    network = case.network if case.training or not case.network.dropout else case.replace(dropout=0).network
    planes, dropped = split_reserve(network, case.sequences.rows, values)
    tensors = {"reserve": planes.reshape(2 * network.num_layers, *planes.shape[2:])}
    return tensors | {"dropped": dropped} if case.has_dropout else tensors


def rows_of(case: Case, name: str, sequences: np.ndarray) -> np.ndarray:
    """Which of a tensor's rows belong to the marked sequences."""
    return sequences[case.sequences.order if name in STATE_OF else case.sequences.row_sequences]


@lru_cache(maxsize=512)
def block_edges(network: Network) -> dict[str, np.ndarray]:
    rows, weights = row_layout(network), weight_layout(network)
    slots = {
        slot.column + index * slot.shape[-1]
        for slot in rows.reserve.values()
        for index in range(math.prod(slot.shape[:-1]))
    }
    gates = [
        edge
        for section in weights.sections.values()
        for edge in range(section.offset, section.offset + section.size, math.prod(section.shape[2:]))
    ]
    edges: dict[tuple[str, ...], Iterable[int]] = {
        ("y", "dropped"): range(0, network.output_width + 1, network.output_size),
        **{state.arrays: [0, getattr(network, state.width)] for state in network.kind.states},
        ("dx",): [0, network.input_size],
        ("dw",): [*gates, weights.size],
        ("reserve", "workspace"): [*sorted(slots), rows.width],
    }
    return {name: np.array(values, np.int64) for names, values in edges.items() for name in names}
