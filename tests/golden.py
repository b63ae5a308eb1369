"""Checks an engine against training passes computed by MIOpen's own emulators."""

import json
from pathlib import Path

import numpy as np

import rnnverify as rv

DATA = Path(__file__).parent / "data"
FILES = sorted((DATA / "miopen").glob("*.npz"))


def load(path):
    """(network, lengths, arrays)"""
    arrays = dict(np.load(path))
    config = json.loads(str(arrays.pop("config")))
    lengths = config.pop("lengths")
    return rv.Network(**config, convention="miopen"), lengths, arrays


def assert_close(name, actual, expected):
    assert actual.shape == expected.shape, name
    assert np.abs(actual - expected).max(initial=0) <= 1e-12 * np.abs(expected).max(initial=0), name


def check(engine, path):
    network, lengths, given = load(path)
    values = given["reserve_forward"].size
    run = engine.forward(network, given["x"], given["w"], lengths, "packed", given.get("hx"), given.get("cx"))
    got = {"y": run.y, "hy": run.hy, "cy": run.cy, "reserve_forward": np.asarray(run.reserve)[:values]}
    grads = engine.backward_data(run, given["dy"], given.get("dhy"), given.get("dcy"))
    got |= {"dx": grads.dx, "dhx": grads.dhx, "dcx": grads.dcx}
    got["reserve_backward_data"] = np.asarray(run.reserve)[:values]
    got["workspace_backward_data"] = np.asarray(grads.workspace)
    got["dw"] = engine.backward_weights(grads)
    got["workspace_backward_weights"] = np.asarray(grads.workspace)
    for name, actual in got.items():
        if name in ("cy", "dcx") and network.cell != "lstm":
            assert actual is None
        else:
            assert_close(name, actual, given[name])
    mask = given.get("dropout_mask", np.zeros(0, np.uint8))
    tail = np.asarray(run.reserve)[values:].view(np.uint8)
    assert tail.tobytes() == mask.tobytes() + bytes(-mask.size % 8)
    if "dropout_mask" in given:
        np.testing.assert_array_equal(run.reserve.dropout_mask, mask, strict=True)
