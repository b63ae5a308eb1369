"""A candidate's result as the verdict takes it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from rnnverify.arithmetic import DTYPES, storage_name
from rnnverify.cases.protocol import BaseCase
from rnnverify.references.protocol import Tensors
from rnnverify.support.arrays import to_numpy


@dataclass(frozen=True)
class Mismatch:
    """One thing wrong with one array.

    kind: values, not finite, padding, shape, type, missing, changed, mask or unrepeatable.
    """

    output: str
    kind: str
    message: str


@dataclass
class Result:
    """
    tensors: copies of what is to be compared, in the reference's form.
    faults: what is wrong whatever the limits.
    masks: dropout masks, by where they come from.
    padded: the outputs whose padding holds anything but the declared marker, as they were returned.
    notes: what is worth stating, and is no fault.
    path: which kernel ran.
    """

    tensors: Tensors = field(default_factory=dict)
    faults: list[Mismatch] = field(default_factory=list)
    masks: dict[str, np.ndarray] = field(default_factory=dict)
    padded: dict[str, np.ndarray] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    path: str = ""

    def differences(self, other: "Result") -> list[str]:
        """The arrays that are not equal in the two."""
        mine, theirs = (result.tensors | result.masks for result in (self, other))
        return [
            name
            for name in mine | theirs
            if name not in mine or name not in theirs or not np.array_equal(mine[name], theirs[name], True)
        ]

    def checked(
        self, name: str, value: Any, shape: tuple[int, ...], dtype: str, is_state: bool = False
    ) -> np.ndarray | None:
        """A returned array on the host, or None with a fault noted. An adapter may return the fault."""
        if isinstance(value, Mismatch):
            self.faults.append(value)
            return None
        if value is None:
            self.faults.append(Mismatch(name, "missing", "not returned, and not declared absent"))
            return None
        try:
            array = to_numpy(name, value)
        except (TypeError, ValueError) as error:
            self.faults.append(Mismatch(name, "shape", str(error)))
            return None
        if array.dtype != DTYPES[dtype]:
            hint = (
                f': declare states="{array.dtype}" if that is meant'
                if is_state and storage_name(array.dtype)
                else ""
            )
            self.faults.append(Mismatch(name, "type", f"is {array.dtype}, not {dtype}{hint}"))
        elif array.shape != shape:
            self.faults.append(Mismatch(name, "shape", f"has shape {array.shape}, not {shape}"))
        else:
            return array
        return None


def checked_arrays(
    case: BaseCase, given: Mapping[str, Any], types: Mapping[str, str]
) -> dict[str, np.ndarray]:
    """A caller's own inputs on the host. `types` has the declared type of each that the case takes."""
    arrays = {name: to_numpy(name, array) for name, array in given.items()}
    if set(arrays) != set(types):
        raise ValueError(f"inputs must hold {', '.join(types)} for this case; got {', '.join(arrays)}")
    for name, array in arrays.items():
        if array.dtype not in (DTYPES[case.dtype], DTYPES[types[name]]):
            raise TypeError(f"inputs.{name} must be {case.dtype}, like the case; got {array.dtype}")
        if array.shape != case.shape(name):
            raise ValueError(f"inputs.{name} must have shape {case.shape(name)}; got {array.shape}")
    return arrays
