"""A candidate is a function `(case, inputs) -> {output name: array}`, with or without a declaration."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from rnnverify.candidates.declaration import Declaration
from rnnverify.cases.case import Case
from rnnverify.cases.data import Inputs
from rnnverify.support import checks

Function = Callable[[Case, Inputs], Mapping[str, Any]]


class Unsupported(Exception):
    """Raised by a candidate for a case that it does not implement."""


@dataclass(frozen=True, eq=False)
class Candidate:
    """Besides the case's outputs, a result may hold `reserve` (as after forward), `workspace` (as after
    backward data), `dropout_mask` (from its own generator) and `path` (text: which kernel ran).

    name: what the command line calls it.
    detail: the version or device, for reports.
    run_many: optional; does the work of `function` for a list of (case, inputs) at once.
    """

    function: Function
    declaration: Declaration = field(default_factory=Declaration)
    name: str = "candidate"
    detail: str = ""
    run_many: Callable[[Sequence[tuple[Case, Inputs]]], Sequence[Mapping[str, Any]]] | None = None

    def __call__(self, case: Case, inputs: Inputs) -> Mapping[str, Any]:
        return self.function(case, inputs)


def candidate(function: Function | None = None, /, *, name: str | None = None, **declared: Any) -> Any:
    """Declare what a function supports (see `Declaration`). Use it as a decorator, or call it."""
    declaration = Declaration(**declared)

    def wrap(function: Function) -> Candidate:
        own_name = None if name is None else checks.instance("name", name, str, "text")
        if isinstance(function, Candidate):  # What it has declared still holds.
            changed = replace(function.declaration, **declared)
            return replace(function, declaration=changed, name=own_name or function.name)
        if isinstance(function, type):
            raise TypeError(
                f"a candidate must be a function of (case, inputs); got the class {function.__name__}. "
                "Give an instance, or use rnnverify.torch_like for a class like torch.nn.LSTM"
            )
        if not callable(function):
            raise TypeError(
                f"a candidate must be a function of (case, inputs); got {type(function).__name__}"
            )
        named = function if hasattr(function, "__qualname__") else type(function)
        return Candidate(function, declaration, own_name or f"{named.__module__}:{named.__qualname__}")

    return wrap if function is None else wrap(function)
