import numpy as np
import pytest

import rnnverify as rv
from tests import golden, passes

each_cell = pytest.mark.parametrize("cell", passes.CELLS)


@each_cell
def test_miopen_leaves_out_the_first_recurrent_bias_without_hx(cell):
    net = passes.network(cell, convention="miopen")
    given = passes.random_inputs(net, 1, 3)
    del given["hx"]
    layout, unbiased = rv.layouts.weight_layout(net), given["w"].copy()
    results = passes.train(net, given)
    for layer in range(2):
        layout.views(unbiased)["recurrent_bias", layer][...] = 0
        assert not layout.views(results["dw"])["recurrent_bias", layer].any()
    standard = passes.network(cell)
    golden.assert_close("y", results["y"], passes.train(standard, given | {"w": unbiased})["y"])
    assert not np.allclose(results["y"], passes.train(standard, given)["y"])


@each_cell
def test_the_conventions_agree_on_an_ordinary_case(cell):
    given = passes.random_inputs(passes.network(cell), 4, 3)
    results = [
        passes.train(passes.network(cell, convention=c), given, [2, 4, 1]) for c in ("standard", "miopen")
    ]
    passes.assert_identical(*results)


@each_cell
@pytest.mark.parametrize("lengths", [[3, 0, 2], [0, 0, 0]])
@pytest.mark.parametrize("convention", ["standard", "miopen"])
def test_an_empty_sequence(cell, lengths, convention):
    net = passes.network(cell, convention=convention)
    given = passes.random_inputs(net, 3, 3)
    results = passes.train(net, given, lengths)
    for output, source in {"hy": "hx", "cy": "cx", "dhx": "dhy", "dcx": "dcy"}.items():
        if source in given:
            np.testing.assert_array_equal(
                results[output][:, 1], given[source][:, 1] * (convention == "standard")
            )
    assert not results["y"][:, 1].any() and not results["dx"][:, 1].any()
    assert results["dw"].any() == any(lengths)


@pytest.mark.parametrize(("convention", "divisor"), [("standard", 0.9), ("miopen", 0.8999999761581421)])
def test_dropout_masks_and_divisor(convention, divisor):
    net = passes.network("tanh", num_layers=3, dropout=0.1, convention=convention)
    run = passes.first_pass(rv.cpu.forward, net, passes.random_inputs(net, 6, 3))
    mask, hidden = run.reserve.dropout_mask, run.reserve.hidden.reshape(3, 18, 8)
    assert mask.dtype == np.uint8 and mask.shape == (2, 18, 8) and 0 < mask.mean() < 1
    assert np.array_equal(mask[0], mask[1]) == (convention == "miopen")
    np.testing.assert_array_equal(run.reserve.dropped, hidden[:2] * mask / divisor)
    np.testing.assert_array_equal(run.hy[0], hidden[0, -3:, :4])
