"""Named grids, narrowed by keyword."""

from collections.abc import Callable
from functools import cache
from typing import Any

from rnnverify.cases import onnx_grids, stock
from rnnverify.cases.axes import AXES, STATES, Axes, axis_values
from rnnverify.cases.case import Case
from rnnverify.support import checks

GRIDS: dict[str, Callable[[], list[Axes]]] = {
    "smoke": stock.smoke,
    "standard": stock.standard,
    "sizes": stock.sizes,
    "large": stock.large,
    "miopen": stock.miopen,
    "migraphx": onnx_grids.migraphx,
    "onnx": onnx_grids.onnx,
}


@cache
def _stock_axes(name: str) -> list[Axes]:
    return GRIDS[name]()


def grid_axes(name: str, **narrowing: Any) -> list[Axes]:
    """A keyword keeps only these values of an axis. A part that sets the axis gets those of them that it
    has, and those that no part has."""
    parts = _stock_axes(checks.choice("grid", name, GRIDS))
    for axis, wanted in _narrowed_axes(narrowing).items():
        offered = {value for part in parts for value in part.get(axis)}
        parts = [
            part.replace(
                {axis: tuple(v for v in wanted if v in part.values.get(axis, wanted) or v not in offered)}
            )
            for part in parts
        ]
    return parts


def _narrowed_axes(narrowing: dict[str, Any]) -> dict[str, tuple[Any, ...]]:
    axes = {checks.choice("axis", axis, AXES): axis_values(axis, given) for axis, given in narrowing.items()}
    if "absent" in axes:  # It says all there is to say about the states.
        axes = dict.fromkeys(STATES, (True,)) | axes
    return axes


def cases_of(parts: list[Axes]) -> list[Case]:
    return list(dict.fromkeys(case for part in parts for case in part.cases()))


def grid(name: str, **narrowing: Any) -> list[Case]:
    """The cases of a named grid. Keywords narrow an axis, and what is left is covered anew."""
    cases = cases_of(grid_axes(name, **narrowing))
    if not cases:
        raise ValueError(f"grid {name!r} has no valid case with {narrowing}")
    return cases
