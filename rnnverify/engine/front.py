"""The four passes as users call them. Compiled code checks no bounds, so everything is checked here."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from rnnverify.arithmetic import DTYPES, storage_name, working_dtype
from rnnverify.engine.problem import Kernels, Problem
from rnnverify.engine.results import Gradients, Outputs, Run, Saved
from rnnverify.engine.spaces import Space
from rnnverify.layouts import Batch, Reserve, Workspace, weight_layout
from rnnverify.layouts.buffers import join_reserve, reserve_values, row_layout, workspace_size
from rnnverify.layouts.sequences import checked_padding
from rnnverify.network import Network, checked_network
from rnnverify.support import checks


class Engine:
    """`space_for(x)` says where a call's arrays live, and `kernels_for(problem)` what computes them."""

    def __init__(
        self, name: str, space_for: Callable[[Any], Space], kernels_for: Callable[[Problem], Kernels]
    ) -> None:
        self.name = name
        self._space_for, self._kernels_for = space_for, kernels_for

    def inference(
        self,
        network: Network,
        x: Any,
        w: Any,
        lengths: Any = None,
        layout: str = "seq_major",
        hx: Any = None,
        cx: Any = None,
        *,
        padding: float = 0.0,
    ) -> Outputs:
        """y, hy and cy, with no reserve and no dropout. `padding` is the marker in the padding of y."""
        saved = self._forward(network, x, w, lengths, layout, hx, cx, padding, training=False)
        problem = saved.problem
        return Outputs(*_results(saved, problem.y, problem.hy, problem.cy), saved.kernels.path)

    def forward(
        self,
        network: Network,
        x: Any,
        w: Any,
        lengths: Any = None,
        layout: str = "seq_major",
        hx: Any = None,
        cx: Any = None,
        *,
        padding: float = 0.0,
    ) -> Run:
        """The forward pass of training: y, hy, cy and the reserve."""
        saved = self._forward(network, x, w, lengths, layout, hx, cx, padding, training=True)
        problem = saved.problem
        reserve = Reserve(network, problem.batch.rows, partial(fetch_reserve, problem))
        return Run(*_results(saved, problem.y, problem.hy, problem.cy), saved.kernels.path, reserve, saved)

    def backward_data(self, run: Run, dy: Any, dhy: Any = None, dcy: Any = None) -> Gradients:
        """dx, dhx, dcx and the workspace."""
        saved = self._saved("run", run, Run, "forward")
        problem = saved.problem.copy()
        load_gradients(problem, dy, dhy, dcy)
        _claim_buffers(saved, "backward_data", "reserve")
        saved.kernels.backward_data(problem)
        run.reserve.refresh()
        saved = Saved(self.name, saved.kernels, problem, saved.padding, saved.state_suffix)
        workspace = Workspace(problem.network, problem.batch.rows, partial(fetch_workspace, problem))
        return Gradients(*_results(saved, problem.dx, problem.dhx, problem.dcx), workspace, saved)

    def backward_weights(self, grads: Gradients) -> Any:
        """dw, laid out like w."""
        saved = self._saved("grads", grads, Gradients, "backward_data")
        problem = saved.problem.copy()
        problem.allocate_backward_weights()
        _claim_buffers(saved, "backward_weights", "workspace")
        saved.kernels.backward_weights(problem)
        grads.workspace.refresh()
        return problem.space.vector_out(problem.dw, problem.dtype)

    def _forward(
        self, network: Network, x: Any, w: Any, lengths: Any, layout: str, hx: Any, cx: Any, padding: float,
        training: bool,
    ) -> Saved:  # fmt: skip
        padding = checked_padding(padding)
        problem = load_problem(self._space_for(x), network, x, w, lengths, layout, hx, cx, training)
        kernels = self._kernels_for(problem)
        kernels.forward(problem)
        return Saved(self.name, kernels, problem, padding, state_suffix(hx, cx))

    def _saved(self, name: str, result: Any, kind: type, source: str) -> Saved:
        saved: Saved = checks.instance(name, result, kind, f"the result of {source}").saved
        if saved.engine != self.name:
            raise ValueError(f"{name} must come from the {self.name} engine; it came from {saved.engine}")
        return saved


def load_problem(
    space: Space,
    network: Network,
    x: Any,
    w: Any,
    lengths: Any,
    layout: str,
    hx: Any,
    cx: Any,
    training: bool,
) -> Problem:
    """Check the arguments of a forward pass, move them into `space` and allocate its outputs."""
    checked_network(network)
    x = adopt_sequences(space, "x", x, w)
    batch = Batch.of("x", tuple(x.shape), lengths, layout)
    _check_shape("x", x, batch.shape(network.input_size))
    w = _adopt(space, "w", w, x.dtype)
    if len(w.shape) != 2 or network.variants or tuple(w.shape) != weight_layout(network).shape:
        _check_shape("w", w, (network.weight_size,))
    hx, cx = _adopt_states(space, network, batch, x.dtype, ("hx", "cx"), hx, cx)
    space.require("this pass", _forward_elements(network, batch, training) * working_dtype(x.dtype).itemsize)
    problem = Problem(network, batch, x.dtype, space, space.rows_in(x, batch), space.vector_in(w))
    problem.hx, problem.cx = _states_in(space, batch, hx, cx)
    problem.allocate_forward(training)
    return problem


