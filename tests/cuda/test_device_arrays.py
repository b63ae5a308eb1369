"""Arrays of torch, CuPy and Numba stay on the GPU."""

from types import SimpleNamespace

import numpy as np
import pytest

import rnnverify as rv
from rnnverify.cuda.runtime.libraries import library_for
from rnnverify.layouts import LAYOUTS
from rnnverify.support.arrays import to_numpy
from tests.cuda import agreement
from tests.cuda.agreement import moved

pytestmark = pytest.mark.gpu
NETWORK = rv.Network("lstm", input_size=5, hidden_size=12, num_layers=2, bidirectional=True, dropout=0.25)


@pytest.fixture
def torch():
    torch = pytest.importorskip("torch")
    if not torch.cuda.is_available():
        pytest.skip("needs a torch built for CUDA")
    return torch


def to_torch(torch, array):
    bits = torch.from_numpy(np.ascontiguousarray(array).view(f"i{array.itemsize}"))
    return bits.view(getattr(torch, array.dtype.name)).cuda()


def keep_busy(torch):
    """Gives the current stream work that takes far longer than a call."""
    matrix = torch.ones((8192, 8192), device="cuda")
    for _ in range(5):
        matrix @ matrix


def uploader(library, request):
    if library == "torch":
        torch = request.getfixturevalue("torch")
        return lambda array: to_torch(torch, array)
    if library == "cupy":
        return pytest.importorskip("cupy").asarray
    from rnnverify.cuda.kernels.gpu_primitives import cuda

    return cuda.to_device


def assert_stayed_and_agrees(results, item, kind):
    for name in ("y", "hy", "cy", "dx", "dhx", "dcx", "dw"):
        assert type(results[name]) is kind
        results[name] = to_numpy(name, results[name])
    agreement.assert_agrees(results, item)


@pytest.mark.parametrize("strided", [False, True])
@pytest.mark.parametrize(
    ("library", "dtype"),
    [
        ("torch", "float32"),
        ("torch", "bfloat16"),
        ("cupy", "float64"),
        ("cupy", "float16"),
        ("numba", "float32"),
    ],
)
def test_results_are_of_the_callers_kind(request, library, dtype, strided):
    upload = uploader(library, request)
    spread = (
        (lambda array: upload(array.repeat(2, -1))[(np.s_[:],) * (array.ndim - 1) + (np.s_[::2],)])
        if strided
        else upload
    )
    for seed, layout in enumerate(LAYOUTS):
        for lengths in ([3, 0, 5], [4, 4, 4]):
            item = agreement.make_item(NETWORK, dtype, lengths, layout, seed=seed)
            on_device = moved(item, spread)
            results = agreement.run(rv.cuda, on_device)
            assert results["path"].startswith("tuned")
            assert_stayed_and_agrees(results, item, type(on_device[1]["x"]))


@pytest.mark.parametrize("library", ["torch", "cupy", "numba"])
def test_empty_batches_and_variants(request, library):
    upload = uploader(library, request)
    for network, lengths in (
        (NETWORK, []),
        (NETWORK, [0, 0]),
        (rv.Network("lstm", input_size=2, hidden_size=3, proj_size=2), [1, 2]),
    ):
        item = agreement.make_item(network, "float32", lengths, "batch_major")
        on_device = moved(item, upload)
        results = agreement.run(rv.cuda, on_device)
        assert results["path"] == "general"
        assert_stayed_and_agrees(results, item, type(on_device[1]["x"]))


@pytest.mark.parametrize(
    ("other", "dtype"), [(agreement.OnlyInterface, "float16"), (agreement.OnlyDlpack, "bfloat16")]
)
def test_other_libraries_arrays_give_numpy_arrays(torch, other, dtype):
    item = agreement.make_item(NETWORK, dtype, [3, 0, 5], "batch_major")
    given = moved(item, lambda array: other(to_torch(torch, array.repeat(2, -1))[..., ::2]))
    assert_stayed_and_agrees(agreement.run(rv.cuda, given), item, np.ndarray)


@pytest.mark.parametrize("protocol", ["dlpack", "interface"])
def test_other_libraries_arrays_are_read_after_their_streams_work(torch, protocol):
    x, w = torch.zeros((2, 3, 5), device="cuda"), np.full(NETWORK.weight_size, 0.125, np.float32)
    expected = rv.cuda.inference(NETWORK, np.ones(x.shape, np.float32), w).y
    with torch.cuda.stream(stream := torch.cuda.Stream()):
        keep_busy(torch)
        interface = x.add_(1).__cuda_array_interface__ | {"stream": stream.cuda_stream}
        other = agreement.OnlyDlpack(x) if protocol == "dlpack" else agreement.OnlyInterface(x, interface)
        assert np.array_equal(rv.cuda.inference(NETWORK, other, w).y, expected)


