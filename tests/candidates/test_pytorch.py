import contextlib

import numpy as np
import pytest

import rnnverify as rv
from rnnverify.candidates import pytorch

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.filterwarnings("ignore:LSTM with projections", "ignore:RNN module weights")
DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]


def spy(seen):
    class Spy(torch.nn.LSTM):
        def forward(self, x, *states):
            seen.append({"x": x, "states": states, "module": self, "grad": torch.is_grad_enabled()})
            seen[-1]["tf32"] = torch.backends.cudnn.allow_tf32
            return super().forward(x, *states)

    return Spy


def calls_for(text, **options):
    seen = []
    report = rv.verify(rv.torch_like(spy(seen), **options), rv.Case.parse(text))
    assert report.status == "pass", str(report)
    return seen


@pytest.mark.parametrize(
    "narrowing",
    [
        {},
        {"cell": "lstm", "proj_size": 3, "dtype": "float32"},
        {"data": "final", "strided": True, "calls": 2},
    ],
    ids=str,
)
def test_torch_passes(narrowing):
    cases = rv.fit("smoke", "torch", **narrowing).cases
    assert {case.layout for case in cases} == set(rv.layouts.LAYOUTS)
    assert [
        str(report)
        for report in rv.verify_many("torch", cases)
        if report.status in ("fail", "error", "unsupported")
    ] == []


@pytest.mark.gpu
@pytest.mark.parametrize("name", ["torch-cuda", "torch-cuda-tf32"])
def test_torch_cuda_passes_an_ordinary_case(name):
    report = rv.verify(name, rv.Case.parse("lstm-i7-h13-l2-bi-batch_major-len3.5.2-strided"))
    assert report.status == "pass", str(report)
    assert f"TF32 {'on' if 'tf32' in name else 'off'}" in report.detail


