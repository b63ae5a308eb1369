"""Fitting a named grid to a kernel of the stock cells: its axes are narrowed, and covered again."""

import contextlib
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from rnnverify.candidates.base import BaseDeclaration, Fitted
from rnnverify.candidates.capabilities import NOT_ACCEPTED, Capabilities, has_value
from rnnverify.cases.axes import STATE_FLAGS
from rnnverify.cases.case import Case
from rnnverify.cases.grids import GRIDS, checked_axes
from rnnverify.cases.scope import Scope
from rnnverify.cases.standard_axes import CROSSED, SIZES
from rnnverify.engine.passes import FORWARD
from rnnverify.network import VARIANTS
from rnnverify.support import checks

# What grids assume where nothing is declared or asked for, and the axis that each is about.
_ORDINARY: dict[str, tuple[str, Any]] = {
    "dtypes": ("dtype", ("float32",)),
    "empty_sequences": ("lengths", False),
    "dropout": ("dropout", False),
    "skip_input": ("skip_input", False),
    "states_5d": ("states_5d", False),
}
_WITNESSES = 6


def fitted(
    declaration: BaseDeclaration, capabilities: Capabilities, grid: str, narrowing: Mapping[str, Any]
) -> Fitted:
    cases_in = GRIDS[checks.choice("grid", grid, GRIDS)]
    scope = scope_of(declaration, capabilities, narrowing)
    cases = list(filter(scope.takes, cases_in(scope)))
    if NOT_ACCEPTED in scope.left_out and (refused := _never_accepted(scope, cases)):
        known = scope.excludes
        scope = replace(
            scope,
            excludes=lambda axis, value: NOT_ACCEPTED if (axis, value) in refused else known(axis, value),
        )
        cases = list(filter(scope.takes, cases_in(scope))) or cases
    for kind in {case.earlier for case in cases if case.earlier}:  # Only some shapes had no room for it.
        scope.left_out.pop(lacks_earlier(kind), None)
    return Fitted(list(dict.fromkeys(map(declaration.applied_to, cases))), tuple(scope.left_out))


def lacks_earlier(kind: str) -> str:
    return f"related calls that differ in their {kind}"


def scope_of(declaration: BaseDeclaration, capabilities: Capabilities, narrowing: Mapping[str, Any]) -> Scope:
    asked = {**capabilities.axes, **checked_axes(narrowing)}
    left_out: dict[str, None] = {}
    assumed = {
        name: value
        for name, (axis, value) in _ORDINARY.items()
        if getattr(capabilities, name) is None and axis not in asked
    }
    if capabilities.variants is None:
        assumed["variants"] = tuple(name for name in VARIANTS if name in asked)
    ordinary = replace(capabilities, accepts=None, **assumed)
    if capabilities.forward_only:
        left_out["backward passes"] = None
        # Dropout acts only in training, so a kernel that has it keeps that mode's forward pass.
        trains = ordinary.dropout is not False or "passes" in asked or True in asked.get("training", ())
        asked |= {"passes": (FORWARD,)} if trains else {"training": (False,)}

    def excludes(axis: str, value: Any) -> str | None:
        if axis == "earlier" and value == "mode" and len(asked.get("training", ())) == 1:
            return lacks_earlier(value)
        if (axis, value) == ("data", "nan") and declaration.arithmetic.precision("float32").operands.levels:
            return "NaN in x, which one scale for a whole tensor spreads"
        return ordinary.excludes(axis, value)

    def takes(case: Case) -> bool:
        case = declaration.applied_to(case)
        if reason := ordinary.refusal(case) or declaration.refusal(case):
            left_out[reason] = None
        return not reason

    for axis in capabilities.axes:
        left_out |= dict.fromkeys(
            filter(None, (excludes(axis, value) for value in (SIZES | CROSSED).get(axis, ())))
        )
    return Scope(
        asked,
        excludes,
        takes,
        lambda dtype, scale: declaration.arithmetic.precision(dtype).holds(scale),
        left_out,
    )


def _never_accepted(scope: Scope, cases: list[Case]) -> set[tuple[str, Any]]:
    """The values that `accepts` seems to refuse in any company. Without them, the grid is whole again."""
    witnesses = sorted(cases, key=lambda case: case.cost)[: len(cases) // 2 + 1]
    witnesses = witnesses[:: len(witnesses) // _WITNESSES + 1]
    return {
        (axis, value)
        for axis, values in (SIZES | CROSSED).items()
        for value in scope.values(axis, values)
        if not any(
            has_value(case, axis, value) and (axis not in STATE_FLAGS or case.has(axis) == value)
            for case in cases
        )
        and (tried := list(_with_value(witnesses, axis, value)))
        and not any(map(scope.takes, tried))
    }


def _with_value(cases: list[Case], axis: str, value: Any) -> Iterator[Case]:
    for case in cases:
        changes = {axis: value, **({"lengths": None} if axis in ("batch", "steps") else {})}
        if axis in STATE_FLAGS:
            changes = {"absent": {*case.absent} - {axis} if value else {*case.absent, axis}}
        with contextlib.suppress(TypeError, ValueError):
            yield case.replace(**changes)
