"""Whole verdicts on tiny ragged training cases on a GPU, beside the usual loop in torch.

Ours is the wall time of a command, start-up included, with a warm compile cache.
"""

import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import torch
from threadpoolctl import threadpool_limits

import rnnverify as rv
from benchmarks.speed.tables import Target, Timing, print_head, print_row, speed_target
from benchmarks.speed.usual_check import usual_check
from benchmarks.speed.workloads import peak
from rnnverify.support.machine import cores

AXES = {
    "cell": ["relu", "tanh", "lstm", "gru"],
    "bidirectional": [False, True],
    "num_layers": [1, 2, 3],
    "input_size": [3, 7],
    "hidden_size": [5, 13],
    "batch": [3, 6],
    "steps": [8, 15],
    "lengths": "ragged",
}
GRID = "import rnnverify as rv\nCASES = rv.product(**{axes!r}, seed=range({seeds}))\n"
TEST = """
import rnnverify as rv
from grid import CASES

@rv.parametrize(CASES)
def test_kernel(case):
    rv.assert_correct({candidate!r}, case)
"""


def torch_loop(cases: list[rv.Case], device: str) -> float:
    torch.manual_seed(0)
    torch.set_num_threads(1)  # More threads only slow such tiny cases down.
    check = partial(usual_check, device=device)
    for case in cases[::40]:
        check(case)
    started = time.perf_counter()
    for case in cases:
        check(case)
    return time.perf_counter() - started


def timed(arguments: list[str], seeds: int, candidate: str) -> float:
    """The seconds that a command takes to pass on the grid."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "grid.py").write_text(GRID.format(axes=AXES, seeds=seeds))
        Path(folder, "test_kernel.py").write_text(TEST.format(candidate=candidate))
        started = time.perf_counter()
        done = subprocess.run([sys.executable, "-m", *arguments], cwd=folder, capture_output=True, text=True)
        seconds = time.perf_counter() - started
    if done.returncode:
        sys.exit(f"{' '.join(arguments)} did not pass:\n{done.stdout[-4000:]}{done.stderr[-4000:]}")
    return seconds


def measure(candidate: str = "cuda", device: str = "cuda") -> list[Target]:
    check, workers = ["rnnverify", "check", candidate, "--grid", "grid:CASES", "-n"], min(16, cores())
    rows = [  # What, the command, its processes, how many seeds, and the target.
        ("rnnverify check, 1 worker", [*check, "1"], 1, 50, 10),
        ("pytest, 1 process", ["pytest", "-q", "test_kernel.py"], 1, 50, 5),
        (f"rnnverify check, {workers} workers", [*check, str(workers)], workers, 25 * workers, 100),
    ]
    cases = rv.product(**AXES)
    timed([*check, "1"], 1, candidate)  # Fills the compile cache.
    peer = torch_loop(cases, device) / len(cases)
    with threadpool_limits(1):  # The floor is the products of the float64 reference.
        operations = sum(6 * case.sequences.rows * case.network.weight_size for case in cases) / len(cases)
        floor = operations / peak("float64", "cpu", 1) / 1e3
    print_head("Sweeps", "command", "cases", "seconds", "cases a second")
    print_row("the torch loop, without start-up", len(cases), peer * len(cases), round(1 / peer))
    targets = []
    for name, arguments, processes, seeds, target in rows:
        count, seconds = len(cases) * seeds, timed(arguments, seeds, candidate)
        print_row(name, f"{count:,}", seconds, f"{count / seconds:,.0f}")
        timing = Timing(seconds / count, peer, floor / processes)
        targets.append(speed_target(f"tiny cases, {name}", "the torch loop", [timing], least=target))
    return targets
