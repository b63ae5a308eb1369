"""One computation as kernels see it: packed rows, states in rank order, all in the working type."""

from dataclasses import dataclass, fields
from operator import attrgetter
from typing import Any, Protocol

import numpy as np

from rnnverify.engine.spaces import Space
from rnnverify.layouts import Batch
from rnnverify.layouts.buffers import dropout_shape, plane_shape, reserve_values
from rnnverify.network import Network


@dataclass(slots=True)
class Problem:
    """Arrays are contiguous and live in `space`. An absent state, or an array of a later pass, is None.

    Kernels get their outputs allocated but not initialised, and write every element.
    """

    network: Network
    batch: Batch
    dtype: np.dtype  # The storage type.
    space: Space
    x: Any
    w: Any
    hx: Any = None
    cx: Any = None
    # Forward. Inference has no reserve. `reserve` is flat: two planes, then the dropped activations.
    y: Any = None
    hy: Any = None
    cy: Any = None
    reserve: Any = None
    mask: Any = None
    # Backward data.
    dy: Any = None
    dhy: Any = None
    dcy: Any = None
    dx: Any = None
    dhx: Any = None
    dcx: Any = None
    workspace: Any = None
    carried: Any = None  # Whatever the kernels keep for backward weights.
    # Backward weights.
    dw: Any = None

    @property
    def working_dtype(self) -> np.dtype:
        return self.w.dtype

    def copy(self) -> "Problem":
        """It shares the arrays."""
        return Problem(*_FIELDS_OF(self))

    def empty(self, *shape: int) -> Any:
        return self.space.empty(shape, self.w.dtype)

    def allocate_forward(self, training: bool) -> None:
        network, rows = self.network, self.batch.rows
        self.y = self.empty(rows, network.output_width)
        self.hy, self.cy = self._empty_states()
        if training:
            self.reserve = self.empty(reserve_values(network, rows))
            if network.dropout and network.num_layers > 1:
                self.mask = self.space.empty(dropout_shape(network, rows), np.dtype(np.uint8))

    def allocate_backward_data(self) -> None:
        self.dx = self.empty(self.batch.rows, self.network.input_size)
        self.dhx, self.dcx = self._empty_states()
        self.workspace = self.empty(*plane_shape(self.network, self.batch.rows))

    def allocate_backward_weights(self) -> None:
        self.dw = self.empty(self.network.weight_size)

    def _empty_states(self) -> tuple[Any, Any]:
        hidden, cell = self.network.state_shapes(self.batch.size)
        return self.empty(*hidden), self.empty(*cell) if self.network.has_cell_state else None


_FIELDS_OF = attrgetter(*(field.name for field in fields(Problem)))


class Kernels(Protocol):
    """The arithmetic of an engine."""

    @property
    def path(self) -> str:
        """Which kernels these are, for reports."""

    def forward(self, problem: Problem) -> None:
        """Inference when the problem has no reserve."""

    def backward_data(self, problem: Problem) -> None: ...

    def backward_weights(self, problem: Problem) -> None: ...
