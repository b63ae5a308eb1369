import numpy as np
import pytest

import rnnverify as rv
from tests import golden

each_file = pytest.mark.parametrize("path", golden.FILES, ids=lambda path: path.stem)


def test_every_cell_has_files():
    assert {golden.load(path)[0].cell for path in golden.FILES} == {"relu", "tanh", "lstm", "gru"}


@each_file
def test_packed(path):
    golden.check(rv.cpu, path)


@each_file
@pytest.mark.parametrize("layout", ["seq_major", "batch_major"])
def test_padded_and_shuffled(path, layout):
    """The padding is done here, not by `layouts`, whose mistakes would cancel out."""
    network, lengths, given = golden.load(path)
    lengths = [*lengths, 0]
    shuffled = np.random.default_rng(len(lengths)).permutation(lengths).tolist()
    # Python's sort is stable, so ties keep their packed rows, and with them their dropout masks.
    place_of_rank = sorted(range(len(lengths)), key=lambda place: -shuffled[place])

    def padded(rows, marker):
        result, remaining = np.full((lengths[0] + 2, len(lengths), rows.shape[1]), marker), iter(rows)
        for step in range(lengths[0]):
            for rank, length in enumerate(lengths):
                if step < length:
                    result[step, place_of_rank[rank]] = next(remaining)
        return result if layout == "seq_major" else result.swapaxes(0, 1)

    def state(name, of_empty):
        if name not in given or ("c" in name and network.cell != "lstm"):
            return None
        result = np.full((len(given[name]), len(lengths), network.hidden_size), of_empty)
        result[:, place_of_rank[:-1]] = given[name]
        return result

    x, dy = padded(given["x"], np.nan), padded(given["dy"], np.nan)
    run = rv.cpu.forward(
        network, x, given["w"], shuffled, layout, state("hx", 5.0), state("cx", 5.0), padding=-2
    )
    golden.assert_close(
        "reserve", np.asarray(run.reserve)[: given["reserve_forward"].size], given["reserve_forward"]
    )
    grads = rv.cpu.backward_data(run, dy, state("dhy", 5.0), state("dcy", 5.0))
    golden.assert_close("workspace", np.asarray(grads.workspace), given["workspace_backward_data"])
    golden.assert_close("y", run.y, padded(given["y"], -2.0))
    golden.assert_close("dx", grads.dx, padded(given["dx"], -2.0))
    golden.assert_close("dw", rv.cpu.backward_weights(grads), given["dw"])
    for name, actual in {"hy": run.hy, "cy": run.cy, "dhx": grads.dhx, "dcx": grads.dcx}.items():
        if state(name, 0.0) is None:
            assert actual is None
        else:
            golden.assert_close(name, actual, state(name, 0.0))
