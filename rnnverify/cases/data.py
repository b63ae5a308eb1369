"""A case's inputs. They come from integer arithmetic and correctly rounded operations alone, so they are
the same on every platform and with every NumPy. Stored cases depend on that: never change the numbers."""

import hashlib
import math
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from rnnverify.arithmetic import DTYPES, epsilon
from rnnverify.cases.case import Case
from rnnverify.layouts import weight_layout
from rnnverify.network import Network
from rnnverify.support import memory
from rnnverify.support.compiling import host_entry

# Plainly wrong if read, yet finite in float16 after a product: a kernel that masks computes 0 * poison.
POISON = 300.0
_SATURATING_BIAS = 100.0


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


INPUTS = tuple(field.name for field in fields(Inputs))


def given_inputs(case: Case) -> tuple[str, ...]:
    return tuple(name for name in INPUTS if case.has(name) and (case.has_backward or name[0] != "d"))


def _fill(values: np.ndarray, key: np.uint64, bell: bool) -> None:
    """splitmix64, as uniform numbers in [-1, 1) or as a sum of four with mean 0 and variance 1."""
    for index in range(values.size):
        bits = key + np.uint64(index + 1) * np.uint64(0x9E3779B97F4A7C15)
        bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
        bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
        signed = np.int64(bits ^ (bits >> np.uint64(31)))
        if bell:
            total = (
                (signed & 0xFFFF)
                + (signed >> 16 & 0xFFFF)
                + (signed >> 32 & 0xFFFF)
                + (signed >> 48 & 0xFFFF)
            )
            values[index] = (total - 131070.5) * (math.sqrt(3.0) / 65536)
        else:
            values[index] = (signed >> 11) * 2.0**-52


def _draw(case: Case, name: str, identity: str, bell: bool) -> np.ndarray:
    key = int.from_bytes(hashlib.blake2b(f"{identity} {name}".encode(), digest_size=8).digest(), "little")
    values = np.empty(case.shape(name))
    host_entry(_fill)(values.reshape(-1), np.uint64(key), bell)
    return values


def make_inputs(case: Case, **own: np.ndarray) -> Inputs:
    """`own` are arrays to take as they are, which saves drawing them."""
    network, dtype = case.network, DTYPES[case.dtype]
    names = [name for name in given_inputs(case) if name not in own or case.data != "normal"]
    memory.require_host("the data of this case", 3 * 8 * sum(math.prod(case.shape(name)) for name in names))
    sizes = (network.input_size, network.hidden_size, network.num_layers, network.directions, case.batch)
    identity = f"{network.cell} {sizes} {case.steps} {case.sequences.rows} {case.seed}"
    arrays = {name: _draw(case, name, identity, name != "w" and case.data != "miopen") for name in names}
    if case.data == "miopen":
        least = epsilon(case.dtype)
        for name, values in arrays.items():
            values[...] = (
                values / math.sqrt(network.hidden_size)
                if name == "w"
                else least + (values + 1) * (0.1 - least) / 2
            )
    elif "w" in arrays:
        _scale_weights(network, arrays["w"])
    if case.data == "saturating":
        _saturate(network, arrays)
    if case.data == "final" and ("dhy" in arrays or "dcy" in arrays):
        arrays["dy"][...] = 0
    if case.sequences.has_padding:
        for name in {"x", "dy"} & arrays.keys():
            arrays[name][case.sequences.padding] = np.nan if case.nan_padding else POISON
    return Inputs(**{name: _stored(values, dtype) for name, values in arrays.items()} | own)


def _stored(values: np.ndarray, dtype: np.dtype) -> np.ndarray:
    # Through float32, which is how every library reaches the half types.
    return values if dtype.itemsize == 8 else values.astype(np.float32).astype(dtype, copy=False)


def _scale_weights(network: Network, w: np.ndarray) -> None:
    """Every layer gets a signal of about the same size whatever its shape, and the recurrence is stable."""
    for (kind, _), section in weight_layout(network).sections.items():
        values = w[section.offset : section.offset + section.size]
        if len(section.shape) == 3:
            values *= 0.5
            if network.cell == "relu":  # Keeps most units alive.
                values += 0.125
        else:
            values *= math.sqrt((1 if kind == "recurrent_matrix" else 2) / section.shape[-1])


def _saturate(network: Network, arrays: dict[str, np.ndarray]) -> None:
    views, units = weight_layout(network).views(arrays["w"]), network.hidden_size
    arrays["x"] *= 8 if network.cell == "relu" else 4
    if "cx" in arrays:
        arrays["cx"] *= 10
        arrays["cx"][:, :, 0] = 30
    if network.cell == "relu":
        if units > 1:  # A dead unit, whose pre-activation is exactly 0.
            for view in views.values():
                view[:, :, 0] = 0
            if network.skip_input:
                arrays["x"][..., 0] = 0
        return
    # (gate, unit, sign). With few units, only gates that let a signal through are pinned.
    pinned = {
        "tanh": [(0, 0, 1), (0, -1, -1)],
        "lstm": [(0, 0, 1), (1, 0, 1), (3, 0, 1), (2, -1, -1)],
        "gru": [(1, 0, 1), (2, 1, 1), (0, -1, -1)],
    }
    for layer in range(network.num_layers if network.bias else 0):
        for gate, unit, sign in pinned[network.cell]:
            if units > 2 or (sign > 0 and gate < 2 and network.gates > 1):
                views["input_bias", layer][:, gate, unit] = sign * _SATURATING_BIAS


def with_gaps(array: np.ndarray) -> np.ndarray:
    """An equal array that is contiguous along no axis, its first two axes swapped in memory."""
    swapped = array.swapaxes(0, 1)
    view = np.full((*swapped.shape[:-1], 2 * swapped.shape[-1] + 1), POISON, array.dtype)[..., 1::2]
    view[...] = swapped
    return view.swapaxes(0, 1)
