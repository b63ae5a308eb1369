"""What a rule makes of a candidate's numbers."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from rnnverify.references.protocol import Reference
from rnnverify.verdict.limits.limits import Limits

MAX_SCORE = 1e30
# An error under this many times its limit may be the edge of one that starts, unseen, somewhere else.
FAINT = 3


@dataclass(frozen=True)
class Excess:
    """A tensor over its limits. `blocks` is the rms error over its limit of each block, or of the whole."""

    actual: np.ndarray
    expected: np.ndarray
    limits: np.ndarray
    blocks: np.ndarray

    @cached_property
    def scores(self) -> np.ndarray:
        """Each element's error over its limit."""
        with np.errstate(all="ignore"):
            errors = np.abs(self.actual - self.expected)
            scores = np.where(errors == 0, 0.0, errors / self.limits)
        return np.fmin(scores, MAX_SCORE)


@dataclass(frozen=True)
class Comparison:
    """`doubt` says why being within the limits proves nothing here. Only the calibrated rule has `limits`."""

    reference: Reference | None = None
    score: float = 0.0
    excesses: dict[str, Excess] = field(default_factory=dict)
    doubt: str = ""
    limits: Limits | None = None

    @property
    def passes(self) -> bool:
        return not self.excesses and not self.doubt