@pytest.mark.gpu
@pytest.mark.parametrize("tf32", [False, True])
def test_tf32_is_set_for_the_call_only(tf32, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", not tf32)
    assert calls_for("lstm-i3-h4-b2-t3", device="cuda", tf32=tf32)[0]["tf32"] == tf32
    assert torch.backends.cudnn.allow_tf32 != tf32


def test_no_gpu_is_said(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(ValueError, match="torch-cuda needs a GPU"):
        pytorch.cuda()


@pytest.mark.parametrize(
    "text",
    [
        "gru-i3-h3-skip-len2",
        "gru-i3-h3-l3-drop0.5-len2",
        "gru-i3-h3-len2.0",
        "gru-i3-h3-b2-t0",
        "gru-i3-h3-reverse-len2",
        "lstm-i3-h3-proj3-len2",
    ],
)
def test_what_torch_lacks_is_unsupported(text):
    assert rv.verify("torch", rv.Case.parse(text)).status == "unsupported"


def test_it_is_called_as_users_call_it():
    (padded,) = calls_for("lstm-i3-h4-b2-t3-inference-no_hx+cx")
    assert isinstance(padded["x"], torch.Tensor) and padded["states"] == ()
    assert not padded["grad"] and not padded["module"].training
    (ragged,) = calls_for("lstm-i3-h4-len2.3")
    assert ragged["x"].sorted_indices.tolist() == [1, 0]
    assert ragged["grad"] and ragged["module"].training
    assert len({id(call["module"]) for call in calls_for("lstm-i3-h4-b2-t3-calls3")}) == 1


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("dtype", ["f32", "bf16"])
def test_strided_inputs_arrive_strided(device, dtype):
    call = calls_for(f"lstm-i3-h4-{dtype}-b2-t3-strided", device=device, dtypes=dtype, half_weight_sums=True)[
        0
    ]
    assert [tensor.stride(-1) for tensor in (call["x"], *call["states"][0])] == (
        [2, 2, 2] if device == "cpu" else [2, 1, 1]
    )


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("victim", ["x", "hx", "w['weight_hh_l0']"])
def test_a_changed_input_fails(device, victim):
    class Scribbler(torch.nn.GRU):
        def forward(self, x, hx):
            result = super().forward(x, hx)
            {"x": x, "hx": hx}.get(victim, self.weight_hh_l0).data.mul_(2)
            return result

    report = rv.verify(
        rv.torch_like(Scribbler, device=device), rv.Case.parse("gru-i3-h4-b2-t3-inference"), shrink=False
    )
    assert [(item.output, item.kind) for item in report.mismatches] == [(victim, "changed")]


def test_a_wrong_type_is_not_hidden():
    class Widening(torch.nn.GRU):
        def forward(self, x, hx):
            y, hy = super().forward(x, hx)
            return y.double(), hy

    report = rv.verify(rv.torch_like(Widening), rv.Case.parse("gru-i3-h4-b2-t3"), shrink=False)
    assert [(item.output, item.kind) for item in report.mismatches] == [("y", "type")]


def test_a_lost_gradient_fails():
    class Detaching(torch.nn.GRU):
        def forward(self, x, hx):
            return super().forward(x, hx.detach())

    report = rv.verify(rv.torch_like(Detaching), rv.Case.parse("gru-i3-h4-b2-t3"), shrink=False)
    assert [item.output for item in report.mismatches] == ["dhx"]


def test_the_cells_of_a_factory():
    def cells(*arguments, **declared):
        return rv.torch_like(*arguments, **declared).declaration.capabilities.cells

    assert cells(torch.nn.RNN) == ("relu", "tanh")
    assert cells(torch.nn.RNN, cells="tanh") == ("tanh",)
    assert cells(lambda *sizes, **options: torch.nn.LSTM(*sizes, **options)) == ("lstm",)
    assert cells({"GRU": torch.nn.GRU, "lstm": torch.nn.LSTM}) == ("gru", "lstm")
    with pytest.raises(TypeError, match="builds a module"):
        rv.torch_like(torch.nn.GRU(3, 4))
    with pytest.raises(ValueError, match="cannot declare skip_input"):
        rv.torch_like(torch.nn.GRU, skip_input=True)


def test_a_check_leaves_torchs_generator_alone():
    before = torch.get_rng_state()
    calls_for("lstm-i3-h4-b2-t3")
    np.testing.assert_array_equal(torch.get_rng_state(), before)


def precision_settings():
    """All that can be read, and the same under each wider setting, which shows what follows that."""
    backends, seen = torch.backends, []
    old = (lambda: backends.cudnn.allow_tf32, torch.get_float32_matmul_precision)
    for read in old:
        with contextlib.suppress(RuntimeError):
            seen.append(read())
    own = backends.fp32_precision
    for wider in (own, "ieee", "tf32", own):
        backends.fp32_precision = wider
        seen += [each.fp32_precision for each in precision_owners()]
    return seen


def precision_owners():
    cudnn, backends = torch.backends.cudnn, torch.backends
    return cudnn.rnn, cudnn.conv, backends.cuda.matmul, backends.mkldnn.matmul, cudnn, backends


@pytest.mark.skipif(not hasattr(torch.backends, "fp32_precision"), reason="needs torch 2.9")
@pytest.mark.parametrize("allowed", [False, True])
@pytest.mark.parametrize(
    "setting",
    [
        "pass",
        "b.fp32_precision = 'ieee'",
        "b.cudnn.allow_tf32 = False; b.fp32_precision = 'tf32'",
        "b.cudnn.rnn.fp32_precision = 'none'; b.cudnn.fp32_precision = 'ieee'",
        "b.cudnn.rnn.fp32_precision = 'ieee'",
        "b.cuda.matmul.fp32_precision = 'tf32'",
        "b.cuda.matmul.allow_tf32 = True",
        "torch.set_float32_matmul_precision('medium')",
    ],
)
def test_tf32_holds_for_the_call_and_the_users_settings_come_back(setting, allowed):
    """torch keeps these settings without a GPU too."""
    from rnnverify.candidates.torch_devices import tf32

    backends = torch.backends
    backends.cudnn.allow_tf32 = True
    try:
        exec(setting, {"b": backends, "torch": torch})
        before = precision_settings()
        with tf32(allowed):
            assert (backends.cudnn.allow_tf32, backends.cuda.matmul.allow_tf32) == (allowed, allowed)
            assert {each.fp32_precision for each in precision_owners()[:3]} == {"tf32" if allowed else "ieee"}
        assert precision_settings() == before
    finally:
        torch.set_float32_matmul_precision("highest")
        for owner in precision_owners():
            owner.fp32_precision = "none"
        backends.cudnn.allow_tf32 = True


def test_on_rocm_only_some_cases_are_miopens(monkeypatch):
    """The CPU stands in for the GPU: there, torch's own loop runs every case."""
    monkeypatch.setattr(torch.version, "hip", "6.4")
    monkeypatch.setattr(torch.backends.cudnn, "version", lambda: 3_004_001)
    monkeypatch.setattr("rnnverify.candidates.torch_devices.checked_device", lambda *_: torch.device("cpu"))
    rocm, long = rv.candidate(pytorch.cuda(), max_layers=1), "gru-i4-h8-b4-t1000"
    cases = [
        "gru-i2-h3-b2-t2-after_data",
        f"{long}-f16",
        f"{long}-bf16",
        "gru-i2-h3-b2-t2-f64",
        "lstm-i2-h3-proj2-b2-t2",
    ]
    assert [(report.status, report.path) for report in rv.verify_many(rocm, cases)] == [
        ("pass", "MIOpen 3.4.1"),
        ("fail", "MIOpen 3.4.1"),  # The stand-in sums dw in float16, which is not granted to MIOpen.
        *[("pass", "torch's own loop")] * 3,
    ]
    assert "MIOpen" not in rocm.detail
