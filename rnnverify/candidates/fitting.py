"""Fitting a grid to a candidate: narrowing the axes and covering them again, so that nothing is skipped."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any, NamedTuple

from rnnverify.candidates.declaration import DECLARED_AXES, ORDINARY, Declaration
from rnnverify.candidates.lookup import as_candidate
from rnnverify.cases.axes import Axes
from rnnverify.cases.case import Case, as_cases
from rnnverify.cases.grids import cases_of, grid_axes
from rnnverify.network import VARIANTS


class Fitted(NamedTuple):
    cases: list[Case]
    left_out: tuple[str, ...]  # In words, for the summary.


def fit(grid: str | Iterable[Case | str], candidate: Any = None, **narrowing: Any) -> Fitted:
    """The part of a grid that a candidate supports. An option that `narrowing` asks for counts as ordinary.

    A named grid is narrowed and covered again; a list of cases is filtered by the declaration alone.
    """
    declaration = Declaration() if candidate is None else as_candidate(candidate).declaration
    left_out: dict[str, None] = {}
    if isinstance(grid, str):
        declaration = _with_ordinary(declaration, narrowing)
        parts = [_narrow(part, declaration, left_out) for part in grid_axes(grid, **narrowing)]
        cases = cases_of(parts)
        offers_skip = any(True in part.get("skip_input") for part in parts)
        if offers_skip and not any(case.network.skip_input for case in cases):
            left_out["skip input"] = None  # The narrowed input and hidden sizes are never equal.
    elif narrowing:
        raise ValueError(f"only a named grid can be narrowed; got a list of cases and {', '.join(narrowing)}")
    else:
        cases = as_cases(grid)
    kept = []
    for case in map(declaration.applied_to, cases):
        if reason := declaration.refusal(case):
            left_out[reason] = None
        else:
            kept.append(case)
    return Fitted(list(dict.fromkeys(kept)), (*left_out, *declaration.unchecked_outputs(kept)))


def _with_ordinary(declaration: Declaration, asked: dict[str, Any]) -> Declaration:
    axis_of = {"dtypes": "dtype", "empty_sequences": "lengths"}
    assumed = {
        name: value
        for name, value in ORDINARY.items()
        if getattr(declaration, name) is None and axis_of.get(name, name) not in asked
    }
    if "variants" in assumed:
        assumed["variants"] = tuple(name for name in VARIANTS if name in asked)
    return replace(declaration, **assumed)


def _narrow(part: Axes, declaration: Declaration, left_out: dict[str, None]) -> Axes:
    changes = {}
    for axis in DECLARED_AXES:
        reasons = {value: declaration.excludes(axis, value) for value in part.get(axis)}
        if any(reasons.values()):
            left_out.update(dict.fromkeys(reason for reason in reasons.values() if reason))
            changes[axis] = tuple(value for value, reason in reasons.items() if not reason)
    if declaration.forward_only and True in part.get("training") and "forward" not in part.get("passes"):
        left_out["backward passes"] = None
        # Dropout acts only in training, so a kernel that has it keeps that mode's forward pass.
        changes |= {"passes": ("forward",)} if declaration.dropout else {"training": (False,)}
    return part.replace(changes)
