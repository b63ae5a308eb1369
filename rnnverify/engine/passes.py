"""The passes of training, in order."""

from typing import NamedTuple


class Pass(NamedTuple):
    outputs: tuple[str, ...]
    buffers: tuple[str, ...] = ()


PASSES = {
    "forward": Pass(("y", "hy", "cy"), ("reserve", "dropped")),
    "backward_data": Pass(("dx", "dhx", "dcx"), ("workspace",)),
    "backward_weights": Pass(("dw",)),
}
FORWARD, BACKWARD_DATA, BACKWARD_WEIGHTS = PASSES
# The forward pass with no reserve and no dropout.
INFERENCE = "inference"
PASS_OF = {name: key for key, each in PASSES.items() for name in (*each.outputs, *each.buffers)}


def passes_up_to(last: str) -> tuple[str, ...]:
    names = tuple(PASSES)
    return names[: 1 if last == INFERENCE else names.index(last) + 1]
