"""The float64 emulator as the reference uses it: on packed rows, with its arithmetic open to change."""

from collections.abc import Callable

import numpy as np

from rnnverify.cases.case import Case
from rnnverify.cases.data import Inputs
from rnnverify.cpu import rounding
from rnnverify.cpu.emulator import Emulator, dropout_mask
from rnnverify.engine import HOST, Problem
from rnnverify.engine.passes import BACKWARD_WEIGHTS
from rnnverify.references.protocol import Tensors
from rnnverify.references.stock.tensors import in_working_form, reserve_tensors

_FLOAT64 = np.dtype(np.float64)
Hook = Callable[[Problem], None]


class Passes:
    """`mask` replaces the dropout mask that the network's seed gives. `cell_bound` clips c, unless it is
    0."""

    def __init__(
        self, case: Case, inputs: Inputs, mask: np.ndarray | None = None, cell_bound: float = 0.0
    ) -> None:
        self.case, self._cell_bound = case, cell_bound
        # The shapes are the case's, so they need no second check.
        given = {name: in_working_form(case, name, array) for name, array in inputs.arrays().items()}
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
        if self._cell_bound:
            arithmetic = rounding.exact() if arithmetic is None else arithmetic
            arithmetic["cell_bound"] = self._cell_bound
        Emulator(arithmetic, self.mask).forward(problem)
        return problem

    def finish(
        self, forward: Problem, arithmetic: np.ndarray | None = None, before_weights: Hook | None = None
    ) -> Tensors:
        """All the case's tensors, from a forward pass, which is left as it is.

        `before_weights` may give the problem another workspace, but not write to the one that it has.
        """
        case, problem, states = self.case, forward.copy(), forward.network.kind.states
        tensors = {"y": problem.y[None]} | {state.final: getattr(problem, state.final) for state in states}
        if problem.reserve is not None:
            tensors |= reserve_tensors(case, problem.reserve)
        if case.has_backward:
            emulator, rewrites = Emulator(arithmetic), case.network.rewrites_buffers
            if rewrites:
                problem.reserve = problem.reserve.copy()
            problem.allocate_backward_data()
            emulator.backward_data(problem)
            tensors |= {
                "workspace": problem.workspace,
                "dx": problem.dx[None],
                **{f"d{state.initial}": getattr(problem, f"d{state.initial}") for state in states},
            }
            if case.passes == BACKWARD_WEIGHTS:
                if before_weights is not None:
                    before_weights(problem)
                if rewrites and problem.workspace is tensors["workspace"]:
                    problem.workspace = problem.workspace.copy()
                problem.allocate_backward_weights()
                emulator.backward_weights(problem)
                tensors["dw"] = problem.dw[None, None]
        return tensors
