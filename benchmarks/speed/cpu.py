"""The float64 emulator's training pass beside torch's."""

import torch
from threadpoolctl import threadpool_limits

from benchmarks.speed.dropout import new_seed_target
from benchmarks.speed.tables import Target, Timing, print_head, print_row, speed_target
from benchmarks.speed.workloads import CELLS, OTHERS, SIX, Shape, Workload, milliseconds
from rnnverify.support.machine import cores

_OTHERS = (*OTHERS[:2], *OTHERS[3:6], *OTHERS[8:10])


def _time(cell: str, shape: Shape) -> Timing:
    work = Workload(cell, shape, "float64", True, "cpu")
    ours, rounds = work.ours(), 25 if shape == SIX[0] else 3
    work.verify(ours())
    return Timing(*(milliseconds(one, "cpu", rounds) for one in (ours, work.peer())), work.product_time())


def _measure(threads: int) -> list[Target]:
    name = f"{threads} thread{'s' * (threads > 1)}"
    columns = (column for cell in CELLS for column in (cell, "floor", "speed"))
    print_head(
        f"The emulator on {name}, in ms, and its speed over torch {torch.__version__}", "shape", *columns
    )
    timings = {}
    for shape in (*SIX, *_OTHERS):
        timings[shape] = [_time(cell, shape) for cell in CELLS]
        print_row(shape, *(figure for t in timings[shape] for figure in (t.ours, t.floor, t.speed)))
    return [
        speed_target(
            f"CPU training, {name}, {what}",
            "torch float64",
            [t for s in shapes for t in timings[s]],
            least=least,
        )
        for what, shapes, least in (
            ("six shapes", SIX, 2),
            ("smallest", SIX[:1], 20),
            ("other shapes", _OTHERS, 0.5),
        )
    ]


def measure() -> list[Target]:
    targets = []
    for threads in sorted({1, cores()}):
        torch.set_num_threads(threads)
        with threadpool_limits(threads):
            targets += _measure(threads)
    return [*targets, new_seed_target("float64", "cpu")]