def test_numbas_results_keep_the_stream_of_x():
    from rnnverify.cuda.kernels.gpu_primitives import cuda

    item, stream = agreement.make_item(NETWORK, "float32", [3, 0, 5]), cuda.stream()
    on_device = moved(item, cuda.to_device)
    on_device[1]["x"] = cuda.to_device(item[1]["x"], stream)
    results = agreement.run(rv.cuda, on_device)
    assert results["y"].__cuda_array_interface__["stream"] == int(stream) != 0
    assert_stayed_and_agrees(results, item, type(on_device[1]["x"]))


def test_padding_marker_and_five_dimensional_states(torch):
    x, w, hx = (
        torch.ones(shape, device="cuda") / 64
        for shape in ((2, 3, 5), (NETWORK.weight_size,), (4, 3, 12, 1, 1))
    )
    out = rv.cuda.inference(NETWORK, x, w, [1, 2, 0], hx=hx, padding=-7.0)
    assert out.hy.shape == out.cy.shape == hx.shape
    assert (out.y == -7).all(-1).tolist() == [[False, False, True], [True, False, True]]


def test_arrays_of_another_kind_or_type_are_refused(torch):
    x, w = torch.ones((2, 3, 5), device="cuda"), torch.ones(NETWORK.weight_size, device="cuda")
    for other in (w.cpu(), w.cpu().numpy()):
        with pytest.raises(TypeError, match="w must be a torch tensor on cuda:0, like x"):
            rv.cuda.inference(NETWORK, x, other)
    with pytest.raises(TypeError, match="w must be float32"):
        rv.cuda.inference(NETWORK, x, w.double())
    with pytest.raises(TypeError, match="x must be float64"):
        rv.cuda.inference(NETWORK, x.int(), w)


@pytest.mark.parametrize("strategy", ["general", "stepwise", "alone", "cluster", "mailbox"])
def test_a_graph_replays_on_new_data(torch, strategy):
    engine = rv.cuda.general if strategy == "general" else agreement.forced(strategy)
    item = agreement.make_item(NETWORK, "float32", [3, 0, 5], "batch_major")
    given = SimpleNamespace(**moved(item, lambda array: to_torch(torch, array))[1])

    def train():
        run = engine.forward(NETWORK, given.x, given.w, given.lengths, given.layout, given.hx, given.cx)
        return run.y, engine.backward_weights(engine.backward_data(run, given.dy, given.dhy, given.dcy))

    train()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        replayed = train()
    given.x.mul_(-0.5)
    graph.replay()
    assert all(torch.equal(*pair) for pair in zip(replayed, train(), strict=True))


def test_torchs_private_call_gives_the_current_stream(torch):
    library = library_for(torch.ones(1, device="cuda"))
    with torch.cuda.stream(stream := torch.cuda.Stream()):
        assert library.stream() == stream.cuda_stream != 0
    assert library.stream() == torch.cuda.default_stream().cuda_stream


def test_work_is_ordered_on_the_current_stream(torch):
    x, w = torch.zeros((2, 3, 5), device="cuda"), torch.rand(NETWORK.weight_size, device="cuda") / 8
    expected = rv.cuda.inference(NETWORK, x + 1, w).y
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        keep_busy(torch)
        assert torch.equal(rv.cuda.inference(NETWORK, x.add_(1), w).y, expected)


@pytest.mark.parametrize("strategy", ["alone", "stepwise"])
def test_buffers_past_two_to_the_31_elements(torch, strategy):
    """Equal sequences give equal results, wherever in the buffers their rows lie."""
    if torch.cuda.mem_get_info()[0] < 36 * 2**30:
        pytest.skip("needs 36 GiB of free GPU memory")
    network, steps, batch = rv.Network("lstm", input_size=1, hidden_size=32), 128, 90_000
    assert rv.layouts.workspace_size(network, steps * batch) > 2**31
    item = agreement.make_item(network, "float32", [steps], "packed")
    item[1].update(hx=None, cx=None, dhy=None, dcy=None)
    expected = {
        name: to_torch(torch, value) for name, value in agreement.run(rv.cpu, item).items() if name != "path"
    }
    x, dy = (to_torch(torch, item[1][name])[:, None].expand(-1, batch, -1) for name in ("x", "dy"))
    engine = agreement.forced(strategy)
    run = engine.forward(network, x, to_torch(torch, item[1]["w"]))
    grads = engine.backward_data(run, dy)
    for actual, wanted in ((run.y, expected["y"]), (grads.dx, expected["dx"])):
        for extreme in (actual.amin(1), actual.amax(1)):
            assert (extreme - wanted).abs().max() <= agreement.LIMITS["float32"] * wanted.abs().max()
    # Eleven million equal terms round alike, so the sum's error grows with their number, not its root.
    assert (engine.backward_weights(grads) / batch - expected["dw"]).abs().max() <= 1e-2 * expected[
        "dw"
    ].abs().max()
    del run, grads, actual
    torch.cuda.empty_cache()
