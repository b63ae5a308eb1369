"""A case's inputs with the operands of products really rounded to a narrower format."""

import itertools
from collections.abc import Iterator

import numpy as np

from rnnverify.arithmetic import Format
from rnnverify.cases.case import Case
from rnnverify.cases.data import Inputs
from rnnverify.layouts import weight_layout
from rnnverify.references.roundings import roundings


def is_matrix(section: np.ndarray) -> bool:
    """Of a weight vector's sections, those with the axes (direction, gate, unit, column)."""
    return section.ndim == 4


def rounded_inputs(case: Case, inputs: Inputs, operands: Format) -> Iterator[Inputs]:
    """In each way of rounding: the operands of all products, of the recurrent ones, and of the others."""
    sides = (("input_matrix", "recurrent_matrix"), ("recurrent_matrix",), ("input_matrix",))
    for rounding, kinds in itertools.product(roundings(operands), sides):
        w, x = inputs.w.astype(np.float64), inputs.x.astype(np.float64)
        for (kind, _), view in weight_layout(case.network).views(w).items():
            view[...] = rounding(view) if kind in kinds else view
        if "input_matrix" in kinds and not operands.levels:
            x = case.sequences.unpack(rounding(case.sequences.pack(x)))
        yield inputs.replace(x=x, w=w)
