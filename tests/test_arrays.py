"""Arrays that offer nothing but a standard protocol. Without a GPU, host memory stands in for its memory."""

import ctypes
import sys
from types import SimpleNamespace

import ml_dtypes
import numpy as np
import pytest

import rnnverify as rv
from rnnverify.support.arrays import to_numpy

WHOLE = np.arange(24, dtype=np.float32).reshape(2, 3, 4)
VIEWS = {
    "contiguous": WHOLE,
    "transposed": WHOLE.T,
    "gaps and a reversed axis": WHOLE[1:, ::-1, 1::2],
    "read-only and broadcast": np.broadcast_to(WHOLE[0, 0], (5, 4)),
    "empty": WHOLE[:, :0],
    "no axes": np.array(2.5),
    "half": WHOLE.astype(np.float16),
    "whole numbers": WHOLE.astype(np.int32),
    "mask": WHOLE > 5,
}
EACH_VIEW = pytest.mark.parametrize("array", VIEWS.values(), ids=VIEWS)


def only_dlpack(array):
    return SimpleNamespace(__dlpack__=array.__dlpack__, __dlpack_device__=array.__dlpack_device__)


def only_interface(array, **more):
    return SimpleNamespace(__cuda_array_interface__=array.__array_interface__ | more, owner=array)


def assert_same(actual, expected):
    np.testing.assert_array_equal(actual, expected, strict=True)


@pytest.fixture
def waits(monkeypatch):
    """Stands in for CUDA's runtime, and lists what a copy waited for."""
    waits = []

    def copy(target, source, size, kind):
        assert waits
        ctypes.memmove(target, source, size)
        return (0,)

    runtime = SimpleNamespace(
        cudaStreamSynchronize=lambda stream: (waits.append(stream),),
        cudaDeviceSynchronize=lambda: (waits.append("device"),),
        cudaMemcpy=copy,
        cudaMemcpyKind=SimpleNamespace(cudaMemcpyDefault=4),
    )
    monkeypatch.setitem(sys.modules, "cuda.bindings.runtime", runtime)
    return waits


@EACH_VIEW
def test_dlpack(array):
    assert_same(to_numpy("y", only_dlpack(array)), array)


def test_dlpack_before_version_1():
    old = SimpleNamespace(__dlpack__=lambda stream=None: WHOLE.__dlpack__(), __dlpack_device__=lambda: (1, 0))
    assert_same(to_numpy("y", old), WHOLE)


def test_dlpack_in_bfloat16():
    tensor = pytest.importorskip("torch").tensor(WHOLE).bfloat16()[1:, :, 1::2]
    assert_same(to_numpy("y", only_dlpack(tensor)), WHOLE.astype(ml_dtypes.bfloat16)[1:, :, 1::2])


def test_an_array_on_another_device_is_asked_for_a_copy():
    class OnRocm:
        def __array__(self, *arguments, **keywords):
            raise TypeError("no implicit copies")

        def __dlpack_device__(self):
            return 10, 0

        def __dlpack__(self, max_version, dl_device):
            assert dl_device == (1, 0)
            return WHOLE.__dlpack__()

    assert_same(to_numpy("y", OnRocm()), WHOLE)


@EACH_VIEW
def test_the_cuda_array_interface(array, waits):
    assert_same(to_numpy("y", only_interface(array)), array)


def test_the_copy_waits_for_the_arrays_stream(waits):
    halves = WHOLE.astype(ml_dtypes.bfloat16)
    for stream in (1234, None):
        assert_same(to_numpy("y", only_interface(halves, stream=stream)), halves)
    assert waits == [1234, "device"]


@pytest.mark.parametrize("wrap", [only_dlpack, only_interface])
def test_a_kernel_may_return_such_arrays(wrap, waits):
    @rv.candidate(forward_only=True)
    def kernel(case, inputs):
        out = rv.cpu.inference(case.network, inputs.x, inputs.w, case.lengths, case.layout, inputs.hx)
        return {"y": wrap(out.y), "hy": wrap(out.hy)}

    assert rv.verify(kernel, "gru-i3-h4-len3.1-inference").status == "pass"


@pytest.mark.gpu
def test_both_protocols_on_a_gpu():
    torch = pytest.importorskip("torch")
    if not torch.cuda.is_available():
        pytest.skip("torch has no GPU")
    tensor = torch.tensor(WHOLE, device="cuda")[1:, :, 1::2]
    interface = SimpleNamespace(__cuda_array_interface__=tensor.__cuda_array_interface__)
    for value in (only_dlpack(tensor), interface):
        assert_same(to_numpy("y", value), WHOLE[1:, :, 1::2])
