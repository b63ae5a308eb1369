"""The axes that every kind of case has."""

from collections.abc import Iterable
from typing import Any

from rnnverify.arithmetic import DTYPES, FORMATS, dtype_name
from rnnverify.cases.axis import Axis, Prefixed, one_of, optional, whole
from rnnverify.cases.views import KINDS
from rnnverify.support import checks

# Further draws of a case are this many seeds apart.
SEED_STRIDE = 1_000_003
# What the call before a case's own has in another way. Only the first has other weights.
EARLIER_CALLS = ("data", "inputs", "lengths", "mode", "batch")
# Those of a mean over many values, and of loss scaling.
GRADIENT_SCALES = {1e-8: "tiny_gradients", 65536.0: "huge_gradients"}


def _checked_scale(name: str, value: Any) -> float:
    if (scale := checks.real(name, value)) not in (1, *GRADIENT_SCALES):
        raise ValueError(f"{name} must be 1, 1e-8 or 65536; got {value}")
    return scale


DTYPE = Axis(
    "dtype",
    lambda _, value: dtype_name(value),
    {name: FORMATS[name].word for name in DTYPES},
    "float32",
    shrinks=False,
)
GRADIENT_SCALE = Axis("gradient_scale", _checked_scale, GRADIENT_SCALES, 1.0, words="{:g}".format)
CALLS = Axis("calls", whole(1, 1000), Prefixed("calls"), 1)
# In a process that has run other cases, a kernel that keeps state fails without it too. So it never shrinks.
EARLIER = Axis(
    "earlier",
    optional(one_of(EARLIER_CALLS)),
    {kind: f"after_{kind}" for kind in EARLIER_CALLS},
    None,
    shrinks=False,
)
SEED = Axis("seed", whole(0, 2**64 - 1), Prefixed("seed"), 0, words=None)


def strided_axis(inputs: Iterable[str]) -> Axis:
    """True gives every input gaps; a kind of view is for every input, and "sliced_x" for x alone."""
    views = [*KINDS, *(f"{kind}_{name}" for name in inputs for kind in KINDS)]

    def check(name: str, value: Any) -> bool | str:
        return checks.choice(name, value, views) if isinstance(value, str) else checks.flag(name, value)

    return Axis("strided", check, {True: "strided", **{view: view for view in views}}, False)


def further_seed(seed: int, draws: int = 1) -> int:
    return (seed + draws * SEED_STRIDE) % 2**64
