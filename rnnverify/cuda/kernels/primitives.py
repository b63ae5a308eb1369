"""What differs between the GPU, the host and the simulator.

Each function's own body is what the simulator runs. The GPU's versions are in `gpu_primitives`.
"""

import ctypes
import math
import threading
from collections.abc import Callable
from functools import lru_cache
from types import SimpleNamespace
from typing import Any, TypeVar

import numpy as np
from llvmlite import ir
from numba import from_dtype, types
from numba.extending import intrinsic, overload, register_jitable

from rnnverify.cuda.kernels.arguments import ARGUMENTS_RECORD
from rnnverify.layouts.descriptor import DESCRIPTOR

Function = TypeVar("Function", bound=Callable[..., Any])
Real = Any  # A float32 or a float64.
Pointer = Any
Record = Any

# float32 constants leave both working types as they are; a bare 1.0 would turn float32 into float64.
ZERO, ONE = np.float32(0), np.float32(1)
INLINED = {"forceinline": True, "no_cfunc_wrapper": True}
_ARGUMENTS_BYTES = ARGUMENTS_RECORD.itemsize
_GLOBAL_SPACE = 1


def device(function: Function) -> Function:
    """A function that compiled code may call on either target, and that stays plain Python."""
    return register_jitable(**INLINED)(function)


def compiles(function: Callable[..., Any], target: str = "generic") -> Callable[[Function], Function]:
    """Makes the decorated function the compiled form of `function`."""

    def register(body: Function) -> Function:
        overload(function, jit_options=INLINED, strict=False, target=target)(lambda *arguments: body)
        return body

    return register


def _to_pointer(builder: Any, address: Any, pointer_type: Any) -> Any:
    if builder.module.triple.startswith("nvptx"):
        # Told that the memory is global, the compiler may move accesses past those to shared memory.
        pointer = builder.inttoptr(address, ir.PointerType(pointer_type.pointee, _GLOBAL_SPACE))
        return builder.addrspacecast(pointer, pointer_type)
    return builder.inttoptr(address, pointer_type)


def _address_as(result: Any, *arguments: Any) -> tuple[Any, Any]:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _to_pointer(builder, values[0], context.get_value_type(result))

    return result(types.int64, *arguments), generate


@intrinsic
def _pointer(typing: Any, address: Any, like: Any) -> Any:
    return _address_as(types.CPointer(like), like)


@intrinsic
def _arguments_record(typing: Any, address: Any) -> Any:
    return _address_as(from_dtype(ARGUMENTS_RECORD))


@intrinsic
def _descriptor_record(typing: Any, address: Any) -> Any:
    return _address_as(from_dtype(DESCRIPTOR))


@intrinsic
def _reinterpret(typing: Any, value: Any, like: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.bitcast(values[0], context.get_value_type(like))

    return like(value, like), generate


@lru_cache(maxsize=256)
def host_view(address: int, dtype: np.dtype) -> np.ndarray:
    """The host's memory from `address` on, without end. At address 0 there is none."""
    if not address:
        return np.empty(0, dtype)
    memory = (ctypes.c_char * (dtype.itemsize << 32)).from_address(int(address))
    return np.frombuffer(memoryview(memory), dtype)


def pointer(address: int, like: Any) -> Pointer:
    """The values at an address, of the type of the scalar `like`."""
    return host_view(address, like.dtype)


@compiles(pointer)
def _compiled_pointer(address: int, like: Any) -> Pointer:
    return _pointer(address, like)


def _fields(record: Record) -> Record:
    return SimpleNamespace(**dict(zip(record.dtype.names, record.item(), strict=True)))


def arguments_at(table: int, index: int) -> Record:
    return _fields(host_view(table, ARGUMENTS_RECORD)[index])


@compiles(arguments_at)
def _compiled_arguments_at(table: int, index: int) -> Record:
    return _arguments_record(table + index * _ARGUMENTS_BYTES)


def descriptor_at(address: int) -> Record:
    return _fields(host_view(address, DESCRIPTOR)[0])


@compiles(descriptor_at)
def _compiled_descriptor_at(address: int) -> Record:
    return _descriptor_record(address)


def reinterpret(value: Any, like: Any) -> Any:
    """The bits of `value`, read in the equally wide type of `like`."""
    return value.view(like.dtype)


@compiles(reinterpret)
def _compiled_reinterpret(value: Any, like: Any) -> Any:
    return _reinterpret(value, like)


@intrinsic
def _convert(typing: Any, value: Any, like: Any) -> Any:
    return like(like, like), lambda context, builder, signature, values: values[0]


def convert(value: Any, like: Any) -> Any:
    """`value` in the type of `like`."""
    return type(like)(value)


@compiles(convert)
def _compiled_convert(value: Any, like: Any) -> Any:
    return _convert(value, like)


def barrier() -> None:
    """Waits for the other threads of the block."""
    threading.current_thread().block.barrier.wait()  # type: ignore[attr-defined]


@compiles(barrier, "cpu")
def _barrier_of_one_thread() -> None:
    pass


def reciprocal(x: Real) -> Real:
    return ONE / x


compiles(reciprocal, "cpu")(reciprocal)


def _elementary(simulated: Callable[..., Any], compiled: Callable[..., Any]) -> Callable[[Real], Real]:
    """NumPy's function keeps float32 and overflows to infinity, as `math`'s does only when compiled."""

    def function(x: Real) -> Real:
        return simulated(x)

    def body(x: Real) -> Real:
        return compiled(x)

    body.__qualname__ = f"elementary_{compiled.__name__}"
    compiles(function)(body)
    return function


exp = _elementary(np.exp, math.exp)
expm1 = _elementary(np.expm1, math.expm1)
log1p = _elementary(np.log1p, math.log1p)
tanh = _elementary(np.tanh, math.tanh)


@device
def split(index: Any, count: int) -> tuple[int, int]:
    """divmod for numbers that are not negative, without the sign handling that is slow on a GPU."""
    quotient = np.int64(np.uint64(index) // np.uint64(count))
    return quotient, index - quotient * count  # type: ignore[return-value]


@device
def small(number: int) -> int:
    """Tells the compiler that a number fits in 32 bits, which halves the instructions spent on it."""
    return np.int64(np.int32(number))  # type: ignore[return-value]
