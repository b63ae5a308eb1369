"""Between a case's arrays, the scan's tensors and the verdict's."""

import math

import numpy as np
import torch

from rnnverify.cases.recurrent.case import RecurrentCase
from rnnverify.cases.recurrent.data import StepInputs
from rnnverify.references.stepped.scan import Problem


def padded(case: RecurrentCase, array: np.ndarray) -> np.ndarray:
    """As (batch, steps, ...). A step that is not active repeats another, so that it holds values of its
    kind."""
    if case.lengths is None:
        return array
    rows = array[0] if case.packed else array[case.active]
    return rows[np.maximum(case.active.cumsum() - 1, 0).reshape(case.active.shape)]


def problem_of(case: RecurrentCase, inputs: StepInputs, device: torch.device) -> Problem:
    def tensor(name: str) -> torch.Tensor:
        array = getattr(inputs, name)
        array = np.zeros(case.shape(name)) if array is None else array.astype(np.float64)
        if case.layouts[name].role == "input":
            array = padded(case, array).swapaxes(0, 1)
        return torch.from_numpy(array.copy()).to(device)

    signature = case.signature
    states, given, weights = (
        list(map(tensor, role)) for role in (signature.states, signature.inputs, signature.weights)
    )
    active = torch.from_numpy(case.active.T.copy()).to(device)
    if not case.has_backward:
        return Problem(states, given, weights, active)
    of_output, *of_states = map(tensor, signature.incoming)
    return Problem(states, given, weights, active, of_output, of_states)


def as_tensor(case: RecurrentCase, name: str, array: np.ndarray, is_packed: bool) -> np.ndarray:
    """Float64, as (1, rows, values): a row is an active step or a sequence, and a weight is one row."""
    role, axes = case.layouts[name]
    if role == "input" and not is_packed and case.lengths is not None:
        array = array[case.active]
    return np.array(array, np.float64, order="C").reshape(1, -1, math.prod(size for _, size in axes))


def from_scan(case: RecurrentCase, name: str, values: np.ndarray) -> np.ndarray:
    """One copy's."""
    if case.layouts[name].role == "input":
        values = values[: case.steps].swapaxes(0, 1)
    return as_tensor(case, name, values, False)
