"""Covering arrays with constraints, from covertable."""

import itertools
import math
from collections.abc import Callable
from typing import Any

from covertable import Controller

from rnnverify.cases.axis import Rule
from rnnverify.support.memory import TooLarge

_MAX_COMBINATIONS = 500_000
_MAX_VISITS = 10**9


class _Controller(Controller):
    """Remembers whether a partial row can be completed, for each set of axes that constraints tie together.

    covertable asks that of every combination anew, which takes nine tenths of its time.
    """

    def __init__(
        self, factors: dict[str, list[int]], strength: int, constraints: list[dict[str, Any]]
    ) -> None:
        self._tied: list[set[str]] = []
        for names in (set(constraint["requires"]) for constraint in constraints):
            apart = [other for other in self._tied if not other & names]
            self._tied = [*apart, names.union(*(other for other in self._tied if other & names))]
        self._completable: dict[frozenset, bool] = {}
        super().__init__(factors, strength=strength, constraints=constraints)

    def _forward_check(self, snapshot: dict[str, int]) -> bool:
        for names in self._tied:
            part = frozenset((name, snapshot[name]) for name in names if name in snapshot)
            if part not in self._completable:
                self._completable[part] = super()._forward_check(dict(part))
            if not self._completable[part]:
                return False
        return True


def require_coverable(sizes: list[int], strength: int) -> None:
    """`sizes` are how many values each axis has."""
    counts = [1] + [0] * strength
    for size in sizes:
        counts[1:] = [more + fewer * size for fewer, more in itertools.pairwise(counts)]
    # Each case is chosen by a pass over the combinations that are left.
    cases = math.prod(sorted(sizes)[-strength:])
    limit = min(_MAX_COMBINATIONS, _MAX_VISITS // cases)
    if counts[-1] > limit:
        raise TooLarge(
            f"the grid has {counts[-1]:,} combinations to cover; the limit is {limit:,} "
            f"for an array of {cases:,} cases or more. Lower the strength, or give an axis fewer values"
        )


def covering_rows(
    values: dict[str, tuple], varied: list[str], strength: int, rules: list[Rule]
) -> list[dict[str, Any]]:
    """Values of the `varied` axes; each other axis that a rule names has its first value."""

    def constraint(names: tuple[str, ...], holds: Callable[..., bool]) -> dict[str, Any]:
        return {
            "operator": "fn",
            "requires": [name for name in names if name in varied],
            "evaluate": lambda row: holds(*(values[name][row.get(name, 0)] for name in names)),
        }

    factors = {name: list(range(len(values[name]))) for name in varied}
    rows = _Controller(factors, strength, [constraint(*rule) for rule in rules]).make()
    return [{name: values[name][index] for name, index in row.items()} for row in rows]
