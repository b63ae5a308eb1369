"""A node runs where the report says. The CPU build of onnxruntime stands in for onnxruntime-gpu."""

import pytest

import rnnverify as rv
from rnnverify.candidates.onnx_sessions import session_on

onnxruntime = pytest.importorskip("onnxruntime")
backend = pytest.importorskip("onnxruntime.backend")
pytestmark = pytest.mark.filterwarnings("ignore:Specified provider")
CASE = "gru-i2-h3-b2-t3-inference"
CPU, CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"


@pytest.fixture(autouse=True)
def gpu_build(monkeypatch):
    """It lists its provider and calls itself a GPU build, whether or not the machine has a GPU."""
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: [CUDA, CPU])
    monkeypatch.setattr(backend.backend, "get_device", lambda: "GPU")
    session_on.cache_clear()
    yield
    session_on.cache_clear()


def sessions_that_claim(monkeypatch, provider):
    """Returns the list of the providers that sessions are asked for."""
    asked = []

    class Session(onnxruntime.InferenceSession):
        def __init__(self, model, options, providers):
            asked.extend(providers)
            super().__init__(model, providers=[CPU])

        def get_providers(self):
            return [provider, CPU]

    monkeypatch.setattr(onnxruntime, "InferenceSession", Session)
    return asked


@pytest.mark.parametrize("device", ["GPU", "CUDA"])
def test_without_a_gpu_the_node_is_unsupported(device):
    report = rv.verify(rv.onnx_backend(backend, device=device), CASE)
    assert report.status == "unsupported" and CUDA in report.reason, report


def test_a_session_that_quietly_takes_the_cpu_is_unsupported(monkeypatch):
    sessions_that_claim(monkeypatch, CPU)
    report = rv.verify(rv.onnx_backend(backend, device="GPU"), CASE)
    assert report.status == "unsupported" and f"would run on {CPU}" in report.reason


@pytest.mark.parametrize(("device", "provider"), [("GPU", CUDA), ("CPU", CPU)])
def test_with_a_gpu_the_node_runs_on_the_device_of_its_label(monkeypatch, device, provider):
    asked = sessions_that_claim(monkeypatch, provider)
    report = rv.verify(rv.onnx_backend(backend, device=device), CASE)
    assert (report.status, report.detail, asked) == ("pass", device, [(provider, {})]), report
