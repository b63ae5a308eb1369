"""Compiling a kernel for a GPU, through Numba's disk cache."""

from typing import Any

from numba import types

from rnnverify.cuda.kernels.entries import Kernel
from rnnverify.cuda.kernels.gpu_primitives import cuda
from rnnverify.support.compiling import cached


def signature(kernel: Kernel) -> tuple[Any, ...]:
    return tuple(
        types.int64 if kind is int else types.NamedUniTuple(types.int64, len(kind._fields), kind)
        for kind in kernel.arguments
    )


def compile_kernel(kernel: Kernel, device_index: int) -> tuple[bytes, str]:
    """The machine code, and the name of its entry point."""
    with cuda.gpus[device_index]:
        dispatcher = cached(
            cuda.jit, kernel.function, kernel.variant, launch_bounds=(kernel.most_threads, 1), lto=False
        )
        compiled = dispatcher.compile(signature(kernel))
        return bytes(compiled.library.get_cubin().code), compiled.entry_name
