import ml_dtypes
import numba
import numpy as np
import pytest
from scipy.special import expit

import rnnverify as rv
from rnnverify.cpu.elementary import sigmoid, tanh
from tests import passes

each_cell = pytest.mark.parametrize("cell", passes.CELLS)
each_half = pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])


@numba.njit
def both(values):
    results = np.empty((2, values.size))
    for index, value in enumerate(values):
        results[0, index], results[1, index] = sigmoid(value), tanh(value)
    return results


def test_sigmoid_and_tanh_are_within_a_few_ulp_of_libm():
    sizes = np.concatenate(
        [np.geomspace(1e-300, 700, 20_000), np.random.default_rng(0).uniform(0, 40, 50_000)]
    )
    values = np.concatenate([sizes, -sizes])
    for actual, expected in zip(both(values), (expit(values), np.tanh(values)), strict=True):
        np.testing.assert_array_max_ulp(actual, expected, maxulp=4)


def test_sigmoid_and_tanh_at_the_edges():
    sigmoids, tanhs = both(np.array([np.nan, np.inf, -np.inf, 1e308, -1e308, 0.0, -0.0, -740.0]))
    np.testing.assert_array_equal(sigmoids, [np.nan, 1, 0, 1, 0, 0.5, 0.5, np.exp(-740.0)])
    np.testing.assert_array_equal(tanhs, [np.nan, 1, -1, 1, -1, 0, 0, -1])
    assert np.signbit(tanhs[5:7]).tolist() == [False, True]


@each_half
@each_cell
def test_half_types_round_the_states_at_each_step(cell, dtype):
    """A whole pass equals float32 passes of one step, with h and c rounded between them."""
    net = passes.network(cell, num_layers=1, bidirectional=False, input_size=1, hidden_size=1)
    given = passes.random_inputs(net, 12, 40, dtype)
    whole = passes.first_pass(rv.cpu.forward, net, given)
    wide = {name: value.astype(np.float32) for name, value in given.items()}
    unrounded = passes.first_pass(rv.cpu.forward, net, wide).y.astype(dtype)
    stepped, x = [], wide["x"]
    for step in range(12):
        run = passes.first_pass(rv.cpu.forward, net, wide | {"x": x[step : step + 1]})
        hidden = run.hy
        if cell == "lstm":  # h comes from the stored c, which is also what the backward pass sees.
            wide["cx"] = run.cy.astype(dtype).astype(np.float32)
            hidden = run.reserve.gates[:, :, 0, 2] * np.tanh(wide["cx"].astype(float)).astype(np.float32)
        wide["hx"] = hidden.astype(dtype).astype(np.float32)
        stepped.append(hidden[0].astype(dtype))
    assert whole.y.dtype == dtype
    np.testing.assert_array_equal(whole.y, stepped)
    if cell == "lstm":
        np.testing.assert_array_equal(whole.cy.astype(np.float32), wide["cx"])
    if cell != "relu":  # Otherwise this test could not tell.
        assert not np.array_equal(whole.y, unrounded)


@each_half
@each_cell
def test_half_types_give_results_of_their_own_type(cell, dtype):
    net = passes.network(cell, dropout=0.25)
    given = passes.random_inputs(net, 5, 3, dtype)
    exact = passes.train(net, {name: value.astype(float) for name, value in given.items()})
    for name, actual in passes.train(net, given).items():
        assert actual.dtype == dtype
        error = np.abs(actual.astype(float) - exact[name]).max()
        assert error <= 4 * float(ml_dtypes.finfo(dtype).eps) * np.abs(exact[name]).max(), name


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("cell", ["tanh", "lstm", "gru"])
def test_saturated_gates_give_finite_gradients(cell, dtype):
    net = passes.network(cell)
    given = passes.random_inputs(net, 4, 3, dtype)
    results = passes.train(net, given | {"x": given["x"] * 1e5})
    assert all(np.isfinite(value).all() for value in results.values())


def test_the_derivative_of_relu_at_0_is_0():
    net = passes.network("relu", num_layers=1, bias=False)
    given = passes.random_inputs(net, 3, 2)
    results = passes.train(net, given | {"x": given["x"] * 0, "hx": None})
    assert not results["dx"].any() and not results["dhx"].any()


@each_cell
@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.float16])
def test_nan_spreads_along_its_own_sequence_only(cell, dtype):
    net = passes.network(cell, bidirectional=False)
    given = passes.random_inputs(net, 5, 3, dtype)
    given["x"][2, 1, 0] = np.nan
    expected = np.zeros((5, 3, 4), bool)
    expected[2:, 1] = True
    np.testing.assert_array_equal(np.isnan(passes.train(net, given)["y"]), expected)
