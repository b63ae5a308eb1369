"""The package's own engines check the next tests' cases in one go. No verdict may change for it."""

import pytest

import rnnverify as rv
from rnnverify.report.records import read_run

MODULE = """
import pytest, rnnverify as rv

@rv.parametrize(rv.product(cell="gru", hidden_size=[2, 3, 4], seed=[0, 1]))
def test_it(case{fixture}):
    rv.assert_correct("cuda-host", {case})
"""


@pytest.fixture
def batches(monkeypatch):
    """The size of each call of an engine that is wrong at hidden size 3."""
    monkeypatch.setattr("_pytest.pytester.SysModulesSnapshot.restore", lambda self: None)
    sizes, run_many = [], rv.cuda.host.run_many

    def spy(items):
        sizes.append(len(items))
        results = run_many(items)
        for (network, _, _), result in zip(items, results, strict=True):
            result["y"] = result["y"] + (network.hidden_size == 3)
        return results

    monkeypatch.setattr(rv.cuda.host, "run_many", spy)
    return sizes


@pytest.mark.parametrize(
    ("name", "fixture", "case", "largest", "failing"),
    [
        ("plain", "", "case", 6, {3}),
        ("with_fixture", ", tmp_path", "case", 1, {3}),
        ("other_case", "", "case.replace(hidden_size=case.network.hidden_size + 2)", 1, set()),
    ],
)
def test_each_test_gets_the_verdict_on_its_own_case(pytester, batches, name, fixture, case, largest, failing):
    pytester.makepyfile(**{f"test_{name}": MODULE.format(fixture=fixture, case=case)})
    result = pytester.runpytest_inprocess("--rnn-json=run.json")
    result.assert_outcomes(passed=6 - 2 * len(failing), failed=2 * len(failing))
    reports = read_run(pytester.path / "run.json").reports
    assert {report.case.network.hidden_size for report in reports if not report} == failing
    assert len({report.case for report in reports}) == 6 and max(batches) == largest
