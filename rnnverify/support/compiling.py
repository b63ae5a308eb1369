"""Compiling with Numba's disk cache, without its two ways of loading the wrong code.

Numba notices a change only in the file of the cached function, not in those it calls. And processes that
save different signatures of one function at once can pair a signature with the other's code. So each cached
function gets a name of its own, made of its variant and a digest of the sources, and has one signature.
"""

import contextlib
import hashlib
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from types import FunctionType
from typing import Any

import filelock
import numba
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import CPUDispatcher

_PACKAGE = Path(__file__).parent.parent
_SECONDS_TO_WAIT = 300


@cache
def _digest(folder: Path) -> str:
    sources = [*sorted(folder.rglob("*.py") if folder != _PACKAGE else folder.glob("*.py"))]
    sources += [_PACKAGE / "layouts" / "descriptor.py", Path(__file__)]
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:12]


def _subpackage(function: Any) -> Path:
    folder = _PACKAGE / function.__module__.split(".")[1]
    return folder if folder.is_dir() else _PACKAGE


def cached(jit: Callable[..., Any], function: Any, variant: str = "", **options: Any) -> Any:
    """`jit(function)`, cached on disk. Call the result with one signature only."""
    copy = FunctionType(
        function.__code__, function.__globals__, function.__name__, None, function.__closure__
    )
    copy.__qualname__ = f"{function.__name__}_{variant}_{_digest(_subpackage(function))}"
    try:
        dispatcher = jit(cache=True, **options)(copy)
    except RuntimeError:  # No folder is writable.
        return jit(**options)(copy)
    if isinstance(dispatcher, CPUDispatcher):
        lock = Path(dispatcher.stats.cache_path, f"{copy.__qualname__}.lock")
        dispatcher.compile = partial(_compile_in_turn, dispatcher.compile, lock)
    return dispatcher


@cache
def host_entry(function: Any, variant: str = "") -> Any:
    """A cached `@njit` entry point that releases the GIL."""
    return cached(numba.njit, function, variant, nogil=True, error_model="numpy")


def _compile_in_turn(compile_or_load: Callable[[Any], Any], lock: Path, signature: Any) -> Any:
    """Of workers that start on a cold cache, one compiles and the others load what it has saved."""
    with global_compiler_lock, contextlib.ExitStack() as stack:
        with contextlib.suppress(OSError, NotImplementedError):  # The lock only saves time.
            stack.enter_context(filelock.FileLock(lock, timeout=_SECONDS_TO_WAIT))
        return compile_or_load(signature)
