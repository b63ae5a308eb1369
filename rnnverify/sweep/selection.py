"""Which cases a run checks, from the options that the command line and the pytest plugin share."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from random import Random
from typing import Any

from rnnverify.arithmetic import DTYPES, dtype_name
from rnnverify.candidates.base import BaseDeclaration, Fitted
from rnnverify.candidates.fitting import declaration_of, fit
from rnnverify.candidates.loading import load_object
from rnnverify.cases.grids import GRIDS
from rnnverify.cases.parsing import as_cases, parse_case
from rnnverify.cases.protocol import BaseCase
from rnnverify.cells import CELLS
from rnnverify.support import checks

Grid = str | list[BaseCase]
Axes = dict[str, tuple[Any, ...]]
# The options that `Selection.parse` takes, in its order.
OPTIONS = ("grids", "cases", "cells", "dtypes", "seeds", "settings")


@dataclass(frozen=True)
class Selection:
    """Empty means not chosen. `axes` holds text, since only a candidate can say which axes there are."""

    grids: tuple[Grid, ...] = ()
    cases: tuple[BaseCase, ...] = ()
    axes: Mapping[str, list[str]] = field(default_factory=dict)
    seeds: tuple[int, ...] = ()

    @staticmethod
    def parse(
        grids: Sequence[str],
        cases: Sequence[str],
        cells: Sequence[str],
        dtypes: Sequence[str],
        seeds: Sequence[str],
        settings: Sequence[str] = (),
    ) -> "Selection":
        if grids and cases:
            raise ValueError("give grids or cases, not both")
        axes = {"cell": listed(cells), "dtype": listed(dtypes), "seed": listed(seeds)}
        for setting in settings:
            axis, _, values = setting.partition("=")
            if not values.strip():
                raise ValueError(
                    f"an axis is set as AXIS=VALUES, such as hidden_size=128,256; got {setting!r}"
                )
            axes.setdefault(axis.strip().lower().replace("-", "_"), []).extend(listed([values]))
        axes["cell"] = [checks.choice("cell", text, CELLS) for text in axes["cell"]]
        axes["dtype"] = [
            name
            for text in axes["dtype"]
            for name in (DTYPES if text.lower() == "all" else [dtype_name(text)])
        ]
        chosen_seeds = tuple(map(_seed, axes.pop("seed")))
        return Selection(
            tuple(map(as_grid, listed(grids))),
            tuple(map(parse_case, cases)),
            {axis: texts for axis, texts in axes.items() if texts},
            chosen_seeds,
        )

    def fitted(self, grid: Grid, candidate: Any, **narrowing: Any) -> Fitted:
        """The chosen part of `grid`. Chosen grids replace a named one; chosen cases replace any."""
        declaration = declaration_of(candidate)
        axes = self._axes(declaration, narrowing)
        if self.cases:
            if not isinstance(grid, str) and (cells := {case.values().get("cell") for case in grid}):
                axes["cell"] = tuple(cells.intersection(axes.get("cell", cells)))
            asked = list(map(declaration.applied_to, _within(declaration, self.cases, axes)))
            parts = [Fitted(asked, declaration.unchecked(asked))]
        elif not all(axes.values()):
            parts = []
        else:
            parts = [
                fit(one, candidate, **axes)
                if isinstance(one, str)
                else fit(_within(declaration, one, axes), candidate)
                for one in (self.grids if self.grids and isinstance(grid, str) else [grid])
            ]
        cases = [case for part in parts for case in part.cases]
        if self.seeds:
            cases = [case.replace(seed=seed) for seed in self.seeds for case in cases]
        left_out = tuple(text for part in parts for text in part.left_out)
        return Fitted(list({str(case): case for case in cases}.values()), left_out)

    def random_cases(self, candidate: Any, seed: str) -> Iterator[BaseCase]:
        declaration = declaration_of(candidate)
        return declaration.random_cases(Random(seed), self._axes(declaration, {}))

    def _axes(self, declaration: BaseDeclaration, narrowing: Mapping[str, Any]) -> Axes:
        """What is chosen never widens a test's own keywords."""
        axes = {name: declaration.axis_values(name, values) for name, values in narrowing.items()}
        for name, texts in self.axes.items():
            values = declaration.axis_values(name, list(map(declaration.axis(name).read, texts)))
            axes[name] = tuple(value for value in values if value in axes.get(name, values))
        return axes


def as_grid(value: Any) -> Grid:
    """A grid from its name, from "module:object", or from cases and case strings."""
    if isinstance(value, str):
        if ":" not in value:
            return checks.choice("grid", value, GRIDS)
        value = load_object("grid", value)
    return as_cases(value)


def _within(declaration: BaseDeclaration, cases: Iterable[BaseCase], axes: Axes) -> list[BaseCase]:
    return [
        case
        for case in cases
        if all(
            any(declaration.has_value(case, axis, value) for value in values) for axis, values in axes.items()
        )
    ]


def listed(texts: Sequence[str]) -> list[str]:
    """The values of an option that may be repeated, or hold several with commas between."""
    return [part.strip() for text in texts for part in text.split(",")]


def _seed(text: str) -> int:
    if not text.isdecimal():
        raise ValueError(f"seed must be a whole number; got {text!r}")
    return checks.integer("seed", int(text), 0, 2**64 - 1)
