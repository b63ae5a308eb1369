"""The instructions with which blocks send each other values: through global memory, or within a cluster.

A block of a cluster has two *signals* at the start of its shared memory. Each counts arriving bytes, and
flips its phase when as many have come as were announced.
"""

import time
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from rnnverify.cuda.kernels.gpu_primitives import read_quad, simulated_by, simulated_thread
from rnnverify.cuda.kernels.primitives import Pointer

_ADDRESS = ir.IntType(64)


def _assembly(builder: Any, result: Any, text: str, constraints: str, *operands: Any) -> Any:
    kind = ir.FunctionType(result, [operand.type for operand in operands])
    return builder.asm(kind, text, constraints, operands, side_effect=True)


def _global_address(builder: Any, array: Any, index: Any) -> Any:
    return builder.ptrtoint(builder.gep(array, [index]), _ADDRESS)


def _simulated_poll(array: Pointer, index: int) -> Any:
    time.sleep(0.002)  # Threads that spin would keep the GIL from those that they wait for.
    return read_quad(array, index)


@simulated_by(_simulated_poll)
def poll_quad(typing: Any, array: Any, index: Any) -> Any:
    """As `load_quad`, for global memory that another block may be writing."""
    quad = types.UniTuple(array.dtype, 4)
    width = array.dtype.bitwidth
    count, register = (4, "=f") if width == 32 else (2, "=d")
    targets = ",".join(f"${k}" for k in range(count))
    text = f"ld.relaxed.gpu.global.v{count}.f{width} {{{targets}}}, [${count}];"

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        result, loaded = ir.LiteralStructType([values[0].type.pointee] * count), []
        for start in range(0, 4, count):
            address = _global_address(builder, values[0], builder.add(values[1], _ADDRESS(start)))
            part = _assembly(builder, result, text, ",".join([register] * count + ["l"]), address)
            loaded += [builder.extract_value(part, k) for k in range(count)]
        return context.make_tuple(builder, quad, loaded)

    return quad(array, types.int64), generate


@simulated_by(np.ndarray.__setitem__)
def post(typing: Any, array: Any, index: Any, value: Any) -> Any:
    """Stores to global memory that another block may be polling."""
    width = array.dtype.bitwidth

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        text, constraints = f"st.relaxed.gpu.global.f{width} [$0], $1;", "l,f" if width == 32 else "l,d"
        _assembly(builder, ir.VoidType(), text, constraints, _global_address(builder, *values[:2]), values[2])

    return types.void(array, types.int64, array.dtype), generate


@simulated_by(lambda array, index: None)
def prefetch(typing: Any, array: Any, index: Any) -> Any:
    """Starts to bring global memory into the second-level cache."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        _assembly(builder, ir.VoidType(), "prefetch.global.L2 [$0];", "l", _global_address(builder, *values))

    return types.void(array, types.int64), generate


@simulated_by(lambda value: value.view(f"i{value.itemsize}") == -1)
def is_poison(typing: Any, value: Any) -> Any:
    """Whether every bit is set."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        bits = ir.IntType(value.bitwidth)
        return builder.icmp_signed("==", builder.bitcast(values[0], bits), bits(-1))

    return types.boolean(value), generate


def _shared_address(builder: Any, shared: Any, offset: Any) -> Any:
    """As an instruction on shared memory takes it. `offset` is in bytes."""
    pointer = builder.addrspacecast(shared, ir.PointerType(shared.type.pointee, 3))
    return builder.trunc(builder.add(builder.ptrtoint(pointer, _ADDRESS), offset), ir.IntType(32))


def _ordered(builder: Any, text: str, constraints: str = "", *operands: Any) -> None:
    """An instruction that no access to memory may pass."""
    _assembly(builder, ir.VoidType(), text, ",".join([*constraints, "~{memory}"]), *operands)


def _signal_instruction(text: str) -> tuple[Any, Any]:
    """Takes shared memory, a signal's number and a number."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        signal = _shared_address(builder, values[0], builder.mul(values[1], _ADDRESS(8)))
        _ordered(builder, text, "rr", signal, values[2])

    return (types.int64, types.int32), generate


@simulated_by(lambda shared, signal, announcers: None)
def start_signal(typing: Any, shared: Any, signal: Any, announcers: Any) -> Any:
    arguments, generate = _signal_instruction("mbarrier.init.shared::cta.b64 [$0], $1;")
    return types.void(shared, *arguments), generate


@simulated_by(lambda shared, signal, nbytes: simulated_thread().block.signals[signal].count(nbytes, 1))
def announce(typing: Any, shared: Any, signal: Any, nbytes: Any) -> Any:
    arguments, generate = _signal_instruction("mbarrier.arrive.expect_tx.shared::cta.b64 _, [$0], $1;")
    return types.void(shared, *arguments), generate


@simulated_by(lambda shared, signal, phase: simulated_thread().block.signals[signal].wait(phase))
def await_signal(typing: Any, shared: Any, signal: Any, phase: Any) -> Any:
    """The bytes come from other blocks, so the wait needs the cluster's scope; its default is the block's."""
    arguments, generate = _signal_instruction(
        "{ .reg .pred done; again: "
        "mbarrier.try_wait.parity.acquire.cluster.shared::cta.b64 done, [$0], $1; "
        "@!done bra again; }"
    )
    return types.void(shared, *arguments), generate


@simulated_by(lambda: simulated_thread().block.cluster_barrier.wait())
def cluster_barrier(typing: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        _ordered(builder, "barrier.cluster.arrive; barrier.cluster.wait;")

    return types.void(), generate


def _simulated_push(shared: Pointer, index: int, member: int, signal: int, quad: tuple[Any, ...]) -> None:
    block = simulated_thread().block.cluster[member]
    block.shared.view(shared.dtype)[index : index + 4] = quad
    block.signals[signal].count(-4 * shared.itemsize, 0)


@simulated_by(_simulated_push)
def push_quad(typing: Any, shared: Any, index: Any, member: Any, signal: Any, quad: Any) -> Any:
    """Stores to the shared memory of a block in the cluster, and counts the bytes on that block's signal."""
    width = shared.dtype.bitwidth
    count, register = (4, "f") if width == 32 else (2, "d")
    sources = ",".join(f"${3 + k}" for k in range(count))
    text = (
        "{ .reg .u32 target, signal; mapa.shared::cluster.u32 target, $0, $2; "
        "mapa.shared::cluster.u32 signal, $1, $2; "
        f"st.async.shared::cluster.mbarrier::complete_tx::bytes.v{count}.f{width} "
        f"[target], {{{sources}}}, [signal]; }}"
    )

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        counter = _shared_address(builder, values[0], builder.mul(values[3], _ADDRESS(8)))
        for start in range(0, 4, count):
            offset = builder.mul(builder.add(values[1], _ADDRESS(start)), _ADDRESS(width // 8))
            parts = [builder.extract_value(values[4], start + k) for k in range(count)]
            operands = (_shared_address(builder, values[0], offset), counter, values[2], *parts)
            _assembly(builder, ir.VoidType(), text, ",".join("rrr" + register * count), *operands)

    return types.void(
        shared, types.int64, types.int32, types.int64, types.UniTuple(shared.dtype, 4)
    ), generate
