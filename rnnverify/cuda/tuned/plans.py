"""Choosing how the tuned path runs a layer's time loop, from the problem's sizes and the device's."""

from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from rnnverify.arithmetic import working_dtype
from rnnverify.cuda.runtime.devices import Properties
from rnnverify.cuda.tuned.tiles import (
    ALONE,
    CLUSTER,
    MAILBOX,
    Tiling,
    shared_elements,
    slices,
    vector_length,
    workers,
)
from rnnverify.layouts import Batch
from rnnverify.network import Network

_MOST_THREADS = 512
_MOST_REGISTERS = 255
# Registers that a thread needs beside its weights, by the working type; and those for polling.
_OTHER_REGISTERS = {np.dtype(np.float32): 60, np.dtype(np.float64): 96}
_POLLING_REGISTERS = 32
# A mailbox has a place for every sequence at every step, so a batch this ragged does without.
_MOST_PLACES_A_ROW = 16

# The cost model, in clock cycles, fitted to timings of many tilings. It only ranks plans.
_CELL, _SLICE, _SEQUENCE, _FOUR_PRODUCTS = 360, 20, 140, 4.6
_EXCHANGE = {ALONE: 0, CLUSTER: 320, MAILBOX: 580}
_EXCHANGED_BYTES_A_CYCLE = {CLUSTER: 10, MAILBOX: 24}
_LAUNCH = 5000
_SCHEDULERS, _FLOAT32_LANES = 4, 128
_CUBLAS_EFFICIENCY = 0.5


class Shape(NamedTuple):
    gates: int
    units: int
    directions: int
    batch: int
    is_sparse: bool  # Whether few sequences last as long as the longest.
    working: np.dtype
    backward: bool

    @property
    def itemsize(self) -> int:
        return self.working.itemsize


class Plan(NamedTuple):
    """A launch of a resident kernel."""

    tiling: Tiling
    teams: int  # For each direction.
    step_cycles: float


# Takes the number of steps too. None stands for the stepwise strategy.
Planner = Callable[[Shape, int, Properties], Plan | None]


