"""The tuned path on a GPU, on shapes that fill no tile."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import rnnverify as rv
from rnnverify.cells import CELLS
from tests import golden
from tests.cuda import agreement

pytestmark = pytest.mark.gpu
RAGGED = np.random.default_rng(0).integers(0, 12, 33).tolist()
RESIDENT = ["alone", "cluster", "mailbox"]


@pytest.mark.parametrize("path", golden.FILES, ids=lambda path: path.stem)
def test_golden_files(path):
    golden.check(rv.cuda.tuned, path)


@pytest.mark.parametrize("cell", CELLS)
@pytest.mark.parametrize(
    ("strategy", "hidden", "dtype"),
    [
        ("alone", 77, "float32"),
        ("cluster", 100, "float32"),
        ("alone", 37, "float64"),
        ("cluster", 257, "float32"),
        ("cluster", 100, "float64"),
        ("cluster", 100, "float16"),
        ("mailbox", 257, "float32"),
        ("mailbox", 257, "float64"),
        ("mailbox", 100, "bfloat16"),
        ("stepwise", 257, "float32"),
        ("stepwise", 100, "float64"),
    ],
)
def test_awkward_shapes(cell, strategy, hidden, dtype):
    assert 0 in RAGGED
    # In a half type, a relu whose input falls on the other side of 0 would change the gradients outright.
    layers = 1 if "16" in dtype else 2
    network = rv.Network(
        cell, input_size=19, hidden_size=hidden, num_layers=layers, bidirectional=True, dropout=0.25
    )
    passes = "forward" if (cell, layers) == ("relu", 1) else "backward_weights"
    results = agreement.check(
        agreement.forced(strategy), agreement.make_item(network, dtype, RAGGED, passes=passes)
    )
    assert results["path"] == ("tuned (stepwise)" if strategy == "stepwise" else "tuned (resident)")


@pytest.mark.parametrize("strategy", RESIDENT)
@pytest.mark.parametrize("seed", range(8))
def test_random_options(strategy, seed):
    random = np.random.default_rng([seed, RESIDENT.index(strategy)])
    size = int(random.integers(5, 65))
    network = agreement.random_network(random, variants=False, hidden_size=size, input_size=size)
    lengths = [6, *random.integers(0, 7, agreement.pick(random, (0, 4, 300))).tolist()]
    for passes in ("inference", "backward_weights"):
        agreement.check(
            agreement.forced(strategy), agreement.make_item(network, "float64", lengths, None, passes, seed)
        )


@pytest.mark.parametrize("strategy", RESIDENT)
def test_more_tiles_than_teams(strategy):
    network = rv.Network("lstm", input_size=3, hidden_size=40, reverse=True)
    lengths = np.random.default_rng(1).integers(0, 5, 6000).tolist()
    agreement.check(agreement.forced(strategy), agreement.make_item(network, "float64", lengths))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_nan_with_the_mailboxs_own_bits_does_not_hang(dtype):
    item = agreement.make_item(rv.Network("relu", input_size=3, hidden_size=40), dtype, [4, 4, 3], "packed")
    arguments = item[1]
    arguments["hx"] = np.zeros((1, 3, 40), dtype)
    arguments["hx"][0, 1].view(np.uint8)[:] = arguments["dy"][-1].view(np.uint8)[:] = 0xFF
    results = agreement.check(agreement.forced("mailbox"), item)
    assert np.isnan(results["hy"][0, 1]).all() and np.isfinite(results["hy"][0, 0]).all()


@pytest.mark.parametrize("strategy", ["cluster", "mailbox"])
def test_repeats_bit_for_bit_from_many_threads(strategy):
    item = agreement.make_item(
        rv.Network("lstm", input_size=19, hidden_size=257, bidirectional=True), "float32", RAGGED
    )
    engine = agreement.forced(strategy)

    def bits(_):
        results = agreement.run(engine, item)
        return tuple(results[name].tobytes() for name in ("y", "dx", "dw"))

    first = bits(0)
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(bits, range(16))) == {first}


@pytest.mark.parametrize("strategy", ["stepwise", "alone"])
def test_calls_of_one_shape_share_a_script(strategy):
    agreement.check_shared_scripts(agreement.forced(strategy))


def test_the_path_follows_the_size():
    small, large = ({"input_size": size, "hidden_size": size} for size in (8, 300))
    networks = [
        rv.Network("gru", **small),
        rv.Network("gru", **large),
        rv.Network("lstm", **large, peepholes=True, proj_size=70),
    ]
    items = [agreement.make_item(network, "float32", RAGGED) for network in networks]
    paths = ["general", "tuned (resident)", "tuned (stepwise)"]
    assert [agreement.check(rv.cuda, item)["path"] for item in items] == paths
    for result, item, path in zip(rv.cuda.run_many(items), items, paths, strict=True):
        assert result["path"] == path
        agreement.assert_agrees(result, item)
