"""Seeded numbers. They come from integer arithmetic and correctly rounded operations alone, so they are the
same on every platform and with every NumPy. Stored cases depend on that: never change them."""

import hashlib
import math

import numpy as np

from rnnverify.support.compiling import host_entry


def _fill(values: np.ndarray, key: np.uint64, bell: bool) -> None:
    """splitmix64."""
    for index in range(values.size):
        bits = key + np.uint64(index + 1) * np.uint64(0x9E3779B97F4A7C15)
        bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
        bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
        signed = np.int64(bits ^ (bits >> np.uint64(31)))
        if bell:
            total = (
                (signed & 0xFFFF)
                + (signed >> 16 & 0xFFFF)
                + (signed >> 32 & 0xFFFF)
                + (signed >> 48 & 0xFFFF)
            )
            values[index] = (total - 131070.5) * (math.sqrt(3.0) / 65536)
        else:
            values[index] = (signed >> 11) * 2.0**-52


def draw(shape: tuple[int, ...], key: str, bell: bool) -> np.ndarray:
    """float64 numbers: uniform in [-1, 1) or, as a bell, a sum of four with mean 0 and variance 1."""
    bits = int.from_bytes(hashlib.blake2b(key.encode(), digest_size=8).digest(), "little")
    values = np.empty(shape)
    host_entry(_fill)(values.reshape(-1), np.uint64(bits), bell)
    return values
