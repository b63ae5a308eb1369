"""Fitting a grid to a candidate, so that nothing is skipped."""

from collections.abc import Iterable
from typing import Any

from rnnverify.candidates.base import BaseDeclaration, Fitted
from rnnverify.candidates.declaration import Declaration
from rnnverify.candidates.lookup import as_candidate
from rnnverify.cases.parsing import as_cases


def declaration_of(candidate: Any) -> BaseDeclaration:
    return Declaration() if candidate is None else as_candidate(candidate).declaration


def fit(grid: str | Iterable[Any], candidate: Any = None, **narrowing: Any) -> Fitted:
    """The part of a grid that a candidate supports. An option that `narrowing` asks for counts as ordinary.

    A named grid is narrowed and covered again; a list of cases is filtered by the declaration alone.
    """
    declaration = declaration_of(candidate)
    if isinstance(grid, str):
        cases, left_out = declaration.fitted(
            grid, {axis: declaration.axis_values(axis, given) for axis, given in narrowing.items()}
        )
    elif narrowing:
        raise ValueError(f"only a named grid can be narrowed; got a list of cases and {', '.join(narrowing)}")
    else:
        reasons = {case: declaration.refusal(case) for case in map(declaration.applied_to, as_cases(grid))}
        cases = [case for case, reason in reasons.items() if not reason]
        left_out = tuple(dict.fromkeys(filter(None, reasons.values())))
    return Fitted(cases, (*left_out, *declaration.unchecked(cases)))
