"""Refusing work that cannot fit, before any of it is allocated."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

_ALWAYS_FITS = 64 * 2**20
_GROUPS, _OWN_GROUPS = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


class TooLarge(ValueError):
    """A case or grid needs more memory than there is."""


def require(what: str, needed: int, available: int, where: str) -> None:
    if needed > available:
        raise TooLarge(
            f"{what} needs {needed / 2**30:,.2f} GiB of {where} memory; "
            f"{available / 2**30:,.2f} GiB is available"
        )


def require_host(what: str, needed: int) -> None:
    if needed > _ALWAYS_FITS:
        require(what, needed, _host_available(), "host")


def _host_available() -> int:
    import psutil

    limits = [psutil.virtual_memory().available]
    process = psutil.Process(os.getpid())
    if hasattr(process, "rlimit"):
        used = process.memory_info()
        for resource, taken in ((psutil.RLIMIT_AS, used.vms), (psutil.RLIMIT_DATA, used.data)):
            cap = process.rlimit(resource)[0]
            if cap != psutil.RLIM_INFINITY:
                limits.append(cap - taken)
    for path in _group_cap_files():
        with contextlib.suppress(OSError, ValueError):  # With no cap it is absent, or reads "max".
            limits.append(int(path.read_text()) - process.memory_info().rss)
    return max(min(limits), 0)


def _group_cap_files() -> Iterator[Path]:
    """Containers, systemd and Slurm cap a process's control group, or one above it, in version 1 or 2."""
    for line in _OWN_GROUPS.read_text().splitlines() if _OWN_GROUPS.exists() else ():
        _, controllers, group = line.split(":", 2)
        if name := {"": "memory.max", "memory": "memory.limit_in_bytes"}.get(controllers):
            own = Path(group.lstrip("/"))
            yield from (_GROUPS / controllers / folder / name for folder in (own, *own.parents))
