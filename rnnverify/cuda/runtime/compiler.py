"""Compiling a kernel for a GPU: Numba makes its PTX, and nvJitLink the machine code."""

from typing import Any

import numba
import numba_cuda
from cuda import bindings
from cuda.bindings import nvjitlink
from cuda.core import Linker, LinkerOptions, ObjectCode
from numba import types

from rnnverify.cuda.kernels.entries import Kernel
from rnnverify.cuda.kernels.gpu_primitives import cuda
from rnnverify.cuda.runtime.devices import Unavailable
from rnnverify.support.compiling import cached_bytes

Capability = tuple[int, int]


def _signature(kernel: Kernel) -> tuple[Any, ...]:
    return tuple(
        types.int64 if kind is int else types.NamedUniTuple(types.int64, len(kind._fields), kind)
        for kind in kernel.arguments
    )


def to_ptx(kernel: Kernel, capability: Capability) -> str:
    bounds = (kernel.most_threads, 1)
    return cuda.compile_ptx(kernel.function, _signature(kernel), cc=capability, launch_bounds=bounds)[0]


def to_machine_code(ptx: str, capability: Capability) -> bytes:
    options = LinkerOptions(arch="sm_{}{}".format(*capability))
    try:
        return bytes(Linker(ObjectCode.from_ptx(ptx.encode()), options=options).link("cubin").code)
    except nvjitlink.nvJitLinkError as error:
        if "Unsupported .version" not in str(error):
            raise
        # torch pins nvJitLink, so it is NVVM that must give way.
        major, minor = nvjitlink.version()
        nvvm = "nvidia-cuda-nvcc-cu12" if major == 12 else "nvidia-nvvm"
        raise Unavailable(
            f"rnnverify.cuda cannot compile its kernels, as nvJitLink {major}.{minor} is older than NVVM: "
            f'pip install "{nvvm}=={major}.{minor}.*"'
        ) from error


def compile_kernel(kernel: Kernel, device_index: int, capability: Capability) -> tuple[str, bytes]:
    """The name of its entry point, and its machine code. Both are cached on disk."""

    def compile_anew() -> bytes:
        with cuda.gpus[device_index]:  # Numba compiles the functions that a kernel calls for the current GPU.
            ptx = to_ptx(kernel, capability)
        entry = ptx.partition(".entry ")[2].partition("(")[0]
        return entry.encode() + b"\n" + to_machine_code(ptx, capability)

    tools = (capability, numba.__version__, numba_cuda.__version__, bindings.__version__)
    entry, _, code = cached_bytes(compile_anew, kernel.function, f"{kernel.variant} {tools}").partition(b"\n")
    return entry.decode(), code
