"""`rv.cuda` beside cuDNN through torch, with TF32 off."""

import itertools
import multiprocessing
import os
import warnings
from functools import cache
from typing import Any, NamedTuple

import torch

import rnnverify as rv
from benchmarks.speed.dropout import new_seed_target
from benchmarks.speed.tables import Target, Timing, print_head, print_row, speed_target
from benchmarks.speed.workloads import CELLS, OTHERS, SIX, Pass, Shape, Workload, milliseconds, peak, square


class Group(NamedTuple):
    """The targets are for the mean and the least speed: by graph replay, then by plain calls."""

    shapes: tuple[Shape, ...]
    dtype: str
    training: bool
    replay: tuple[float, float]
    calls: tuple[float, float] | None = None


GROUPS = {
    "float32": Group(SIX, "float32", True, (2, 0.8), (2, 0)),
    "float64": Group(SIX, "float64", True, (2, 0)),
    "inference": Group(SIX, "float32", False, (2, 0), (2, 0.5)),
    "float16": Group(SIX, "float16", True, (1, 0)),
    "bfloat16": Group(SIX, "bfloat16", True, (1, 0)),
    "other-shapes": Group(OTHERS, "float32", True, (0, 0.5), (0, 0.5)),
    "other-inference": Group(OTHERS, "float32", False, (0, 0.5), (0, 0.5)),
}
Row = tuple[str, Shape, str, bool]


def rows_of(group: str) -> list[Row]:
    shapes, dtype, training = GROUPS[group][:3]
    return [(cell, shape, dtype, training) for shape, cell in itertools.product(shapes, CELLS)]


def _compile(row: Row) -> None:
    Workload(*row, "cuda").ours()()


def prepare(groups: list[str]) -> None:
    """Compiles the kernels, in several processes at once."""
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False
    warnings.filterwarnings("ignore", "RNN module weights are not part of single contiguous chunk")
    with multiprocessing.get_context("spawn").Pool(min(os.cpu_count() or 1, 14)) as pool:
        pool.map(_compile, [row for group in groups for row in rows_of(group)], 1)
    peaks = [peak(dtype, "cuda", torch.get_num_threads()) / 1e9 for dtype in ("float32", "float64")]
    print(f"{rv.cuda.device_name()}, torch {torch.__version__}, cuDNN {torch.backends.cudnn.version()}.")
    print("cuBLAS reaches {:.0f} TFLOP/s in float32 and {:.0f} in float64.".format(*peaks))
    print(f"An empty step takes {1e3 * _step_latency():.2f} µs.")


def replayed(work: Pass) -> tuple[float, dict[str, Any]]:
    """The time of a graph's replay, and what the replay computed."""
    work()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        results = work()
    return milliseconds(graph.replay, "cuda"), results


@cache
def _step_latency() -> float:
    """Milliseconds for a step with next to nothing to compute: two barriers and a tanh."""
    return replayed(Workload("tanh", square(4, 1, 5000), "float32", False, "cuda").ours())[0] / 5000


def _time(work: Workload) -> tuple[Timing, Timing]:
    """By graph replay, and by plain calls."""
    ours, peer = work.ours(), work.peer()
    replay, results = replayed(ours)
    work.verify(results, ours())
    steps = work.batch.longest * work.shape.layers * (2 if work.training else 1)
    floor = max(work.product_time(), steps * _step_latency())
    calls = Timing(milliseconds(ours, "cuda"), milliseconds(peer, "cuda"), floor)
    return Timing(replay, replayed(peer)[0], floor), calls


def measure(group: str) -> list[Target]:
    columns = ("replay", "cuDNN", "speed", "calls", "torch", "speed", "floor", "path")
    print_head(f"{group} on the GPU, in ms", "cell and shape", *columns)
    replays, calls = [], []
    for row in rows_of(group):
        work = Workload(*row, "cuda")
        replay, call = _time(work)
        replays.append(replay)
        calls.append(call)
        figures = (*replay[:2], replay.speed, *call[:2], call.speed, replay.floor)
        print_row(f"{row[0]} {row[1]}", *figures, work.path.removeprefix("tuned (").removesuffix(")"))
    shapes, dtype, training, for_replay, for_calls = GROUPS[group]
    what = f"CUDA {'training' if training else 'inference'}, {dtype}{', other shapes' * (shapes is OTHERS)}"
    targets = [speed_target(what, "cuDNN, by graph replay", replays, *for_replay)]
    if for_calls:
        targets.append(speed_target(f"{what}, plain calls", "eager torch", calls, *for_calls))
    return [*targets, new_seed_target("float32", "cuda")] if group == "float32" else targets
