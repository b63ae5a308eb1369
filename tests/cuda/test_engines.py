"""What every build of the kernels must do: on the host, and on each path of a GPU."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import rnnverify as rv
from rnnverify.activations import PARAMETERS
from rnnverify.arithmetic import DTYPES
from rnnverify.cells import CELLS
from rnnverify.cuda.runtime.queues import HostQueue
from rnnverify.support.memory import TooLarge
from tests import golden
from tests.cuda import agreement

ON_GPU = pytest.mark.gpu


@pytest.fixture(
    params=["host", pytest.param("general", marks=ON_GPU), pytest.param("stepwise", marks=ON_GPU)]
)
def engine(request):
    """The engines that compile nothing for a shape."""
    return agreement.forced("stepwise") if request.param == "stepwise" else getattr(rv.cuda, request.param)


@pytest.fixture(params=["host", pytest.param("gpu", marks=ON_GPU)])
def run_many(request):
    return (rv.cuda.host if request.param == "host" else rv.cuda).run_many


def test_golden_files(engine):
    assert golden.FILES
    for path in golden.FILES:
        golden.check(engine, path)


def test_masks_are_rocrands(engine):
    agreement.check_masks(engine)


def test_random_cases_agree_with_the_emulator(engine):
    for seed in range(400):
        agreement.check(engine, agreement.random_item(seed))


def test_nan_spreads_as_in_the_emulator(engine):
    seen = 0
    for seed in range(200):
        network, arguments, _ = agreement.random_item(seed)
        name = ("x", "w", "dy")[seed % 3]
        if arguments[name].size:
            arguments[name].flat[seed % arguments[name].size] = np.nan
        seen += np.isnan(agreement.check(engine, (network, arguments, "backward_weights"))["dw"]).any()
    assert seen > 50


def test_empty_batches_and_sequences(engine):
    agreement.check_empty(engine)


@pytest.mark.parametrize("activations", [None, ["Sigmoid", "Softplus", "Tanh"]])
def test_saturated_gates_stay_finite(engine, activations):
    network = rv.Network("lstm", input_size=1, hidden_size=4, activations=activations)
    item = agreement.make_item(network, "float32", [3, 3], "packed")
    item[1]["x"][:, 0] = [1e4, -1e4, -300, 300, 1e4, -1e4]
    results = agreement.run(engine, item)
    assert all(np.isfinite(results[name]).all() for name in ("y", "dx", "dhx", "dcx", "dw"))


@pytest.mark.parametrize(
    ("activation", "options", "x", "slope"),
    [
        (rv.Activation("Relu"), {}, 0, 0),
        (rv.Activation("LeakyRelu", 0.25), {}, 0, 0.25),
        (rv.Activation("Elu", 0.5), {}, 0, 0.5),
        (rv.Activation("HardSigmoid", 0.25, 0.5), {}, 2, 0),
        (rv.Activation("HardSigmoid", 0.25, 0.5), {}, -2, 0),
        (rv.Activation("ThresholdedRelu", 0.5), {}, 0.5, 1),
        (rv.Activation("ThresholdedRelu", 0.5), {"convention": "onnxruntime"}, 0.5, 0),
        (rv.Activation("Affine", 3, 0), {"clip": 2}, -2, 3),
        (rv.Activation("Affine", 3, 0), {"clip": 2}, 2.5, 0),
    ],
)
def test_derivative_at_a_kink(engine, activation, options, x, slope):
    network = rv.Network("tanh", input_size=1, hidden_size=1, bias=False, activations=[activation], **options)
    run = engine.forward(network, np.full((1, 1, 1), float(x)), np.ones(2))
    assert engine.backward_data(run, np.ones((1, 1, 1))).dx.item() == slope


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", PARAMETERS)
def test_activations_at_infinity_are_the_emulators(engine, name, dtype):
    activation = rv.Activation(name, **dict.fromkeys(PARAMETERS[name], 0.5))
    network = rv.Network("tanh", input_size=1, hidden_size=1, bias=False, activations=[activation])
    item = agreement.make_item(network, dtype, [1, 1], "packed", "backward_data")
    item[1]["x"][:, 0], item[1]["w"][:] = (np.inf, -np.inf), 1
    y = agreement.check(engine, item)["y"]
    assert name != "Softsign" or y.tolist() == [[1], [-1]]


def test_threads_get_the_same_bits(engine):
    items = [agreement.random_item(seed) for seed in range(48)]

    def bits(item):
        return [
            np.asarray(value).tobytes() for value in agreement.run(engine, item).values() if value is not None
        ]

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(bits, items)) == [bits(item) for item in items]


def test_what_cannot_fit_is_refused(engine):
    network = rv.Network("lstm", input_size=1, hidden_size=64, num_layers=1000)
    x = np.broadcast_to(np.float32(0), (1000, 10_000, 1))
    with pytest.raises(TooLarge, match="GiB"):
        engine.forward(network, x, np.broadcast_to(np.float32(0), network.weight_size))


def test_many_cases_of_mixed_kinds(run_many):
    items = [agreement.random_item(seed) for seed in range(1000, 1500)]
    assert {item[0].cell for item in items} == set(CELLS)
    assert {item[1]["x"].dtype for item in items} == set(DTYPES.values())
    results = run_many(iter(items))
    for result, item in zip(results, items, strict=True):
        assert result["path"].startswith("general")
        agreement.assert_agrees(result, item)
    assert run_many([]) == []


def test_many_cases_split_into_groups(run_many, monkeypatch):
    monkeypatch.setattr(rv.cuda.many, "_GROUP_BYTES", 20_000)
    items = [agreement.random_item(seed) for seed in range(40)]
    for result, item in zip(run_many(items), items, strict=True):
        agreement.assert_agrees(result, item)


def test_unwritten_elements_come_back_as_nan(monkeypatch):
    monkeypatch.setattr(HostQueue, "run_general", lambda *arguments: None)
    item = agreement.make_item(rv.Network("lstm", input_size=2, hidden_size=3), "float32", [2, 1], "packed")
    (result,) = rv.cuda.host.run_many([item])
    del result["path"]
    assert all(np.isnan(array).all() for array in result.values())


def test_bad_items_are_refused(run_many):
    network, arguments, _ = agreement.make_item(
        rv.Network("gru", input_size=2, hidden_size=3), "float32", [2, 1]
    )
    with pytest.raises(ValueError, match="passes"):
        run_many([(network, arguments, "sideways")])
    with pytest.raises(ValueError, match="h0"):
        run_many([(network, arguments | {"h0": None}, "forward")])
    with pytest.raises(TypeError, match="dy"):
        run_many([(network, arguments | {"dy": None}, "backward_data")])
    with pytest.raises(ValueError, match="w must have shape"):
        run_many([(network, arguments | {"w": arguments["w"][1:]}, "forward")])
    with pytest.raises(TypeError, match="an item must be"):
        run_many([network])
