"""A reading in the arrays of a stock cell."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from rnnverify.cases.case import Case
from rnnverify.cases.data import Arrays, Inputs
from rnnverify.layouts import weight_layout


class OtherCase(NamedTuple):
    """`reread` turns the candidate's outputs into what this case should give. See `Reading`."""

    text: str
    case: Case
    inputs: Inputs
    reread: Callable[[Arrays], Arrays] = dict
    judges_padding: bool = False


def edited(case: Case, w: np.ndarray, edit: Callable[[str, int, np.ndarray], np.ndarray | int]) -> np.ndarray:
    """`edit` gets the kind, the layer and the values of each section."""
    w = w.copy()
    for (kind, layer), view in weight_layout(case.network).views(w).items():
        view[...] = edit(kind, layer, view.copy())
    return w


def with_sections_zeroed(case: Case, inputs: Inputs, *kinds: str) -> Inputs:
    return inputs.replace(w=edited(case, inputs.w, lambda kind, _, view: 0 if kind in kinds else view))


def with_biases_merged(case: Case, inputs: Inputs) -> Inputs:
    """The sum of both is the input bias. In float64, since a narrow type would round it."""
    w = inputs.w.astype(np.float64)
    views = weight_layout(case.network).views(w)
    for (kind, layer), view in views.items():
        if kind == "recurrent_bias":
            views["input_bias", layer] += view
            view[...] = 0
    return inputs.replace(w=w)


def on_outputs(change: Callable[[np.ndarray], np.ndarray], *names: str) -> Callable[[Arrays], Arrays]:
    return lambda arrays: {name: change(array) if name in names else array for name, array in arrays.items()}
