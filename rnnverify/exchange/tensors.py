"""Arrays as raw little-endian files and as .npz archives. Sizes are checked before anything is read."""

import io
import math
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from tokenize import TokenError
from typing import IO, NamedTuple

import numpy as np

from rnnverify.arithmetic import storage_name
from rnnverify.support import memory

_MAX_HEADER_BYTES = 2**14
_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    TokenError,
    SyntaxError,
    RuntimeError,
    ValueError,
    TypeError,
    OSError,
)


class Spec(NamedTuple):
    dtype: np.dtype
    shape: tuple[int, ...]

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize


def raw_bytes(array: np.ndarray) -> bytes:
    return array.view(f"u{array.itemsize}").astype(f"<u{array.itemsize}", copy=False).tobytes()


def npz_bytes(arrays: Mapping[str, np.ndarray]) -> bytes:
    """The format has no bfloat16, so those arrays are stored as their bits."""
    stream = io.BytesIO()
    stored = {
        name: array.view(np.uint16) if storage_name(array.dtype) == "bfloat16" else array
        for name, array in arrays.items()
    }
    np.savez(stream, **stored)  # type: ignore[arg-type]
    return stream.getvalue()


def read_raw(path: Path, spec: Spec) -> np.ndarray:
    size, itemsize = _size_of(path), spec.dtype.itemsize
    if size != spec.nbytes:
        raise ValueError(
            f"{path} must have {spec.nbytes:,} bytes ({spec.dtype}, shape {spec.shape}); got {size:,}"
        )
    memory.require_host(str(path), size)
    return (
        np.fromfile(path, f"<u{itemsize}")
        .astype(f"u{itemsize}", copy=False)
        .view(spec.dtype)
        .reshape(spec.shape)
    )


def read_npz(path: Path, specs: Mapping[str, Spec]) -> dict[str, np.ndarray]:
    """Those of the named arrays that the archive has. Their types are left for the caller to judge."""
    _size_of(path)
    arrays = {}
    try:
        with zipfile.ZipFile(path) as archive:
            members = {info.filename: info for info in archive.infolist()}
            for name, spec in specs.items():
                if info := members.get(f"{name}.npy"):
                    if info.file_size > 8 * math.prod(spec.shape) + _MAX_HEADER_BYTES:
                        raise ValueError(f"{name} must have shape {spec.shape}; got {info.file_size:,} bytes")
                    with archive.open(info) as member:
                        arrays[name] = _read_member(name, member, spec)
    except _DAMAGE as error:
        raise ValueError(f"{path} cannot be read as .npz: {error or type(error).__name__}") from None
    return arrays


def _size_of(path: Path) -> int:
    if not path.is_file():  # Opening a pipe would wait for ever.
        raise ValueError(f"{path} must be an ordinary file")
    return path.stat().st_size


def _read_member(name: str, member: IO[bytes], spec: Spec) -> np.ndarray:
    npy = np.lib.format
    header = npy.read_array_header_1_0 if npy.read_magic(member) == (1, 0) else npy.read_array_header_2_0
    shape, _, dtype = header(member)
    holds_bits = (
        storage_name(spec.dtype) == "bfloat16"
        and dtype.itemsize == 2
        and dtype.kind in "uiV"
        and not dtype.names
    )
    if not (holds_bits or (dtype.kind in "fiub" and dtype.itemsize <= 8)):
        raise ValueError(f"{name} must be {spec.dtype}; got {dtype}")
    if shape != spec.shape:
        raise ValueError(f"{name} must have shape {spec.shape}; got {shape}")
    memory.require_host(name, Spec(dtype, shape).nbytes)
    member.seek(0)
    array = npy.read_array(member, allow_pickle=False)
    array = array.astype(array.dtype.newbyteorder("="), copy=False)
    return array.view(spec.dtype) if holds_bits else array
