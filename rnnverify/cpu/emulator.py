"""Hands a problem's arrays to the compiled passes."""

from functools import cache

import numpy as np

from rnnverify import xorwow
from rnnverify.arithmetic import format_of
from rnnverify.cpu import backward_data, backward_weights, dropout, forward, rounding
from rnnverify.engine import Problem
from rnnverify.layouts.buffers import dropout_shape, row_layout, split_reserve
from rnnverify.layouts.descriptor import describe, weight_offsets
from rnnverify.network import Network
from rnnverify.support.compiling import host_entry

# Rows whose input side inference computes in one product: enough for BLAS to reach its speed.
_INFERENCE_WINDOW = 256
_NO_MASK = np.empty((0, 0, 0), np.uint8)


def dropout_mask(network: Network, rows: int) -> np.ndarray:
    """The mask that the network's seed gives this many packed rows."""
    mask = np.empty(dropout_shape(network, rows), np.uint8)
    drawn = mask[:1] if network.rules.layers_share_mask else mask
    if drawn.size:
        states = xorwow.pool(network.dropout_seed, min(network.dropout_states, drawn.size)).copy()
        host_entry(dropout.draw_mask)(drawn.reshape(-1), states, float(np.float32(network.dropout)))
        mask[len(drawn) :] = drawn[:1]
    return mask


class Emulator:
    """`arithmetic` (see `rounding`) replaces the rounding of the storage type, and `mask` the drawn one."""

    path = "emulator"

    def __init__(self, arithmetic: np.ndarray | None = None, mask: np.ndarray | None = None) -> None:
        self._arithmetic, self._mask = arithmetic, mask

    def forward(self, problem: Problem) -> None:
        network, batch = problem.network, problem.batch
        training = problem.reserve is not None
        if training:
            planes, dropped = _split_reserve(problem)
        else:
            window = min(batch.rows, batch.size + _INFERENCE_WINDOW)
            planes, dropped = problem.empty(2, 1, window, row_layout(network).width), problem.empty(0, 0, 0)
        if problem.mask is not None:
            problem.mask[...] = dropout_mask(network, batch.rows) if self._mask is None else self._mask
        narrows = self._arithmetic is not None and rounding.narrows_operands(self._arithmetic)
        widest = max(network.input_size, network.output_width)
        hx, cx = _states(problem, problem.hx, problem.cx)
        hy, cy = _states(problem, problem.hy, problem.cy)
        arrays = forward.Arrays(
            offsets=weight_offsets(network), step_starts=batch.step_starts,
            x=problem.x, w=problem.w, hx=hx, cx=cx, y=problem.y, hy=hy, cy=cy,
            planes=planes, dropped=dropped, mask=_mask_of(problem),
            spare=problem.empty(batch.rows if network.num_layers > 1 else 0, network.output_width),
            recurrent=problem.empty(batch.size, network.gates * network.hidden_size),
            scratch=problem.empty(max(batch.rows, batch.size) * widest if narrows else 0),
        )  # fmt: skip
        self._call(forward.run, problem, arrays, training, _omits_first_bias(problem))

    def backward_data(self, problem: Problem) -> None:
        network, batch = problem.network, problem.batch
        dhy, dcy = _states(problem, problem.dhy, problem.dcy)
        dhx, dcx = _states(problem, problem.dhx, problem.dcx)
        arrays = backward_data.Arrays(
            offsets=weight_offsets(network), step_starts=batch.step_starts, w=problem.w,
            initial=_states(problem, problem.hx, problem.cx)[network.has_cell_state],
            planes=_split_reserve(problem)[0], mask=_mask_of(problem), workspace=problem.workspace,
            dy=problem.dy, dhy=dhy, dcy=dcy, dx=problem.dx, dhx=dhx, dcx=dcx,
            spares=problem.empty(min(network.num_layers - 1, 2), batch.rows, network.output_width),
            previous=problem.empty(batch.size, network.hidden_size),
        )  # fmt: skip
        self._call(backward_data.run, problem, arrays)

    def backward_weights(self, problem: Problem) -> None:
        network, batch = problem.network, problem.batch
        hx, cx = _states(problem, problem.hx, problem.cx)
        planes, dropped = _split_reserve(problem)
        arrays = backward_weights.Arrays(
            offsets=weight_offsets(network), step_starts=batch.step_starts, x=problem.x, hx=hx, cx=cx,
            planes=planes, dropped=dropped, workspace=problem.workspace, dw=problem.dw,
            scratch=problem.empty(batch.rows * max(network.hidden_size, network.output_size)),
        )  # fmt: skip
        self._call(backward_weights.run, problem, arrays, _omits_first_bias(problem))

    def _call(self, function: object, problem: Problem, arrays: tuple[object, ...], *flags: bool) -> None:
        """The pass puts the names back on its arrays: Numba is quicker to type a plain tuple."""
        arithmetic = _storage_rounding(problem.dtype) if self._arithmetic is None else self._arithmetic
        host_entry(function, problem.w.dtype.char)(
            describe(problem.network), arithmetic, *flags, tuple(arrays)
        )


@cache
def _storage_rounding(dtype: np.dtype) -> np.ndarray:
    arithmetic, storage = rounding.exact(), format_of(dtype)
    for kind in (rounding.OUTPUT, rounding.STATE) if storage.is_narrow else ():
        rounding.round_to(arithmetic, kind, storage)
    return arithmetic


def _omits_first_bias(problem: Problem) -> bool:
    return problem.hx is None and problem.network.rules.first_bias_needs_hx


def _mask_of(problem: Problem) -> np.ndarray:
    return _NO_MASK if problem.mask is None else problem.mask


def _states(
    problem: Problem, hidden: np.ndarray | None, cell: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """Zeros stand in for absent states; a cell without c gets states of width 0."""
    network = problem.network
    if hidden is None:
        hidden = np.zeros(network.state_shapes(problem.batch.size)[0], problem.w.dtype)
    if cell is None:
        cell = np.zeros((*hidden.shape[:2], network.hidden_size * network.has_cell_state), hidden.dtype)
    return hidden, cell


def _split_reserve(problem: Problem) -> tuple[np.ndarray, np.ndarray]:
    return split_reserve(problem.network, problem.batch.rows, problem.reserve)
