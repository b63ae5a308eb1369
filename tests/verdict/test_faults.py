import itertools

import numpy as np
import pytest

import rnnverify as rv
from benchmarks.planted.catalogue import BASIC_ROWS, FAULTS
from benchmarks.planted.kinds import KINDS, WRONG_WHERE
from benchmarks.planted.model import Style, candidate
from benchmarks.verdict_power import default_run_fails

HALF = ("float16", "bfloat16")


def test_the_catalogue_has_the_basic_faults_and_more():
    assert sum(fault.row in BASIC_ROWS for fault in FAULTS.values()) == 35
    assert len(FAULTS) >= 50


def cheap_cases(dtype, **narrowing):
    return [
        case
        for case in rv.grid("standard", dtype=dtype, **narrowing)
        if case.cost < 0.005 and case.steps < 70
    ]


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_a_default_run_catches_every_planted_fault(dtype):
    names = [name for name, fault in FAULTS.items() if fault.row != "precision" or dtype == "float32"]
    # Truncation to a half type has no meaning in float32.
    assert [name for name in names if not default_run_fails(dtype, name)] == ["truncating_stores"] * (
        dtype == "float32"
    )


# What the first failing case must have. Without it, the kernel failed for another reason.
NEEDS = {
    "weights_packed_once_for_an_address": lambda case: case.earlier == "data",
    "mask_ignores_the_seed": lambda case: case.has_dropout,
    "hx_taken_to_be_dense": lambda case: "broadcast" in case.strided,
    "x_passes_through_float16": lambda case: case.data == "large_x",
    "tiny_gradients_flushed": lambda case: case.gradient_scale < 1,
    "gradients_clipped_at_10000": lambda case: case.gradient_scale > 1,
    "steps_of_zeros_skipped": lambda case: case.data == "zero_frames" or case.zeros == "x",
    "neighbour_masked_by_a_product": lambda case: case.data == "nan",
    "c_clamped_at_50": lambda case: case.steps > 50,
    "relu_capped_at_100": lambda case: case.data in ("swing", "long_memory"),
    "gradient_cut_at_step_200": lambda case: case.steps > 200,
}
KEPT = {
    "lengths_kept_with_the_plan": "lengths",
    "mode_kept_with_the_plan": "mode",
    "buffer_sized_by_the_first_batch": "batch",
}


@pytest.mark.parametrize("name", sorted(KINDS.keys() - KEPT.keys()))
def test_a_default_run_catches_every_kind_of_fault(name):
    kernel = KINDS[name]()
    # The costly cases that are right would only take time.
    cases = [case for case in rv.fit("standard", kernel).cases if WRONG_WHERE.get(name, bool)(case)]
    report = next(report for report in rv.verify_many(kernel, cases) if report.status != "pass")
    assert report.status == "fail" and NEEDS.get(name, bool)(report.case), report


@pytest.mark.parametrize(("name", "earlier"), KEPT.items())
def test_what_a_kernel_keeps_shows_in_one_case_of_a_default_run(name, earlier):
    """Each case gets a new kernel, as it might get a new worker."""
    cases = [
        case
        for case in rv.fit("standard", KINDS[name]()).cases
        if case.earlier == earlier and case.cost < 0.01
    ]
    failing = next(case for case in cases if rv.verify(KINDS[name](), case, shrink=False).status == "fail")
    assert rv.verify(KINDS[name](), failing.replace(earlier=None)).status == "pass"


@pytest.mark.parametrize("dtype", ["float64", "float32", *HALF])
def test_honest_kernels_pass_whatever_they_round(dtype):
    styles = itertools.cycle(
        Style(rounds, functions, sums, buffers)
        for buffers in (False, True)
        for sums in ("library", "split")
        for functions in ("library", "exp", "tanh")
        for rounds in ("state", "buffers", "everything")
    )
    reports = [rv.verify(candidate("honest", style=next(styles)), case) for case in cheap_cases(dtype)[::6]]
    assert [str(report) for report in reports if report.status not in ("pass", "inconclusive")] == []
    allowed = 0.05 if dtype in HALF else 0.01
    assert sum(report.status == "inconclusive" for report in reports) < allowed * len(reports)


@pytest.mark.parametrize(
    ("kernel", "case"),
    [
        # Thousands of equal terms round the same way each time.
        ("cpu", "gru-i1-h16-packed-len5x1025-broadcast"),
        ("cpu", "relu-i2-h3-b65540-t2-no_hx-large_x-broadcast"),
        # So does a gate near 1, at each step.
        (candidate("honest", style=Style("everything")), "lstm-i7-h21-f16-b3-t1025-inference-swing-seed1"),
        # The slope of a function that has gone flat cancels to 0.
        ("cuda-host", "lstm-i256-h7-proj4-l3-drop0.25-act_hardsigmoid_0.3125_0.4375+softsign+"
         "scaledtanh_0.875_1.25-len256.224.64-no_cx+hy+cy-swing-seed4001"),
        # The side of a kink hardly shows in the gradients.
        ("cuda-host", "gru-i16-h128-nobias-reset_first-clip0.625-"
         "act_hardsigmoid_0.3125_0.4375+softsign-f16-packed-len12x8-no_hy-swing"),
    ],
)  # fmt: skip
def test_errors_that_do_not_average_out_are_allowed_for(kernel, case):
    report = rv.verify(kernel, case, shrink=False)
    assert report.status == "pass", report


def test_relu_kinks_do_not_hide_a_small_fault_or_fail_a_correct_kernel():
    cases = [rv.Case.parse(f"relu-i16-h21-l3-bi-bf16-b4-t8-seed{seed}") for seed in range(6)]
    honest = candidate("honest", style=Style("everything"))
    assert {report.status for report in rv.verify_many(honest, cases)} == {"pass"}
    faulty = candidate("faulty", {"dx so far": lambda dx, model: dx * 0.85})
    assert {report.status for report in rv.verify_many(faulty, cases)} == {"fail"}


def test_a_tanh_as_rough_as_a_gpus_instruction_passes_in_float32():
    def tanh(x, model):
        return np.tanh(x) * np.float32(1 + 1e-5 * np.sin(997 * x) * (np.abs(x) < 3))

    cases = [
        "tanh-i16-h96-nobias-len12.4.1.8.0.1.8.5-large_x-broadcast",
        *cheap_cases("float32", cell="tanh")[::5],
        "tanh-i2-h2-bi-b256-t256",
    ]
    assert all(rv.verify_many(candidate("rough", {"tanh": tanh}), cases))
