"""Whole verdicts a second on tiny ragged training cases, beside the usual loop in torch.

    python benchmarks/sweep_speed.py                  # on a GPU
    python benchmarks/sweep_speed.py --host --small   # without one, in about a minute

Each row is the wall time of a command, start-up included, with a warm compile cache.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import rnnverify as rv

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
    """Build a module, run float32 on the device and float64 on the CPU, forward and backward, and compare."""
    import copy

    import torch
    from torch.nn.utils.rnn import pack_padded_sequence

    torch.backends.cudnn.allow_tf32 = False
    torch.manual_seed(0)
    torch.set_num_threads(1)  # More threads only slow such tiny cases down.

    def results(module: torch.nn.Module, x: torch.Tensor, lengths: list[int]) -> list[torch.Tensor]:
        x = x.requires_grad_()
        y, states = module(pack_padded_sequence(x, lengths, enforce_sorted=False))
        outputs = [y.data, *(states if isinstance(states, tuple) else [states])]
        gradients = torch.autograd.grad(sum(out.sum() for out in outputs), [x, *module.parameters()])
        return [tensor.detach().cpu().double() for tensor in (*outputs, *gradients)]

    def check(case: rv.Case) -> None:
        net, lengths = case.network, list(case.sequence_lengths)
        kind = {"lstm": torch.nn.LSTM, "gru": torch.nn.GRU}.get(net.cell, torch.nn.RNN)
        options = {"nonlinearity": net.cell} if kind is torch.nn.RNN else {}
        module = kind(
            net.input_size, net.hidden_size, net.num_layers, bidirectional=net.bidirectional, **options
        )
        x = torch.randn(case.steps, case.batch, net.input_size)
        expected = results(copy.deepcopy(module).double(), x.double(), lengths)
        got = results(module.to(device), x.to(device), lengths)
        torch.testing.assert_close(got, expected, rtol=1e-3, atol=1e-3)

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


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--host", action="store_true", help="use cuda-host, and torch on the CPU")
    parser.add_argument("--small", action="store_true", help="a tenth of the cases")
    parser.add_argument("--workers", type=int, default=min(16, os.cpu_count() or 1))
    options = parser.parse_args()
    candidate, device = ("cuda-host", "cpu") if options.host else ("cuda", "cuda")
    check = ["rnnverify", "check", candidate, "--grid", "grid:CASES", "-n"]
    rows = [  # What, the command, how many seeds, and the target over torch on a GPU.
        ("rnnverify check, 1 worker", [*check, "1"], 50, 10),
        ("pytest, 1 process", ["pytest", "-q", "test_kernel.py"], 30, 5),
        (f"rnnverify check, {options.workers} workers", [*check, str(options.workers)], 400, 100),
    ]
    cases = rv.product(**AXES)
    timed([*check, "1"], 1, candidate)  # Fills the compile cache.
    peer = len(cases) / torch_loop(cases, device)
    print(
        f"| on {candidate} | cases | seconds | cases a second | over torch | target on a GPU |\n{'|---' * 6}|"
    )
    print(
        f"| the torch loop, without start-up | {len(cases)} | {len(cases) / peer:.1f} | {peer:,.0f} | 1 | |"
    )
    for name, arguments, seeds, target in rows:
        seeds //= 10 if options.small else 1
        count, seconds = len(cases) * seeds, timed(arguments, seeds, candidate)
        rate = count / seconds
        print(
            f"| {name} | {count:,} | {seconds:.1f} | {rate:,.0f} | {rate / peer:.1f} | {target} |", flush=True
        )


if __name__ == "__main__":
    main()
