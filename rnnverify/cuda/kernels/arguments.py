"""A problem as kernels take it: whole numbers only, which are sizes, flags and raw addresses."""

from collections import namedtuple
from collections.abc import Iterable
from typing import Any, cast

import numpy as np

from rnnverify.engine import Problem
from rnnverify.engine.passes import FORWARD, PASSES
from rnnverify.layouts.descriptor import DESCRIPTOR

PEEPHOLES = 3

NETWORK_NUMBERS = tuple(name for name in DESCRIPTOR.names or () if DESCRIPTOR[name] == np.int64)
_SIZES = ("storage", "itemsize", "batch", "rows", "longest", "shortest", "omits_first_bias", "streams")
_NUMBERS = (*NETWORK_NUMBERS, *_SIZES)

# The arrays of a `Problem`, under the same names.
INPUTS = ("x", "w", "hx", "cx", "dy", "dhy", "dcy")
OUTPUTS = {
    name: tuple(array for array in (*each.outputs, *each.buffers) if hasattr(Problem, array))
    for name, each in PASSES.items()
}
OUTPUTS[FORWARD] += ("mask",)
ARRAYS = (*INPUTS, *(array for arrays in OUTPUTS.values() for array in arrays))

_TABLES = ("descriptor", "weight_offsets", "sequences", "generators")
# `products` and `inner` hold one step's matrix products, and `spare` one layer's rows. `sequence_sums` holds
# each sequence's share of the bias and peephole gradients, from backward data until backward weights.
_SCRATCH = ("products", "inner", "spare", "sequence_sums")
_ADDRESSES = (*_TABLES, *ARRAYS, *_SCRATCH)

# An address is 0 where there is no such array.
Arguments: Any = cast(Any, namedtuple)(
    "Arguments", (*_NUMBERS, *_ADDRESSES), defaults=[0] * len(_ADDRESSES), module=__name__
)
ARGUMENTS_RECORD = np.dtype([(name, np.int64) for name in Arguments._fields], align=True)


def with_addresses(
    sizes: Any, *, descriptor: Any, weight_offsets: Any, sequences: Any, generators: Any,
    arrays: Iterable[Any], products: Any, inner: Any, spare: Any, sequence_sums: Any,
) -> Any:  # fmt: skip
    """As `sizes._replace`, but quick enough for every call. `arrays` has an address for each of `ARRAYS`."""
    tables = descriptor, weight_offsets, sequences, generators
    return Arguments._make((*sizes[: len(_NUMBERS)], *tables, *arrays, products, inner, spare, sequence_sums))
