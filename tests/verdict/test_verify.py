import itertools

import numpy as np
import pytest

import rnnverify as rv
from benchmarks.planted.catalogue import with_bits
from benchmarks.planted.model import candidate as model
from rnnverify.candidates.declaration import Declaration
from rnnverify.candidates.engines import run_engine
from rnnverify.references.stock.reference import expected
from rnnverify.verdict.limits.rules import Rule
from rnnverify.verdict.verify import judge

CASE = rv.Case.parse("lstm-i3-h5-l2-bi-t5-len2.4.1")
DROPOUT = rv.Case.parse("gru-i3-h16-l3-drop0.25-b8-t9")


def correct(case, inputs):
    return {name: value for name, value in run_engine(rv.cpu, case, inputs).items() if name in case.wanted}


def spoiled(edit, base=correct):
    def kernel(case, inputs):
        result = base(case, inputs)
        edit(result, inputs)
        return result

    return kernel


def with_buffers(case, inputs):
    return run_engine(rv.cpu, case, inputs)


def kinds(report):
    return {(mismatch.output, mismatch.kind) for mismatch in report.mismatches}


def test_a_correct_kernel_passes():
    report = rv.verify(correct, CASE)
    assert report.status == "pass"
    assert report.agree == ("y", "hy", "cy", "dx", "dhx", "dcx", "dw")


@pytest.mark.parametrize("dtype", ["float64", "float32", "float16", "bfloat16"])
@pytest.mark.parametrize("name", [*CASE.wanted, "reserve", "workspace"])
@pytest.mark.parametrize("value", [np.nan, np.inf, 77])
def test_one_bad_element_of_any_output_fails(name, value, dtype):
    kernel = spoiled(lambda result, _: result[name].reshape(-1).put(1, value), with_buffers)
    report = rv.verify(kernel, CASE.replace(dtype=dtype), shrink=False)
    assert report.status == "fail"
    assert not report
    assert kinds(report) == {(name, "values" if value == 77 else "not finite")}


@pytest.mark.parametrize(
    ("edit", "found"),
    [
        (lambda r, _: r.pop("dcx"), ("dcx", "missing")),
        (lambda r, _: r.update(hy=None), ("hy", "missing")),
        (lambda r, _: r.update(y=r["y"].astype(np.float64)), ("y", "type")),
        (lambda r, _: r.update(y=r["y"][:4]), ("y", "shape")),
        (lambda r, _: r.update(dw=r["dw"][None]), ("dw", "shape")),
        (lambda r, _: r.update(dw={"weight_ih_l0": r["dw"]}), ("dw", "shape")),
        (lambda r, _: r.update(reserve=np.zeros(3, np.float32)), ("reserve", "shape")),
        (lambda r, _: r["y"].put(-1, 1e-30), ("y", "padding")),
        (lambda r, _: r["dx"].put(-1, np.nan), ("dx", "padding")),
        (lambda _, inputs: inputs.w.put(0, 0), ("w", "changed")),
        (lambda _, inputs: inputs.x.__setitem__((-1, -1, -1), 0), ("x", "changed")),
    ],
)
@pytest.mark.parametrize("strided", [False, True])
def test_what_is_wrong_whatever_the_limits(edit, found, strided):
    report = rv.verify(spoiled(edit), CASE.replace(strided=strided), shrink=False)
    assert (report.status, kinds(report)) == ("fail", {found})


def test_a_write_between_the_elements_of_a_strided_input_fails():
    report = rv.verify(spoiled(lambda _, inputs: inputs.dy.base.put(0, 0)), CASE.replace(strided=True))
    assert kinds(report) == {("dy", "changed")}
    assert report.smallest.strided


def test_declarations_excuse_only_what_they_name():
    dirty = spoiled(lambda r, _: (r["y"].put(-1, np.nan), r.pop("dcx")))
    outputs = [name for name in CASE.wanted if name != "dcx"]
    assert rv.verify(rv.candidate(dirty, padding=None, outputs=outputs), CASE).status == "pass"
    assert rv.verify(rv.candidate(dirty, padding=None), CASE).status == "fail"
    assert rv.verify(rv.candidate(dirty, outputs=outputs), CASE).status == "fail"
    assert rv.verify(rv.candidate(correct, cells="gru"), CASE).status == "unsupported"


@pytest.mark.parametrize("error", [RuntimeError("boom"), SystemExit(0)])
def test_an_exception_is_an_error(error):
    def kernel(case, inputs):
        raise error

    report = rv.verify(kernel, CASE)
    assert report.status == "error"
    assert report.reason.startswith(type(error).__name__)


