"""Errors that a correct kernel may have in results that are themselves next to nothing."""

import numpy as np
from scipy.ndimage import maximum_filter1d

from rnnverify.arithmetic import Precision
from rnnverify.cases.recurrent.case import RecurrentCase
from rnnverify.cases.recurrent.data import StepInputs
from rnnverify.recurrences.signature import gradient, last
from rnnverify.references.protocol import Tensors
from rnnverify.references.stepped.twins import CHUNK

# A value that underflows in a kernel may later be multiplied by this much.
_UNDERFLOW = 2.0**10
_SHARE_OF_LARGEST = 0.3


def _rms(rows: np.ndarray) -> np.ndarray:
    return np.sqrt(np.square(rows.reshape(len(rows), -1)).mean(1))


def floors(
    case: RecurrentCase, inputs: StepInputs, exact: Tensors, precision: Precision, is_chunked: bool
) -> Tensors:
    """For each tensor, a number for each row.

    A chunked kernel may get a small value as a difference of the large ones in its chunk, as the delta rule's
    does. Then it has their error.
    """
    scales = {name: np.zeros(tensor.shape[1]) for name, tensor in exact.items()}
    for name in (name for name in exact if is_chunked and case.layouts[name].role == "input"):
        scales[name] = maximum_filter1d(_rms(exact[name][0]), 2 * CHUNK + 1)
    for state in (state for state in case.signature.states if is_chunked and gradient(state) in exact):
        if (incoming := getattr(inputs, gradient(last(state)))) is not None:
            scales[gradient(state)] = _rms(incoming.astype(np.float64))
    size = _SHARE_OF_LARGEST * max(precision.roundoff, precision.noise(precision.operands))
    underflow = _UNDERFLOW * precision.storage.working.smallest_normal
    return {name: (size * scale + underflow)[:, None] for name, scale in scales.items()}
