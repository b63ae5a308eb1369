"""Times `rnnverify.cuda` beside cuDNN (through torch, TF32 off) in one process, and checks each timed result.

    python benchmarks/cuda_speed.py [GROUP ...]

Prints Markdown tables. Kernels are first compiled by several processes at once.
"""

import argparse
import itertools
import multiprocessing
import os
import statistics
import time
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np
import torch
from torch.nn.utils.rnn import PackedSequence

import rnnverify as rv
from rnnverify.layouts import Batch, from_state_dict, state_shapes, to_state_dict

CELLS = ("lstm", "gru", "tanh")
# The largest error against float64, as a share of a tensor's largest value.
LIMITS = {"float64": 1e-11, "float32": 3e-5, "float16": 1e-2, "bfloat16": 8e-2}
SECONDS_A_TIMING = 0.03
Pass = Callable[[], dict[str, Any]]


@dataclass(frozen=True)
class Shape:
    input_size: int
    hidden_size: int
    layers: int
    directions: int
    lengths: tuple[int, ...]
    dropout: float = 0.0

    def __str__(self) -> str:
        extras = " ragged" * (len(set(self.lengths)) > 1) + " dropout" * (self.dropout > 0)
        sizes = f"h{self.hidden_size} l{self.layers}{' bi' * (self.directions == 2)}"
        return f"{sizes} b{len(self.lengths)} t{max(self.lengths)}{extras}"


def square(hidden: int, batch: int, steps: int, layers: int = 1, directions: int = 1) -> Shape:
    return Shape(hidden, hidden, layers, directions, (steps,) * batch)


SIX = (
    Shape(7, 13, 3, 2, (15, 13, 10, 7, 4, 1)),
    square(64, 16, 100, 2),
    square(128, 32, 100, 2, 2),
    square(256, 64, 150),
    square(512, 32, 25),
    square(1024, 64, 25),
)
OTHERS = (
    square(100, 33, 50),
    square(320, 33, 50, 1, 2),
    square(650, 20, 35, 2),
    square(2048, 32, 25),
    square(256, 1, 100),
    square(1024, 1, 100),
    square(512, 128, 50),
    square(128, 1024, 20),
    square(256, 32, 1),
    square(128, 8, 1500),
    Shape(200, 200, 2, 2, tuple(range(100, 4, -2))),
    replace(square(256, 32, 50, 3), dropout=0.25),
)
# Shapes, type, and whether to train.
GROUPS = {
    "float32": (SIX, "float32", True),
    "float64": (SIX, "float64", True),
    "inference": (SIX, "float32", False),
    "float16": (SIX, "float16", True),
    "bfloat16": (SIX, "bfloat16", True),
    "others": (OTHERS, "float32", True),
}


