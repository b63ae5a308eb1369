"""The value at which a kernel clips its cell state, as LiteRT's fused LSTM does at 10."""

from collections.abc import Callable

import numpy as np

from rnnverify.cells.description import CELL_STATE
from rnnverify.references.protocol import Tensors

_LEAST_BOUND, _MOST_DOUBLINGS = 0.5, 14
# A bound is looked for closely only if a rough one leaves no more than this share of the error.
_PROMISING = 0.9


def likely_bounds(actual: Tensors, exact_with: Callable[[float], Tensors]) -> list[float]:
    """The best bound, with ever more digits. `exact_with(0)` has no bound."""

    def error(bound: float) -> float:
        exact = exact_with(bound)
        return float(sum(np.square(tensor - exact[name]).sum() for name, tensor in actual.items()))

    unbounded, errors = error(0), {}
    for bound in (_LEAST_BOUND * 2**doublings for doublings in range(_MOST_DOUBLINGS)):
        errors[bound] = error(bound)
        if errors[bound] == unbounded:  # The state never gets so far.
            break
    rough = min(errors, key=errors.__getitem__)
    found = []
    if CELL_STATE.final in actual:  # It may end at the bound.
        found.append(float(np.abs(actual[CELL_STATE.final]).max(initial=0)))
    for bound in (*found, rough * 0.8):  # The state may only just pass the bound.
        errors[bound] = error(bound)
    best = min(errors, key=errors.__getitem__)
    if not errors[best] < _PROMISING * unbounded:
        return []
    if best not in found or errors[best] > 1e-4 * unbounded:
        from scipy.optimize import minimize_scalar

        best = minimize_scalar(
            error, bounds=(best / 2, best * 2), options={"xatol": 1e-4 * best, "maxiter": 30}
        ).x
    return list(dict.fromkeys(float(f"{best:.{digits}g}") for digits in (1, 2, 3, 4)))
