"""The three sequence layouts, and the packed rows that every computation uses."""

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from rnnverify.network import Network, checked_network
from rnnverify.support import checks, memory
from rnnverify.support.arrays import to_numpy

# In the order of MIOpen's numbers 1, 2 and 3.
LAYOUTS = ("packed", "seq_major", "batch_major")
# Of the tables that a batch holds for each sequence, and for each packed row.
_INDEX_BYTES = 40


def checked_lengths(lengths: Any) -> tuple[int, ...]:
    if type(lengths) not in (tuple, list) or not set(map(type, lengths)) <= {int}:
        array = to_numpy("lengths", lengths)
        if array.ndim != 1:
            raise ValueError(
                f"lengths must be a list with one length for each sequence; got {lengths!r:.200}"
            )
        if array.dtype.kind not in "iuf" or not (np.isfinite(array) & (np.floor(array) == array)).all():
            raise TypeError(f"lengths must be whole numbers; got {array!r}")
        lengths = [int(length) for length in array.tolist()]
    if min(lengths, default=0) < 0:
        raise ValueError(f"lengths must not be negative; got {min(lengths)}")
    return tuple(lengths)


def checked_padding(padding: Any) -> float:
    """NaN and infinity make good markers."""
    return float(padding) if isinstance(padding, float | np.floating) else checks.real("padding", padding)


@dataclass(frozen=True)
class Batch:
    """The lengths of a batch of sequences, in the caller's order, and the layout that holds them.

    Packed rows hold the sequences alive at step 0, longest first, then those alive at step 1, and so on.
    A sequence's *rank* is its place in that order.
    """

    lengths: tuple[int, ...]
    steps: int
    layout: str

    def __post_init__(self) -> None:
        lengths = checked_lengths(self.lengths)
        steps = checks.integer("steps", self.steps, 0)
        self.__dict__.update(
            lengths=lengths, steps=steps, layout=checks.choice("layout", self.layout, LAYOUTS)
        )
        if self.longest > steps:
            raise ValueError(f"lengths must not exceed the {steps} steps; got {self.longest}")
        if self.layout == "packed" and not self.is_sorted:
            raise ValueError(
                "lengths must not increase in the packed layout; sort the sequences or use seq_major"
            )

    @staticmethod
    def of(name: str, shape: tuple[int, ...], lengths: Any, layout: str) -> "Batch":
        """The batch that an array of this shape holds."""
        layout = checks.choice("layout", layout, LAYOUTS)
        if len(shape) != (2 if layout == "packed" else 3):
            axes = {"packed": "rows", "seq_major": "steps, batch", "batch_major": "batch, steps"}[layout]
            raise ValueError(f"{name} must have shape ({axes}, width) in the {layout} layout; got {shape}")
        if layout == "packed":
            if lengths is None:
                raise ValueError("lengths is needed in the packed layout; got None")
            lengths = checked_lengths(lengths)
            if sum(lengths) != shape[0]:
                raise ValueError(f"{name} must have {sum(lengths)} rows, the sum of lengths; got {shape[0]}")
            return shared_batch(lengths, max(lengths, default=0), layout)
        steps, size = shape[:2] if layout == "seq_major" else shape[1::-1]
        memory.require_host(f"the batch of {name}", _INDEX_BYTES * size)
        lengths = (steps,) * size if lengths is None else checked_lengths(lengths)
        if len(lengths) != size:
            raise ValueError(f"lengths must have {size} entries, the batch of {name}; got {len(lengths)}")
        return shared_batch(lengths, steps, layout)

    @cached_property
    def _hash(self) -> int:
        # Of numbers only, so that it still holds in another process, after pickling.
        return hash((self.lengths, self.steps, LAYOUTS.index(self.layout)))

    def __hash__(self) -> int:
        return self._hash

    @cached_property
    def size(self) -> int:
        return len(self.lengths)

    @cached_property
    def longest(self) -> int:
        return max(self.lengths, default=0)

    @cached_property
    def rows(self) -> int:
        return sum(self.lengths)

    @cached_property
    def is_sorted(self) -> bool:
        return list(self.lengths) == sorted(self.lengths, reverse=True)

    @cached_property
    def has_padding(self) -> bool:
        return self.layout != "packed" and self.rows < self.steps * self.size

    @cached_property
    def is_packed(self) -> bool:
        """Whether the layout's rows already are the packed rows, in order."""
        return self.layout == "packed" or (self.layout == "seq_major" and not self.has_padding)

    @cached_property
    def order(self) -> np.ndarray:
        """The caller's index of the sequence at each rank. Ties keep the caller's order."""
        return np.argsort(-np.array(self.lengths, np.int64), kind="stable")

    @cached_property
    def sorted_lengths(self) -> np.ndarray:
        return np.array(self.lengths, np.int64)[self.order]

    @cached_property
    def step_starts(self) -> np.ndarray:
        """The first packed row of each step up to the longest length, then the number of rows."""
        starts = np.zeros(self.longest + 1, np.int64)
        np.searchsorted(-self.sorted_lengths, -np.arange(self.longest)).cumsum(out=starts[1:])
        return starts

    @cached_property
    def row_steps(self) -> np.ndarray:
        return np.arange(self.longest).repeat(self.step_starts[1:] - self.step_starts[:-1])

    @cached_property
    def row_ranks(self) -> np.ndarray:
        return np.arange(self.rows) - self.step_starts[self.row_steps]

    @cached_property
    def row_sequences(self) -> np.ndarray:
        """The caller's index of each packed row's sequence."""
        return self.order[self.row_ranks]

    @cached_property
    def row_places(self) -> np.ndarray:
        """Where each packed row lies among the rows of the layout."""
        if self.layout == "packed":
            return np.arange(self.rows)
        if self.layout == "seq_major":
            return self.row_steps * self.size + self.row_sequences
        return self.row_sequences * self.steps + self.row_steps

    @cached_property
    def padding(self) -> np.ndarray:
        """True at each row of the layout that belongs to no sequence."""
        mask = np.ones(self.shape(1)[:-1], bool)
        mask.reshape(-1)[self.row_places] = False
        return mask

    def shape(self, width: int) -> tuple[int, ...]:
        if self.layout == "packed":
            return (self.rows, width)
        return (
            (self.steps, self.size, width) if self.layout == "seq_major" else (self.size, self.steps, width)
        )

    def pack(self, array: np.ndarray) -> np.ndarray:
        """Packed rows of an array in this layout; a view where no row moves."""
        _require_axes("array", array, self.shape(1)[:-1])
        rows = _as_rows(array)
        return rows if self.is_packed else rows.take(self.row_places, axis=0)

    def unpack(self, rows: np.ndarray, padding: float = 0.0) -> np.ndarray:
        """Packed rows in this layout, with the marker in the padding; a view where no row moves."""
        _require_axes("rows", rows, (self.rows,))
        shape = self.shape(rows.shape[-1])
        if self.is_packed:
            return rows.reshape(shape)
        array = np.full(shape, padding, rows.dtype) if self.has_padding else np.empty(shape, rows.dtype)
        _as_rows(array)[self.row_places] = rows
        return array

    def sort_states(self, states: np.ndarray) -> np.ndarray:
        """States (layers * directions, batch, width) from the caller's order to rank order."""
        _require_axes("states", states, (len(states), self.size))
        return states if self.is_sorted else states.take(self.order, axis=1)

    def unsort_states(self, states: np.ndarray) -> np.ndarray:
        _require_axes("states", states, (len(states), self.size))
        if self.is_sorted:
            return states
        result = np.empty_like(states)
        result[:, self.order] = states
        return result


