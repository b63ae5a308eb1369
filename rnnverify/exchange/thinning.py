"""Fitting a grid into so much disk. A few large cases would take most of it."""

from rnnverify.cases.case import Case
from rnnverify.exchange.manifest import CaseManifest


def thinned(manifests: list[CaseManifest], most_bytes: float) -> list[Case]:
    """First the smallest case that takes a size past each power of two, then the others from the smallest up.

    They stay in their order.
    """
    sizes = {manifest.case: manifest.nbytes for manifest in manifests}
    rising = sorted(sizes, key=sizes.__getitem__)
    firsts: dict[tuple[str, str, int], Case] = {}
    for case in rising:
        for axis, size in case.sizes().items():
            firsts.setdefault((case.network.cell, axis, (size - 1).bit_length()), case)
    kept = set()
    for case in dict.fromkeys([*firsts.values(), *rising]):
        if sizes[case] <= most_bytes:
            kept.add(case)
            most_bytes -= sizes[case]
    return [case for case in sizes if case in kept]