def _ceiling(count: int, size: int) -> int:
    return -(-count // size)


def _teams_at_once(device: Properties, members: int) -> Iterator[tuple[int, int]]:
    """Each exchange that a team of this size can use, and how many such teams the device runs at once."""
    if members == 1:
        yield ALONE, device.multiprocessors
        return
    if device.has_mailbox:
        yield MAILBOX, device.multiprocessors // members
    if members - 2 < len(device.clusters):
        yield CLUSTER, device.clusters[members - 2]


def _tilings(shape: Shape, device: Properties) -> Iterator[tuple[Tiling, int]]:
    """Every split of the matrix, for tiles of one sequence, and the teams that run at once in a direction."""
    by_gate = shape.gates > 1 and not shape.backward
    rows, parts = shape.gates if by_gate else 4, shape.gates if shape.backward else 1
    for units in sorted(
        {4 * _ceiling(shape.units, 4 * count) for count in range(1, device.multiprocessors + 1)}
    ):
        members = _ceiling(shape.units, units)
        quads = members * parts * units // 4
        most_chunks = min(quads, _MOST_REGISTERS // (rows * shape.itemsize))
        # Of the counts that give one number of slices, the least pads least.
        for chunks in sorted(
            {_ceiling(quads, _ceiling(quads, count)) for count in range(1, most_chunks + 1)}
        ):
            for exchange, teams in _teams_at_once(device, members):
                if teams >= shape.directions:
                    tiling = Tiling(
                        backward=int(shape.backward),
                        parts=parts,
                        exchange=exchange,
                        members=members,
                        units=units,
                        by_gate=int(by_gate),
                        rows=rows,
                        chunks=chunks,
                        sequences=1,
                        threads=0,
                        polled=1,
                    )
                    yield tiling, teams // shape.directions


def _with_sequences(shape: Shape, device: Properties, tiling: Tiling, sequences: int) -> Tiling | None:
    """The tiling with this many sequences in a tile, if a block has room for it."""
    threads = device.warp * _ceiling(max(workers(tiling), sequences * tiling.units), device.warp)
    polled = 1
    if tiling.exchange == MAILBOX:
        polled = min(
            _ceiling(sequences * vector_length(tiling), 4 * threads), _POLLING_REGISTERS // shape.itemsize
        )
    tiling = tiling._replace(sequences=sequences, threads=threads, polled=polled)
    needed = (tiling.rows * tiling.chunks + polled - 1) * shape.itemsize + _OTHER_REGISTERS[shape.working]
    # Each scheduler has its own registers, and hands them out in eights.
    available = device.registers // (_ceiling(threads, 32 * _SCHEDULERS) * 32 * _SCHEDULERS) // 8 * 8
    fits = threads <= _MOST_THREADS and needed <= min(available, _MOST_REGISTERS)
    return tiling if fits and shared_elements(tiling) * shape.itemsize <= device.shared_bytes else None


def resident_plans(shape: Shape, device: Properties) -> Iterator[Plan]:
    """Every way to keep the weights in registers, with the batch spread over all the teams that fit."""
    for single, most_teams in _tilings(shape, device):
        if (single.exchange == MAILBOX and shape.is_sparse) or not _with_sequences(shape, device, single, 1):
            continue
        room = min(_ceiling(shape.batch, most_teams), _MOST_THREADS // single.units)
        while not _with_sequences(shape, device, single, room):
            room -= 1
        rounds = _ceiling(shape.batch, most_teams * room)
        tiling = _with_sequences(shape, device, single, _ceiling(shape.batch, most_teams * rounds))
        if tiling is not None:
            teams = min(_ceiling(shape.batch, tiling.sequences), most_teams)
            yield Plan(tiling, teams, rounds * _tile_cycles(shape, device, tiling))


def _slowdown(shape: Shape, device: Properties) -> int:
    return device.float64_slowdown if shape.working == np.float64 else 1


def _tile_cycles(shape: Shape, device: Properties, tiling: Tiling) -> float:
    warps = _ceiling(workers(tiling), 32 * _SCHEDULERS)
    each = _SEQUENCE + warps * _FOUR_PRODUCTS * tiling.rows * tiling.chunks * _slowdown(shape, device)
    if tiling.exchange != ALONE:
        each += vector_length(tiling) * shape.itemsize / _EXCHANGED_BYTES_A_CYCLE[tiling.exchange]
    return _CELL + _SLICE * slices(tiling) + _EXCHANGE[tiling.exchange] + tiling.sequences * each


def _stepwise_cycles(shape: Shape, device: Properties) -> float:
    # cuBLAS fills whole tiles, so a small batch is no cheaper than one of 32.
    products = shape.directions * max(shape.batch, 32) * shape.gates * shape.units**2
    rate = device.multiprocessors * _FLOAT32_LANES / _slowdown(shape, device) * _CUBLAS_EFFICIENCY
    return 3 * _LAUNCH + products / rate


@lru_cache(maxsize=512)
def _quickest_resident(shape: Shape, device: Properties) -> Plan | None:
    return min(resident_plans(shape, device), key=lambda plan: plan.step_cycles, default=None)


def quickest(shape: Shape, steps: int, device: Properties) -> Plan | None:
    plan = _quickest_resident(shape, device)
    if plan is None or 2 * _LAUNCH + steps * plan.step_cycles > steps * _stepwise_cycles(shape, device):
        return None
    return plan


def shape_of(network: Network, batch: Batch, dtype: np.dtype, backward: bool) -> Shape:
    is_sparse = batch.longest * batch.size > _MOST_PLACES_A_ROW * batch.rows
    sizes = (network.gates, network.hidden_size, network.directions, batch.size)
    return Shape(*sizes, is_sparse, working_dtype(dtype), backward)
