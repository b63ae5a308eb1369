"""Turning a problem into the `Arguments` of its kernels. Every path does so through a `Packer`."""

from collections.abc import Iterable
from dataclasses import replace
from functools import lru_cache
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from rnnverify import xorwow
from rnnverify.cuda.kernels.arguments import ARRAYS, NETWORK_NUMBERS, PEEPHOLES, Arguments, with_addresses
from rnnverify.cuda.kernels.cells import KNOWN_CELLS, MOST_GATES
from rnnverify.cuda.kernels.halves import storage_code
from rnnverify.cuda.runtime.queues import HostQueue, addresses_of
from rnnverify.engine import Problem
from rnnverify.engine.passes import BACKWARD_DATA, FORWARD
from rnnverify.layouts import Batch
from rnnverify.layouts.descriptor import describe, weight_offsets
from rnnverify.network import Network

_ALIGNMENT = 256
_ARRAYS_OF = attrgetter(*ARRAYS)


def aligned(nbytes: int) -> int:
    return nbytes + -nbytes % _ALIGNMENT


@lru_cache(maxsize=512)
def unseeded(network: Network) -> Network:
    """Only the generators depend on the seed, so networks that differ in it share all else."""
    return replace(network, dropout_seed=0) if network.dropout_seed else network


def arrays_of(problem: Problem) -> dict[str, Any]:
    """Those that the problem has so far."""
    return {name: array for name, array in zip(ARRAYS, _ARRAYS_OF(problem), strict=True) if array is not None}


def sequence_table(batch: Batch) -> np.ndarray:
    """The length at each rank, the caller's index at each rank, then the first row of each step."""
    return np.concatenate((batch.sorted_lengths, batch.order, batch.step_starts))


class _NetworkParts(NamedTuple):
    numbers: tuple[int, ...]
    descriptor: bytes
    weight_offsets: bytes


@lru_cache(maxsize=512)
def _parts_of(network: Network) -> _NetworkParts:
    (record,) = describe(network)
    if record["cell"] not in KNOWN_CELLS or network.gates > MOST_GATES:
        raise ValueError(f"the CUDA kernels have no step for the cell {network.cell!r}")
    numbers = record.item()[: len(NETWORK_NUMBERS)]
    return _NetworkParts(numbers, record.tobytes(), weight_offsets(network).tobytes())


def joined_tables(network: Network, batch: Batch) -> np.ndarray:
    """The descriptor, the weight offsets, then the sequences."""
    parts = _parts_of(network)
    return np.frombuffer(parts.descriptor + parts.weight_offsets + sequence_table(batch).tobytes(), np.int64)


def _streams(problem: Problem) -> int:
    """How many of the pool's xorwow states the masks draw from."""
    if problem.mask is None:
        return 0
    network = problem.network
    masks = 1 if network.rules.layers_share_mask else network.num_layers - 1
    return min(network.dropout_states, masks * problem.batch.rows * network.output_width)


class Packer:
    """Serves all problems that differ from the given one only in their arrays' contents and their seed.

    It keeps none of the arrays. `sizes` is the arguments without any address.
    """

    def __init__(self, problem: Problem) -> None:
        network, batch, itemsize = unseeded(problem.network), problem.batch, problem.working_dtype.itemsize
        self.network, self.batch, self.working = network, batch, problem.working_dtype
        parts = _parts_of(network)
        self.sizes = Arguments(
            *parts.numbers,
            storage=storage_code(problem.dtype),
            itemsize=itemsize,
            batch=batch.size,
            rows=batch.rows,
            longest=batch.longest,
            shortest=min(batch.lengths, default=0),
            omits_first_bias=int(problem.hx is None and network.rules.first_bias_needs_hx),
            streams=_streams(problem),
        )
        self._offsets_start = len(parts.descriptor)
        self._sequences_start = self._offsets_start + len(parts.weight_offsets)

        units = network.directions * network.hidden_size
        step = batch.size * units
        inner = step if network.proj_size or not network.linear_before_reset else 0
        spare = batch.rows * (units * network.gates if problem.reserve is None else network.output_width)
        self._inner_start = aligned(step * network.gates * itemsize)
        self._spare_start = self._inner_start + aligned(inner * itemsize)
        self.scratch_bytes = self._spare_start + aligned(spare * itemsize)
        self.sum_elements = network.num_layers * step * (2 * network.gates + PEEPHOLES * network.peepholes)

    def pack(self, tables: Any, generators: Any, arrays: Iterable[Any], scratch: Any, sums: Any) -> Any:
        """All are addresses, 0 where there is nothing. `arrays` has one for each of `ARRAYS`."""
        return with_addresses(
            self.sizes,
            descriptor=tables,
            weight_offsets=tables + self._offsets_start,
            sequences=tables + self._sequences_start,
            generators=generators,
            arrays=arrays,
            products=scratch,
            inner=scratch + self._inner_start,
            spare=scratch + self._spare_start,
            sequence_sums=sums,
        )

    def pack_on(self, queue: HostQueue, name: str, problem: Problem, extra_bytes: int = 0) -> Any:
        """For one pass, with tables and scratch memory that last as long as the queue's block.

        `extra_bytes` more of scratch memory follow the usual.
        """
        if name == BACKWARD_DATA:
            problem.carried = problem.empty(self.sum_elements)
        generators = 0
        if name == FORWARD and self.sizes.streams:
            pool = problem.network.dropout_seed, self.sizes.streams
            generators = queue.constant(xorwow.pool, pool, fleeting=True)
        queue.require("this pass", self.scratch_bytes + extra_bytes)
        *arrays, sums = addresses_of(*_ARRAYS_OF(problem), problem.carried)
        return self.pack(
            tables=queue.constant(joined_tables, (self.network, self.batch)),
            generators=generators,
            arrays=arrays,
            scratch=queue.reserve(self.scratch_bytes + extra_bytes),
            sums=sums,
        )
