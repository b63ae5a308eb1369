"""Named grids, narrowed by keyword."""

from collections.abc import Callable, Mapping
from functools import cache, partial
from typing import Any

from rnnverify.cases import onnx_grids, stock
from rnnverify.cases.axes import GRID_AXES, STATE_FLAGS
from rnnverify.cases.case import Case
from rnnverify.cases.combining import AXIS_DEFAULTS, Part, axis_values
from rnnverify.cases.scope import Scope
from rnnverify.cases.standard import standard
from rnnverify.network import VARIANTS
from rnnverify.support import checks

# What a grid holds only for a kernel that declares it, or when a keyword asks for it.
_SPECIAL = (*VARIANTS, "states_5d")


def _narrowed(parts_of: Callable[[], list[Part]], scope: Scope) -> list[Case]:
    """A part that sets an axis gets those of the asked values that it has, and those that no part has."""
    parts = parts_of()
    for axis, asked in scope.asked.items():
        offered = {value for part in parts for value in part.get(axis)}
        parts = [
            part.replace(
                {axis: tuple(v for v in asked if v in part.values.get(axis, asked) or v not in offered)}
            )
            for part in parts
        ]
    parts = [part.replace(_changes(part, scope)) for part in parts]
    cases = list(dict.fromkeys(case for part in parts for case in part.cases()))
    if any(True in part.get("skip_input") for part in parts) and not any(c.network.skip_input for c in cases):
        scope.left_out["skip input"] = None  # The narrowed input and hidden sizes are never equal.
    return cases


def _changes(part: Part, scope: Scope) -> dict[str, tuple[Any, ...]]:
    kept = {axis: scope.kept(axis, part.get(axis)) for axis in GRID_AXES}
    return {axis: values for axis, values in kept.items() if values != part.get(axis)}


GRIDS: dict[str, Callable[[Scope], list[Case]]] = {
    "smoke": partial(_narrowed, cache(stock.smoke)),
    "standard": standard,
    "sizes": partial(_narrowed, cache(stock.sizes)),
    "large": partial(_narrowed, cache(stock.large)),
    "miopen": partial(_narrowed, cache(stock.miopen)),
    "migraphx": partial(_narrowed, cache(onnx_grids.migraphx)),
    "onnx": partial(_narrowed, cache(onnx_grids.onnx)),
}


def checked_axes(given: Mapping[str, Any]) -> dict[str, tuple[Any, ...]]:
    axes = {
        checks.choice("axis", axis, GRID_AXES): axis_values(axis, values) for axis, values in given.items()
    }
    if "absent" in axes:  # It says all there is to say about the states.
        axes = dict.fromkeys(STATE_FLAGS, (True,)) | axes
    return axes


def grid(name: str, **narrowing: Any) -> list[Case]:
    """The cases of a named grid. Keywords narrow an axis, and what is left is covered anew."""
    name, asked = checks.choice("grid", name, GRIDS), checked_axes(narrowing)
    if name == "standard":
        asked = {axis: (AXIS_DEFAULTS[axis],) for axis in _SPECIAL} | asked
    cases = GRIDS[name](Scope(asked))
    if not cases:
        raise ValueError(f"grid {name!r} has no valid case with {narrowing}")
    return cases
