"""What dropout costs when every call has a new seed."""

import itertools
from dataclasses import replace
from typing import Any

from benchmarks.speed.tables import Target
from benchmarks.speed.workloads import SIX, Workload, milliseconds


def new_seed_target(dtype: str, device: str) -> Target:
    plain, dropping = (
        Workload("lstm", replace(SIX[0], dropout=rate), dtype, True, device) for rate in (0, 0.25)
    )
    seeds, run = itertools.count(1), dropping.ours()

    def with_new_seed() -> dict[str, Any]:
        dropping.network = replace(dropping.network, dropout_seed=next(seeds))
        return run()

    dropping.verify(with_new_seed())
    ratio = milliseconds(with_new_seed, device, 25) / milliseconds(plain.ours(), device, 25)
    what = f"{device.upper()} dropout with a new seed, smallest shape"
    return Target(what, "no dropout", "at most 2× the time", f"{ratio:.2f}×", "1×", ratio <= 2)
