"""The ways in which a recurrence's cases differ, besides its own sizes."""

import re
from functools import lru_cache
from typing import Any

from rnnverify.cases.axis import Axis, AxisTable, Prefixed, flag, one_of, whole
from rnnverify.cases.common import CALLS, DTYPE, EARLIER, GRADIENT_SCALE, SEED
from rnnverify.cases.lengths import KINDS, MAX_BATCH, read_lengths
from rnnverify.cases.views import KINDS as VIEWS
from rnnverify.layouts.sequences import checked_lengths
from rnnverify.recurrences.signature import NAME
from rnnverify.support import checks

# What the gradients come from. With none, the kernel runs without autograd.
LOSSES = ("both", "output", "last", "none")
DATA = ("normal", "long", "strong", "resets", "biased", "spikes")


def _checked_lengths(name: str, value: Any) -> Any:
    if isinstance(value, str):
        kind = checks.choice(name, value, ("none", *KINDS))
        return None if kind == "none" else kind
    return None if value is None else checked_lengths(value)


def _checked_view(name: str, value: Any) -> bool | str:
    if not isinstance(value, str):
        return checks.flag(name, value)
    if not re.fullmatch(f"({'|'.join(VIEWS)})(_{NAME})?", value):
        raise ValueError(
            f"{name} must be true, false or one of {', '.join(VIEWS)}, as in sliced_q; got {value!r}"
        )
    return value


_VIEW_SPELLING = Prefixed(
    "strided_", lambda text: text == "all" or text, lambda view: "all" if view is True else view
)
OPTIONS = AxisTable(
    Axis("batch", whole(1, MAX_BATCH), Prefixed("b"), None, shrinks=False, is_size=True),
    Axis("steps", whole(1), Prefixed("t"), None, shrinks=False, is_size=True),
    Axis("lengths", _checked_lengths, Prefixed("len", read_lengths), None, words=None, item=int),
    flag("packed", "packed"),
    DTYPE,
    flag("initial", "no_initial", True),
    Axis("loss", one_of(LOSSES), {loss: f"loss_{loss}" for loss in LOSSES}, "both"),
    Axis("data", one_of(DATA), {kind: kind for kind in DATA}, "normal"),
    GRADIENT_SCALE,
    Axis("split", whole(0), Prefixed("split"), 0, words=lambda split: "yes" if split else "no"),
    flag("decode", "decode"),
    Axis("strided", _checked_view, _VIEW_SPELLING, False),
    CALLS,
    EARLIER,
    SEED,
)


@lru_cache(maxsize=64)
def axes_with(size_names: tuple[str, ...]) -> AxisTable:
    for name in (name for name in size_names if name in OPTIONS):
        raise ValueError(f"a size cannot be named {name}, which is an axis of every recurrence")
    sizes = (
        Axis(name, whole(1), Prefixed(f".{name}_"), None, shrinks=False, is_size=True) for name in size_names
    )
    return AxisTable(*sizes, *OPTIONS.values())
