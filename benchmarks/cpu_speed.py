"""The float64 emulator's training pass beside torch's, and what dropout and starting up cost.

python -m benchmarks.cpu_speed
"""

import itertools
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from typing import Any

import click
import numpy as np
import torch
from threadpoolctl import threadpool_limits

import rnnverify as rv
from rnnverify.candidates.engines import run_engine

TUNED = (
    "i7-h13-l3-bi-len15.13.10.7.4.1",
    "i64-h64-l2-b16-t100",
    "i128-h128-l2-bi-b32-t100",
    "i256-h256-b64-t150",
    "i512-h512-b32-t25",
    "i1024-h1024-b64-t25",
)
UNTUNED = (
    "i100-h100-b33-t40-len_ragged",
    "i320-h320-b1-t200",
    "i650-h650-b128-t1",
    "i2048-h2048-b1-t10",
    "i32-h100-b4-t1500",
)
FIRST_RESULT = (
    "import numpy as np, rnnverify as rv; net = rv.Network('lstm', input_size=2, hidden_size=3); "
    "rv.cpu.forward(net, np.ones((4, 2, 2)), np.ones(net.weight_size))"
)


def best_times(*functions: Callable[[], Any], seconds: float = 0.6) -> list[float]:
    """The best of at least three runs each, in turns."""
    best = [np.inf] * len(functions)
    for _, (index, function) in itertools.product(range(3), enumerate(functions)):
        end = time.perf_counter() + seconds / 3
        while True:
            start = time.perf_counter()
            function()
            best[index] = min(best[index], time.perf_counter() - start)
            if time.perf_counter() > end:
                break
    return best


def our_pass(case: rv.Case, inputs: rv.Inputs) -> np.ndarray:
    run = rv.cpu.forward(case.network, inputs.x, inputs.w, case.lengths, case.layout, inputs.hx, inputs.cx)
    return rv.cpu.backward_weights(rv.cpu.backward_data(run, inputs.dy, inputs.dhy, inputs.dcy))


def torch_pass(case: rv.Case, inputs: rv.Inputs) -> Callable[[], np.ndarray]:
    """The module and the tensors are made once, outside the timing."""
    net = case.network
    kind = {"lstm": torch.nn.LSTM, "gru": torch.nn.GRU, "tanh": torch.nn.RNN}[net.cell]
    module = kind(net.input_size, net.hidden_size, net.num_layers, bidirectional=net.bidirectional).double()
    module.load_state_dict(
        {k: torch.from_numpy(v) for k, v in rv.layouts.to_state_dict(net, inputs.w).items()}
    )
    given = {name: torch.from_numpy(array) for name, array in inputs.arrays().items()}
    leaves = [given[name].requires_grad_() for name in ("x", "hx", "cx") if name in given]
    d_outputs = [given[name] for name in ("dy", "dhy", "dcy") if name in given]
    if case.lengths is not None:
        d_outputs[0] = torch.from_numpy(case.sequences.pack(inputs.dy))

    def run() -> Any:
        x = (
            leaves[0]
            if case.lengths is None
            else torch.nn.utils.rnn.pack_padded_sequence(leaves[0], case.lengths)
        )
        y, states = module(x, tuple(leaves[1:]) if net.has_cell_state else leaves[1])
        outputs = [y if case.lengths is None else y.data, *(states if net.has_cell_state else [states])]
        return torch.autograd.grad(outputs, [*module.parameters(), *leaves], d_outputs)

    names = [name for name, _ in module.named_parameters()]
    theirs = rv.layouts.from_state_dict(net, dict(zip(names, run(), strict=False)))
    np.testing.assert_allclose(
        run_engine(rv.cpu, case, inputs)["dw"], theirs, rtol=0, atol=1e-11 * abs(theirs).max()
    )
    return run


def floor(case: rv.Case) -> float:
    """Seconds for the products alone, at the speed of one large one."""
    square = np.random.default_rng(0).random((1024, 1024))
    (seconds,) = best_times(lambda: square @ square, seconds=0.1)
    return 3 * case.sequences.rows * case.network.weight_size / square.size / len(square) * seconds


def start_up(code: str, cache: str) -> float:
    start = time.perf_counter()
    subprocess.run([sys.executable, "-c", code], check=True, env=os.environ | {"NUMBA_CACHE_DIR": cache})
    return time.perf_counter() - start


@click.command(help=__doc__)
@click.option("--cell", "cells", multiple=True, default=["lstm", "gru", "tanh"])
@click.option("--threads", "thread_counts", multiple=True, type=int, default=[1, os.cpu_count()])
@click.option("--start-up/--no-start-up", "with_start_up", default=True)
def main(cells: tuple[str, ...], thread_counts: tuple[int, ...], with_start_up: bool) -> None:
    print(f"| threads | shape | {' | '.join(f'{cell}: ms (floor), times torch' for cell in cells)} |")
    print("|---" * (2 + len(cells)) + "|")
    for threads, shape in itertools.product(thread_counts, (*TUNED, *UNTUNED)):
        torch.set_num_threads(threads)
        row = []
        for case in (rv.Case.parse(f"{cell}-f64-{shape}") for cell in cells):
            with threadpool_limits(threads):
                inputs = case.inputs()
                ours, theirs = best_times(lambda: our_pass(case, inputs), torch_pass(case, inputs))  # noqa: B023
                row.append(f"{ours * 1e3:.3g} ({floor(case) * 1e3:.2g}), {theirs / ours:.2f}")
        print(f"| {threads} | {shape} | {' | '.join(row)} |", flush=True)

    case = rv.Case.parse(f"lstm-f64-{TUNED[0]}")
    inputs, seeds = case.inputs(), itertools.count()
    plain, dropping = best_times(
        lambda: our_pass(case.replace(dropout=0), inputs),
        lambda: our_pass(case.replace(dropout=0.25, dropout_seed=next(seeds)), inputs),
    )
    print(f"\ndropout with a new seed: {dropping / plain:.2f} times the time without")
    if with_start_up:
        with tempfile.TemporaryDirectory() as cache:
            times = [start_up(code, cache) for code in ("import rnnverify", FIRST_RESULT, FIRST_RESULT)]
        print("import {:.2f} s; first result, cold cache {:.1f} s; warm cache {:.2f} s".format(*times))


if __name__ == "__main__":
    main()
