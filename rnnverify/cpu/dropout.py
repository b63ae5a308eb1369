"""xorwow draws and the dropout that they decide."""

import numpy as np

from rnnverify.cpu.intrinsics import Array, Record, inlined, routine
from rnnverify.xorwow import COUNTER_STEP

_STEP = np.float32(2.0**-32)


@inlined
def draw(state: Array) -> np.uint32:
    """The next output of a state, which moves on."""
    first, last = np.uint32(state[0] ^ (state[0] >> 2)), state[4]
    state[0], state[1], state[2], state[3] = state[1], state[2], state[3], last
    state[4] = last ^ (last << 4) ^ first ^ (first << 1)
    state[5] += COUNTER_STEP
    return np.uint32(state[4] + state[5])


@inlined
def uniform(output: np.uint32) -> np.float32:
    return np.float32(output) * _STEP + _STEP


def draw_mask(mask: Array, states: Array, rate: float) -> None:
    """Element e takes the next draw of state e mod the number of states."""
    for start in range(0, mask.size, len(states)):
        for index in range(min(len(states), mask.size - start)):
            mask[start + index] = uniform(draw(states[index])) > rate


@routine
def drop(net: Record, mask: Array, values: Array) -> None:
    divisor = values.dtype.type(net.dropout_divisor)
    for j in range(values.size):
        values[j] = values[j] / divisor if mask[j] else 0
