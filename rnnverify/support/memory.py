"""Refusing work that cannot fit, before any of it is allocated."""

import os

from rnnverify.support import control_groups

_ALWAYS_FITS = 64 * 2**20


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

    limits = [psutil.virtual_memory().available, *control_groups.free_bytes()]
    process = psutil.Process(os.getpid())
    if hasattr(process, "rlimit"):
        used = process.memory_info()
        for resource, taken in ((psutil.RLIMIT_AS, used.vms), (psutil.RLIMIT_DATA, used.data)):
            cap = process.rlimit(resource)[0]
            if cap != psutil.RLIM_INFINITY:
                limits.append(cap - taken)
    return max(min(limits), 0)
