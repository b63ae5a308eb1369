"""Seeding rocRAND's xorwow generator and jumping ahead in it. Each engine makes its own draws.

A state is six uint32: five words, then the counter. A draw is a linear map on the words' 160 bits, so a
jump is a power of that map: row b of a map holds the five words that bit b turns into.
"""

from functools import cache, lru_cache

import numpy as np

from rnnverify.support import checks
from rnnverify.support.compiling import host_entry

COUNTER_STEP = 362437
_SUBSEQUENCE_DOUBLINGS = 67
_WORD = 0xFFFFFFFF


def _bits(words: np.ndarray) -> np.ndarray:
    octets = np.ascontiguousarray(words, "<u4").view(np.uint8)
    return np.unpackbits(octets, axis=-1, bitorder="little").astype(np.float32)


def _apply(jump: np.ndarray, words: np.ndarray) -> np.ndarray:
    parity = (_bits(words) @ _bits(jump)).astype(np.uint8) & 1
    return np.packbits(parity, axis=-1, bitorder="little").view("<u4")


@cache
def _power(doublings: int) -> np.ndarray:
    """The map of 2**doublings draws."""
    if doublings:
        half = _power(doublings - 1)
        return _apply(half, half)
    words = np.packbits(np.eye(160, dtype=np.uint8), axis=1, bitorder="little").view("<u4")
    first, last = words[:, 0] ^ (words[:, 0] >> 2), words[:, 4]
    return np.column_stack([words[:, 1:], last ^ (last << 4) ^ first ^ (first << 1)])


def subsequence_jump(doublings: int) -> np.ndarray:
    """The (160, 5) map that skips 2**doublings subsequences."""
    return _power(_SUBSEQUENCE_DOUBLINGS + doublings)


def state(seed: int, subsequence: int = 0, offset: int = 0) -> np.ndarray:
    """The state that `rocrand_init(seed, subsequence, offset)` gives."""
    seed = checks.integer("seed", seed, 0, 2**64 - 1)
    subsequence = checks.integer("subsequence", subsequence, 0, 2**64 - 1)
    offset = checks.integer("offset", offset, 0, 2**64 - 1)
    low = 1228688033 * ((seed & _WORD) ^ 0x2C7F967F)
    high = 2073658381 * ((seed >> 32) ^ 0xA03697CB)
    counter = 6615241 + low + high + COUNTER_STEP * offset
    values = (123456789 + low, 362436069 ^ low, 521288629 + high, 88675123 ^ high, 5783321 + low, counter)
    result = np.array([value & _WORD for value in values], np.uint32)
    draws = (subsequence << _SUBSEQUENCE_DOUBLINGS) + offset
    for doublings in range(draws.bit_length()):
        if draws >> doublings & 1:
            result[:5] = _apply(_power(doublings), result[:5])
    return result


@cache
def _jump_by_byte() -> np.ndarray:
    """(byte of the words, its value) -> its share of the next subsequence's words."""
    table = np.zeros((20, 256, 5), np.uint32)
    rows = subsequence_jump(0).reshape(20, 8, 1, 5)
    for bit in range(8):
        table[:, 1 << bit : 2 << bit] = table[:, : 1 << bit] ^ rows[:, bit]
    return table


def _fill_pool(states: np.ndarray, jump_by_byte: np.ndarray) -> None:
    for index in range(1, len(states)):
        x0 = x1 = x2 = x3 = x4 = np.uint64(0)
        for byte in range(20):
            value = np.uint8(states[index - 1, byte >> 2] >> 8 * (byte & 3))
            x0 ^= jump_by_byte[byte, value, 0]
            x1 ^= jump_by_byte[byte, value, 1]
            x2 ^= jump_by_byte[byte, value, 2]
            x3 ^= jump_by_byte[byte, value, 3]
            x4 ^= jump_by_byte[byte, value, 4]
        for word, result in enumerate((x0, x1, x2, x3, x4)):
            states[index, word] = result
        states[index, 5] = states[0, 5]


@lru_cache(maxsize=8)
def pool(seed: int, count: int) -> np.ndarray:
    """The first states of subsequences 0 to count - 1, (count, 6). Shared between callers: do not write."""
    states = np.empty((count, 6), np.uint32)
    states[:1] = state(seed)
    host_entry(_fill_pool)(states, _jump_by_byte())
    return states
