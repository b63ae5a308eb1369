import numpy as np
import pytest

from rnnverify.layouts import Reserve, Workspace, reserve_size, workspace_size
from tests import passes

LAYERS, ROWS, DIRECTIONS, UNITS = 2, 5, 2, 4
SLOTS = {"relu": 1, "tanh": 1, "lstm": 6, "gru": 4}
# cell: {view: (plane, first column over DIRECTIONS * UNITS)}
STATE_VIEWS = {
    "relu": {"hidden": (1, 0)},
    "tanh": {"hidden": (1, 0)},
    "lstm": {"cell": (0, 4), "activated_cell": (1, 4), "hidden": (0, 5)},
    "gru": {"hidden": (0, 3), "recurrent_term": (1, 3)},
}


@pytest.mark.parametrize("cell", passes.CELLS)
def test_views_lie_at_miopens_offsets(cell):
    net, width = passes.network(cell), SLOTS[cell] * DIRECTIONS * UNITS
    size = LAYERS * ROWS * width
    reserve, workspace = (
        Reserve(net, ROWS, np.arange(2.0 * size)),
        Workspace(net, ROWS, np.arange(1.0 * size)),
    )

    layer, row, direction, gate, unit = np.indices((LAYERS, ROWS, DIRECTIONS, net.gates, UNITS))
    offsets = (layer * ROWS + row) * width + (direction * net.gates + gate) * UNITS + unit
    np.testing.assert_array_equal(reserve.pre_activations, offsets)
    np.testing.assert_array_equal(reserve.gates, size + offsets)
    np.testing.assert_array_equal(workspace.gates, offsets)

    layer, row, direction, unit = np.indices((LAYERS, ROWS, DIRECTIONS, UNITS))
    for name, (plane, slot) in STATE_VIEWS[cell].items():
        offsets = (layer * ROWS + row) * width + (slot * DIRECTIONS + direction) * UNITS + unit
        np.testing.assert_array_equal(getattr(reserve, name), plane * size + offsets)
        if plane == 0:
            np.testing.assert_array_equal(getattr(workspace, name), offsets)
    assert reserve.dropout_mask is None and reserve.dropped is None


@pytest.mark.parametrize(("dtype", "mask_elements"), [("float64", 2), ("float32", 4), ("float16", 8)])
def test_dropout_follows_the_planes(dtype, mask_elements):
    net = passes.network("tanh", hidden_size=3, bidirectional=False, dropout=0.5)
    assert workspace_size(net, 5) == 30
    assert reserve_size(net, 5, dtype) == 60 + 15 + mask_elements
    mask = np.append(np.arange(15) % 2, 0).astype(np.uint8)
    reserve = Reserve(net, 5, np.concatenate([np.arange(75, dtype=dtype), mask.view(dtype)]))
    np.testing.assert_array_equal(reserve.dropped, np.arange(60, 75).reshape(1, 5, 3))
    np.testing.assert_array_equal(reserve.dropout_mask, mask[:15].reshape(1, 5, 3), strict=True)


def test_a_wrong_size_or_slot_is_named():
    net = passes.network("gru")
    with pytest.raises(ValueError, match=r"workspace must have shape \(320,\); got \(3,\)"):
        Workspace(net, 5, np.zeros(3))
    with pytest.raises(AttributeError, match="no slot 'cell'; it has hidden, gates"):
        _ = Workspace(net, 5, np.zeros(320)).cell
