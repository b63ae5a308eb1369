import numpy as np
import pytest

import rnnverify as rv
from benchmarks.planted.catalogue import FAULTS
from benchmarks.planted.model import Style, candidate
from rnnverify.candidates.engines import run_engine


def reading(change_case=dict, change_inputs=lambda case, inputs: {}, change_result=lambda result: {}):
    def kernel(case, inputs):
        result = run_engine(
            rv.cpu, case.replace(**change_case()), inputs.replace(**change_inputs(case, inputs))
        )
        return {
            name: value for name, value in (result | change_result(result)).items() if name in case.wanted
        }

    return kernel


def torch_order(case, inputs):
    return {"w": rv.layouts.reorder_gates(case.network, inputs.w, "ifgo", "ifog")}


def swapped_weights(case, inputs):
    w = inputs.w.copy()
    for view in rv.layouts.weight_layout(case.network).views(w).values():
        view[...] = view[::-1].copy()
    return {"w": w}


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize(
    ("case", "kernel", "words"),
    [
        ("lstm-i3-h5-l2-len4.2", reading(change_inputs=torch_order), "the gate order i, f, g, o (PyTorch's"),
        ("gru-i3-h5-l2-len4.2", reading(lambda: {"linear_before_reset": False}), "the other GRU"),
        (
            "lstm-i3-h5-len4.2-no_hx",
            reading(lambda: {"convention": "miopen"}),
            "leaves out the recurrent bias",
        ),
        ("gru-i3-h5-bi-len4.2", reading(lambda: {"lengths": None}), "lengths ignored"),
        (
            "gru-i3-h5-l2-bi-len4.2",
            reading(change_inputs=swapped_weights),
            "directions swapped in the weights",
        ),
        (
            "tanh-i3-h5-l2-bi-len4.2",
            reading(change_result=lambda result: {"y": np.roll(result["y"], 5, axis=2)}),
            "directions swapped in the halves of y",
        ),
        ("tanh-i3-h5-len4.2", reading(lambda: {"reverse": True}), "opposite direction"),
        ("lstm-i3-h5-clip0.5-len4.2", reading(lambda: {"clip": None}), "clip ignored"),
        ("lstm-i3-h5-len4.2", FAULTS["dcy_ignored"].candidate(), "dcy ignored"),
    ],
)
def test_a_known_other_reading_is_named(case, kernel, words, dtype):
    report = rv.verify(kernel, rv.Case.parse(case).replace(dtype=dtype), shrink=False)
    assert report.status == "fail"
    assert words in report.explanation
    assert words in str(report)


@pytest.mark.parametrize("name", ["one_wrong_element_of_y", "one_stale_h", "dw_summed_in_half"])
def test_other_faults_get_no_explanation(name):
    report = rv.verify(FAULTS[name].candidate(), "lstm-i7-h16-l2-bi-len6.3.1", shrink=False)
    assert (report.status, report.explanation) == ("fail", "")


@pytest.mark.parametrize("text", ["relu-i3-h5-l2-b2-t6-saturating", "relu-i5-h8-bi-bf16-b64-t3"])
def test_a_relu_that_passes_zero_is_named_and_can_be_declared(text):
    """In bfloat16 a sum of rounded terms lands on 0 by itself."""
    kernel = FAULTS["relu_passes_gradient_at_zero"].candidate(Style("everything"))
    report = rv.verify(kernel, text, shrink=False)
    assert report.status == "fail" and "relu_passes_zero" in report.explanation
    assert rv.verify(rv.candidate(kernel, relu_passes_zero=True), text).status == "pass"


def test_declaring_that_zero_passes_is_checked_too():
    declared = rv.candidate(candidate("honest"), relu_passes_zero=True)
    assert rv.verify(declared, "relu-i3-h5-b2-t6-saturating", shrink=False).status == "fail"
