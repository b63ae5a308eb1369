"""Keeping compiled code on disk, so that no state of the disk gives wrong code or ends a run.

Numba notices a change only in the file of the cached function, not in those it calls. Processes that save
different signatures of one function at once can pair a signature with the other's code. And it loads
whatever bytes it finds. So each cached function gets a name of its own, made of its variant and a digest of
the sources; processes take turns at it; and its files have a checksum.
"""

import contextlib
import hashlib
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from types import FunctionType
from typing import Any

import filelock
import numba

_PACKAGE = Path(__file__).parent.parent
_SECONDS_TO_WAIT = 300
_CHECKSUM_BYTES = hashlib.sha256().digest_size


def _checksum(*parts: bytes) -> bytes:
    return hashlib.sha256(b"".join(parts)).digest()


@cache
def _digest(folder: Path) -> bytes:
    sources = [*sorted(folder.rglob("*.py") if folder != _PACKAGE else folder.glob("*.py"))]
    sources += [_PACKAGE / "layouts" / "descriptor.py", Path(__file__)]
    return _checksum(*(path.read_bytes() for path in sources))


def _cache_name(function: Any, variant: str) -> str:
    folder = _PACKAGE / function.__module__.split(".")[1]
    sources = _digest(folder if folder.is_dir() else _PACKAGE)
    return f"{function.__name__}_{_checksum(sources, variant.encode()).hex()[:20]}"


@contextlib.contextmanager
def _in_turn(entry: Path) -> Iterator[None]:
    """Of workers that start on a cold cache, one compiles and the others load what it has saved."""
    with contextlib.ExitStack() as stack:
        with contextlib.suppress(OSError, NotImplementedError):  # Some file systems have no locks.
            stack.enter_context(filelock.FileLock(entry.with_suffix(".lock"), timeout=_SECONDS_TO_WAIT))
        yield


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError:
        return b""


@contextlib.contextmanager
def _intact(entry: Path) -> Iterator[None]:
    """Deletes Numba's files for the entry unless they are as the block left them last time."""

    def files() -> list[Path]:
        return sorted(entry.parent.glob(f"*.{entry.name}-*.nb[ic]"))

    record = entry.with_suffix(".sha256")
    recorded = _read(record)
    if _checksum(*map(_read, files())) != recorded:
        for path in files():
            path.unlink(missing_ok=True)
    yield
    if (checksum := _checksum(*map(_read, files()))) != recorded:
        record.write_bytes(checksum)


@cache
def host_entry(function: Any, variant: str = "") -> Any:
    """A cached `@njit` entry point that releases the GIL."""
    copy = FunctionType(
        function.__code__, function.__globals__, function.__name__, None, function.__closure__
    )
    copy.__qualname__ = _cache_name(function, variant)
    options = {"nogil": True, "error_model": "numpy"}
    uncached = numba.njit(copy, **options)
    try:
        dispatcher = numba.njit(copy, cache=True, **options)
    except RuntimeError:  # No folder is writable.
        return uncached
    entry, compile_or_load = Path(dispatcher.stats.cache_path, copy.__qualname__), dispatcher.compile

    def compile_with_care(signature: Any) -> Any:
        if signature in uncached.signatures:
            return uncached.compile(signature)
        try:
            with _in_turn(entry), _intact(entry):
                return compile_or_load(signature)
        except OSError:
            only_saving_failed = signature in dispatcher.signatures
            return compile_or_load(signature) if only_saving_failed else uncached.compile(signature)

    # Numba has no hook around its cache, but a call with new types comes through this method.
    dispatcher.compile = compile_with_care
    return dispatcher


def cached_bytes(make: Callable[[], bytes], function: Any, variant: str) -> bytes:
    """What `make` compiles from this variant of `function`. It is kept where Numba would cache that."""
    try:
        folder = numba.njit(function, cache=True).stats.cache_path
    except RuntimeError:  # No folder is writable.
        return make()
    path = Path(folder, _cache_name(function, variant) + ".bin")
    with _in_turn(path):
        saved = _read(path)
        checksum, code = saved[:_CHECKSUM_BYTES], saved[_CHECKSUM_BYTES:]
        if checksum != _checksum(code):
            code = make()
            with contextlib.suppress(OSError):
                path.write_bytes(_checksum(code) + code)
    return code
