"""Seeded random cases, and the comparison of an engine's results with the emulator's."""

import json
import os
import subprocess
import sys
import weakref
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import pytest

import rnnverify as rv
from rnnverify.activations import PARAMETERS
from rnnverify.arithmetic import DTYPES
from rnnverify.cells import CELLS
from rnnverify.conventions import CONVENTIONS
from rnnverify.cuda.runtime.spaces import space_for
from rnnverify.engine import Engine
from rnnverify.engine.passes import INFERENCE, PASSES
from rnnverify.layouts import LAYOUTS, Batch, state_shapes
from rnnverify.layouts.buffers import reserve_values
from tests import golden

LAST_PASSES = (INFERENCE, *PASSES)
# The largest error, as a share of a tensor's largest value. The emulator runs in the same type, so halves
# differ only where a value falls on the other side of a rounding boundary.
LIMITS = {"float64": 1e-12, "float32": 2e-5, "float16": 4 * 2.0**-10, "bfloat16": 4 * 2.0**-7}


def pick(random, choices):
    return list(choices)[random.integers(len(choices))]


def random_activation(random):
    name = pick(random, PARAMETERS)
    return rv.Activation(name, **{key: pick(random, (0.25, 0.5, 0.75)) for key in PARAMETERS[name]})


def random_network(random, variants=True, largest=9, **fixed):
    def maybe(share=0.5):
        return bool(random.random() < share)

    cell = fixed.pop("cell", None) or pick(random, CELLS)
    hidden, bidirectional, skip = int(random.integers(1, largest + 1)), maybe(), maybe(0.25)
    options = {
        "input_size": hidden if skip else int(random.integers(1, largest + 1)),
        "hidden_size": hidden,
        "num_layers": pick(random, (1, 2, 3)),
        "bidirectional": bidirectional,
        "bias": maybe(0.7),
        "skip_input": skip,
        "dropout": pick(random, (0, 0, 0, 0.1, 0.25, 1)),
        "dropout_seed": int(random.integers(2**63)),
        "dropout_states": pick(random, (1, 7, 16384)),
        "convention": pick(random, CONVENTIONS),
    }
    if variants:
        roles = len(CELLS[cell].activations) * (1 + bidirectional)
        options |= {
            "reverse": not bidirectional and maybe(),
            "activations": [random_activation(random) for _ in range(roles)] if maybe() else None,
            "clip": pick(random, (None, 0.4)),
            "peepholes": cell == "lstm" and maybe(),
            "input_forget": cell == "lstm" and maybe(0.3),
            "linear_before_reset": cell != "gru" or maybe(),
            "proj_size": pick(random, (0, 0, 1, 4, 11)) if cell == "lstm" else 0,
        }
    return rv.Network(cell, **options | fixed)


def random_arguments(random, network, dtype, lengths=None, layout=None):
    """Padding holds NaN, and each state may be absent."""
    if lengths is None:
        lengths = random.integers(0, 6, random.integers(1, 6)).tolist()
    layout = layout or pick(random, LAYOUTS)
    lengths = sorted(lengths, reverse=True) if layout == "packed" else list(lengths)
    batch = Batch(lengths, max(lengths, default=0) + (layout != "packed") * pick(random, (0, 1)), layout)

    def uniform(shape, scale=1.0):
        return random.uniform(-scale, scale, shape).astype(DTYPES[dtype])

    arguments = {"lengths": lengths, "layout": layout}
    arguments["w"] = uniform(network.weight_size, max(network.hidden_size, network.output_size, 2) ** -0.5)
    for name, width in (("x", network.input_size), ("dy", network.output_width)):
        arguments[name] = batch.unpack(uniform((batch.rows, width)), np.nan)
    hidden, cell = state_shapes(network, batch.size)
    for name, shape in (("hx", hidden), ("dhy", hidden), ("cx", cell), ("dcy", cell)):
        applies = "h" in name or network.has_cell_state
        arguments[name] = uniform(shape) if applies and random.random() < 0.7 else None
    return arguments


def random_item(seed, variants=True):
    random = np.random.default_rng(seed)
    network = random_network(random, variants)
    passes = pick(random, LAST_PASSES + LAST_PASSES[-1:] * 3)
    return network, random_arguments(random, network, pick(random, DTYPES)), passes


def run(engine, item):
    """What `run_many` gives for the item, through an engine's four functions."""
    network, arguments, passes = item
    given = [arguments[name] for name in ("x", "w", "lengths", "layout", "hx", "cx")]
    out = (engine.inference if passes == "inference" else engine.forward)(network, *given)
    results = {"path": out.path, "y": out.y, "hy": out.hy, "cy": out.cy}
    if passes != "inference":
        results["reserve"] = np.asarray(out.reserve)
    if passes.startswith("backward"):
        grads = engine.backward_data(out, arguments["dy"], arguments["dhy"], arguments["dcy"])
        results |= {"dx": grads.dx, "dhx": grads.dhx, "dcx": grads.dcx}
        results["workspace"] = np.asarray(grads.workspace)
        if passes == "backward_weights":
            results["dw"] = engine.backward_weights(grads)
    return results


