"""The exact results and the twins that come from a step."""

import numpy as np
import pytest
import torch

import rnnverify as rv
from benchmarks.recurrences.fused import light_gru
from rnnverify import layouts, recurrences
from rnnverify.arithmetic import Arithmetic
from rnnverify.cases.parsing import parse_case
from rnnverify.references.stepped import reference as stepped
from rnnverify.references.stepped import scan
from rnnverify.references.stock.reference import StockReference, expected
from rnnverify.references.stock.tensors import from_tensor
from rnnverify.verdict.limits.limits import limits_for
from tests.recurrences import kernels
from tests.recurrences.kernels import case_of, loop

READY = [getattr(recurrences, name) for name in recurrences.READY_MADE]
OTHERS = [
    kernels.running_sum,
    kernels.rotation,
    kernels.short_convolution,
    kernels.scalar,
    kernels.written_in_parts,
]


def name_of(recurrence):
    return recurrence.signature.name


def reference_of(recurrence, options, device="cpu"):
    candidate = rv.torch_function(loop(recurrence), recurrence)
    text = options if options.startswith("step.") else case_of(candidate, options)
    case = candidate.declaration.applied_to(parse_case(text))
    return stepped.SteppedReference(recurrence, case, case.inputs(), Arithmetic(), torch.device(device))


def assert_agree(tensors, exact, tolerance=1e-12):
    assert tensors.keys() == exact.keys()
    for name, tensor in tensors.items():
        assert np.abs(tensor.reshape(exact[name].shape) - exact[name]).max() <= tolerance * max(
            1, np.abs(exact[name]).max()
        ), name


def lstm_both_ways(dtype):
    """On the same data. The second function turns the emulator's arrays into the step's."""
    stock = rv.Case.parse("lstm-i24-h32-batch_major-b4-t20").replace(dtype=dtype)
    inputs, own = stock.inputs(), reference_of(kernels.lstm, "step.lstm.hidden_32.input_24-b4-t20")

    def weights(w, prefix=""):
        named = layouts.to_state_dict(stock.network, np.asarray(w, np.float64))
        names = {"W": "weight_ih_l0", "R": "weight_hh_l0", "b_W": "bias_ih_l0", "b_R": "bias_hh_l0"}
        return {prefix + name: named[key].reshape(own.case.shape(name)) for name, key in names.items()}

    def renamed(arrays):
        names = {"output": "y", "last_h": "hy", "last_c": "cy", "d_x": "dx", "d_h": "dhx", "d_c": "dcx"}
        return {name: arrays[key] for name, key in names.items()} | weights(arrays["dw"], "d_")

    given = {"x": inputs.x, "h": inputs.hx[0], "c": inputs.cx[0], **weights(inputs.w)}
    given |= {"d_output": inputs.dy, "d_last_h": inputs.dhy[0], "d_last_c": inputs.dcy[0]}
    own.case, own.inputs = own.case.replace(dtype=dtype), own.inputs.replace(**given)
    return StockReference(stock, inputs), own, renamed


def test_an_lstm_as_a_step_agrees_with_the_emulator():
    stock, own, renamed = lstm_both_ways("float64")
    for name, array in renamed(expected(stock.case, stock.inputs)).items():
        assert np.abs(array.ravel() - own.exact[name].ravel()).max() < 1e-12


def limits_of(reference):
    limits, twins = limits_for(reference), reference.twins()
    for _ in range(24):
        limits.add_twin(next(twins), list(reference.case.wanted))
    return {name: limits.element_limits(name) for name in reference.case.wanted}


def ratios_of_limits(dtype):
    stock, own, renamed = lstm_both_ways(dtype)
    theirs = renamed(
        {name: from_tensor(stock.case, name, limits) for name, limits in limits_of(stock).items()}
    )
    return {
        name: np.linalg.norm(limits) / np.linalg.norm(theirs[name]) for name, limits in limits_of(own).items()
    }


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
def test_an_lstm_as_a_step_gets_about_the_emulators_limits(dtype):
    assert all(2 / 3 < ratio < 3 / 2 for ratio in ratios_of_limits(dtype).values())


@pytest.mark.parametrize("recurrence", [*READY, *OTHERS], ids=name_of)
def test_the_traced_step_is_the_step(recurrence):
    reference = reference_of(recurrence, "b3-t5-f64")
    results = rv.torch_function(loop(recurrence), recurrence)(reference.case, reference.inputs)
    tolerance = 1e-6 if recurrence is kernels.written_in_parts else 1e-12  # It asks for float32.
    assert_agree(
        {name: value.detach().numpy() for name, value in results.items()}, reference.exact, tolerance
    )


@pytest.mark.parametrize(
    ("recurrence", "options"),
    [(kernels.running_sum, ""), (recurrences.hgrn, "-len2100.300-long"), (kernels.rotation, "")],
    ids=["never forgets", "forgets slowly", "mixes its values"],
)
def test_segments_give_what_one_long_loop_gives(recurrence, options, monkeypatch):
    cut = reference_of(recurrence, f"b2-t2100{options}")
    assert cut._solved[0].segments == 9
    monkeypatch.setattr(stepped, "_LONG", 10**6)
    assert_agree(cut.exact, reference_of(recurrence, f"b2-t2100{options}").exact)


def test_a_compiled_step_is_traced_as_it_was_written():
    def step(total, x):
        return total + x, total + x

    shapes = {"states": {"total": "channels"}, "inputs": {"x": "channels"}}
    plain, compiled = (rv.recurrence(**shapes)(f) for f in (step, torch.compile(step, backend="eager")))
    assert_agree(reference_of(compiled, "b2-t3").exact, reference_of(plain, "b2-t3").exact, 0)


def test_states_that_never_settle_get_one_long_loop(monkeypatch):
    monkeypatch.setattr(scan, "_MOST_SWEEPS", 2)
    reference = reference_of(kernels.running_sum, "b1-t2100-no_initial-loss_none")
    assert reference._solved[0].segments == 1
    assert np.allclose(reference.exact["output"], reference.inputs.x.astype(float).cumsum(1), 0, 1e-12)


def test_states_that_are_not_kept_are_computed_again(monkeypatch):
    kept = reference_of(kernels.lstm, "b2-t11-len11.4").exact
    monkeypatch.setattr(scan, "_KEPT_ELEMENTS", 0)
    assert_agree(reference_of(kernels.lstm, "b2-t11-len11.4").exact, kept, 0)


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="torch finds no GPU")
@pytest.mark.parametrize("recurrence", [*READY, *OTHERS, light_gru], ids=name_of)
def test_a_gpu_gives_the_same_reference(recurrence):
    host, gpu = (reference_of(recurrence, "b5000-t3-len_zero-bf16", device) for device in ("cpu", "cuda"))
    assert gpu.device.type == "cuda"
    assert_agree(gpu.exact, host.exact)
    limits, twins = limits_for(gpu), gpu.twins()
    for _ in range(3):
        limits.add_twin(next(twins), ["output"])
    assert 0 < limits.score("output", next(host.twins())["output"], True) < 1
