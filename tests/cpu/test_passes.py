import multiprocessing
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import rnnverify as rv
from tests import golden, passes

each_cell = pytest.mark.parametrize("cell", passes.CELLS)


@each_cell
@pytest.mark.parametrize(
    "lengths",
    [[3, 0, 5], [700], [150, 201, 7, 200, 0, 90], [3] * 290 + [5, 1, 2]],
    ids=["short", "one long", "ragged and long", "wide"],
)
def test_inference_is_forward_without_dropout(cell, lengths):
    """All but the first have more rows than inference holds at a time."""
    net = passes.network(cell, num_layers=3)
    given = passes.random_inputs(net, max(lengths), len(lengths))
    run = passes.first_pass(rv.cpu.forward, net, given, lengths)
    out = passes.first_pass(rv.cpu.inference, passes.network(cell, num_layers=3, dropout=0.5), given, lengths)
    for name in ("y", "hy", "cy")[: 2 + net.has_cell_state]:
        golden.assert_close(name, getattr(out, name), getattr(run, name))


def test_inference_keeps_no_reserve():
    net = passes.network("lstm", num_layers=3)
    given = passes.random_inputs(net, 2000, 4)
    passes.first_pass(rv.cpu.inference, net, given)
    tracemalloc.start()
    try:
        out = passes.first_pass(rv.cpu.inference, net, given)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert not hasattr(out, "reserve")
    assert out.y.nbytes < peak < 8 * rv.layouts.reserve_size(net, 8000, "float64") / 6


@each_cell
def test_a_repeated_pass_is_right_or_refused(cell):
    net = passes.network(cell, dropout=0.25)
    given = passes.random_inputs(net, 4, 3)
    run = passes.first_pass(rv.cpu.forward, net, given)
    grads = rv.cpu.backward_data(run, given["dy"])
    dw = rv.cpu.backward_weights(grads)
    if cell == "gru":
        with pytest.raises(RuntimeError, match="cannot be repeated"):
            rv.cpu.backward_data(run, given["dy"])
        with pytest.raises(RuntimeError, match="cannot be repeated"):
            rv.cpu.backward_weights(grads)
    else:
        doubled = rv.cpu.backward_data(run, 2 * given["dy"])
        np.testing.assert_array_equal(doubled.dx, 2 * grads.dx)
        np.testing.assert_array_equal(rv.cpu.backward_weights(doubled), 2 * dw)
        np.testing.assert_array_equal(rv.cpu.backward_weights(grads), dw)


@each_cell
def test_the_caller_may_overwrite_its_arrays_between_passes(cell):
    net = passes.network(cell)
    given = passes.random_inputs(net, 4, 3)
    expected = passes.train(net, given)
    run = passes.first_pass(rv.cpu.forward, net, given)
    for array in (given["x"], given["w"], given["hx"], run.y, run.hy, np.asarray(run.reserve)):
        array[...] = np.nan
    grads = rv.cpu.backward_data(run, given["dy"], given["dhy"], given.get("dcy"))
    np.testing.assert_array_equal(grads.dx, expected["dx"])
    for array in (given["dy"], grads.dx, grads.dhx, np.asarray(grads.workspace)):
        array[...] = np.nan
    np.testing.assert_array_equal(rv.cpu.backward_weights(grads), expected["dw"])


def seeded_pass(seed):
    net = passes.network(passes.CELLS[seed % 4], hidden_size=24, dropout=0.3, dropout_seed=seed % 3)
    return passes.train(net, passes.random_inputs(net, 20, 5, seed=seed), [20, 3, 0, 17, 17])


def test_threads_get_the_same_bits():
    with ThreadPoolExecutor(8) as pool:
        for seed, results in enumerate(pool.map(seeded_pass, range(48))):
            passes.assert_identical(results, seeded_pass(seed))


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_gets_the_same_bits():
    expected = seeded_pass(2)
    child = multiprocessing.get_context("fork").Process(
        target=lambda: passes.assert_identical(seeded_pass(2), expected), daemon=True
    )
    child.start()
    child.join(300)
    assert child.exitcode == 0
