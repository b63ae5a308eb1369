import json

import numpy as np
import pytest

import rnnverify as rv
from rnnverify import layouts
from tests import golden, passes

DESCRIPTORS = json.loads((golden.DATA / "param_offsets.json").read_text())["descriptors"]
each_cell = pytest.mark.parametrize("cell", passes.CELLS)


def numbered(net):
    return np.arange(net.weight_size, dtype=np.float32)


@pytest.mark.parametrize("known", DESCRIPTORS, ids=lambda known: known["config"]["cell"])
def test_queries_get_miopens_answers(known):
    net = rv.Network(**known["config"])
    layout = layouts.weight_layout(net)
    assert net.weight_size == layout.size == known["total_size"]
    assert list(layout.shape) == known["weight_descriptor_shape"]
    assert layouts.workspace_size(net, 5) == 5 * known["workspace_size_per_row"]
    assert layouts.reserve_size(net, 5) == 5 * known["reserve_size_per_row"]
    for query, entries in ((layout.matrix, known["params"]), (layout.bias, known["biases"])):
        for entry in entries:
            if entry["offset"] is None:
                with pytest.raises(ValueError, match="skip_input"):
                    query(entry["layer"], entry["id"])
            else:
                found = query(entry["layer"], entry["id"])
                assert [found.offset, list(found.shape), found.size] == [
                    entry[k] for k in ("offset", "shape", "size")
                ]


@each_cell
def test_getters_and_setters_are_row_major_and_cover_the_vector(cell):
    net = passes.network(cell)
    layout, w, rebuilt = layouts.weight_layout(net), numbered(net), np.full(net.weight_size, np.nan)
    for layer in range(4):
        for id in range(2 * net.gates):
            layout.set_matrix(rebuilt, layer, id, np.asfortranarray(layout.get_matrix(w, layer, id)))
            layout.set_bias(rebuilt, layer, id, layout.get_bias(w, layer, id).tolist())
    np.testing.assert_array_equal(rebuilt, w)
    assert layout.get_matrix(w, 0, 0).tolist() == np.arange(12).reshape(4, 3).tolist()
    assert not np.shares_memory(layout.get_matrix(w, 0, 0), w)


def test_wrong_queries_are_refused():
    net = passes.network("gru", bias=False)
    layout, w = layouts.weight_layout(net), numbered(net)
    for call, message in [
        (lambda: layout.matrix(4, 0), "layer must be from 0 to 3"),
        (lambda: layout.matrix(0, -1), "id must be from 0 to 5"),
        (lambda: layout.bias(0, 0), "no bias"),
        (lambda: layout.get_matrix(w[1:], 0, 0), "w must have shape"),
        (lambda: layout.set_matrix(w, 0, 0, np.ones((3, 4))), r"value must have shape \(4, 3\)"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
    np.testing.assert_array_equal(w, numbered(net))


@pytest.mark.parametrize(("cell", "order"), [("lstm", (0, 1, 3, 2)), ("gru", (1, 0, 2)), ("tanh", (0,))])
def test_a_state_dict_has_torchs_names_and_gate_order(cell, order):
    net = passes.network(cell)
    layout, w = layouts.weight_layout(net), numbered(net)
    expected = {}
    for layer, suffix in enumerate(("l0", "l0_reverse", "l1", "l1_reverse")):
        for kind, get in (("weight", layout.get_matrix), ("bias", layout.get_bias)):
            for side, first in (("ih", 0), ("hh", net.gates)):
                expected[f"{kind}_{side}_{suffix}"] = np.concatenate(
                    [get(w, layer, first + g) for g in order]
                )
    state = layouts.to_state_dict(net, w)
    assert list(state) == list(expected)
    passes.assert_identical(state, expected)


@pytest.mark.parametrize(
    "options",
    [{}, {"bias": False}, {"skip_input": True, "input_size": 4}, {"proj_size": 2}, {"peepholes": True}],
)
def test_state_dicts_round_trip(options):
    net = passes.network("lstm", **options)
    rebuilt = layouts.from_state_dict(net, layouts.to_state_dict(net, numbered(net)))
    np.testing.assert_array_equal(rebuilt, numbered(net), strict=True)


def test_a_state_dict_that_does_not_fit_is_refused():
    net = passes.network("gru")
    state = layouts.to_state_dict(net, numbered(net))
    with pytest.raises(ValueError, match=r"lacks.*bias_hh_l1_reverse"):
        layouts.from_state_dict(net, dict(list(state.items())[:-1]))
    with pytest.raises(ValueError, match=r"weight_ih_l0 must have shape \(12, 3\)"):
        layouts.from_state_dict(net, state | {"weight_ih_l0": state["weight_ih_l0"].T})
    with pytest.raises(TypeError, match="one type"):
        layouts.from_state_dict(net, state | {"bias_ih_l0": np.zeros(12)})


def test_onnx_tensors_have_the_order_iofc():
    net = passes.network("lstm", num_layers=1, peepholes=True)
    layout, w = layouts.weight_layout(net), numbered(net)
    tensors = layouts.to_onnx(net, w)
    assert (
        tensors["W"][1].tolist()
        == np.concatenate([layout.get_matrix(w, 1, g) for g in (0, 2, 1, 3)]).tolist()
    )
    assert (
        tensors["B"][1].tolist()
        == np.ravel([layout.get_bias(w, 1, g) for g in (0, 2, 1, 3, 4, 6, 5, 7)]).tolist()
    )
    np.testing.assert_array_equal(layouts.from_onnx(net, tensors), w)


def test_reordering_gates():
    net = passes.network("lstm")
    layout, w = layouts.weight_layout(net), numbered(net)
    moved = layouts.reorder_gates(net, w, "ifog", "gifo")
    np.testing.assert_array_equal(layout.get_matrix(moved, 3, 4), layout.get_matrix(w, 3, 7))
    np.testing.assert_array_equal(layout.get_bias(moved, 2, 1), layout.get_bias(w, 2, 0))
    np.testing.assert_array_equal(layouts.reorder_gates(net, moved, "gifo", "ifog"), w)
