"""Dropout masks: MIOpen's must match bit for bit, and a kernel's own must look like independent draws."""

import math

import numpy as np

from rnnverify.candidates.results import Mismatch

# A fair mask fails a test less than once in a billion times.
_LOG_ODDS = math.log(2e9)


def _fault(message: str) -> list[Mismatch]:
    return [Mismatch("dropout_mask", "mask", message)]


def stored_mask_faults(stored: np.ndarray, mask: np.ndarray) -> list[Mismatch]:
    """`stored` are the bytes at the end of a reserve."""
    wrong = np.flatnonzero(stored[: mask.size] != mask.reshape(-1))
    if len(wrong):
        layer, row, column = np.unravel_index(wrong[0], mask.shape)
        return _fault(
            f"{len(wrong)} of {mask.size} bytes differ; the first at layer {layer}, row {row}, column "
            f"{column}"
        )
    return (
        _fault("the bytes that pad the mask to whole elements are not 0") if stored[mask.size :].any() else []
    )


def own_mask_faults(mask: np.ndarray, rate: float, may_share: bool) -> list[Mismatch]:
    """`may_share`: the convention gives every layer the same mask."""
    if may_share and (mask == mask[:1]).all():
        mask = mask[:1]
    for part in (*mask, mask):
        if part.size and _rate_surprise(part.size, 1 - part.mean(), rate) > _LOG_ODDS:
            return _fault(f"drops {1 - part.mean():.1%} of {part.size} values; the rate is {rate:.1%}")
    if mask.size > 1 and 0 < rate < 1:
        centred = mask.reshape(-1) - (1 - rate)
        sums = np.fft.irfft(np.abs(np.fft.rfft(centred, 1 << (2 * mask.size).bit_length())) ** 2)[
            1 : mask.size
        ]
        surprises = _likeness_surprise(sums, np.arange(mask.size - 1, 0, -1), rate)
        if surprises.max() > _LOG_ODDS + math.log(mask.size):
            return _fault(
                f"has a pattern: each value tells of the one {surprises.argmax() + 1} places on, in rows of "
                f"{mask.shape[-1]}"
            )
    return []


def seed_faults(mask: np.ndarray, other: np.ndarray, rate: float) -> list[Mismatch]:
    """Of the masks for two seeds."""
    if not 0 < rate < 1 or mask.shape != other.shape:
        return []
    mask, other = mask[0], other[0]  # Layers may share one.
    agreeing = rate**2 + (1 - rate) ** 2
    if mask.size and _rate_surprise(mask.size, (mask == other).mean(), agreeing) > _LOG_ODDS:
        return _fault(
            f"agrees with that of another dropout_seed in {(mask == other).mean():.0%} of its values; chance "
            f"gives {agreeing:.0%}"
        )
    return []


def _rate_surprise(count: int, share: float, rate: float) -> float:
    """Chernoff's bound on -log of the chance of a share at least this far from the rate."""
    pairs = ((share, rate), (1 - share, 1 - rate))
    return count * sum(seen * math.log(seen / due) if due else math.inf for seen, due in pairs if seen)


def _likeness_surprise(sums: np.ndarray, counts: np.ndarray, rate: float) -> np.ndarray:
    """Freedman's bound on -log of the chance of such sums of products of two centred draws."""
    largest = max(rate, 1 - rate) ** 2
    return sums**2 / (2 * largest * (counts * rate * (1 - rate) + np.abs(sums) / 3))
