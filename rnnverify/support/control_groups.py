"""The caps that containers, systemd and Slurm set on this process's control group, or on one above it."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

_GROUPS, _OWN_GROUPS = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")
# For versions 2 and 1: the files of the cap and of the use, and the prefix of the totals in memory.stat.
_MEMORY_FILES = (
    ("memory.max", "memory.current", ""),
    ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
)
# For versions 2 and 1: the files that hold the quota and its period.
_CPU_FILES = (("cpu.max",), ("cpu.cfs_quota_us", "cpu.cfs_period_us"))
# Where there is no cap, its file is absent or reads "max".
_NO_CAP = (OSError, ValueError)


def free_bytes() -> Iterator[int]:
    """For each cap on memory, what all the processes under it have left."""
    for folder in _folders("memory"):
        for cap, use, prefix in _MEMORY_FILES:
            with contextlib.suppress(*_NO_CAP):
                free = int((folder / cap).read_text()) - int((folder / use).read_text())
                yield free + _cached_file_bytes(folder, prefix)


def _cached_file_bytes(folder: Path, prefix: str) -> int:
    """These count as used, but the kernel gives them back when memory runs short."""
    path = folder / "memory.stat"
    totals = dict(line.split() for line in path.read_text().splitlines()) if path.exists() else {}
    return sum(int(totals.get(f"{prefix}{name}", 0)) for name in ("active_file", "inactive_file"))


def cores() -> Iterator[float]:
    """For each cap on processor time, how many cores it is worth."""
    for folder in _folders("cpu"):
        for names in _CPU_FILES:
            with contextlib.suppress(*_NO_CAP):
                quota, period = (int(word) for name in names for word in (folder / name).read_text().split())
                if quota > 0:  # Version 1 writes -1 for no cap.
                    yield quota / period


def _folders(controller: str) -> Iterator[Path]:
    for line in _OWN_GROUPS.read_text().splitlines() if _OWN_GROUPS.exists() else ():
        _, controllers, group = line.split(":", 2)
        # Version 2 has one tree, and names no controller.
        if not controllers or controller in controllers.split(","):
            own = Path(group.lstrip("/"))
            yield from (_GROUPS / controllers / folder for folder in (own, *own.parents))
