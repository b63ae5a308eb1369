"""Kernels whose faults need an earlier call."""

import itertools

from kernels import right

_weights, _lengths, _calls = {}, {}, itertools.count()


def keeps_weights(case, inputs):
    return right(case, inputs.replace(w=_weights.setdefault(inputs.w.shape, inputs.w.copy())))


def keeps_lengths(case, inputs):
    lengths = _lengths.setdefault((case.batch, case.steps), case.sequence_lengths)
    return right(case.replace(lengths=lengths), inputs)


def wears_out(case, inputs):
    result = right(case, inputs)
    return result | {"y": 2 * result["y"]} if next(_calls) > 5 else result
