"""`rv.recurrence`: a step function with its signature."""

import inspect
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from rnnverify.recurrences.signature import Operand, Signature


class BadStep(ValueError):
    """A step function is not what its signature says, or is no recurrence."""


@dataclass(frozen=True, eq=False)
class Recurrence:
    """Calling it calls the step."""

    step: Callable[..., Any]
    signature: Signature

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.step(*args, **kwargs)


def recurrence(
    *,
    states: Mapping[str, str | Operand],
    inputs: Mapping[str, str | Operand],
    weights: Mapping[str, str | Operand] | None = None,
) -> Callable[[Callable[..., Any]], Recurrence]:
    """Decorates one step for a batch, in plain torch, which returns the output and then each state.

    Each argument gives shapes by the names of the step's parameters. States and inputs come with a batch
    axis in front. Weights are the same for all sequences and steps.
    """

    def decorate(step: Callable[..., Any]) -> Recurrence:
        name = re.sub(r"\W", "", getattr(step, "__name__", "step"), flags=re.ASCII) or "step"
        signature = Signature(name, states, inputs, weights or {})  # type: ignore[arg-type]
        require_keywords(f"the step {name}", step, tuple(signature.operands))
        return Recurrence(step, signature)

    return decorate


def require_keywords(what: str, function: Callable[..., Any], names: tuple[str, ...]) -> None:
    if not callable(function):
        raise TypeError(f"{what} must be a function; got {type(function).__name__}")
    try:
        inspect.signature(function).bind(**dict.fromkeys(names))
    except TypeError as error:
        raise BadStep(f"{what} is called with the keywords {', '.join(names)}: {error}") from None
    except ValueError:  # A compiled function need not tell its parameters.
        pass
