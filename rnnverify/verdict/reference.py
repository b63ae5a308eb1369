"""The float64 emulator as the verdict uses it: on packed rows, with its arithmetic open to change."""

from collections.abc import Callable
from typing import Any

import numpy as np

from rnnverify.cases.case import Case
from rnnverify.cases.data import Inputs
from rnnverify.cpu.emulator import Emulator, dropout_mask
from rnnverify.engine import HOST, Problem
from rnnverify.layouts.buffers import dropout_shape, join_reserve, plane_shape, workspace_size

# Float64 arrays with three axes, the last two being packed rows (or ranks) and columns. Besides the outputs:
# "reserve" (its two planes, layer by layer), "dropped" and "workspace".
Tensors = dict[str, np.ndarray]
FORWARD = ("reserve", "dropped", "y", "hy", "cy")
BACKWARD = ("workspace", "dx", "dhx", "dcx", "dw")
_FLOAT64 = np.dtype(np.float64)
Hook = Callable[[Problem], None]


def _in_working_form(case: Case, name: str, array: np.ndarray) -> np.ndarray:
    """A float64 copy of an input or output, as packed rows or in rank order."""
    if name in ("x", "y", "dx", "dy"):
        array = case.sequences.pack(array)
    elif name not in ("w", "dw"):
        array = case.sequences.sort_states(array.reshape(array.shape[:3]))
    return array.astype(_FLOAT64, order="C")


def to_tensor(case: Case, name: str, array: np.ndarray) -> np.ndarray:
    """A copy of an output, from the case's layout."""
    array = _in_working_form(case, name, array)
    return array[(None,) * (3 - array.ndim)]


def from_tensor(case: Case, name: str, tensor: np.ndarray) -> np.ndarray:
    if name in ("y", "dx"):
        return case.sequences.unpack(tensor[0])
    return (tensor if name == "dw" else case.sequences.unsort_states(tensor)).reshape(case.shape(name))


def split_reserve(case: Case, values: np.ndarray) -> Tensors:
    network, rows = case.network, case.sequences.rows
    layers, _, width = plane_shape(network, rows)
    end = 2 * workspace_size(network, rows)
    tensors = {"reserve": values[:end].reshape(2 * layers, rows, width)}
    if case.has_dropout:
        tensors["dropped"] = values[end:].reshape(dropout_shape(network, rows))
    return tensors


class Reference:
    """`mask` replaces the dropout mask that the network's seed gives."""

    def __init__(self, case: Case, inputs: Inputs, mask: np.ndarray | None = None) -> None:
        self.case = case
        # The shapes are the case's, so they need no second check.
        given = {name: _in_working_form(case, name, array) for name, array in inputs.arrays().items()}
        network = (
            case.network if case.training or not case.network.dropout else case.replace(dropout=0).network
        )
        self._problem = Problem(network, case.sequences, _FLOAT64, HOST, **given)
        if mask is None and case.has_dropout:
            mask = dropout_mask(network, case.sequences.rows)
        self.mask = mask

    def forward(
        self, arithmetic: np.ndarray | None = None, before: Hook | None = None, keep: bool = False
    ) -> Problem:
        """`before` may give the problem other inputs. `keep` gives inference a reserve too."""
        problem = self._problem.copy()
        problem.allocate_forward(self.case.training or keep)
        if before is not None:
            before(problem)
        Emulator(arithmetic, self.mask).forward(problem)
        return problem

    def finish(
        self, forward: Problem, arithmetic: np.ndarray | None = None, before_weights: Hook | None = None
    ) -> Tensors:
        """All the case's tensors, from a forward pass, which is left as it is.

        `before_weights` may give the problem another workspace, but not write to the one that it has.
        """
        case, problem = self.case, forward.copy()
        tensors = {"y": problem.y[None], "hy": problem.hy, "cy": problem.cy}
        if problem.reserve is not None:
            tensors |= split_reserve(case, problem.reserve)
        if case.has_backward:
            emulator, rewrites = Emulator(arithmetic), case.network.cell == "gru"
            if rewrites:
                problem.reserve = problem.reserve.copy()
            problem.allocate_backward_data()
            emulator.backward_data(problem)
            tensors |= {
                "workspace": problem.workspace,
                "dx": problem.dx[None],
                "dhx": problem.dhx,
                "dcx": problem.dcx,
            }
            if case.passes == "backward_weights":
                if before_weights is not None:
                    before_weights(problem)
                if rewrites and problem.workspace is tensors["workspace"]:
                    problem.workspace = problem.workspace.copy()
                problem.allocate_backward_weights()
                emulator.backward_weights(problem)
                tensors["dw"] = problem.dw[None, None]
        return {name: tensor for name, tensor in tensors.items() if tensor is not None}


def expected(case: Case, inputs: Inputs, buffers: bool = False) -> dict[str, Any]:
    """The float64 outputs that the case wants, in its shapes. `buffers` adds reserve and workspace."""
    reference = Reference(case, inputs)
    forward = reference.forward()
    tensors = reference.finish(forward)
    result = {name: from_tensor(case, name, tensors[name]) for name in case.wanted}
    if buffers and case.training:
        result["reserve"] = join_reserve(forward.reserve, forward.mask, _FLOAT64)
    if buffers and case.has_backward:
        result["workspace"] = tensors["workspace"].reshape(-1)
    return result
