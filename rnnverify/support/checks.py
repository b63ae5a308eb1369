"""Checks of single arguments. Each error names the argument, what it got and what it needs."""

import difflib
import math
import numbers
import sys
from collections.abc import Collection
from importlib import import_module
from types import ModuleType
from typing import Any


class MissingExtra(ImportError):
    """An optional package is not installed."""


def import_extra(module: str, extra: str) -> ModuleType:
    try:
        return import_module(module)
    except ImportError as error:
        raise MissingExtra(f"{module} cannot be imported ({error}): install rnnverify[{extra}]") from error


def choice(name: str, value: Any, options: Collection[str]) -> str:
    """The option that `value` spells, in any letter case."""
    if isinstance(value, str) and value in options:
        return str(value)
    if not isinstance(value, str):
        raise TypeError(f"{name} must be one of {', '.join(options)}; got {value!r}")
    by_spelling = {_spelling(option): option for option in options}
    if _spelling(value) in by_spelling:
        return by_spelling[_spelling(value)]
    nearest = difflib.get_close_matches(_spelling(value), by_spelling, n=1)
    hint = f" (did you mean {by_spelling[nearest[0]]!r}?)" if nearest else ""
    raise ValueError(f"{name} must be one of {', '.join(options)}; got {value!r}{hint}")


def _spelling(text: str) -> str:
    return text.strip().lower().replace("-", "_")


def integer(name: str, value: Any, low: int, high: int = 2**31 - 1) -> int:
    if type(value) is not int:
        if isinstance(value, bool) or not isinstance(value, numbers.Integral):
            raise TypeError(f"{name} must be an integer; got {value!r}")
        value = int(value)
    if not low <= value <= high:
        raise ValueError(f"{name} must be from {low} to {high}; got {value}")
    return value


def real(name: str, value: Any, low: float = -math.inf, high: float = math.inf) -> float:
    if type(value) is not float and (isinstance(value, bool) or not isinstance(value, numbers.Real)):
        raise TypeError(f"{name} must be a number; got {value!r}")
    number = math.inf if isinstance(value, int) and abs(value) > sys.float_info.max else float(value)
    if not math.isfinite(number):
        raise ValueError(f"{name} must be finite; got {number}")
    if not low <= number <= high:
        raise ValueError(f"{name} must be from {low:g} to {high:g}; got {value}")
    return number + 0.0


def instance(name: str, value: Any, kind: type, needed: str) -> Any:
    if not isinstance(value, kind):
        raise TypeError(f"{name} must be {needed}; got {type(value).__name__}")
    return value


def flag(name: str, value: Any) -> bool:
    if getattr(value, "shape", ()) != () or value not in (0, 1):
        raise TypeError(f"{name} must be True or False; got {value!r}")
    return bool(value)
