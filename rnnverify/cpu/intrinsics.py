"""What the emulators need that Numba's Python lacks."""

from typing import Any

import numba
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

# Arrays in compiled functions: mypy cannot follow Numba's typing of them.
Array = Any
Record = Any

_OPTIONS = {"error_model": "numpy", "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
# Fused multiply-add is the only liberty taken: NaN, infinity and the order of operations stay.
routine = numba.njit(fastmath={"contract"}, **_OPTIONS)
inlined = numba.njit(fastmath={"contract"}, forceinline=True, **_OPTIONS)
# For functions that return records, which a compiled call cannot do, and for those with one caller that call
# much: Numba optimises all of a callee again at each level above it.
expanded = numba.njit(inline="always")


@intrinsic
def borrowed(typer: Any, arrays: Any) -> Any:
    """A tuple of arrays without their owners, so that slicing them costs no atomic reference counts.

    The caller of the compiled function must keep the arrays alive.
    """

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        views = []
        for kind, value in zip(arrays, cgutils.unpack_tuple(builder, values[0]), strict=True):
            view = context.make_array(kind)(context, builder, value)
            view.meminfo = cgutils.get_null_value(view.meminfo.type)
            views.append(view._getvalue())
        return context.make_tuple(builder, arrays, views)

    return arrays(arrays), generate


@intrinsic
def to_bits(typer: Any, value: Any) -> Any:
    return types.int64(types.float64), lambda _, builder, __, args: builder.bitcast(args[0], ir.IntType(64))


@intrinsic
def from_bits(typer: Any, bits: Any) -> Any:
    return types.float64(types.int64), lambda _, builder, __, args: builder.bitcast(args[0], ir.DoubleType())
