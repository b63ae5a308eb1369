import itertools

import numpy as np
import pytest
from rnnverify.verdict.rules import Rule

import rnnverify as rv
from benchmarks.planted.catalogue import BASIC_ROWS, FAULTS
from benchmarks.planted.model import Style, candidate
from rnnverify.verdict.decision import Examiner

HALF = ("float16", "bfloat16")


def test_the_catalogue_has_the_basic_faults_and_more():
    assert sum(fault.row in BASIC_ROWS for fault in FAULTS.values()) == 35
    assert len(FAULTS) >= 50


@pytest.mark.parametrize("dtype", ["float32", *HALF])
def test_the_stock_grids_catch_every_fault(dtype):
    cases = rv.grid("standard", dtype=dtype) + rv.grid("sizes", dtype=dtype)
    missed = []
    for fault in FAULTS.values():
        if fault.row == "precision" and dtype in HALF:
            continue
        examiner = Examiner(fault.candidate(), Rule())
        reached = [case for case in cases if fault.applies(case) and case.sequences.rows]
        if not any(examiner.decide(case).status == "fail" for case in reached):
            missed.append(fault.name)
    # Truncation to a half type has no meaning in float32.
    assert missed == (["truncating_stores"] if dtype == "float32" else [])


@pytest.mark.parametrize("dtype", ["float64", "float32", *HALF])
def test_honest_kernels_pass_whatever_they_round(dtype):
    styles = itertools.cycle(
        Style(rounds, functions, sums, buffers)
        for buffers in (False, True)
        for sums in ("library", "split")
        for functions in ("library", "exp", "tanh")
        for rounds in ("state", "buffers", "everything")
    )
    reports = [
        rv.verify(candidate("honest", style=next(styles)), c) for c in rv.grid("standard", dtype=dtype)
    ]
    assert [str(report) for report in reports if report.status not in ("pass", "inconclusive")] == []
    allowed = 0.05 if dtype in HALF else 0.01
    assert sum(report.status == "inconclusive" for report in reports) < allowed * len(reports)


def test_relu_kinks_do_not_hide_a_small_fault_or_fail_a_correct_kernel():
    cases = [rv.Case.parse(f"relu-i16-h21-l3-bi-bf16-b4-t8-seed{seed}") for seed in range(6)]
    honest = candidate("honest", style=Style("everything"))
    assert {report.status for report in rv.verify_many(honest, cases)} == {"pass"}
    faulty = candidate("faulty", {"dx so far": lambda dx, model: dx * 0.85})
    assert {report.status for report in rv.verify_many(faulty, cases)} == {"fail"}


def test_a_tanh_as_rough_as_a_gpus_instruction_passes_in_float32():
    def tanh(x, model):
        return np.tanh(x) * np.float32(1 + 1e-5 * np.sin(997 * x) * (np.abs(x) < 3))

    cases = [*rv.grid("standard", dtype="float32", cell="tanh"), "tanh-i2-h2-bi-b256-t256"]
    assert all(rv.verify_many(candidate("rough", {"tanh": tanh}), cases))