def _require_axes(name: str, array: np.ndarray, leading: tuple[int, ...]) -> None:
    if array.shape[:-1] != leading:
        raise ValueError(f"{name} must have shape ({', '.join(map(str, leading))}, width); got {array.shape}")


def _as_rows(array: np.ndarray) -> np.ndarray:
    return array.reshape(math.prod(array.shape[:-1]), array.shape[-1])


_remembered_batch, _latest_batch = lru_cache(maxsize=128)(Batch), lru_cache(maxsize=1)(Batch)


def shared_batch(lengths: tuple[int, ...], steps: int, layout: str) -> Batch:
    """A batch whose index tables are reused between calls. Of large ones, only the latest is kept."""
    make = _remembered_batch if steps * len(lengths) <= 2**16 else _latest_batch
    return make(lengths, steps, layout)


def state_shapes(network: Network, batch_size: int) -> tuple[tuple[int, int, int], tuple[int, int, int]]:
    """The shapes of h and of c."""
    return checked_network(network).state_shapes(checks.integer("batch_size", batch_size, 0))


def convert(
    array: Any, lengths: Any, source: str, target: str, *, steps: int | None = None, padding: float = 0.0
) -> np.ndarray:
    """A copy of `array` in another layout.

    `lengths` is in the order of the padded side; packed rows hold the sequences longest first, as
    `Batch.order` lists them. `steps` is the padded length of the result.
    """
    array, padding = to_numpy("array", array), checked_padding(padding)
    if array.dtype.kind in "iub" and not padding.is_integer():
        raise ValueError(f"padding must be a whole number for an array of {array.dtype}; got {padding}")
    source, target = checks.choice("source", source, LAYOUTS), checks.choice("target", target, LAYOUTS)
    held = lengths
    if source == "packed" and target != "packed" and lengths is not None:
        held = sorted(checked_lengths(lengths), reverse=True)
    origin = Batch.of("array", array.shape, held, source)
    goal = shared_batch(
        tuple(sorted(origin.lengths, reverse=True))
        if target == "packed"
        else checked_lengths(origin.lengths if lengths is None else lengths),
        origin.steps if steps is None else checks.integer("steps", steps, 0),
        target,
    )
    rows = origin.rows + math.prod(goal.shape(1)) * (target != "packed")
    needed = rows * array.shape[-1] * array.itemsize + 2 * origin.rows * _INDEX_BYTES
    memory.require_host("this conversion", needed)
    result = goal.unpack(origin.pack(array), padding)
    return result.copy() if np.may_share_memory(result, array) else result
