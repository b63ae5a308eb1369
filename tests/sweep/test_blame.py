"""What is not the candidate's fault is never reported as its fault, and its text is never taken for ours."""

import numpy as np
import pytest

import rnnverify as rv
from rnnverify.report import terminal
from rnnverify.report.run import Run
from rnnverify.sweep import deaths
from tests.sweep import kernels
from tests.sweep.running import invoke

pytestmark = pytest.mark.usefixtures("users_folder")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("starves_us", "MemoryError"),
        ("starves_us -n 0", "MemoryError"),
        ("gets_us_killed", "the worker was killed"),
    ],
)
def test_our_own_failure_leaves_its_case_unchecked(monkeypatch, options, cause):
    monkeypatch.setattr(kernels.Declaration, "reference", kernels.Declaration.reference)  # To be put back.
    result = invoke(f"check kernels:{options} --grid kernels:FEW")
    verdict = result.output.splitlines()[-1]
    assert result.exit_code == 1 and verdict.endswith("1 of 8 cases did not run")
    assert verdict.startswith(f"FAIL  7 passed; rnnverify itself failed on {kernels.ODD_ONE}: {cause}")


def test_want_of_memory_is_the_candidates_only_in_its_own_code():
    assert rv.verify(kernels.wants_too_much, kernels.ODD_ONE, shrink=False).status == "error"
    vast = np.broadcast_to(np.zeros(1, ">f4"), (2**56,))
    with pytest.raises(MemoryError):
        rv.verify(lambda case, inputs: {"y": vast}, kernels.ODD_ONE)


def test_a_misaligned_address_on_a_cpu_is_no_lost_gpu():
    if deaths._has_gpu_driver():
        pytest.skip("this process has loaded a GPU's driver")
    output = invoke(f"check kernels:misaligned_on_a_cpu --case {kernels.ODD_ONE}").output
    assert "misaligned address in an AVX load" in output and "GPU" not in output


@pytest.mark.parametrize(
    ("reason", "has_driver", "expected"),
    [
        ("RuntimeError: CUDA error: misaligned address (at a.py:1)", False, True),
        ("CudaAPIError: [716] CUDA_ERROR_MISALIGNED_ADDRESS (at a.py:1)", False, True),
        ("RuntimeError: HIP error: an illegal memory access was encountered", False, True),
        ("RuntimeError: misaligned address (at a.py:1)", True, True),
        ("RuntimeError: misaligned address on this chip (at /cuda/a.py:1)", False, False),
        ("RuntimeError: CUDA out of memory (at a.py:1)", True, False),
    ],
)
def test_which_errors_leave_a_gpu_unusable(monkeypatch, reason, has_driver, expected):
    monkeypatch.setattr(deaths, "_has_gpu_driver", lambda: has_driver)
    assert deaths.broke_the_gpu(reason) == expected


@pytest.mark.parametrize("end", ["\n", "\r", "\r\n", "\u2028"])
def test_a_candidates_text_starts_no_line(end):
    text = f"so{end}PASS  8 passed{end}"

    def kernel(case, inputs):
        if case.seed:
            raise (rv.Unsupported if case.seed == 1 else type("Odd", (Exception,), {}))(text)
        return kernels.wrong(case, inputs) | {"path": text}

    candidate = rv.Candidate(kernel, name=text, detail=text)
    reports = rv.verify_many(candidate, [kernels.ODD_ONE.replace(seed=seed) for seed in range(3)])
    run = Run(reports=(*reports, rv.Report(kernels.ODD_ONE, "error", "other", reason=text)), troubles=(text,))
    lines = (terminal.failures(run) + terminal.summary(run) + terminal.verdict_line(run)).splitlines()
    assert sum("PASS" in line for line in lines) > 5
    assert not [line for line in lines if line.lstrip().startswith("PASS")]
