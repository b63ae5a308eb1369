"""Which cases a run checks, from the options that the command line and the pytest plugin share."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from rnnverify.arithmetic import DTYPES, dtype_name
from rnnverify.candidates.declaration import Declaration
from rnnverify.candidates.fitting import Fitted, fit
from rnnverify.candidates.loading import load_object
from rnnverify.candidates.lookup import as_candidate
from rnnverify.cases.axes import axis_values
from rnnverify.cases.case import Case, as_cases
from rnnverify.cases.grids import GRIDS
from rnnverify.cells import CELLS
from rnnverify.support import checks

Grid = str | list[Case]


@dataclass(frozen=True)
class Selection:
    """Empty means not chosen."""

    grids: tuple[Grid, ...] = ()
    cases: tuple[Case, ...] = ()
    cells: tuple[str, ...] = ()
    dtypes: tuple[str, ...] = ()
    seeds: tuple[int, ...] = ()

    @staticmethod
    def parse(
        grids: Sequence[str],
        cases: Sequence[str],
        cells: Sequence[str],
        dtypes: Sequence[str],
        seeds: Sequence[str],
    ) -> "Selection":
        if grids and cases:
            raise ValueError("give grids or cases, not both")
        types = (DTYPES if text.lower() == "all" else [dtype_name(text)] for text in listed(dtypes))
        return Selection(
            tuple(map(as_grid, listed(grids))),
            tuple(map(Case.parse, cases)),
            tuple(checks.choice("cell", text, CELLS) for text in listed(cells)),
            tuple(name for names in types for name in names),
            tuple(map(_seed, listed(seeds))),
        )

    def fitted(self, grid: Grid, candidate: Any, **narrowing: Any) -> Fitted:
        """The chosen part of `grid`. Chosen grids replace a named one; chosen cases replace any."""
        axes = {axis: axis_values(axis, values) for axis, values in narrowing.items()}
        chosen = {axis: values for axis, values in (("cell", self.cells), ("dtype", self.dtypes)) if values}
        for axis, values in chosen.items():
            chosen[axis] = tuple(value for value in values if value in axes.get(axis, values))
        axes |= chosen
        if self.cases:
            cells = set(CELLS if isinstance(grid, str) else (case.network.cell for case in grid))
            asked = [case for case in _within(self.cases, axes) if case.network.cell in cells]
            declaration = Declaration() if candidate is None else as_candidate(candidate).declaration
            asked = [declaration.applied_to(case) for case in asked]
            parts = [Fitted(asked, declaration.unchecked_outputs(asked))]
        elif not all(axes.values()):
            parts = []
        else:
            parts = [
                fit(one, candidate, **axes) if isinstance(one, str) else fit(_within(one, axes), candidate)
                for one in (self.grids if self.grids and isinstance(grid, str) else [grid])
            ]
        cases = [case for part in parts for case in part.cases]
        if self.seeds:
            cases = [case.replace(seed=seed) for seed in self.seeds for case in cases]
        left_out = tuple(text for part in parts for text in part.left_out)
        return Fitted(list({str(case): case for case in cases}.values()), left_out)


def as_grid(value: Any) -> Grid:
    """A grid from its name, from "module:object", or from cases and case strings."""
    if isinstance(value, str):
        if ":" not in value:
            return checks.choice("grid", value, GRIDS)
        value = load_object("grid", value)
    return as_cases(value)


def _within(cases: Iterable[Case], axes: dict[str, tuple[Any, ...]]) -> list[Case]:
    """Lengths and states are not compared: their axes hold kinds and flags, not a case's own values."""
    kept = list(cases)
    for axis in axes.keys() - {"lengths", "absent", "activations", "hx", "cx", "hy", "cy"}:
        kept = [case for case in kept if getattr(case.network, axis, getattr(case, axis, None)) in axes[axis]]
    return kept


def listed(texts: Sequence[str]) -> list[str]:
    """The values of an option that may be repeated, or hold several with commas between."""
    return [part.strip() for text in texts for part in text.split(",")]


def _seed(text: str) -> int:
    if not text.isdecimal():
        raise ValueError(f"seed must be a whole number; got {text!r}")
    return checks.integer("seed", int(text), 0, 2**64 - 1)
