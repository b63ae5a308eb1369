"""Reading text files, and writing files whole or not at all."""

import io
import os
import secrets
from pathlib import Path

from rnnverify.support import memory

_PARSED_BYTES_PER_BYTE = 10


def read_text(path: str | os.PathLike[str], max_bytes: int) -> str:
    """UTF-8, with or without a byte-order mark, and any line ends."""
    data = bytearray()
    with open(path, "rb") as file:
        # In pieces, because a read allocates all that it asks for, and a pipe does not tell its size.
        size = os.fstat(file.fileno()).st_size
        while (size := max(size, len(data))) <= max_bytes:
            memory.require_host(f"reading {path}", _PARSED_BYTES_PER_BYTE * size)
            if not (piece := file.read(max(size, 2**16))):
                break
            data += piece
    if size > max_bytes:
        raise ValueError(f"{path} is over the limit of {max_bytes // 2**20:,} MiB: it has {size:,} bytes")
    try:
        return io.TextIOWrapper(io.BytesIO(data), encoding="utf-8-sig").read()
    except UnicodeDecodeError as error:
        raise ValueError(f"{path} is not UTF-8 text; save it as UTF-8 ({error})") from None


def write_whole(path: str | os.PathLike[str], data: bytes) -> None:
    """Readers see the old file or the new one, whenever this process dies. Missing folders are made."""
    if _is_stream(path):
        Path(path).write_bytes(data)
        return
    target = Path(path).resolve()
    draft = _draft_beside(target)
    try:
        with draft.open("xb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            draft.chmod(target.stat().st_mode)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def require_writable(path: str | os.PathLike[str]) -> None:
    """Refuse, before any work is done, a path that `write_whole` would fail on."""
    if _is_stream(path):
        return
    try:
        target = Path(path).resolve()
        if target.is_dir():
            raise ValueError(f"{path} cannot be written: it is a folder")
        draft = _draft_beside(target)
        draft.touch(exist_ok=False)
        draft.unlink()
    except OSError as error:
        raise ValueError(f"{path} cannot be written: {error.strerror}") from error


def _is_stream(path: str | os.PathLike[str]) -> bool:
    """Such as /dev/null or a pipe, which must not be replaced by a file."""
    return Path(path).is_char_device() or Path(path).is_fifo()


def _draft_beside(target: Path) -> Path:
    target.parent.mkdir(parents=True, exist_ok=True)
    return target.with_name(f".{secrets.token_hex(8)}.part")
