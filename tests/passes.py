"""Random inputs, and all the passes on them, without `cases` or `candidates`."""

import numpy as np

import rnnverify as rv

CELLS = ("relu", "tanh", "lstm", "gru")


def network(cell, **options):
    return rv.Network(
        cell, **{"input_size": 3, "hidden_size": 4, "num_layers": 2, "bidirectional": True} | options
    )


def random_inputs(net, steps, batch, dtype=np.float64, seed=0):
    """Seq-major."""
    count = net.num_layers * net.directions
    shapes = {
        "x": (steps, batch, net.input_size),
        "w": (net.weight_size,),
        "dy": (steps, batch, net.output_width),
    }
    shapes |= dict.fromkeys(("hx", "dhy"), (count, batch, net.output_size))
    if net.cell == "lstm":
        shapes |= dict.fromkeys(("cx", "dcy"), (count, batch, net.hidden_size))
    rng = np.random.default_rng(seed)
    scales = {"w": 0.6 / net.hidden_size**0.5}
    return {name: rng.normal(0, scales.get(name, 1), shape).astype(dtype) for name, shape in shapes.items()}


def first_pass(function, net, given, lengths=None, layout="seq_major"):
    return function(net, given["x"], given["w"], lengths, layout, given.get("hx"), given.get("cx"))


def train(net, given, lengths=None, layout="seq_major", engine=rv.cpu):
    run = first_pass(engine.forward, net, given, lengths, layout)
    grads = engine.backward_data(run, given["dy"], given.get("dhy"), given.get("dcy"))
    results = {"y": run.y, "hy": run.hy, "cy": run.cy, "dx": grads.dx, "dhx": grads.dhx, "dcx": grads.dcx}
    return {name: value for name, value in results.items() if value is not None} | {
        "dw": engine.backward_weights(grads)
    }


def assert_identical(actual, expected):
    assert actual.keys() == expected.keys()
    for name in expected:
        np.testing.assert_array_equal(actual[name], expected[name], name, strict=True)
