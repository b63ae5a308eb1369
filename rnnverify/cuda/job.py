"""A problem as kernels take it: whole numbers only, which are sizes, flags and raw addresses."""

from collections import namedtuple
from dataclasses import replace
from functools import lru_cache
from typing import Any, cast

import numpy as np

from rnnverify.arithmetic import DTYPES, storage_name
from rnnverify.engine import Problem
from rnnverify.layouts import Batch
from rnnverify.layouts.descriptor import DESCRIPTOR, describe, weight_offsets
from rnnverify.network import Network

FLOAT64, FLOAT32, FLOAT16, BFLOAT16 = range(4)
_TYPE_CODES: dict[Any, int] = {name: code for code, name in enumerate(DTYPES)}
PEEPHOLES = 3

_NETWORK = tuple(name for name in DESCRIPTOR.names or () if DESCRIPTOR[name] == np.int64)
_SIZES = ("storage", "itemsize", "batch", "rows", "longest", "shortest", "omits_first_bias", "streams")
# The rest are addresses, 0 where there is no such array.
TABLES = ("descriptor", "weight_offsets", "sequences", "generators")
INPUTS = ("x", "w", "hx", "cx", "dy", "dhy", "dcy")
OUTPUTS = {
    "forward": ("y", "hy", "cy", "reserve", "mask"),
    "backward_data": ("dx", "dhx", "dcx", "workspace"),
    "backward_weights": ("dw",),
}
ARRAYS = (*INPUTS, *(name for names in OUTPUTS.values() for name in names))
# `products` and `inner` hold one step's matrix products, and `spare` one layer's rows. `sequence_sums` holds
# each sequence's share of the bias and peephole gradients, from backward data until backward weights.
SCRATCH = ("products", "inner", "spare", "sequence_sums")
FIELDS = (*_NETWORK, *_SIZES, *TABLES, *ARRAYS, *SCRATCH)

Job: Any = cast(Any, namedtuple)("Job", FIELDS, module=__name__)
JOB_RECORD = np.dtype([(name, np.int64) for name in FIELDS], align=True)


def type_code(dtype: np.dtype) -> int:
    return _TYPE_CODES[storage_name(dtype)]


@lru_cache(maxsize=512)
def _network_numbers(network: Network) -> tuple[int, ...]:
    return describe(network)[0].item()[: len(_NETWORK)]


def numbers(problem: Problem) -> tuple[int, ...]:
    """The fields of the problem's job that are not addresses."""
    network, batch = problem.network, problem.batch
    return (
        *_network_numbers(network),
        type_code(problem.dtype),
        problem.working_dtype.itemsize,
        batch.size,
        batch.rows,
        batch.longest,
        min(batch.lengths, default=0),
        int(problem.hx is None and network.rules.first_bias_needs_hx),
        streams(problem),
    )


def streams(problem: Problem) -> int:
    """How many of the pool's xorwow states the masks draw from."""
    if problem.mask is None:
        return 0
    network = problem.network
    masks = 1 if network.rules.layers_share_mask else network.num_layers - 1
    return min(network.dropout_states, masks * problem.batch.rows * network.output_width)


def sequence_table(batch: Batch) -> np.ndarray:
    """The length at each rank, the caller's index at each rank, then the first row of each step."""
    return np.concatenate((batch.sorted_lengths, batch.order, batch.step_starts))


@lru_cache(maxsize=512)
def unseeded(network: Network) -> Network:
    """Only the generators depend on the seed, so networks that differ in it share all else."""
    return replace(network, dropout_seed=0) if network.dropout_seed else network


def network_tables(network: Network) -> tuple[np.ndarray, ...]:
    return describe(network), weight_offsets(network)


def fixed_tables(network: Network, batch: Batch) -> tuple[np.ndarray, ...]:
    """`TABLES`, but for the generators."""
    return *network_tables(network), sequence_table(batch)


def scratch_sizes(problem: Problem) -> tuple[int, int, int, int]:
    """The elements in each of `SCRATCH`."""
    network, batch = problem.network, problem.batch
    units = network.directions * network.hidden_size
    step = batch.size * units
    sums = 2 * network.gates + PEEPHOLES * network.peepholes
    return (
        step * network.gates,
        step if network.proj_size or not network.linear_before_reset else 0,
        batch.rows * (units * network.gates if problem.reserve is None else network.output_width),
        network.num_layers * step * sums if problem.workspace is not None else 0,
    )
