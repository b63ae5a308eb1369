"""Other readings of a stock cell's case. If the candidate passes under one, that is probably its mistake."""

from collections.abc import Iterator

import numpy as np

from rnnverify.cases.case import Case
from rnnverify.cases.data import Inputs
from rnnverify.references.stock.readings import activations, directions, lengths, options, states, weights
from rnnverify.references.stock.readings.other_case import OtherCase


def omissions(case: Case, inputs: Inputs, padded_y: np.ndarray | None) -> Iterator[OtherCase]:
    yield from options.conventions(case, inputs)
    if not case.has_backward:
        yield from options.ignored(case, inputs)
        yield from activations.ignored(case, inputs)
        yield from lengths.ignored(case, inputs, padded_y)  # Last, since it depends on all the others.


def mistakes(case: Case, inputs: Inputs) -> Iterator[OtherCase]:
    yield from states.ignored(case, inputs)
    if not case.has_backward:
        yield from states.misplaced(case, inputs)
        yield from directions.confused(case, inputs)
        yield from weights.misread(case, inputs)
        yield from activations.replaced(case, inputs)
