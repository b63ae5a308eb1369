"""What a recurrence's kernel returns, as the verdict takes it."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from rnnverify.candidates.results import Mismatch, Result
from rnnverify.cases.recurrent.case import RecurrentCase
from rnnverify.references.stepped.tensors import as_tensor


def read_result(
    case: RecurrentCase, types: Mapping[str, str], returned: Mapping[str, Any], padding: float | None
) -> Result:
    """`types` has the type of each array that the kernel owes."""
    result = Result(path=str(returned.get("path") or ""))
    for name, dtype in types.items():
        role = case.layouts[name].role
        array = result.checked(name, returned.get(name), case.shape(name), dtype, role == "state")
        if array is not None:
            result.tensors[name] = as_tensor(case, name, array, case.packed)
            if role == "input" and case.lengths is not None and not case.packed and padding is not None:
                result.faults += _padding_faults(case, name, array, padding)
        elif role == "state" and (fault := result.faults[-1]).kind == "missing":
            result.faults[-1] = replace(fault, message=f'{fault.message} (without="{name}" declares that)')
    return result


def _padding_faults(case: RecurrentCase, name: str, array: np.ndarray, marker: float) -> list[Mismatch]:
    dirty = (array != array.dtype.type(marker)).reshape(*case.active.shape, -1) & ~case.active[..., None]
    if not dirty.any():
        return []
    sequence, step, _ = np.argwhere(dirty)[0]
    message = (
        f"{dirty.sum()} values in the padding are not {marker:g}; the first is at sequence {sequence}, "
        f"step {step} (padding=None declares that they are undefined)"
    )
    return [Mismatch(name, "padding", message)]