@pytest.mark.parametrize(("result", "status"), [(None, "error"), ((1, 2), "error"), ({}, "fail")])
def test_an_empty_result_never_passes(result, status):
    assert rv.verify(lambda case, inputs: result, CASE, shrink=False).status == status


def test_unsupported_is_not_a_pass():
    def kernel(case, inputs):
        raise rv.Unsupported("no LSTM")

    report = rv.verify(kernel, CASE)
    assert (report.status, report.reason, bool(report)) == ("unsupported", "no LSTM", False)


@pytest.mark.parametrize(("calls", "bad_call"), [(1, 0), (3, 0), (3, 1), (3, 2)])
def test_one_bad_call_of_several_fails(calls, bad_call):
    count = itertools.count()
    kernel = spoiled(lambda r, _: r["hy"].put(0, 5) if next(count) == bad_call else None)
    report = rv.verify(kernel, CASE.replace(calls=calls), shrink=False)
    assert report.status == "fail"
    assert (("calls", "unrepeatable") in kinds(report)) == (calls > 1)


def off_on_one_draw(times_the_limit):
    first, right = CASE.inputs().w, expected(CASE, CASE.inputs())["hy"].flat[0]

    def off_by(error):
        return spoiled(
            lambda r, inputs: r["hy"].put(0, right + error) if np.array_equal(inputs.w, first) else None
        )

    limit = 1e-4 / rv.verify(off_by(1e-4), CASE, shrink=False).score
    return off_by(times_the_limit * limit)


@pytest.mark.parametrize(
    ("times_the_limit", "status"), [(0.5, "pass"), (1.4, "inconclusive"), (3, "fail"), (1e5, "fail")]
)
def test_other_draws_excuse_only_a_near_miss(times_the_limit, status):
    assert rv.verify(off_on_one_draw(times_the_limit), CASE, shrink=False).status == status


def test_on_the_callers_own_data_there_is_no_other_draw():
    assert rv.verify(off_on_one_draw(1.4), CASE, inputs=CASE.inputs()).status == "fail"


def test_a_swallowed_nan_is_stated_and_passes():
    case = rv.Case.parse("gru-i3-h5-b3-t4-nan")
    report = rv.verify(lambda case, inputs: correct(case, inputs.replace(x=np.nan_to_num(inputs.x))), case)
    assert report.status == "pass" and "swallowed" in report.notes[0]
    assert rv.verify(correct, case).notes == ()


def test_undefined_padding_gets_no_gradient():
    seen = []
    rv.verify(
        rv.candidate(spoiled(lambda _, inputs: seen.append(inputs.dy[2:, 0].copy())), padding=None), CASE
    )
    assert seen and not np.any(seen)


def test_deterministic_demands_equal_bits():
    count = itertools.count()
    kernel = spoiled(
        lambda r, _: r["hy"].put(0, np.nextafter(r["hy"].flat[0], 9)) if next(count) % 2 else None
    )
    assert rv.verify(kernel, CASE.replace(calls=3)).status == "pass"
    assert kinds(rv.verify(rv.candidate(kernel, deterministic=True), CASE, shrink=False)) == {
        ("hy", "unrepeatable")
    }
    assert rv.verify(rv.candidate(correct, deterministic=True), CASE).status == "pass"


def test_a_chaotic_network_is_inconclusive():
    case = rv.Case.parse("tanh-i8-h64-b2-t100-inference")
    inputs = case.inputs()
    assert rv.verify(correct, case, inputs=inputs.replace(w=inputs.w * 24)).status == "inconclusive"


def test_results_that_overflow_the_type_are_inconclusive():
    case = rv.Case.parse("relu-i8-h16-f16-b2-t30-inference")
    inputs = case.inputs()
    report = rv.verify(correct, case, inputs=inputs.replace(w=np.abs(inputs.w) * 4))
    assert report.status == "inconclusive"
    assert "does not fit float16" in report.reason


def test_padding_of_the_inputs_is_poisoned():
    inputs = CASE.inputs()
    assert (inputs.x[4] == 300).all()
    assert (inputs.dy[2:, 0] == 300).all()
    assert np.isnan(CASE.replace(nan_padding=True).inputs().x[4]).all()


def test_one_wrong_mask_byte_fails():
    def flip(result, _):
        result["reserve"].view(np.uint8)[-1] ^= 1

    assert kinds(rv.verify(spoiled(flip, with_buffers), DROPOUT, shrink=False)) == {("dropout_mask", "mask")}


