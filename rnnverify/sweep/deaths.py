"""Why a job did not end: what its worker leaves behind, and whose fault that shows it to be."""

import os
import re
import traceback
from pathlib import Path
from typing import Any, NamedTuple

_BROKE_THE_GPU = "it left the GPU unusable"
# After these, CUDA and HIP fail every further call of the process.
_STICKY_ERROR = re.compile(
    r"illegal.(memory|address|instruction)|misaligned.address|device-side.assert|ERROR_ASSERT"
    r"|launch.(failed|failure|timeout)|hardware.stack|invalid.(address.space|pc\b)",
    re.IGNORECASE,
)
_GPU_RUNTIME = re.compile(r"(?<![a-z])(cuda|hip(?![a-z])|hipError)", re.IGNORECASE)
_GPU_DRIVER = re.compile(r"libcuda\.so|libamdhip64|nvcuda")
_SHOWN_FRAMES, _LONGEST_CAUSE = 3, 2000
_STANDARD_ERROR = 2


class Loss(NamedTuple):
    """`is_ours`: it happened outside the candidate's calls, and says nothing about the candidate."""

    cause: str
    is_ours: bool = False


class Log:
    """A worker's last words. On another machine than the controller's, they go to standard error."""

    def __init__(self, path: Path) -> None:
        is_local = path.parent.is_dir()
        self.file = os.open(path, os.O_WRONLY | os.O_CREAT) if is_local else _STANDARD_ERROR
        self._state = open(_state_of(path) if is_local else os.devnull, "wb", buffering=0)  # noqa: SIM115

    def note_call(self, has_begun: bool) -> None:
        self._state.seek(0)
        self._state.write(b"1" if has_begun else b"0")

    def note_broken_gpu(self, reason: str) -> None:
        os.write(self.file, f"{_BROKE_THE_GPU}: {reason}".encode(errors="replace"))


def _state_of(log: Path) -> Path:
    return log.with_suffix(".calling")


def broke_the_gpu(reason: str) -> bool:
    """Code on a CPU has the same words, so the error must name a GPU's runtime, or a driver be loaded."""
    message = reason.rpartition(" (at ")[0] or reason
    return bool(_STICKY_ERROR.search(message) and (_GPU_RUNTIME.search(message) or _has_gpu_driver()))


def _has_gpu_driver() -> bool:
    import psutil

    maps: list[Any] = getattr(psutil.Process(), "memory_maps", list)()
    return any(_GPU_DRIVER.search(mapped.path) for mapped in maps)


def loss_by(error: BaseException) -> Loss:
    """The verdict catches every `Exception` of the candidate's, so one that comes this far is ours."""
    frame = traceback.extract_tb(error.__traceback__)[-1]
    text = f"{type(error).__name__}: {error!s:.{_LONGEST_CAUSE}} (at {frame.filename}:{frame.lineno})"
    return Loss(text, True) if isinstance(error, Exception) else Loss(f"it raised {text}")


def cause_of_death(path: Path) -> Loss:
    """From a `Log`, which faulthandler also writes to."""
    log, state = (
        each.read_text(errors="replace") if each.exists() else "" for each in (path, _state_of(path))
    )
    if log.startswith(_BROKE_THE_GPU):
        return Loss(log)
    if hang := re.match(r"Timeout \((.*)\)!", log):
        cause = f"it hung: no answer within the timeout ({hang[1]})"
    elif signal := re.match(r"(?:Fatal Python error|Windows fatal exception): (.*)", log):
        # Also between calls: a kernel that writes out of bounds crashes whoever uses that memory next.
        cause = f"it crashed the process: {signal[1]}"
    elif state == "0":
        return Loss("the worker was killed between the candidate's calls, perhaps for want of memory", True)
    else:
        return Loss("it crashed the process: the worker exited, was killed or lost its connection")
    stack = next((stack for stack in log.split("\n\n") if "watchdog.py" in stack), "")
    frames = re.findall(r'File "(.*)", line (\d+) in (.*)', stack.partition("watchdog.py")[0])
    places = [f"{function} at {Path(file).name}:{line}" for file, line, function in frames[:_SHOWN_FRAMES]]
    return Loss(f"{cause} in {', from '.join(places)}" if places else cause)
