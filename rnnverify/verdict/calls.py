"""Calling a candidate: on its own copies of the inputs, and with whatever it raises caught."""

import sys
import traceback
import unittest
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from rnnverify.candidates.base import BaseDeclaration, Call
from rnnverify.candidates.protocol import Unsupported
from rnnverify.candidates.results import Mismatch, Result
from rnnverify.support.errors import described
from rnnverify.support.memory import TooLarge


class Raised(Exception):
    """What a candidate raised, as the status of its case."""

    def __init__(self, status: str, reason: str) -> None:
        self.status, self.reason = status, reason


def guarded(work: Callable[..., Any], *arguments: Any) -> Any:
    """Run a candidate's code. Anything that it raises, short of an interrupt, becomes a `Raised`."""
    try:
        return work(*arguments)
    except _ways_to_decline() as error:
        raise Raised("unsupported", str(error) or "the candidate raised Unsupported") from None
    except (Exception, SystemExit) as error:
        if _is_our_want_of_memory(error):
            raise
        raise Raised("error", described(error)) from None


def _is_our_want_of_memory(error: BaseException) -> bool:
    """As in an adapter, or in copying the results: no code of the candidate's was running."""
    packages = {
        str(frame.f_globals.get("__name__")).partition(".")[0]
        for frame, _ in traceback.walk_tb(error.__traceback__)
    }
    return isinstance(error, MemoryError | TooLarge) and packages <= {"rnnverify", "numpy"}


def _ways_to_decline() -> tuple[type[BaseException], ...]:
    """ONNX's backends say "not implemented" with unittest's skip, and `importorskip` raises pytest's."""
    pytest = sys.modules.get("pytest")
    return Unsupported, unittest.SkipTest, *([pytest.skip.Exception] if pytest else [])


class CopiedCall:
    """A call whose inputs are the candidate's own copies, in the form that it asks for.

    Those that fit go into the memory of the `earlier` call, as a training loop's do, so that whatever a
    kernel
    keeps under an address is seen to be stale.
    """

    def __init__(self, declaration: BaseDeclaration, call: Call, earlier: "CopiedCall | None" = None) -> None:
        self._declaration, self._call = declaration, call
        inputs = declaration.handed(*call)
        if earlier is not None:
            old = earlier.handed.inputs.arrays()
            inputs = inputs.replace(
                **{name: _moved(new, old.get(name)) for name, new in inputs.arrays().items()}
            )
        self.handed: Call = Call(call.case, inputs)
        self._arrays: dict[str, np.ndarray] = {}
        for name, value in inputs.arrays().items():
            parts = value.items() if isinstance(value, dict) else ()
            self._arrays |= {f"{name}[{key!r}]": part for key, part in parts} if parts else {name: value}
        self._before = {name: _contents(array) for name, array in self._arrays.items()}

    def changes(self) -> list[Mismatch]:
        return [
            Mismatch(name, "changed", "the candidate changed this input")
            for name, array in self._arrays.items()
            if _contents(array) != self._before[name]
        ]

    def read(self, returned: Any) -> Result:
        result: Result = guarded(self._read, returned)
        result.faults += self.changes()
        return result

    def _read(self, returned: Any) -> Result:
        if not isinstance(returned, Mapping):
            raise TypeError(
                f"a candidate must return a dict of outputs by name; got {type(returned).__name__}"
            )
        return self._declaration.read(self._call, returned)


def _owner(array: np.ndarray) -> np.ndarray:
    return array.base if isinstance(array.base, np.ndarray) else array


def _contents(array: np.ndarray) -> tuple[Any, ...]:
    """For a view, the gaps count too."""
    return array.shape, _owner(array).tobytes()


def _moved(new: Any, old: Any) -> Any:
    if isinstance(new, dict):
        new = {key: _moved(part, old.get(key)) for key, part in new.items()}
        return old if all(part is old.get(key) for key, part in new.items()) else new
    if old is None or (new.shape, new.strides, _owner(new).shape) != (
        old.shape,
        old.strides,
        _owner(old).shape,
    ):
        return new
    _owner(old)[...] = _owner(new)
    return old
