"""The slots of MIOpen's reserve and workspace, and named views of them."""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from rnnverify.arithmetic import DTYPES, dtype_name
from rnnverify.network import Network, checked_network
from rnnverify.support import checks
from rnnverify.support.arrays import to_numpy


class Slot(NamedTuple):
    """Columns of a plane's row: `shape` is (directions, gates, units) or (directions, units)."""

    plane: int
    column: int
    shape: tuple[int, ...]


class RowLayout(NamedTuple):
    width: int
    reserve: dict[str, Slot]
    workspace: dict[str, Slot]


@lru_cache(maxsize=512)
def row_layout(network: Network) -> RowLayout:
    """The slots of one row: the gates, then the cell's further columns."""
    gates = (network.directions, network.gates, network.hidden_size)
    width = math.prod(gates)
    reserve = {"pre_activations": Slot(0, 0, gates), "gates": Slot(1, 0, gates)}
    workspace = {"gates": Slot(0, 0, gates)}
    for columns in network.kind.columns:
        if units := getattr(network, columns.width):
            reserve[columns.first] = Slot(0, width, (network.directions, units))
            workspace = {columns.first: reserve[columns.first]} | workspace
            if columns.second:
                reserve[columns.second] = Slot(1, width, (network.directions, units))
            width += network.directions * units
    # With no columns of its own, the output is the one gate.
    reserve.setdefault("hidden", Slot(1, 0, (network.directions, network.hidden_size)))
    return RowLayout(width, reserve, workspace)


def output_slot(network: Network) -> Slot:
    """Where the reserve holds a layer's output."""
    return row_layout(network).reserve["projected" if network.proj_size else "hidden"]


def plane_shape(network: Network, rows: int) -> tuple[int, int, int]:
    return network.num_layers, rows, row_layout(network).width


def dropout_shape(network: Network, rows: int) -> tuple[int, int, int]:
    return (network.num_layers - 1 if network.dropout else 0), rows, network.output_width


def workspace_size(network: Network, rows: int) -> int:
    """Elements in the workspace for this many packed rows."""
    width = row_layout(checked_network(network)).width
    return network.num_layers * checks.integer("rows", rows, 0, 2**62) * width


def reserve_values(network: Network, rows: int) -> int:
    """Elements in the reserve before the mask bytes."""
    return 2 * workspace_size(network, rows) + _dropped_size(network, rows)


def reserve_size(network: Network, rows: int, dtype: Any = "float32") -> int:
    """Elements in the reserve for this many packed rows, the mask bytes included."""
    itemsize = DTYPES[dtype_name(dtype)].itemsize
    return reserve_values(network, rows) + -(-_dropped_size(network, rows) // itemsize)


def _dropped_size(network: Network, rows: int) -> int:
    return math.prod(dropout_shape(network, rows)) if network.dropout else 0


def split_reserve(network: Network, rows: int, values: Any) -> tuple[Any, Any]:
    """Views of the two planes, as (plane, layer, row, column), and of what dropout leaves of each layer."""
    end = 2 * workspace_size(network, rows)
    dropped = values[end : reserve_values(network, rows)].reshape(dropout_shape(network, rows))
    return values[:end].reshape(2, *plane_shape(network, rows)), dropped


def join_reserve(values: np.ndarray, mask: np.ndarray | None, dtype: np.dtype) -> np.ndarray:
    """MIOpen's flat reserve: the values in the storage type, then the mask bytes padded with zeros."""
    mask_size = 0 if mask is None else mask.size
    flat = np.empty(values.size + -(-mask_size // dtype.itemsize), dtype)
    flat[: values.size] = values.reshape(-1)
    if mask is not None and mask_size:
        flat[-1] = 0
        flat[values.size :].view(np.uint8)[:mask_size] = mask.reshape(-1)
    return flat


class _Buffer:
    """A flat buffer whose slots are attributes, with axes (layer, packed row, direction[, gate], unit).

    `source` is an array, or a function that fetches the buffer as it stands now.
    """

    _name: str

    def __init__(self, network: Network, rows: int, source: Any) -> None:
        self.network, self.rows = network, rows
        self._snapshot: np.ndarray | None = None
        if callable(source):
            self._fetch: Callable[[], np.ndarray] = source
            return
        flat = np.ascontiguousarray(to_numpy(self._name, source))
        size = self._size(flat.dtype)
        if flat.shape != (size,):
            raise ValueError(f"{self._name} must have shape ({size},); got {flat.shape}")
        self._fetch = flat.copy

    def _size(self, dtype: np.dtype) -> int:
        raise NotImplementedError

    @property
    def slots(self) -> dict[str, Slot]:
        return getattr(row_layout(self.network), self._name)

    def refresh(self) -> None:
        """Forget the fetched contents: a pass has rewritten the buffer."""
        self._snapshot = None

    def _flat(self) -> np.ndarray:
        if self._snapshot is None:
            self._snapshot = self._fetch()
            self._snapshot.flags.writeable = False
        return self._snapshot

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        if copy is False:
            raise ValueError(f"the {self._name} can only be read as a copy")
        return np.asarray(self._fetch(), dtype)

    def plane(self, index: int) -> np.ndarray:
        size = workspace_size(self.network, self.rows)
        return self._flat()[index * size : (index + 1) * size].reshape(plane_shape(self.network, self.rows))

    def __getattr__(self, name: str) -> np.ndarray:
        if name.startswith("_") or name == "network":
            raise AttributeError(name)
        if name not in self.slots:
            slots = ", ".join(self.slots)
            raise AttributeError(f"this network's {self._name} has no slot {name!r}; it has {slots}")
        return slot_view(self.plane(self.slots[name].plane), self.slots[name])


def slot_view(plane: np.ndarray, slot: Slot) -> np.ndarray:
    columns = math.prod(slot.shape)
    return plane[..., slot.column : slot.column + columns].reshape(*plane.shape[:-1], *slot.shape)


class Workspace(_Buffer):
    """Gradients, in the slots `gates` (of the pre-activations), `cell`, `hidden` and `projected`."""

    _name = "workspace"

    def _size(self, dtype: np.dtype) -> int:
        return workspace_size(self.network, self.rows)


class Reserve(_Buffer):
    """The slots `pre_activations`, `gates`, `hidden`; an LSTM's `cell`, `activated_cell` and `projected`;
    a GRU's `recurrent_term`; and, with dropout, `dropped` and `dropout_mask`."""

    _name = "reserve"

    def _size(self, dtype: np.dtype) -> int:
        return reserve_size(self.network, self.rows, dtype)

    @property
    def dropped(self) -> np.ndarray | None:
        """Each inner layer's output after dropout, (layers - 1, packed rows, output width)."""
        if not self.network.dropout:
            return None
        return split_reserve(self.network, self.rows, self._flat())[1]

    @property
    def dropout_mask(self) -> np.ndarray | None:
        """1 where an element of `dropped` was kept."""
        if not self.network.dropout:
            return None
        tail = self._flat()[reserve_values(self.network, self.rows) :].view(np.uint8)
        return tail[: _dropped_size(self.network, self.rows)].reshape(dropout_shape(self.network, self.rows))
