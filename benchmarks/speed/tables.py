"""Markdown tables."""

from collections.abc import Iterable, Sequence
from statistics import geometric_mean
from typing import NamedTuple


class Target(NamedTuple):
    """`floor` is what `measured` would be if only the unavoidable work were done."""

    what: str
    against: str
    target: str
    measured: str
    floor: str
    holds: bool


class Timing(NamedTuple):
    ours: float
    peer: float
    floor: float

    @property
    def speed(self) -> float:
        return self.peer / self.ours


def speed_target(
    what: str, against: str, timings: Sequence[Timing], mean: float = 0, least: float = 0
) -> Target:
    """`mean` and `least` are the targets for the geometric mean and for the worst of the speeds."""
    speeds, bounds = [t.speed for t in timings], [t.peer / t.floor for t in timings]

    def both(values: Sequence[float]) -> str:
        single = f"{geometric_mean(values):.2f}×"
        return single if len(values) == 1 else f"mean {single}, least {min(values):.2f}×"

    target = ", ".join(f"{name} {value:g}×" for name, value in (("mean", mean), ("least", least)) if value)
    holds = geometric_mean(speeds) >= mean and min(speeds) >= least
    return Target(what, against, target, both(speeds), both(bounds), holds)


def print_head(title: str, *columns: str) -> None:
    print(f"\n### {title}\n\n| {' | '.join(columns)} |\n{'|---' * len(columns)}|")


def print_row(*cells: object) -> None:
    texts = (
        f"{cell:.{3 if cell < 1000 else 4}g}" if isinstance(cell, float) else str(cell) for cell in cells
    )
    print(f"| {' | '.join(texts)} |", flush=True)


def print_targets(targets: Iterable[Target]) -> None:
    print_head("Targets", "what", "against", "target", "measured", "at the floor", "holds")
    for target in targets:
        print_row(*target[:-1], "yes" if target.holds else "**no**")