class Workload:
    """Random data for one row of a table, in packed rows."""

    def __init__(self, cell: str, shape: Shape, dtype: str, training: bool) -> None:
        self.shape, self.dtype, self.training = shape, dtype, training
        self.options = {
            "input_size": shape.input_size,
            "hidden_size": shape.hidden_size,
            "num_layers": shape.layers,
            "bidirectional": shape.directions == 2,
            "dropout": shape.dropout,
        }
        self.network = network = rv.Network(cell, **self.options)
        self.batch = batch = Batch(shape.lengths, max(shape.lengths), "packed")
        torch.manual_seed(0)
        self.w = self._uniform(network.weight_size) * shape.hidden_size**-0.5
        self.x, self.dy = (
            self._uniform(batch.rows, width) for width in (network.input_size, network.output_width)
        )
        self.states = [
            self._uniform(*state_shapes(network, batch.size)[0]) for _ in range(1 + network.has_cell_state)
        ]

    def _uniform(self, *shape: int) -> torch.Tensor:
        return (2 * torch.rand(shape, dtype=torch.float64, device="cuda") - 1).to(getattr(torch, self.dtype))

    def ours(self, engine: Any = None, convert: Callable[[Any], Any] = lambda tensor: tensor) -> Pass:
        engine, lengths = engine or rv.cuda, self.shape.lengths
        x, w, dy, *states = map(convert, (self.x, self.w, self.dy, *self.states))

        def run() -> dict[str, Any]:
            out = (engine.forward if self.training else engine.inference)(
                self.network, x, w, lengths, "packed", *states
            )
            self.path = out.path
            if not self.training:
                return {"y": out.y, "hy": out.hy}
            grads = engine.backward_data(out, dy)
            return {
                "y": out.y,
                "hy": out.hy,
                "dx": grads.dx,
                "dhx": grads.dhx,
                "dw": engine.backward_weights(grads),
            }

        return run

    def peer(self, dtype: Any = None) -> Pass:
        dtype, batch = dtype or self.x.dtype, self.batch
        kind = {"lstm": torch.nn.LSTM, "gru": torch.nn.GRU, "tanh": torch.nn.RNN}[self.network.cell]
        module = kind(**self.options, device="cuda", dtype=dtype).train(self.training)
        weights = to_state_dict(self.network, self.w.double())
        module.load_state_dict({name: torch.from_numpy(value) for name, value in weights.items()})
        parameters = dict(module.named_parameters())
        x, *states = (
            tensor.to(dtype).clone().requires_grad_(self.training) for tensor in (self.x, *self.states)
        )
        dy, is_ragged = self.dy.to(dtype), len(set(batch.lengths)) > 1
        alive = torch.from_numpy(np.diff(batch.step_starts))

        def run() -> dict[str, Any]:
            with torch.set_grad_enabled(self.training):
                given = PackedSequence(x, alive) if is_ragged else x.view(batch.steps, batch.size, -1)
                y, last = module(given, tuple(states) if len(states) == 2 else states[0])
                y = y.data if is_ragged else y.view(batch.rows, -1)
            results = {"y": y.detach(), "hy": (last[0] if len(states) == 2 else last).detach()}
            if self.training:
                dx, *rest = torch.autograd.grad(y, [x, *states, *parameters.values()], dy)
                results |= {
                    "dx": dx,
                    "dhx": rest[0],
                    "dw": dict(zip(parameters, rest[len(states) :], strict=True)),
                }
            return results

        return run

    def reference(self) -> dict[str, torch.Tensor]:
        """torch in float64 or, as its dropout draws other masks, the emulator."""
        if self.shape.dropout:
            results = self.ours(rv.cpu, lambda tensor: tensor.double().cpu().numpy())()
        else:
            results = self.peer(torch.float64)()
            if self.training:
                results["dw"] = from_state_dict(self.network, results["dw"])
        return {name: torch.as_tensor(value, device="cuda") for name, value in results.items()}

    def floor(self) -> float:
        """Milliseconds for the products at cuBLAS's peak, or for the chain of steps, whichever is more."""
        operations = 2 * self.batch.rows * self.network.weight_size * (3 if self.training else 1)
        steps = self.batch.longest * self.shape.layers * (2 if self.training else 1)
        return max(
            operations / peak("float64" if self.dtype == "float64" else "float32"), steps * step_latency()
        )


def milliseconds(work: Callable[[], Any]) -> float:
    """The median of five rounds of calls made back to back."""

    def one_round(calls: int) -> float:
        torch.cuda.synchronize()
        start = time.perf_counter()
        for _ in range(calls):
            work()
        torch.cuda.synchronize()
        return (time.perf_counter() - start) / calls

    one_round(1)
    calls = max(2, int(SECONDS_A_TIMING / 5 / one_round(2)))
    return 1e3 * statistics.median(one_round(calls) for _ in range(5))


def replayed(work: Pass) -> tuple[float, dict[str, Any]]:
    """The time of a graph's replay, and what the replay computed."""
    work()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        results = work()
    return milliseconds(graph.replay), results


@cache
def peak(dtype: str) -> float:
    """Operations a millisecond."""
    matrix = torch.rand(4096, 4096, dtype=getattr(torch, dtype), device="cuda")
    return 2 * 4096**3 / milliseconds(lambda: matrix @ matrix)


@cache
def step_latency() -> float:
    """Milliseconds for a step with next to nothing to compute: two barriers and a tanh."""
    return replayed(Workload("tanh", square(4, 1, 5000), "float32", False).ours())[0] / 5000


def verify(results: dict[str, Any], reference: dict[str, torch.Tensor], limit: float) -> None:
    for name, expected in reference.items():
        error = ((results[name] - expected).abs().max() / expected.abs().max()).item()
        if not error <= limit:
            raise AssertionError(f"{name} is off by {error:.2g} of its largest value; the limit is {limit}")


