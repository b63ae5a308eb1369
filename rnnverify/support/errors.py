"""An exception from someone else's code, in words."""

import re
import sysconfig
import traceback
from pathlib import Path

_PACKAGE = Path(__file__).parent.parent
_STANDARD_LIBRARY = Path(sysconfig.get_path("stdlib"))
_INSTALLED = re.compile(r"[\\/](?:site|dist)-packages[\\/](\w+)")
# Kernels are written with these, so an error that they raise is about the line that called them.
_TOOLS = {
    "cupy",
    "jax",
    "jaxlib",
    "keras",
    "numba",
    "numba_cuda",
    "numpy",
    "scipy",
    "tensorflow",
    "torch",
    "triton",
}
# Libraries wrap an error in their own at each level, so the cause comes last.
_KEPT_START, _KEPT_END = 120, 400
_NATIVE_BACKTRACE = re.compile(r"\n\s*(?:Stack backtrace:|Exception raised from ).*", re.DOTALL)


def described(error: BaseException) -> str:
    """Its type and message on one line, and the place in the user's code."""
    frames = [
        frame for frame in traceback.extract_tb(error.__traceback__) if _distance(frame.filename) is not None
    ]
    frame = min(reversed(frames), key=lambda frame: _distance(frame.filename) or 0, default=None)
    place = f" (at {frame.filename}:{frame.lineno})" if frame else ""
    return f"{type(error).__name__}: {shortened(_NATIVE_BACKTRACE.sub('', str(error)))}{place}"


def shortened(message: str) -> str:
    text = " ".join(message.split())
    return text if len(text) <= _KEPT_START + _KEPT_END else f"{text[:_KEPT_START]} ... {text[-_KEPT_END:]}"


def _distance(filename: str) -> int | None:
    """0 for the user's own files, and more for what may be theirs. None for what is not."""
    path = Path(filename)
    if path.is_relative_to(_PACKAGE) or filename.startswith("<frozen"):
        return None
    if installed := _INSTALLED.search(filename):
        return None if installed[1] in _TOOLS else 2
    if path.is_relative_to(_STANDARD_LIBRARY):
        return None
    # Compilers run the code that they write from text or from a cache.
    return int(filename.startswith("<") or "torchinductor_" in filename)
