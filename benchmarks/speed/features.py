"""Time and peak memory of the features around the engines, at one size and at ten times that size."""

import contextlib
import io
import tempfile
import timeit
import tracemalloc
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import rnnverify as rv
from benchmarks.speed.tables import Target, print_head, print_row
from rnnverify import cli, exchange
from rnnverify.candidates.results import Mismatch
from rnnverify.report.junit import run_as_junit
from rnnverify.report.page import run_as_html
from rnnverify.report.records import read_run, run_as_json
from rnnverify.report.run import Run, merge

Work = Callable[[], Any]
_WIDTH, _BATCH = 64, 32


def _converting(rows: int, folder: Path) -> Work:
    steps = rows // _BATCH
    x = np.ones((_BATCH, steps, _WIDTH), np.float32)
    lengths = np.random.default_rng(0).integers(1, steps, _BATCH)
    return lambda: rv.layouts.convert(x, lengths, "batch_major", "packed")


def _network_of(weights: int) -> rv.Network:
    width = round((weights / 8) ** 0.5)
    return rv.Network("lstm", input_size=width, hidden_size=width)


def _weights_round_trip(there: Any, back: Any, weights: int, folder: Path) -> Work:
    network = _network_of(weights)
    w = np.ones(network.weight_size, np.float32)
    return lambda: back(network, there(network, w))


def _onnx_operator(steps: int, folder: Path) -> Work:
    network = rv.Network("lstm", input_size=_WIDTH, hidden_size=_WIDTH)
    inputs = rv.Case(network, steps=steps, batch=_BATCH, training=False).inputs()
    return partial(rv.onnx.lstm, inputs.x, **rv.layouts.to_onnx(network, inputs.w))


def _verifying(size_name: str, size: int, folder: Path) -> Work:
    case = rv.Case.parse("lstm-i128-h128-b16-t20").replace(**{size_name: size})
    return lambda: rv.assert_correct("cpu", case)


def _cases(count: int) -> list[rv.Case]:
    return rv.product(
        cell=["lstm", "gru"],
        bidirectional=[False, True],
        hidden_size=[2, 3, 5, 8, 13],
        lengths="ragged",
        seed=range(count // 20),
    )


def _reports(count: int) -> tuple[rv.Report, ...]:
    """A quarter of them fail."""
    wrong = (Mismatch("y", "values", "3 of 18 values over the limit"),)
    return tuple(
        rv.Report(case, "fail", "mine", mismatches=wrong, score=9.0)
        if case.network.bidirectional and case.network.cell == "gru"
        else rv.Report(case, "pass", "mine", agree=case.wanted, score=0.1)
        for case in _cases(count)
    )


def _rendering(render: Callable[[Run], bytes], count: int, folder: Path) -> Work:
    reports = _reports(count)
    return lambda: render(Run(reports=reports))


def _merging(count: int, folder: Path) -> Work:
    reports, paths = _reports(count), [folder / f"{shard}.json" for shard in range(4)]
    for shard, path in enumerate(paths):
        path.write_bytes(run_as_json(Run(reports=reports[shard::4], shard=shard + 1, shards=4)))
    return lambda: merge({path.name: read_run(path) for path in paths}).green


def _exporting(count: int, folder: Path) -> Work:
    cases = _cases(count)
    return lambda: exchange.export(tempfile.mkdtemp(dir=folder), cases)


def _comparing(count: int, folder: Path) -> Work:
    exchange.export(folder, _cases(count))
    for path in folder.glob("*/expected/*.bin"):
        result = path.parent.with_name("results") / path.name.removeprefix("expected_")
        np.fromfile(path, "<f8").astype("<f4").tofile(result)
    return lambda: exchange.compare(folder)


def _checking_a_model(megabytes: int, folder: Path) -> Work:
    case = rv.Case(_network_of(megabytes * 10**6 // 4), steps=12, batch=5, training=False)
    path = folder / "model.onnx"
    path.write_bytes(rv.onnx_node(case, case.inputs()).model().SerializeToString())

    def check() -> None:
        with contextlib.redirect_stdout(io.StringIO()):
            if cli.main(["model", str(path)], standalone_mode=False):
                raise RuntimeError(f"{case} did not pass")

    return check


_LAYOUTS = rv.layouts
# Name: the small size, its unit, and what prepares the work for a size. Where copying is all the work, the
# small arrays are over 32 MiB too: below that, malloc reuses its pages, which doubles the speed.
FEATURES: dict[str, tuple[int, str, Callable[[int, Path], Work]]] = {
    "`layouts.convert`, to packed": (300_000, "rows", _converting),
    "to a state dict and back": (
        10_000_000,
        "weights",
        partial(_weights_round_trip, _LAYOUTS.to_state_dict, _LAYOUTS.from_state_dict),
    ),
    "to ONNX weights and back": (
        10_000_000,
        "weights",
        partial(_weights_round_trip, _LAYOUTS.to_onnx, _LAYOUTS.from_onnx),
    ),
    "`rv.onnx.lstm`": (200, "steps", _onnx_operator),
    "`rv.verify`, LSTM of 128 units": (50, "steps", partial(_verifying, "steps")),
    "`rv.verify`, the same": (40, "sequences", partial(_verifying, "batch")),
    "`rv.product`": (1000, "cases", lambda count, folder: partial(_cases, count)),
    "JSON report": (1000, "results", partial(_rendering, run_as_json)),
    "JUnit report": (1000, "results", partial(_rendering, run_as_junit)),
    "HTML report": (1000, "results", partial(_rendering, run_as_html)),
    "merge of 4 shards": (1000, "results", _merging),
    "export": (20, "cases", _exporting),
    "compare": (20, "cases", _comparing),
    "`rnnverify model`": (35, "MB", _checking_a_model),
}


def _cost(feature: str, size: int) -> tuple[float, float]:
    """Milliseconds, and the peak megabytes that Python and NumPy allocate, from a further run."""
    with tempfile.TemporaryDirectory() as folder:
        work = FEATURES[feature][2](size, Path(folder))
        seconds = min(timeit.repeat(work, number=1, repeat=2))
        tracemalloc.start()
        work()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    return 1e3 * seconds, peak / 1e6


def measure() -> list[Target]:
    columns = ("size", "ms", "MB", "ms at ten times the size", "MB")
    print_head("Features: time and peak memory", "feature", *columns)
    growth = []
    for feature, (size, unit, _) in FEATURES.items():
        _cost(feature, max(size // 10, min(size, 20)))  # Loads and compiles what the feature needs.
        small, large = _cost(feature, size), _cost(feature, 10 * size)
        print_row(feature, f"{size:,} {unit}", *small, *large)
        growth += [(after / before, feature) for before, after in zip(small, large, strict=True)]
    worst, feature = max(growth)
    what = "time and memory at ten times the size"
    return [
        Target(what, "", "about 10× (up to 13×)", f"at most {worst:.1f}× ({feature})", "10×", worst <= 13)
    ]
