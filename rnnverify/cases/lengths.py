"""The kinds of length list that grids name, and their spelling. Stored cases need both to stay as they
are."""

import re
from collections.abc import Iterator
from functools import lru_cache

MAX_BATCH = 2**20
_LENGTH_RUN = re.compile(r"(\d+)(?:x(\d+)|to(\d+)(?:by([1-9]\d*))?)?")
# Longer lists are written as a kind or as runs.
_SPELT_OUT = 8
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


def kind_of(lengths: tuple[int, ...], steps: int) -> str:
    """The kind that says most about these lengths."""
    if 0 in lengths:
        return "zero" if any(lengths) else "empty"
    if list(lengths) != sorted(lengths, reverse=True):
        return "unsorted"
    return "short" if steps not in lengths else "ragged" if len(set(lengths)) > 1 else "full"


@lru_cache(maxsize=256)
def write_lengths(lengths: tuple[int, ...], steps: int, is_packed: bool) -> str:
    if len(lengths) > _SPELT_OUT and steps >= 2 and len(set(lengths)) > 1:
        for kind in KINDS:
            if lengths == make_lengths(kind, len(lengths), steps, is_packed):
                return f"_{kind}"
    return ".".join(_runs(lengths))


def _runs(lengths: tuple[int, ...]) -> Iterator[str]:
    start = 0
    while start < len(lengths):
        end = start + 1
        stride = lengths[end] - lengths[start] if end < len(lengths) else 0
        while end < len(lengths) and lengths[end] - lengths[end - 1] == stride:
            end += 1
        if len(lengths) <= _SPELT_OUT or end - start < (4 if stride else 3):
            end = start + 1
            yield str(lengths[start])
        elif stride == 0:
            yield f"{lengths[start]}x{end - start}"
        else:
            yield f"{lengths[start]}to{lengths[end - 1]}" + (f"by{abs(stride)}" if abs(stride) > 1 else "")
        start = end


def _read_runs(text: str) -> tuple[int, ...]:
    lengths: list[int] = []
    for run in text.split(".") if text else ():
        match = _LENGTH_RUN.fullmatch(run)
        if match is None:
            raise ValueError(f"lengths are written like 6.3.1, 5x20 or 30to2by4; got {run!r}")
        first, copies = int(match[1]), int(match[2] or 1)
        last, stride = int(match[3] or first), int(match[4] or 1)
        if len(lengths) + copies * (abs(last - first) // stride + 1) > MAX_BATCH:
            raise ValueError(f"a case holds at most {MAX_BATCH} lengths")
        lengths += (
            list(range(first, last + 1, stride) if last >= first else range(first, last - 1, -stride))
            * copies
        )
    return tuple(lengths)


def read_lengths(text: str) -> tuple[int, ...] | str:
    """The lengths, or the name of their kind."""
    return text[1:] if text[:1] == "_" and text[1:] in KINDS else _read_runs(text)