def assert_agrees(results, item):
    network, arguments, _ = item
    expected = run(rv.cpu, item)
    assert results.keys() == expected.keys()
    for name in expected.keys() - {"path"}:
        actual, wanted, label = results[name], expected[name], f"{name} of {network} on {results['path']}"
        if wanted is None:
            assert actual is None, label
            continue
        assert (actual.shape, actual.dtype) == (wanted.shape, wanted.dtype), label
        if name == "reserve":
            values = reserve_values(network, sum(arguments["lengths"]))
            assert actual[values:].tobytes() == wanted[values:].tobytes(), f"mask in {label}"
            actual, wanted = actual[:values], wanted[:values]
        limit = LIMITS[wanted.dtype.name]
        actual, wanted = actual.astype(np.float64), wanted.astype(np.float64)
        scale = np.abs(wanted[np.isfinite(wanted)]).max(initial=0.1)
        np.testing.assert_allclose(actual, wanted, rtol=0, atol=limit * scale, err_msg=label)


def check(engine, item):
    results = run(engine, item)
    assert_agrees(results, item)
    return results


def forced(strategy):
    """The tuned engine, held to "stepwise" or to the resident kernel with one kind of exchange."""
    from rnnverify.cuda.tuned import plans, tiles

    def planner(shape, steps, device):
        if strategy == "stepwise":
            return None
        exchange = getattr(tiles, strategy.upper())
        fitting = [plan for plan in plans.resident_plans(shape, device) if plan.tiling.exchange == exchange]
        if not fitting:
            pytest.skip(f"this device has no {strategy} plan for the shape")
        return min(fitting, key=lambda plan: plan.step_cycles)

    return Engine("cuda", space_for, partial(rv.cuda.tuned.kernels_for, planner=planner))


def make_item(network, dtype, lengths, layout=None, passes="backward_weights", seed=0):
    return network, random_arguments(np.random.default_rng(seed), network, dtype, lengths, layout), passes


def check_masks(engine):
    """Against the masks that rocRAND's generator gives."""
    for known in json.loads((golden.DATA / "xorwow.json").read_text())["masks"]:
        options = {
            "dropout": known["dropout"],
            "dropout_seed": known["seed"],
            "dropout_states": known["dropout_states"],
        }
        network = rv.Network("relu", input_size=1, hidden_size=known["cols"], num_layers=2, **options)
        run = engine.forward(network, np.zeros((1, known["rows"], 1)), np.zeros(network.weight_size))
        assert "".join(map(str, run.reserve.dropout_mask.reshape(-1))) == known["bits"]


def check_empty(engine):
    for cell, lengths, layout in product(CELLS, ([], [0, 0]), LAYOUTS):
        network = rv.Network(cell, input_size=2, hidden_size=3, num_layers=2, bidirectional=True, dropout=0.5)
        check(engine, make_item(network, "float32", lengths, layout))


def run_python(*arguments, **environment):
    """The output of a fresh interpreter, which must succeed."""
    root = Path(__file__).parents[2]
    done = subprocess.run(
        [sys.executable, *arguments],
        cwd=root,
        env=os.environ | environment,
        capture_output=True,
        text=True,
        timeout=900,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


class OnlyInterface:
    """An array of some other library, which offers nothing but the CUDA array interface."""

    def __init__(self, array, interface=None):
        self._array, self.__cuda_array_interface__ = array, interface or array.__cuda_array_interface__


class OnlyDlpack:
    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


def moved(item, upload):
    network, arguments, passes = item
    arguments = {name: upload(v) if isinstance(v, np.ndarray) else v for name, v in arguments.items()}
    return network, arguments, passes


def check_shared_scripts(engine):
    """Calls that share a script, or nearly do, each get their own results."""
    sizes = {"input_size": 2, "hidden_size": 3, "num_layers": 2, "dropout": 0.5, "convention": "miopen"}
    calls = [("tanh", 1, True), ("tanh", 2, True), ("tanh", 1, True), ("tanh", 1, False), ("relu", 1, True)]
    for seed, (cell, dropout_seed, has_hx) in enumerate(calls):
        network = rv.Network(cell, **sizes, dropout_seed=dropout_seed)
        for passes in ("inference", "backward_weights"):
            item = make_item(network, "float32", [2, 1], "packed", passes, seed)
            item[1]["hx"] = np.full((2, 2, 3), 0.5, np.float32) if has_hx else None
            check(engine, item)

    forward = engine.forward(network, *(item[1][name] for name in ("x", "w", "lengths", "layout")))
    once, twice = (engine.backward_data(forward, item[1]["dy"] * factor) for factor in (1, 2))
    dw = engine.backward_weights(once)
    assert dw.any() and np.array_equal(2 * dw, engine.backward_weights(twice))

    reserve = weakref.ref(forward.saved.problem.reserve.owner)
    del forward, once, twice
    assert reserve() is None, "a script keeps a problem's arrays"
