"""The shapes that are timed, and one pass over random data: ours, and torch's."""

import statistics
import time
from collections.abc import Callable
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
SECONDS_A_ROUND = 0.006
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
    square(2048, 32, 10),
    square(256, 1, 100),
    square(1024, 1, 100),
    square(512, 128, 20),
    square(128, 1024, 10),
    square(256, 32, 1),
    square(128, 8, 1500),
    Shape(200, 200, 2, 2, tuple(range(100, 4, -3))),
    replace(square(256, 32, 50, 3), dropout=0.25),
)


class Workload:
    """Random data in packed rows. `path` is that of our latest pass."""

    def __init__(self, cell: str, shape: Shape, dtype: str, training: bool, device: str) -> None:
        self.shape, self.dtype, self.training, self.device = shape, dtype, training, device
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
        values = 2 * torch.rand(shape, dtype=torch.float64, device=self.device) - 1
        return values.to(getattr(torch, self.dtype))

    def ours(self, on_host: Any = None) -> Pass:
        """On the workload's device, or in float64 on this engine of the host."""
        engine, lengths = on_host or (rv.cpu if self.device == "cpu" else rv.cuda), self.shape.lengths
        given = (self.x, self.w, self.dy, *self.states)
        x, w, dy, *states = given if engine is rv.cuda else (part.double().cpu().numpy() for part in given)

        def run() -> dict[str, Any]:
            first = engine.forward if self.training else engine.inference
            out = first(self.network, x, w, lengths, "packed", *states)
            self.path, results = out.path, {"y": out.y, "hy": out.hy}
            if self.training:
                grads = engine.backward_data(out, dy)
                results |= {"dx": grads.dx, "dhx": grads.dhx, "dw": engine.backward_weights(grads)}
            return results

        return run

    def peer(self, dtype: Any = None) -> Pass:
        dtype, batch = dtype or self.x.dtype, self.batch
        kind = {"lstm": torch.nn.LSTM, "gru": torch.nn.GRU, "tanh": torch.nn.RNN}[self.network.cell]
        module = kind(**self.options, device=self.device, dtype=dtype).train(self.training)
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
                dw = dict(zip(parameters, rest[len(states) :], strict=True))
                results |= {"dx": dx, "dhx": rest[0], "dw": dw}
            return results

        return run

    def verify(self, *computed: dict[str, Any]) -> None:
        """Against torch in float64 or, as its dropout draws other masks, our other engine."""
        if self.shape.dropout:
            reference = self.ours(rv.cuda.host if self.device == "cpu" else rv.cpu)()
        else:
            reference = self.peer(torch.float64)()
            if self.training:
                reference["dw"] = from_state_dict(self.network, reference["dw"])
        for name, values in reference.items():
            expected, *actual = (
                torch.as_tensor(array, device=self.device) for array in (values, *(c[name] for c in computed))
            )
            error = (torch.stack(actual) - expected).abs().max() / expected.abs().max()
            if not error <= LIMITS[self.dtype]:
                raise AssertionError(f"{name} of {self.network} is off by {error:.2g} of its largest value")

    def product_time(self) -> float:
        """Milliseconds for the products alone, at the speed of one large one."""
        operations = 2 * self.batch.rows * self.network.weight_size * (3 if self.training else 1)
        working = "float64" if self.dtype == "float64" else "float32"
        return operations / peak(working, self.device, torch.get_num_threads())


def milliseconds(work: Callable[[], Any], device: str, rounds: int = 5) -> float:
    """The median over rounds of calls made back to back."""
    wait = torch.cuda.synchronize if device == "cuda" else lambda: None

    def one_round(calls: int) -> float:
        wait()
        start = time.perf_counter()
        for _ in range(calls):
            work()
        wait()
        return (time.perf_counter() - start) / calls

    first = one_round(1)
    calls = 1 if first > 0.1 else max(2, int(SECONDS_A_ROUND / one_round(2)))
    return 1e3 * statistics.median(one_round(calls) for _ in range(rounds))


@cache
def peak(dtype: str, device: str, threads: int) -> float:
    """Operations a millisecond, in the BLAS that we use."""
    size = 4096 if device == "cuda" else 1536
    matrix = torch.rand(size, size, dtype=getattr(torch, dtype), device=device)
    matrix = matrix if device == "cuda" else matrix.numpy()
    return 2 * size**3 / milliseconds(lambda: matrix @ matrix, device)
