"""Errors that a correct kernel may have in results that are themselves next to nothing."""

import math

import numpy as np
from scipy.ndimage import maximum_filter1d

from rnnverify.arithmetic import Precision
from rnnverify.cases.recurrent.case import RecurrentCase
from rnnverify.cases.recurrent.data import StepInputs
from rnnverify.recurrences.signature import gradient, last
from rnnverify.recurrences.structure import Structure
from rnnverify.references.protocol import Tensors
from rnnverify.references.stepped.twins import CHUNK

# A value that underflows in a kernel may later be multiplied by this much.
_UNDERFLOW = 2.0**10
_SHARE_OF_LARGEST = 0.3
# A chunk's inverse, its products with k and v, and their difference are each rounded.
_ROUNDINGS_IN_A_SOLVE = math.sqrt(3)


def _rms(rows: np.ndarray) -> np.ndarray:
    return np.sqrt(np.square(rows.reshape(len(rows), -1)).mean(1))


def floors(
    case: RecurrentCase, inputs: StepInputs, exact: Tensors, precision: Precision, structure: Structure
) -> Tensors:
    """For each tensor, a number for each row."""
    scales = _largest_nearby(case, inputs, exact) if structure.linear_states else {}
    size = _SHARE_OF_LARGEST * max(precision.roundoff, precision.noise(precision.operands))
    if structure.mixes_a_linear_state:
        # Step by step, the delta rule writes over its own errors. Within a chunk they all stay until they
        # decay.
        size *= _ROUNDINGS_IN_A_SOLVE * math.sqrt(_memory(case, inputs))
        for name in exact.keys() & {
            of(state) for state in structure.linear_states for of in (last, gradient)
        }:
            scales[name] = np.maximum(_rms(exact[name][0]), scales.get(name, 0.0))
    underflow = _UNDERFLOW * precision.storage.working.smallest_normal
    return {name: np.reshape(size * scales.get(name, 0.0) + underflow, (-1, 1)) for name in exact}


def _largest_nearby(case: RecurrentCase, inputs: StepInputs, exact: Tensors) -> Tensors:
    """A chunked kernel may get a small value as a difference of large ones in its chunk, with their error."""
    scales = {
        name: maximum_filter1d(_rms(tensor[0]), 2 * CHUNK + 1)
        for name, tensor in exact.items()
        if case.layouts[name].role == "input"
    }
    for state in (state for state in case.signature.states if gradient(state) in exact):
        if (incoming := getattr(inputs, gradient(last(state)))) is not None:
            scales[gradient(state)] = _rms(incoming.astype(np.float64))
    return scales


def _memory(case: RecurrentCase, inputs: StepInputs) -> float:
    """How many steps of a chunk an error outlasts."""
    logs = (getattr(inputs, name) for name, each in case.signature.inputs.items() if each.kind == "log_decay")
    rate = min((-float(np.median(values.astype(np.float32))) for values in logs), default=0.0)
    return min(case.steps, max(1.0, 1 / max(2 * rate, 1 / CHUNK)))
