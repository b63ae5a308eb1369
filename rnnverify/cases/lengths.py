"""The kinds of length list that grids name. Case strings refer to them, so the numbers never change."""

from functools import lru_cache

# The least batch and steps that each kind needs.
KINDS = {
    "full": (1, 1),
    "ragged": (2, 2),
    "unsorted": (3, 2),
    "zero": (1, 1),
    "short": (1, 2),
    "empty": (1, 1),
}


@lru_cache(maxsize=256)
def make_lengths(kind: str, batch: int, steps: int, descending: bool = False) -> tuple[int, ...]:
    """full: all `steps`. ragged: descending from `steps`. unsorted: out of order, with a tie.
    zero: with a 0. short: all below `steps`. empty: all 0."""
    least_batch, least_steps = KINDS[kind]
    if batch < least_batch or steps < least_steps:
        raise ValueError(f"{kind} lengths need batch >= {least_batch} and steps >= {least_steps}")
    if kind in ("full", "empty"):
        return (steps if kind == "full" else 0,) * batch
    longest = steps - 1 if kind == "short" else steps
    # A multiplicative hash scatters the rest below the longest.
    lengths = [1 + (index * 2654435761 >> 7) % max(longest - 1, 1) for index in range(1, batch + 1)]
    lengths[0] = longest
    if kind == "unsorted":
        lengths[:3] = lengths[2], longest, lengths[2]
    elif kind == "zero":
        lengths[batch // 2] = 0
    return tuple(sorted(lengths, reverse=True) if descending or kind in ("ragged", "short") else lengths)
