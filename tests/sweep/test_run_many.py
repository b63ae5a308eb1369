"""A `run_many` that raises is an error, though the plain function would pass."""

import pytest

import rnnverify as rv
from tests.sweep import kernels


def statuses(raises_on):
    def run_many(items):
        if raises_on([case for case, _ in items]):
            raise RuntimeError("too many blocks")
        return [kernels.right(*item) for item in items]

    reports = list(rv.verify_many(rv.Candidate(kernels.right, run_many=run_many), kernels.FEW))
    assert all("too many blocks" in report.reason for report in reports if not report)
    return [report.status for report in reports]


@pytest.mark.parametrize("most", [0, 1])
def test_every_case_of_a_batch_that_raises_is_an_error(most):
    assert statuses(lambda cases: len(cases) > most) == ["error"] * len(kernels.FEW)


def test_the_case_that_spoils_its_batch_is_found():
    expected = ["error" if case == kernels.ODD_ONE else "pass" for case in kernels.FEW]
    assert statuses(lambda cases: kernels.ODD_ONE in cases) == expected
