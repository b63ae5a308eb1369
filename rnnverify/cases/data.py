"""A case's inputs. Stored cases depend on the numbers: a kind of data never changes, and a new one gets a
word."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from rnnverify.arithmetic import FORMATS, epsilon, stored_as
from rnnverify.cases.drawing import draw
from rnnverify.cases.fields import CaseFields
from rnnverify.cases.views import POISON, kind_of_view
from rnnverify.cells import STATE_OF
from rnnverify.cells.description import CELL_STATE, GATE
from rnnverify.layouts import weight_layout
from rnnverify.network import Network
from rnnverify.support import memory

Arrays = dict[str, np.ndarray]
_SATURATING_BIAS = 100.0
# Past float16's range, where the type has room for it.
LARGE_X, _LARGE_X_IN_FLOAT16 = 2.0**17, 2.0**6
_LOG_2 = 0.6875


@dataclass(frozen=True, eq=False)
class Inputs:
    """NumPy arrays of the case's type and layout; None where the case has none."""

    x: Any
    w: Any
    hx: Any = None
    cx: Any = None
    dy: Any = None
    dhy: Any = None
    dcy: Any = None

    def arrays(self) -> dict[str, Any]:
        return {name: value for name, value in self.__dict__.items() if value is not None}

    def replace(self, **changes: Any) -> "Inputs":
        return replace(self, **changes)


def make_inputs(case: CaseFields, **own: np.ndarray) -> Inputs:
    """`own` are arrays to take as they are, which saves drawing them."""
    network, sequences = case.network, case.sequences
    names = [name for name in case.given if name not in own or case.data != "normal"]
    memory.require_host("the data of this case", 3 * 8 * sum(math.prod(case.shape(name)) for name in names))
    sizes = (network.input_size, network.hidden_size, network.num_layers, network.directions, case.batch)
    identity = f"{network.cell} {sizes} {case.steps} {sequences.rows} {case.seed}"
    is_bell = case.data != "miopen"
    arrays = {name: draw(case.shape(name), f"{identity} {name}", is_bell and name != "w") for name in names}
    if "w" in arrays and is_bell:
        _scale_weights(network, arrays["w"])
    broadcast = {name for name in names if name != "w" and kind_of_view(case.strided, name) == "broadcast"}
    for name in broadcast:
        _repeat_first(case, name, arrays[name])
    _KINDS[case.data](case, arrays)
    for name, values in arrays.items():
        if name == case.zeros:
            values[...] = 0
        if name[0] == "d" and case.gradient_scale != 1:
            values *= case.gradient_scale
        if name in ("x", "dy") and name not in broadcast and sequences.has_padding:
            values[sequences.padding] = np.nan if case.nan_padding else POISON
    return Inputs(**{name: stored_as(values, case.dtype) for name, values in arrays.items()} | own)


def _scale_weights(network: Network, w: np.ndarray) -> None:
    """Every layer gets a signal of about the same size whatever its shape, and the recurrence is stable."""
    for (kind, _), section in weight_layout(network).sections.items():
        values = w[section.offset : section.offset + section.size]
        if len(section.shape) == 3:
            values *= 0.5
            if not network.kind.is_bounded:  # Keeps most units alive.
                values += 0.125
        else:
            values *= math.sqrt((1 if kind == "recurrent_matrix" else 2) / section.shape[-1])


def _repeat_first(case: CaseFields, name: str, values: np.ndarray) -> None:
    """As `expand` gives x or a state to a whole batch, and as the gradient of a sum is one number."""
    if values.size:
        batch_axis = int(name in STATE_OF or case.layout == "seq_major")
        values[...] = values.flat[0] if name[0] == "d" else values.take([0], batch_axis)


def _rows(array: np.ndarray) -> np.ndarray:
    """A view whose first axis `row_places` indexes."""
    return array.reshape(-1, array.shape[-1])


def _miopen(case: CaseFields, arrays: Arrays) -> None:
    least = epsilon(case.dtype)
    for name, values in arrays.items():
        if name == "w":
            values /= math.sqrt(case.network.hidden_size)
        else:
            values[...] = least + (values + 1) * (0.1 - least) / 2


def _saturating(case: CaseFields, arrays: Arrays) -> None:
    network = case.network
    cell, views, units = network.kind, weight_layout(network).views(arrays["w"]), network.hidden_size
    arrays["x"] *= 4 if cell.is_bounded else 8
    if (far := arrays.get(CELL_STATE.initial)) is not None:
        far *= 10
        far[:, :, 0] = 30
    if not cell.is_bounded and units > 1:  # A dead unit, whose pre-activation is exactly 0.
        for view in views.values():
            view[:, :, 0] = 0
        if network.skip_input:
            arrays["x"][..., 0] = 0
    for layer in range(network.num_layers if network.bias else 0):
        for pin in (pin for pin in cell.pins if units >= pin.least_units):
            views["input_bias", layer][:, cell.gates.index(pin.gate), pin.unit] = pin.sign * _SATURATING_BIAS


