"""Handing a candidate its inputs and reading its result: everything that is wrong whatever the limits."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from rnnverify import layouts
from rnnverify.arithmetic import DTYPES
from rnnverify.candidates.declaration import Declaration
from rnnverify.cases.case import Case
from rnnverify.cases.data import Inputs, with_gaps
from rnnverify.layouts.buffers import dropout_shape, plane_shape, reserve_values
from rnnverify.support.arrays import to_numpy
from rnnverify.verdict.findings import Mismatch
from rnnverify.verdict.reference import Tensors, split_reserve, to_tensor

# A fair mask is further from its rate than this allows less than once in a billion times.
_LOG_ODDS = math.log(2e9)


def _weights_for(case: Case, declaration: Declaration, w: np.ndarray) -> Any:
    if declaration.weights != "flat":
        return (layouts.to_state_dict if declaration.weights == "torch" else layouts.to_onnx)(case.network, w)
    return layouts.reorder_gates(case.network, w, *declaration.gate_orders(case.network))


class Handover:
    """The candidate's own copy of the inputs, in the form that it asks for."""

    def __init__(self, case: Case, declaration: Declaration, inputs: Inputs) -> None:
        copy = with_gaps if case.strided else np.ndarray.copy
        arrays = {name: copy(array) for name, array in inputs.arrays().items() if name != "w"}
        w = _weights_for(case, declaration, inputs.w)
        self.inputs = Inputs(w=w, **arrays)
        self._arrays = arrays | (
            {f"w[{name!r}]": part for name, part in w.items()} if isinstance(w, dict) else {"w": w}
        )
        self._before = {name: _contents(array) for name, array in self._arrays.items()}

    def changes(self) -> list[Mismatch]:
        return [
            Mismatch(name, "changed", "the candidate changed this input")
            for name, array in self._arrays.items()
            if _contents(array) != self._before[name]
        ]


def _contents(array: np.ndarray) -> tuple[Any, ...]:
    """For a view, the gaps count too."""
    owner = array.base if isinstance(array.base, np.ndarray) else array
    return array.shape, owner.tobytes()


@dataclass
class Result:
    """`mask` is the dropout mask in the candidate's reserve, and `own_mask` one from its own generator."""

    tensors: Tensors = field(default_factory=dict)
    faults: list[Mismatch] = field(default_factory=list)
    mask: np.ndarray | None = None
    own_mask: np.ndarray | None = None
    path: str = ""

    def same_as(self, other: "Result") -> bool:
        mine, theirs = ({"mask": r.mask, "own": r.own_mask, **r.tensors} for r in (self, other))
        same_names = mine.keys() == theirs.keys() and self.faults == other.faults
        return same_names and all(np.array_equal(mine[name], theirs[name]) for name in mine)  # type: ignore[arg-type]


def read_result(case: Case, declaration: Declaration, returned: Any) -> Result:
    if not isinstance(returned, Mapping):
        raise TypeError(f"a candidate must return a dict of outputs by name; got {type(returned).__name__}")
    network, rows = case.network, case.sequences.rows
    result = Result(path=str(returned.get("path") or ""))
    for name in declaration.owed(case):
        if (array := _checked(case, name, returned.get(name), case.shape(name), result)) is not None:
            if name in ("y", "dx") and declaration.padding is not None and case.sequences.has_padding:
                result.faults += _padding_faults(case, name, array, declaration.padding)
            if name == "dw" and declaration.gate_order:
                array = layouts.reorder_gates(network, array, *declaration.gate_orders(network)[::-1])
            result.tensors[name] = to_tensor(case, name, array)
    if case.training and returned.get("reserve") is not None:
        shape = (layouts.reserve_size(network, rows, case.dtype),)
        if (array := _checked(case, "reserve", returned["reserve"], shape, result)) is not None:
            values = reserve_values(network, rows)
            result.tensors |= split_reserve(case, array[:values].astype(np.float64))
            if case.has_dropout:
                result.mask = array[values:].copy().view(np.uint8)
    if case.has_backward and returned.get("workspace") is not None:
        shape = (layouts.workspace_size(network, rows),)
        if (array := _checked(case, "workspace", returned["workspace"], shape, result)) is not None:
            result.tensors["workspace"] = array.astype(np.float64).reshape(plane_shape(network, rows))
    if case.has_dropout and returned.get("dropout_mask") is not None:
        _read_own_mask(case, to_numpy("dropout_mask", returned["dropout_mask"]), result)
    return result


def _checked(case: Case, name: str, value: Any, shape: tuple[int, ...], result: Result) -> np.ndarray | None:
    if value is None:
        result.faults.append(Mismatch(name, "missing", "not returned, and not declared absent"))
        return None
    try:
        if name == "dw" and isinstance(value, Mapping):
            value = (layouts.from_onnx if "W" in value else layouts.from_state_dict)(case.network, value)
        array = to_numpy(name, value)
    except (TypeError, ValueError) as error:
        result.faults.append(Mismatch(name, "shape", str(error)))
        return None
    if array.dtype != DTYPES[case.dtype]:
        result.faults.append(Mismatch(name, "type", f"is {array.dtype}, not {case.dtype}"))
    elif array.shape != shape:
        result.faults.append(Mismatch(name, "shape", f"has shape {array.shape}, not {shape}"))
    else:
        return array
    return None


def _padding_faults(case: Case, name: str, array: np.ndarray, marker: float) -> list[Mismatch]:
    padding = case.sequences.padding
    if not (array[padding] != array.dtype.type(marker)).any():
        return []
    dirty = (array != array.dtype.type(marker)) & padding[..., None]
    first = tuple(np.argwhere(dirty)[0])
    step, sequence = first[:2] if case.layout == "seq_major" else first[1::-1]
    message = (
        f"{dirty.sum()} values in the padding are not {marker:g}; "
        f"the first is {float(array[first]):.3g} at sequence {sequence}, step {step}"
    )
    return [Mismatch(name, "padding", message)]


def _read_own_mask(case: Case, mask: np.ndarray, result: Result) -> None:
    shape, rate = dropout_shape(case.network, case.sequences.rows), case.network.dropout
    if mask.shape != shape:
        result.faults.append(Mismatch("dropout_mask", "shape", f"has shape {mask.shape}, not {shape}"))
    elif not ((mask == 0) | (mask == 1)).all():
        result.faults.append(Mismatch("dropout_mask", "mask", "holds values other than 0 and 1"))
    else:
        result.own_mask = (mask == 1).astype(np.uint8)
        # Layers that share a mask are not independent draws, so they only count one at a time.
        parts = [*result.own_mask, *([] if (mask == mask[0]).all() else [result.own_mask])]
        unfair = [
            part for part in parts if part.size and _surprise(part.size, 1 - part.mean(), rate) > _LOG_ODDS
        ]
        if unfair:
            message = f"drops {1 - unfair[0].mean():.1%} of {unfair[0].size} values; the rate is {rate:.1%}"
            result.faults.append(Mismatch("dropout_mask", "mask", message))


def _surprise(count: int, share: float, rate: float) -> float:
    """Chernoff's bound on -log of the chance of a share at least this far from the rate."""
    pairs = ((share, rate), (1 - share, 1 - rate))
    return count * sum(seen * math.log(seen / due) if due else math.inf for seen, due in pairs if seen)
