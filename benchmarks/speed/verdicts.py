"""A whole verdict on torch's kernels, beside the usual check of the same cases."""

import time
from collections.abc import Callable
from statistics import median
from typing import Any

import torch

import rnnverify as rv
from benchmarks.speed.sweeps import AXES
from benchmarks.speed.tables import Target, Timing, print_head, print_row, speed_target
from benchmarks.speed.usual_check import usual_check
from benchmarks.speed.workloads import peak

LARGE = ("lstm-i256-h256-b64-t150", "gru-i128-h512-l2-b32-t50", "tanh-i300-h700-bi-b48-t40")
# torch's CPU kernels in the half types are so slow that they would be all that is timed.
LARGE_ON_GPU = (*LARGE, "gru-i512-h512-f16-b64-t100", "lstm-i1024-h1024-l2-bf16-b32-t100")


def _seconds(check: Callable[[rv.Case], Any], cases: list[rv.Case]) -> float:
    rounds = []
    for _ in range(4):
        started = time.perf_counter()
        for case in cases:
            check(case)
        rounds.append((time.perf_counter() - started) / len(cases))
    return median(rounds[1:])


def measure(device: str) -> list[Target]:
    candidate = "torch-cuda" if device == "cuda" else "torch"
    torch.manual_seed(0)
    rate = peak("float64", "cpu", torch.get_num_threads()) * 1e3

    def timing(name: str, cases: list[rv.Case], is_large: bool = False) -> Timing:
        ours = _seconds(lambda case: rv.assert_correct(candidate, case), cases)
        usual = _seconds(lambda case: usual_check(case, device, is_large), cases)
        print_row(name, 1e3 * usual, 1e3 * ours, usual / ours)
        return Timing(
            ours, usual, sum(6 * c.sequences.rows * c.network.weight_size for c in cases) / len(cases) / rate
        )

    print_head(f"A verdict on {candidate}", "case", "the usual check, ms", "ours, ms", "speed")
    large = [
        timing(text, [rv.Case.parse(text)], is_large=True)
        for text in (LARGE_ON_GPU if device == "cuda" else LARGE)
    ]
    tiny = timing("tiny cases", rv.product(**AXES)[::3])
    return [
        speed_target(
            f"a large case, {candidate}", "the usual check", large, least=2 if device == "cuda" else 0.7
        ),
        speed_target(f"tiny cases, {candidate}", "the usual check", [tiny], least=2),
    ]
