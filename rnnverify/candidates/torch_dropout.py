"""Finding the dropout mask of a module that does not show it.

The same calls are made again from the same seed, with weights under which the second layer puts out about 1
where its input was kept, and at most a half where it was dropped.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from rnnverify.candidates.base import Call
from rnnverify.candidates.protocol import Unsupported
from rnnverify.cases.case import Case
from rnnverify.layouts import to_state_dict, weight_layout
from rnnverify.support.arrays import to_numpy

_SATURATING, _KEPT = 20.0, 0.65


def mask_of(
    run: Callable[[Call | None, Call], dict[str, Any]], earlier: Call | None, call: Call
) -> np.ndarray:
    """For a network of two layers."""
    case = call.case.replace(absent=[name for name in call.case.absent if name != "y"], passes="forward")
    masks = []
    for _ in range(2):
        y = run(earlier and _revealing(earlier.case, earlier.inputs), _revealing(case, call.inputs))["y"]
        masks.append(case.sequences.pack(to_numpy("y", y).astype(np.float32))[None] > _KEPT)
    if not np.array_equal(*masks):
        raise Unsupported("its dropout does not follow torch's seed, so its masks cannot be found")
    return masks[0]


def _revealing(case: Case, inputs: Any) -> Call:
    network = case.network
    w = np.zeros(network.weight_size, inputs.x.dtype)
    views, signs = (
        weight_layout(network).views(w),
        _SATURATING * np.array(network.kind.passing)[:, None, None],
    )
    views["input_matrix", 0][...] = signs / network.input_size
    units = np.eye(network.hidden_size, network.output_size)
    for direction in range(network.directions):
        views["input_matrix", 1][direction, :, :, direction * network.output_size :][
            ..., : network.output_size
        ] = signs * units
    for layer in range(2 if network.proj_size else 0):
        views["projection", layer][...] = units.T
    others = {
        name: np.zeros(array.shape, array.dtype) for name, array in inputs.arrays().items() if name != "w"
    }
    return Call(
        case,
        inputs.replace(**others | {"x": np.ones(inputs.x.shape, w.dtype), "w": to_state_dict(network, w)}),
    )
