"""What only the GPU and its simulator have. This is the one module that imports `numba.cuda`."""

import threading
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np
from llvmlite import ir
from numba import config, from_dtype, types
from numba import cuda as cuda
from numba.extending import intrinsic, overload

from rnnverify.cuda.kernels.arguments import ARGUMENTS_RECORD
from rnnverify.cuda.kernels.primitives import INLINED, ONE, Pointer, barrier, compiles, device, reciprocal

SIMULATED = bool(config.ENABLE_CUDASIM)
_SHARED_SPACE = 3
_ADDRESS, _INDEX = ir.IntType(64), ir.IntType(32)

if not hasattr(np, "row_stack"):  # numba-cuda 0.30 still looks it up, and NumPy 2.5 has dropped it.
    np.__dict__["row_stack"] = np.vstack


def simulated_by(simulated: Callable[..., Any], compile: Callable[[Any], Any] = intrinsic) -> Any:
    return lambda function: simulated if SIMULATED else compile(function)


def simulated_thread() -> Any:
    return threading.current_thread()


@simulated_by(lambda: simulated_thread().position, device)
def position() -> tuple[int, int, int, int]:
    """The thread's index in its block, the threads of a block, the block's index, and the blocks."""
    return (
        np.int64(cuda.threadIdx.x),
        np.int64(cuda.blockDim.x),
        np.int64(cuda.blockIdx.x),
        np.int64(cuda.gridDim.x),
    )  # type: ignore[return-value]


def _local_array(builder: Any, kind: Any) -> Any:
    """Only what is allocated in a function's first block can become registers."""
    with builder.goto_entry_block():
        array = builder.alloca(kind)
        builder.store(kind(None), array)
    return array


def _element(builder: Any, array: Any, index: int) -> Any:
    return builder.gep(array, [_INDEX(0), _INDEX(index)], inbounds=True)


@simulated_by(lambda numbers: SimpleNamespace(**numbers._asdict()))
def as_record(typing: Any, numbers: Any) -> Any:
    """`Arguments` passed by value, as a record. Its fields stay in constant memory unless they are set."""
    record = from_dtype(ARGUMENTS_RECORD)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        fields = _local_array(builder, values[0].type)
        for index in range(numbers.count):
            builder.store(builder.extract_value(values[0], index), _element(builder, fields, index))
        return builder.bitcast(fields, context.get_value_type(record))

    return record(numbers), generate


@simulated_by(lambda count, like: np.full(count, np.nan, like.dtype))
def registers(typing: Any, count: Any, like: Any) -> Any:
    """A thread's own values. They stay in registers if every loop over them unrolls."""
    if not isinstance(count, types.IntegerLiteral):
        return None

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _element(builder, _local_array(builder, ir.ArrayType(values[1].type, count.literal_value)), 0)

    return types.CPointer(like)(count, like), generate


@simulated_by(lambda like: simulated_thread().block.shared.view(like.dtype))
def shared_memory(typing: Any, like: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        memory = builder.module.globals.get("shared_memory")
        if memory is None:
            memory = ir.GlobalVariable(
                builder.module, ir.ArrayType(ir.IntType(8), 0), "shared_memory", _SHARED_SPACE
            )
            memory.linkage, memory.align = "external", 16
        return builder.addrspacecast(memory, values[0].type.as_pointer())

    return types.CPointer(like)(like), generate


def read_quad(array: Pointer, index: int) -> tuple[Any, ...]:
    assert index % 4 == 0
    return tuple(array[index + offset] for offset in range(4))


def _write_quad(array: Pointer, index: int, quad: tuple[Any, ...]) -> None:
    assert index % 4 == 0
    array[index : index + 4] = quad


def _quad_pointer(builder: Any, array: Any, index: Any) -> Any:
    return builder.bitcast(builder.gep(array, [index]), ir.VectorType(array.type.pointee, 4).as_pointer())


@simulated_by(read_quad)
def load_quad(typing: Any, array: Any, index: Any) -> Any:
    """Four values from an index that is a multiple of four, in as few instructions as their width allows."""
    quad = types.UniTuple(array.dtype, 4)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector = builder.load(_quad_pointer(builder, *values), align=16)
        return context.make_tuple(
            builder, quad, [builder.extract_element(vector, _ADDRESS(k)) for k in range(4)]
        )

    return quad(array, types.int64), generate


@simulated_by(_write_quad)
def store_quad(typing: Any, array: Any, index: Any, quad: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        target = _quad_pointer(builder, values[0], values[1])
        vector = target.type.pointee(ir.Undefined)
        for k in range(4):
            vector = builder.insert_element(vector, builder.extract_value(values[2], k), _ADDRESS(k))
        builder.store(vector, target, align=16)

    return types.void(array, types.int64, types.UniTuple(array.dtype, 4)), generate


@intrinsic
def _float32_reciprocal(typing: Any, x: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = ir.FunctionType(ir.FloatType(), [ir.FloatType()])
        return builder.asm(kind, "rcp.approx.f32 $0, $1;", "=f,f", values, side_effect=False)

    return types.float32(types.float32), generate


def _gpu_reciprocal(x: Any) -> Any:
    # Within 1 ulp. Division would be within half, but it branches, so that gates could not overlap.
    return (lambda x: _float32_reciprocal(x)) if x == types.float32 else (lambda x: ONE / x)


def _gpu_barrier() -> None:
    cuda.syncthreads()


if not SIMULATED:
    overload(reciprocal, jit_options=INLINED, strict=False, target="cuda")(_gpu_reciprocal)
    compiles(barrier, "cuda")(_gpu_barrier)