def adopt_sequences(space: Space, name: str, x: Any, weights: Any) -> Any:
    """The array whose type the others must have. A list has none of its own, so it takes the weights'."""
    dtype = None
    if isinstance(x, list | tuple) and hasattr(weights, "dtype"):
        dtype = space.adopt("w", weights, None).dtype
    x = space.adopt(name, x, dtype if dtype is not None and storage_name(dtype) else None)
    if storage_name(x.dtype) is None:
        raise TypeError(f"{name} must be {', '.join(DTYPES)}; got {x.dtype}")
    return x


def load_gradients(problem: Problem, dy: Any, dhy: Any, dcy: Any) -> None:
    """Check the arguments of backward data, move them into the problem and allocate its outputs."""
    network, batch, space = problem.network, problem.batch, problem.space
    dy = _adopt(space, "dy", dy, problem.dtype)
    _check_shape("dy", dy, batch.shape(network.output_width))
    states = _adopt_states(space, network, batch, problem.dtype, ("dhy", "dcy"), dhy, dcy)
    elements = workspace_size(network, batch.rows) + _sequence_elements(network, batch) + network.weight_size
    space.require("this pass", elements * problem.working_dtype.itemsize)
    problem.dy = space.rows_in(dy, batch)
    problem.dhy, problem.dcy = _states_in(space, batch, *states)
    problem.allocate_backward_data()


def fetch_reserve(problem: Problem) -> np.ndarray:
    mask = None if problem.mask is None else problem.space.fetch(problem.mask)
    with np.errstate(over="ignore"):
        return join_reserve(problem.space.fetch(problem.reserve), mask, problem.dtype)


def fetch_workspace(problem: Problem) -> np.ndarray:
    with np.errstate(over="ignore"):
        return problem.space.fetch(problem.workspace).astype(problem.dtype).reshape(-1)


def state_suffix(hx: Any, cx: Any) -> tuple[int, ...]:
    """The trailing axes that states come back with, when they were given in five dimensions."""
    is_deep = (hx is not None and np.ndim(hx) == 5) or (cx is not None and np.ndim(cx) == 5)
    return (1, 1) if is_deep else ()


def unload(
    problem: Problem, rows: Any, hidden: Any, cell: Any, padding: float, suffix: tuple[int, ...]
) -> tuple[Any, Any, Any]:
    """A pass's sequences and states in the caller's layout, order and type."""
    space, batch, dtype = problem.space, problem.batch, problem.dtype
    hidden = space.states_out(hidden, batch, dtype, hidden.shape + suffix)
    if cell is not None:
        cell = space.states_out(cell, batch, dtype, cell.shape + suffix)
    return space.rows_out(rows, batch, dtype, padding), hidden, cell


def _results(saved: Saved, rows: Any, hidden: Any, cell: Any) -> tuple[Any, Any, Any]:
    return unload(saved.problem, rows, hidden, cell, saved.padding, saved.state_suffix)


def _claim_buffers(saved: Saved, name: str, buffer: str) -> None:
    network = saved.problem.network
    if network.rewrites_buffers and not saved.rewritten.acquire(blocking=False):
        raise RuntimeError(f"{name} rewrites a GRU's {buffer}, so it cannot be repeated: run forward again")


def _adopt(space: Space, name: str, value: Any, dtype: np.dtype) -> Any:
    if value is None:
        raise TypeError(f"{name} must be an array; got None")
    array = space.adopt(name, value, dtype)
    if array.dtype != dtype:
        raise TypeError(f"{name} must be {dtype}, like x; got {array.dtype}")
    return array


def _adopt_states(
    space: Space,
    network: Network,
    batch: Batch,
    dtype: np.dtype,
    names: tuple[str, str],
    hidden: Any,
    cell: Any,
) -> tuple[Any, Any]:
    if cell is not None and not network.has_cell_state:
        raise ValueError(
            f"{names[1]} must be None: only an LSTM has a cell state, and this is {network.cell}"
        )
    hidden_shape, cell_shape = network.state_shapes(batch.size)
    return (
        None if hidden is None else _adopt_state(space, names[0], hidden, dtype, hidden_shape),
        None if cell is None else _adopt_state(space, names[1], cell, dtype, cell_shape),
    )


def _adopt_state(space: Space, name: str, value: Any, dtype: np.dtype, shape: tuple[int, ...]) -> Any:
    state = _adopt(space, name, value, dtype)
    if state.shape != shape and state.shape != (*shape, 1, 1):
        _check_shape(name, state, shape)
    return state


def _states_in(space: Space, batch: Batch, hidden: Any, cell: Any) -> tuple[Any, Any]:
    return (
        None if hidden is None else space.states_in(hidden, batch),
        None if cell is None else space.states_in(cell, batch),
    )


def _check_shape(name: str, array: Any, shape: tuple[int, ...]) -> None:
    if tuple(array.shape) != shape:
        raise ValueError(f"{name} must have shape {shape}; got {tuple(array.shape)}")


def _sequence_elements(network: Network, batch: Batch) -> int:
    """One pass's sequences and states, in the caller's layout and in working form."""
    widths = network.input_size + 2 * network.output_width
    states = 4 * math.prod(network.state_shapes(batch.size)[1])
    return batch.rows * widths + math.prod(batch.shape(widths)) // 2 + states


def _forward_elements(network: Network, batch: Batch, training: bool) -> int:
    buffers = reserve_values(network, batch.rows) if training else 3 * batch.size * row_layout(network).width
    return buffers + _sequence_elements(network, batch) + network.weight_size
