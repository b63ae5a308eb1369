"""The random numbers of a run of twins, and what it remembers from step to step."""

import math
from functools import cache, lru_cache
from random import Random

import torch

_LEAST_POOL = 2**16


@lru_cache(maxsize=16)
def _pool(size: int, device: torch.device) -> torch.Tensor:
    """Drawing anew would take longer than all of a step's arithmetic."""
    with torch.inference_mode(False):
        pool = torch.empty(size, dtype=torch.float64, device=device)
        return pool.uniform_(-1, 1, generator=torch.Generator(device).manual_seed(0))


@cache
def _layout(shape: tuple[int, ...]) -> tuple[tuple[int, ...], int, int]:
    """The strides, the size of the pool to draw from, and the room to start in."""
    count = math.prod(shape)
    size = max(_LEAST_POOL, 1 << (count + _LEAST_POOL // 2).bit_length())
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape))), size, size - count


class Noise:
    """`segments` is how many each sequence is cut into. A walk over one then stands for that over all."""

    def __init__(self, device: torch.device, seed: int, segments: int = 1) -> None:
        self._device, self._seed, self._random, self._segments = device, seed, Random(seed).random, segments
        self._fixed: dict[int, float] = {}
        self._sums: dict[int, torch.Tensor] = {}
        self._walks: dict[int, torch.Tensor] = {}

    def uniform(self, shape: tuple[int, ...], key: int | None = None) -> torch.Tensor:
        """From -1 to 1. With a key, the same at every step and in both passes."""
        strides, size, room = _layout(shape)
        if key is not None and key not in self._fixed:
            self._fixed[key] = Random(f"{self._seed} {key}").random()
        start = self._random() if key is None else self._fixed[key]
        return _pool(size, self._device).as_strided(shape, strides, int(start * room))

    def recent_sum(self, key: int, values: torch.Tensor, steps: int) -> torch.Tensor:
        """Of about this many steps' values. The backward pass goes on from where the forward pass ended."""
        return _added(self._sums, key, values, 1 - 1 / steps)

    def walk(self, key: int, values: torch.Tensor) -> torch.Tensor:
        """The sum of the values so far in this sweep."""
        return _added(self._walks, key, values * math.sqrt(self._segments), 1)

    def start_sweep(self) -> None:
        self._walks.clear()


def _added(sums: dict[int, torch.Tensor], key: int, values: torch.Tensor, kept: float) -> torch.Tensor:
    sums[key] = (values.add(sums[key], alpha=kept) if key in sums else values).contiguous()
    return sums[key]