def measure(work: Workload) -> tuple[float, float, float, float]:
    """Ours and the peer's by graph replay, then both by plain calls."""
    reference, ours, peer = work.reference(), work.ours(), work.peer()
    replay, results = replayed(ours)
    for computed in (results, ours()):
        verify(computed, reference, LIMITS[work.dtype])
    return replay, replayed(peer)[0], milliseconds(ours), milliseconds(peer)


def rows_of(group: str) -> Iterator[tuple[str, Shape, str, bool]]:
    shapes, dtype, training = GROUPS[group]
    return ((cell, shape, dtype, training) for shape, cell in itertools.product(shapes, CELLS))


def print_group(group: str) -> None:
    print(
        f"\n### {group}\n\n| cell, shape | replay | cuDNN | speed | calls | torch | speed | floor | path |\n|{'---|' * 9}"
    )
    speeds = []
    for row in rows_of(group):
        work = Workload(*row)
        replay, peer_replay, calls, peer_calls = measure(work)
        speeds.append((peer_replay / replay, peer_calls / calls))
        figures = f"{replay:.3f} | {peer_replay:.3f} | {speeds[-1][0]:.2f} | {calls:.3f} | {peer_calls:.3f} | {speeds[-1][1]:.2f}"
        print(f"| {row[0]} {row[1]} | {figures} | {work.floor():.3f} | {work.path[7:-1]} |", flush=True)
    for label, summary in (("geometric mean", statistics.geometric_mean), ("least", min)):
        by_replay, by_calls = (summary(column) for column in zip(*speeds, strict=True))
        print(f"| **{label}** | | | **{by_replay:.2f}** | | | **{by_calls:.2f}** | | |")


def print_small_cases() -> None:
    plain, dropping = (Workload("lstm", replace(SIX[0], dropout=rate), "float32", True) for rate in (0, 0.25))
    seeds, run = itertools.count(1), dropping.ours()

    def with_new_seed() -> dict[str, Any]:
        dropping.network = replace(dropping.network, dropout_seed=next(seeds))
        return run()

    verify(with_new_seed(), dropping.reference(), LIMITS["float32"])
    without, new_seed = milliseconds(plain.ours()), milliseconds(with_new_seed)
    print(f"\nlstm {SIX[0]}: {without:.3f} ms; with dropout and a new seed each call, {new_seed:.3f} ms")
    arrays = {name: getattr(plain, name).cpu().numpy() for name in ("x", "w", "dy")}
    arrays |= {"hx": plain.states[0].cpu().numpy(), "cx": plain.states[1].cpu().numpy()}
    items = [
        (plain.network, arrays | {"lengths": SIX[0].lengths, "layout": "packed"}, "backward_weights")
    ] * 256
    reference = plain.reference()
    last = rv.cuda.run_many(items)[-1]
    verify(
        {name: torch.as_tensor(last[name], device="cuda") for name in reference}, reference, LIMITS["float32"]
    )
    print(
        f"run_many, 256 of these at a time: {256e3 / milliseconds(lambda: rv.cuda.run_many(items)):,.0f} cases a second"
    )


def compile_row(row: tuple[str, Shape, str, bool]) -> None:
    Workload(*row).ours()()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "groups", nargs="*", metavar="GROUP", help=f"of {', '.join(GROUPS)}, small; default: all"
    )
    chosen = parser.parse_args().groups or [*GROUPS, "small"]
    if not set(chosen) <= {*GROUPS, "small"}:
        parser.error(f"unknown group among {chosen}")
    groups = [group for group in chosen if group in GROUPS]
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False
    warnings.filterwarnings("ignore", "RNN module weights are not part of single contiguous chunk")
    with multiprocessing.get_context("spawn").Pool(min(os.cpu_count() or 1, 12)) as pool:
        pool.map(compile_row, [row for group in groups for row in rows_of(group)])
    print(
        f"{rv.cuda.device_name()}, torch {torch.__version__}, cuDNN {torch.backends.cudnn.version()}; times in ms"
    )
    print(
        f"cuBLAS's peak: {peak('float32') / 1e9:.0f} TFLOP/s in float32, {peak('float64') / 1e9:.0f} in float64."
    )
    print(f"An empty step: {1e3 * step_latency():.2f} µs.")
    for group in groups:
        print_group(group)
    if "small" in chosen:
        print_small_cases()


if __name__ == "__main__":
    main()
