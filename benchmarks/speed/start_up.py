"""The time from starting Python to a first result."""

import os
import subprocess
import sys
import tempfile
import time

from benchmarks.speed.tables import Target

_FIRST_RESULT = """
import numpy as np, rnnverify as rv
net = rv.Network("lstm", input_size=2, hidden_size=3)
run = rv.cpu.forward(net, np.ones((4, 2, 2)), np.ones(net.weight_size))
assert rv.cpu.backward_weights(rv.cpu.backward_data(run, run.y)).any()
"""
_LIBRARIES = "import numba, scipy.linalg.cython_blas; numba.njit(lambda: 0)()"


def _seconds(code: str, cache: str, runs: int) -> float:
    times = []
    for _ in range(runs):
        start = time.perf_counter()
        subprocess.run([sys.executable, "-c", code], check=True, env=os.environ | {"NUMBA_CACHE_DIR": cache})
        times.append(time.perf_counter() - start)
    return min(times)


def measure() -> list[Target]:
    rows = (  # What, its code, the code of its floor, how many runs, and the target.
        ("import rnnverify", "import rnnverify", "pass", 3, 0.3),
        ("first CPU training pass, cold compile cache", _FIRST_RESULT, _LIBRARIES, 1, 20),
        ("first CPU training pass, warm compile cache", _FIRST_RESULT, _LIBRARIES, 3, 1.5),
    )
    targets = []
    with tempfile.TemporaryDirectory() as cache:
        for what, code, least, runs, limit in rows:
            seconds, floor = _seconds(code, cache, runs), _seconds(least, cache, 3)
            targets.append(
                Target(what, "", f"{limit} s", f"{seconds:.2f} s", f"{floor:.2f} s", seconds <= limit)
            )
    return targets
