"""Sequences that run on through their padding."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from rnnverify.cases.case import Case
from rnnverify.cases.data import Arrays, Inputs
from rnnverify.references.protocol import DEED_SEPARATOR
from rnnverify.references.stock.passes import Passes
from rnnverify.references.stock.readings.other_case import OtherCase, on_outputs
from rnnverify.references.stock.tensors import from_tensor

_LATE_END = "lengths ignored in the final states, which are taken after the padding"
_EARLY_START = "lengths ignored by the reverse direction, which starts in the padding"


def ignored(case: Case, inputs: Inputs, padded_y: np.ndarray | None) -> Iterator[OtherCase]:
    """`padded_y` is the candidate's y, if its padding holds anything but the declared marker."""
    if not case.sequences.has_padding:
        return
    network, full, padding = case.network, case.replace(lengths=None), case.sequences.padding[..., None]
    both = (inputs, inputs.replace(x=np.where(padding, inputs.x.dtype.type(0), inputs.x)))
    if padded_y is not None or "y" not in case.wanted:
        with_padding = on_outputs(lambda y: np.where(padding, padded_y, y), "y")  # type: ignore[arg-type]
        text = "lengths ignored: every sequence runs through its padding"
        yield from (OtherCase(text, full, each, with_padding, judges_padding=True) for each in both)
    deeds = {
        side: _EARLY_START if network.runs_in_reverse(side) else _LATE_END
        for side in range(network.directions)
    }
    if case.wanted == ("y",):
        deeds = {side: deed for side, deed in deeds.items() if deed != _LATE_END}
    for each in both:
        # In a single layer the directions do not meet, so one may be right while the other is wrong.
        for side in deeds if network.bidirectional and network.num_layers == 1 else ():
            yield OtherCase(deeds[side], full, each, partial(_as_if_unmasked, case, each, 1 - side))
        if deeds:
            yield OtherCase(
                DEED_SEPARATOR.join(deeds.values()), full, each, partial(_as_if_unmasked, case, each, None)
            )


def _as_if_unmasked(case: Case, inputs: Inputs, right_side: int | None, outputs: Arrays) -> Arrays:
    """What the outputs would be if the kernel also ignored the lengths where it heeds them: in the padding
    of y, and in the direction `right_side`."""
    full = _exact(case.replace(lengths=None), inputs)
    outputs = {name: array.copy() for name, array in outputs.items()}
    if right_side is not None:
        masked, width = _exact(case, inputs), case.network.output_size
        for name, array in outputs.items():
            part = (
                np.s_[..., right_side * width : (right_side + 1) * width]
                if name == "y"
                else np.s_[right_side]
            )
            array[part] += (full[name] - masked[name])[part]
    if "y" in outputs:
        outputs["y"][case.sequences.padding] = full["y"][case.sequences.padding]
    return outputs


def _exact(case: Case, inputs: Inputs) -> Arrays:
    passes = Passes(case, inputs)
    tensors = passes.finish(passes.forward())
    return {name: from_tensor(case, name, tensors[name]) for name in case.wanted}
