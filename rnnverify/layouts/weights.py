"""Offsets and views in the flat weight vector, and MIOpen's descriptor queries. Offsets count elements."""

import math
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from rnnverify.network import Network, checked_network
from rnnverify.support import checks, memory
from rnnverify.support.arrays import to_numpy

KINDS = ("input_matrix", "recurrent_matrix", "input_bias", "recurrent_bias", "peephole", "projection")


class Parameter(NamedTuple):
    """A row-major stretch of the weight vector."""

    offset: int
    shape: tuple[int, ...]

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def part(self, index: int) -> "Parameter":
        """One entry of the first axis."""
        return Parameter(self.offset + index * math.prod(self.shape[1:]), self.shape[1:])

    def of(self, w: np.ndarray) -> np.ndarray:
        return w[self.offset : self.offset + self.size].reshape(self.shape)


class WeightLayout:
    """In the queries, as in MIOpen, `layer` is stack layer * directions + direction, and `id` is a gate on
    the input side, or the number of gates plus a gate on the recurrent side."""

    def __init__(self, network: Network) -> None:
        self.network = network
        self.sections: dict[tuple[str, int], Parameter] = {}
        self.size = 0
        for kind, layer, shape in network.weight_sections():
            self.sections[kind, layer] = Parameter(self.size, shape)
            self.size += math.prod(shape)

    @property
    def shape(self) -> tuple[int, int]:
        """The two-dimensional shape that MIOpen's descriptor gives the vector."""
        columns = self.network.directions * self.network.gates * self.network.hidden_size
        if self.size % columns:
            raise ValueError(
                "peepholes and projections leave the weight vector with no two-dimensional shape"
            )
        return self.size // columns, columns

    def views(self, w: Any) -> dict[tuple[str, int], np.ndarray]:
        """Each (kind, stack layer) of `w`, with axes (direction, gate, unit[, column])."""
        w = self.checked(w)
        return {key: section.of(w) for key, section in self.sections.items()}

    def checked(self, w: Any) -> np.ndarray:
        w = to_numpy("w", w)
        if w.shape != (self.size,):
            raise ValueError(f"w must have shape ({self.size},) for this network; got {w.shape}")
        return w

    def require_room(self, dtype: np.dtype) -> None:
        """For a copy of the weights in another form, and the part that is on its way there."""
        memory.require_host("converting these weights", 2 * self.size * dtype.itemsize)

    def matrix(self, layer: int, id: int) -> Parameter:
        return self._parameter("matrix", layer, id)

    def bias(self, layer: int, id: int) -> Parameter:
        return self._parameter("bias", layer, id)

    def get_matrix(self, w: Any, layer: int, id: int) -> np.ndarray:
        return self.matrix(layer, id).of(self.checked(w)).copy()

    def get_bias(self, w: Any, layer: int, id: int) -> np.ndarray:
        return self.bias(layer, id).of(self.checked(w)).copy()

    def set_matrix(self, w: np.ndarray, layer: int, id: int, value: Any) -> None:
        self._set(w, self.matrix(layer, id), value)

    def set_bias(self, w: np.ndarray, layer: int, id: int, value: Any) -> None:
        self._set(w, self.bias(layer, id), value)

    def _parameter(self, what: str, layer: int, id: int) -> Parameter:
        network = self.network
        layer = checks.integer("layer", layer, 0, network.num_layers * network.directions - 1)
        side, gate = divmod(checks.integer("id", id, 0, 2 * network.gates - 1), network.gates)
        stack_layer, direction = divmod(layer, network.directions)
        section = self.sections.get((f"{('input', 'recurrent')[side]}_{what}", stack_layer))
        if section is None:
            cause = "the network has no bias" if what == "bias" else "skip_input removes it"
            raise ValueError(f"layer {layer} has no {what} with id {id}: {cause}")
        return section.part(direction).part(gate)

    def _set(self, w: np.ndarray, parameter: Parameter, value: Any) -> None:
        if not isinstance(w, np.ndarray) or not w.flags.writeable:
            raise TypeError(
                f"w must be a writable NumPy array, as it is set in place; got {type(w).__name__}"
            )
        self.checked(w)
        value = to_numpy("value", value)
        if value.shape != parameter.shape:
            raise ValueError(f"value must have shape {parameter.shape}; got {value.shape}")
        if w.dtype.kind in "iub" or value.dtype.kind in "cSUO":
            raise TypeError(f"w and value must hold real numbers; got {w.dtype} and {value.dtype}")
        w[parameter.offset : parameter.offset + parameter.size] = value.reshape(-1)


_shared_layout = lru_cache(maxsize=512)(WeightLayout)


def weight_layout(network: Network) -> WeightLayout:
    return _shared_layout(checked_network(network))
