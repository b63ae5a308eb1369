"""Finite differences, for what torch does not have."""

import numpy as np
import pytest

import rnnverify as rv
from tests import passes

STEP = 1e-6
SITUATIONS = {
    "skip input": ({"input_size": 4, "skip_input": True}, [4, 2, 3], ()),
    "dropout": ({"dropout": 0.4, "num_layers": 3}, [4, 2, 3], ()),
    "all dropped": ({"dropout": 1.0}, [4, 2, 3], ()),
    "length 0": ({}, [3, 0, 4], ()),
    "reverse alone": ({"bidirectional": False, "reverse": True}, [3, 1, 4], ()),
    "all at once, no hx": ({"input_size": 4, "skip_input": True, "dropout": 0.3}, [0, 3, 2], ("hx",)),
}


@pytest.mark.parametrize("convention", ["standard", "miopen"])
@pytest.mark.parametrize("situation", SITUATIONS)
@pytest.mark.parametrize("cell", passes.CELLS)
def test_gradients_are_slopes(cell, situation, convention):
    options, lengths, absent = SITUATIONS[situation]
    net = passes.network(cell, convention=convention, **options)
    given = {name: value for name, value in passes.random_inputs(net, 4, 3).items() if name not in absent}
    results = passes.train(net, given, lengths)

    def loss(name, change):
        run = passes.first_pass(rv.cpu.forward, net, given | {name: given[name] + change}, lengths)
        return sum(
            (getattr(run, out) * given[f"d{out}"]).sum() for out in ("y", "hy", "cy") if out in results
        )

    rng = np.random.default_rng(1)
    for name in [name for name in ("x", "w", "hx", "cx") if name in given] * 2:
        direction = rng.normal(size=given[name].shape)
        slope = (loss(name, STEP * direction) - loss(name, -STEP * direction)) / (2 * STEP)
        assert (results[f"d{name}"] * direction).sum() == pytest.approx(slope, rel=1e-6, abs=1e-7), name
