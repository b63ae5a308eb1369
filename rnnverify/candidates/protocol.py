"""A candidate is a function `(case, inputs) -> {output name: array}`, with or without a declaration."""

import traceback
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from rnnverify.candidates.base import BaseDeclaration, Call
from rnnverify.candidates.declaration import Declaration

Function = Callable[[Any, Any], Mapping[str, Any]]


class Unsupported(Exception):
    """Raised by a candidate for a case that it does not implement."""


def _running_modules() -> tuple[str, ...]:
    """Those outside this package, the innermost first."""
    names = dict.fromkeys(str(frame.f_globals.get("__name__")) for frame, _ in traceback.walk_stack(None))
    return tuple(name for name in names if name.partition(".")[0] != "rnnverify")


@dataclass
class Origin:
    """Where to look for a candidate. `held` is the object to look for, if that is not the candidate
    itself."""

    address: str = ""
    held: Any = None
    modules: tuple[str, ...] = field(default_factory=_running_modules)


@dataclass(frozen=True, eq=False)
class Candidate:
    """Besides the case's outputs, a result may hold `reserve` (as after forward), `workspace` (as after
    backward data), `dropout_mask` (from its own generator) and `path` (text: which kernel ran).

    name: what reports call it.
    detail: the version or device, for reports.
    run_many: optional; does the work of `function` for a list of (case, inputs) at once.
    run_related: optional; makes an earlier (case, inputs) and the case's own, and gives the second's result.
    """

    function: Function
    declaration: BaseDeclaration = field(default_factory=Declaration)
    name: str = "candidate"
    detail: str = ""
    run_many: Callable[[Sequence[Call]], Sequence[Mapping[str, Any]]] | None = None
    run_related: Callable[[Call, Call], Mapping[str, Any]] | None = None
    origin: Origin = field(default_factory=Origin, init=False, repr=False)

    def __call__(self, case: Any, inputs: Any) -> Mapping[str, Any]:
        return self.function(case, inputs)

    def found_at(self, address: str) -> "Candidate":
        self.origin.address = address
        return self


def name_of(function: Any) -> str:
    named = function if hasattr(function, "__qualname__") else type(function)
    return f"{named.__module__}:{named.__qualname__}"