def _final(case: CaseFields, arrays: Arrays) -> None:
    """The loss is on the final states alone."""
    if any(f"d{state.final}" in arrays for state in case.network.kind.states):
        arrays["dy"][...] = 0


def _set_bias(case: CaseFields, arrays: Arrays, gate: str, values: Any) -> None:
    """A network without biases gets one in its first layer, from a last input that is always 1."""
    network = case.network
    views, index = weight_layout(network).views(arrays["w"]), network.kind.gates.index(gate)
    for layer in range(network.num_layers if network.bias else 0):
        views["input_bias", layer][:, index] = values
    if not network.bias and network.layer_input_size(0) > 1:
        arrays["x"][..., -1] = 1
        views["input_matrix", 0][:, index, :, -1] = values


def _remember(case: CaseFields, arrays: Arrays, spare_bits: int) -> None:
    """Units remember for about the case's steps, or as long as the type can tell a gate from 1."""
    network = case.network
    longest = min(max(case.steps, 8).bit_length(), FORMATS[case.dtype].fraction_bits - spare_bits)
    powers = longest - np.arange(network.hidden_size) % 3
    for gate, share in network.kind.remembering.items():
        _set_bias(case, arrays, gate, share * _LOG_2 * powers)
    leak = 1 / (1 << powers)
    for (kind, _), view in weight_layout(network).views(arrays["w"]).items():
        if network.kind.remembering:
            # Feedback through a long memory would be chaotic.
            view *= leak[:, None] if kind == "recurrent_matrix" else leak if kind == "peephole" else 1
        elif kind == "recurrent_matrix":
            view[...] = np.diag(1 - leak)
        else:
            view *= np.sqrt(leak)[:, None] if kind == "input_matrix" else leak


def _long_memory(case: CaseFields, arrays: Arrays) -> None:
    _remember(case, arrays, spare_bits=3)


def _swing(case: CaseFields, arrays: Arrays) -> None:
    """From zero states, the first input drives what a unit remembers up for a third of the steps, then
    down."""
    network, sequences = case.network, case.sequences
    cell = network.kind
    _remember(case, arrays, spare_bits=2)
    for gate in (gate for gate, share in cell.remembering.items() if share < 0):
        _set_bias(case, arrays, gate, 3)
    if network.layer_input_size(0):
        driven = next((index for index, role in enumerate(cell.roles) if role != GATE), 0)
        matrix = weight_layout(network).views(arrays["w"])["input_matrix", 0]
        matrix[:, driven, :, 0] = np.where(np.arange(network.hidden_size) % 2, -2, 2)
    rising = 3 * sequences.row_steps < sequences.sorted_lengths[sequences.row_ranks]
    _rows(arrays["x"])[sequences.row_places, 0] = np.where(rising, 1, -1)
    for state in (state for state in cell.states if state.initial in arrays):
        arrays[state.initial][...] = 0


def _large_x(case: CaseFields, arrays: Arrays) -> None:
    """Features that nobody normalized, with weights that have learned to be small. One weight has not."""
    network = case.network
    if network.skip_input:
        arrays["x"] *= 8
        return
    scale = LARGE_X if FORMATS[case.dtype].holds(LARGE_X) else _LARGE_X_IN_FLOAT16
    saturates = network.kind.is_bounded and network.activations is None and network.hidden_size > 2
    arrays["x"] *= scale
    matrix = weight_layout(network).views(arrays["w"])["input_matrix", 0]
    matrix /= scale
    if saturates:  # From one feature: large terms that cancel would let rounding choose the sign.
        matrix[:, :, 0, 0] *= scale


def _zero_frames(case: CaseFields, arrays: Arrays) -> None:
    """Silence: some frames of each sequence, first and last ones among them, and the whole of one step."""
    sequences = case.sequences
    for shift, name in enumerate(name for name in ("x", "dy") if name in arrays):
        silent = (sequences.row_steps + sequences.row_sequences + shift) % 4 == 0
        _rows(arrays[name])[sequences.row_places[silent | (sequences.row_steps == 2 + shift)]] = 0


def _nan(case: CaseFields, arrays: Arrays) -> None:
    """In the middle of a sequence that has neighbours."""
    sequences, alive = case.sequences, np.flatnonzero(case.sequence_lengths)
    rows = np.flatnonzero(sequences.row_sequences == alive[(len(alive) - 1) // 2])
    _rows(arrays["x"])[sequences.row_places[rows[len(rows) // 2]], 0] = np.nan


_KINDS: dict[str, Callable[[CaseFields, Arrays], None]] = {
    "normal": lambda case, arrays: None,
    "saturating": _saturating,
    "final": _final,
    "long_memory": _long_memory,
    "swing": _swing,
    "large_x": _large_x,
    "zero_frames": _zero_frames,
    "nan": _nan,
    "miopen": _miopen,
}