def own_masks(**changes):
    def kernel(case, inputs):
        other = case.replace(**{"dropout_seed": case.network.dropout_seed + 9} | changes)
        run = rv.cpu.forward(other.network, inputs.x, inputs.w, hx=inputs.hx)
        return correct(other, inputs) | {"dropout_mask": run.reserve.dropout_mask.astype(bool)}

    return kernel


def test_a_kernels_own_masks_are_used():
    assert rv.verify(own_masks(), DROPOUT).status == "pass"
    assert rv.verify(spoiled(lambda r, _: r.pop("dropout_mask"), own_masks()), DROPOUT).status == "fail"


@pytest.mark.parametrize(
    ("kernel", "words"),
    [
        (own_masks(dropout=0.4), "the rate is"),
        (own_masks(dropout_seed=9), "another dropout_seed"),
        (own_masks(convention="miopen"), "has a pattern"),
        (
            spoiled(lambda r, _: np.copyto(r["dropout_mask"], (np.arange(16) % 4 > 0)), own_masks()),
            "has a pattern",
        ),
    ],
)
def test_a_kernels_own_masks_must_look_random(kernel, words):
    report = rv.verify(kernel, DROPOUT, shrink=False)
    assert any(words in found.message for found in report.mismatches if found.kind == "mask"), report


@pytest.mark.parametrize("declared", [{"weights": "torch"}, {"weights": "onnx"}, {"gate_order": "gofi"}])
def test_weights_arrive_and_return_in_the_declared_form(declared):
    case = CASE.replace(num_layers=1)
    network, layouts = case.network, rv.layouts
    to_ours, to_theirs = {
        "torch": (layouts.from_state_dict, layouts.to_state_dict),
        "onnx": (layouts.from_onnx, layouts.to_onnx),
        None: (
            lambda net, w: layouts.reorder_gates(net, w, "gofi", "ifog"),
            lambda net, w: layouts.reorder_gates(net, w, "ifog", "gofi"),
        ),
    }[declared.get("weights")]

    def kernel(case, inputs):
        result = correct(case, inputs.replace(w=to_ours(network, inputs.w)))
        return result | {"dw": to_theirs(network, result["dw"])}

    assert rv.verify(rv.candidate(kernel, **declared), case).status == "pass"


def test_tf32_must_be_declared():
    kernel = model("tf32", {"operand": lambda operand, _: with_bits(operand, 10)}).function
    report = rv.verify(kernel, CASE, shrink=False)
    assert report.status == "fail"
    assert report.explanation.startswith("TF32")
    assert rv.verify(rv.candidate(kernel, tf32=True), CASE).status == "pass"


def test_float32_arithmetic_fails_a_float64_case():
    def kernel(case, inputs):
        narrow = rv.Inputs(**{name: array.astype(np.float32) for name, array in inputs.arrays().items()})
        return {name: value.astype(np.float64) for name, value in correct(case, narrow).items()}

    assert rv.verify(kernel, CASE.replace(dtype="float64"), shrink=False).status == "fail"


def test_the_usual_rules_by_name():
    kernel = spoiled(lambda r, _: r["hy"].put(0, r["hy"].flat[0] + 1e-3))
    assert rv.verify(kernel, CASE, rule="allclose", rtol=0, atol=2e-3).status == "pass"
    report = rv.verify(kernel, CASE, rule="allclose", rtol=0, atol=5e-4)
    assert report.status == "fail"
    assert "--rule allclose --rtol 0.0 --atol 0.0005" in str(report)
    hy = expected(CASE, CASE.inputs())["hy"]
    rms_over_limit = 1e-3 / np.sqrt(hy.size) / np.abs(hy).max() / (80 * 2.0**-23)
    assert rv.verify(kernel, CASE, rule="miopen").score == pytest.approx(rms_over_limit, rel=0.01)
    with pytest.raises(ValueError, match="rtol needs rule='allclose'"):
        rv.verify_many(kernel, [], rtol=1)


def test_results_computed_elsewhere():
    result = correct(CASE, CASE.inputs())
    assert judge(CASE, result, Declaration(), "files", Rule()).status == "pass"
    assert judge(CASE, result | {"dw": result["dw"] * 1.001}, Declaration(), "files", Rule()).status == "fail"


def test_a_batch_that_raises_costs_only_the_case_that_does():
    def kernel(case, inputs):
        if case.seed == 1:
            raise RuntimeError("boom")
        return correct(case, inputs)

    batched = rv.Candidate(kernel, run_many=lambda items: [kernel(*item) for item in items])
    reports = rv.verify_many(batched, [CASE.replace(seed=seed) for seed in range(3)])
    assert [report.status for report in reports] == ["pass", "error", "pass"]
