"""Cases of any kind from their strings."""

from collections.abc import Iterable
from typing import Any

from rnnverify.cases.case import Case
from rnnverify.cases.protocol import BaseCase
from rnnverify.cases.recurrent.case import PREFIX, RecurrentCase
from rnnverify.support import checks


def parse_case(text: str) -> BaseCase:
    return (RecurrentCase if text.strip().startswith(PREFIX) else Case).parse(text)


def as_case(value: Any) -> Any:
    if isinstance(value, str):
        return parse_case(value)
    return checks.instance("case", value, BaseCase, "an rnnverify.Case or a case string")


def as_cases(value: Any) -> list[Any]:
    """From a case, or from cases and case strings."""
    if isinstance(value, BaseCase):
        return [value]
    if isinstance(value, str) or not isinstance(value, Iterable):
        raise TypeError(f"a grid is a name or a list of cases; got {type(value).__name__}")
    return list(map(as_case, value))
