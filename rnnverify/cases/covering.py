"""Covering arrays with constraints, from covertable."""

import itertools
from collections.abc import Callable
from typing import Any

from covertable.main import Controller

from rnnverify.memory import TooLarge

Rule = tuple[tuple[str, ...], Callable[..., bool]]
_MAX_COMBINATIONS = 500_000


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


def covering_rows(
    values: dict[str, tuple], varied: list[str], strength: int, rules: list[Rule]
) -> list[dict[str, Any]]:
    """Values of the `varied` axes; each other axis that a rule names has its first value."""
    counts = [1] + [0] * strength
    for name in varied:
        counts[1:] = [more + fewer * len(values[name]) for fewer, more in itertools.pairwise(counts)]
    if counts[-1] > _MAX_COMBINATIONS:
        raise TooLarge(
            f"the grid has {counts[-1]:,} combinations to cover; the limit is {_MAX_COMBINATIONS:,}"
        )

    def constraint(names: tuple[str, ...], holds: Callable[..., bool]) -> dict[str, Any]:
        return {
            "operator": "fn",
            "requires": [name for name in names if name in varied],
            "evaluate": lambda row: holds(*(values[name][row.get(name, 0)] for name in names)),
        }

    factors = {name: list(range(len(values[name]))) for name in varied}
    rows = _Controller(factors, strength, [constraint(*rule) for rule in rules]).make()
    return [{name: values[name][index] for name, index in row.items()} for row in rows]
