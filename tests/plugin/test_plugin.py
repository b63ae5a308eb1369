"""The plugin in an adopter's test suite."""

import shutil
import sys
import unittest
from dataclasses import replace
from functools import cached_property

import pytest

import rnnverify as rv
from rnnverify.plugin.checking import Checking
from rnnverify.plugin.summary import Summary
from rnnverify.report.records import read_run
from rnnverify.report.run import merge
from tests.sweep import kernels

HEAD = "import pytest\nimport rnnverify as rv\nimport kernels\n"


@pytest.fixture
def suite(pytester, monkeypatch):
    """Writes a test module around a kernel, or of the given text."""
    shutil.copy(kernels.__file__, pytester.path)
    pytester.syspathinsert()
    # pytester unloads the modules that a run imports, and NumPy and Numba cannot be loaded twice.
    monkeypatch.setattr("_pytest.pytester.SysModulesSnapshot.restore", lambda self: None)

    def write(kernel="right", grid="kernels.FEW", body="rv.assert_correct(kernels.{}, case)"):
        pytester.makepyfile(
            test_mine=f"{HEAD}@rv.parametrize({grid})\ndef test_it(case):\n    {body.format(kernel)}"
        )
        return pytester

    yield write
    for name in ("kernels", "test_mine", "test_other"):
        sys.modules.pop(name, None)


def summary_of(result):
    start = next(index for index, line in enumerate(result.outlines) if "= rnnverify =" in line)
    end = next(index for index, line in enumerate(result.outlines) if line.startswith("=") and index > start)
    return [line for line in result.outlines[start + 1 : end] if line]


def test_an_unrelated_run_loads_nothing_heavy_and_says_nothing(pytester, monkeypatch):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")  # Other plugins may load NumPy.
    pytester.makepyfile(
        "import sys\ndef test_light():\n    assert 'rnnverify.plugin' in sys.modules\n"
        "    assert not {'numpy', 'numba', 'jinja2', 'rich', 'click'} & set(sys.modules)"
    )
    result = pytester.runpytest_subprocess("-p", "rnnverify", "-q")
    assert result.ret == 0 and "rnnverify" not in result.stdout.str()


def test_a_named_grid_is_fitted_and_the_options_narrow_it(suite):
    result = suite(grid="'standard', cell='lstm'").runpytest(
        "--rnn-grid=smoke", "--rnn-seed=5", "--rnn-json=r.json"
    )
    expected = {case.replace(seed=5) for case in rv.fit("smoke", cell="lstm").cases}
    assert result.ret == 0 and {report.case for report in read_run("r.json").reports} == expected
    result.stdout.fnmatch_lines(["left out *dropout*skip input*", f"PASS  {len(expected)} passed"])


def test_one_case_is_named_by_its_string(suite):
    result = suite(grid="'standard'").runpytest("-v", "--rnn-case=gru-i2-h3-len2.1")
    result.assert_outcomes(passed=1)
    result.stdout.fnmatch_lines(["*test_it[[]gru-i2-h3-len2.1] PASSED*"])


def test_the_summary_is_the_same_under_xdist(suite):
    folder = suite("wrong", grid="'smoke', cell='gru'")
    alone, shared = folder.runpytest("--rnn-html=r.html"), folder.runpytest_subprocess("-n2")
    assert alone.ret == shared.ret == 1 and summary_of(alone) == summary_of(shared)
    assert "left out" in "".join(summary_of(shared)) and "<rect" in (folder.path / "r.html").read_text()


def test_workers_get_their_own_gpu(suite, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "4,6")
    result = suite("tells_its_seat").runpytest_subprocess("-n2")
    assert result.ret == 0 and "GPU 4: " in result.stdout.str() and "GPU 6: " in result.stdout.str()


def test_a_hang_under_xdist_costs_one_case(suite):
    result = suite("hangs").runpytest_subprocess("-n1", "--rnn-timeout=2")
    assert result.ret == 1 and summary_of(result)[-1] == "FAIL  7 passed, 1 errored"


def test_shards_merge_into_the_whole(suite):
    folder = suite("wrong")
    for name, shard in {"a": "1/2", "b": "2/2", "whole": "1/1"}.items():
        folder.runpytest(f"--rnn-shard={shard}", f"--rnn-json={name}")
    merged = merge({name: read_run(name) for name in "ab"})
    assert len(read_run("a").reports) == 4
    assert replace(merged, seconds=0) == replace(read_run("whole"), seconds=0)


@pytest.mark.parametrize("body", ["rv.assert_correct(kernels.refuses, case)", "pytest.skip('no GPU')"])
def test_nothing_passed_fails_the_run(suite, body):
    result = suite(body=body).runpytest()
    result.assert_outcomes(skipped=8)
    assert result.ret == 1 and "nothing passed" in summary_of(result)[-1]


def test_an_empty_grid_fails_the_run(suite):
    assert suite().runpytest("--rnn-cell=tanh").ret == 1


def test_one_test_with_no_case_fails_the_run_unless_options_emptied_it(suite):
    folder = suite()
    folder.makepyfile(test_void=f"{HEAD}@rv.parametrize([])\ndef test_void(case): pass")
    result = folder.runpytest()
    assert result.ret == 1
    assert summary_of(result)[-1] == "FAIL  8 passed; test_void.py::test_void has no case to check"
    assert folder.runpytest("--rnn-cell=gru").ret == 0


def test_a_loop_that_a_skip_cuts_short_fails_the_run(suite):
    loop = "for case, kernel in zip(kernels.FEW, [kernels.right, kernels.refuses, kernels.wrong])"
    folder = suite()
    folder.makepyfile(test_mine=f"{HEAD}def test_loop():\n {loop}: rv.assert_correct(kernel, case)")
    result = folder.runpytest()
    assert result.ret == 1 and "test_loop checks several cases or candidates" in summary_of(result)[-1]


def test_options_that_no_test_takes_do_not_go_unmentioned(suite):
    result = suite().runpytest("--rnn-case=gru-i2-h3-len2", "--rnn-case=tanh-i2-h3-len2")
    assert result.ret == 1
    assert summary_of(result)[-1] == "FAIL  1 passed; no test takes --rnn-case tanh-i2-h3-len2"
    suite().runpytest("--rnn-grid=sizes").stdout.fnmatch_lines(["left out *--rnn-grid*"])


def test_a_wrong_keyword_is_one_message(suite):
    result = suite(grid="'smoke', cel='gru'").runpytest()
    assert result.ret == 2 and "did you mean 'cell'" in result.stdout.str()
    assert "checks.py" not in result.stdout.str()


@pytest.mark.parametrize(("share", "status"), [("0.125", 0), ("0.12", 1)])
def test_inconclusive_cases_are_counted_apart_and_limited(suite, monkeypatch, share, status):
    def verify_many(candidate, cases):
        for case in cases:
            yield rv.Report(
                case, "inconclusive" if case == kernels.ODD_ONE else "pass", "mine", reason="all zero"
            )

    monkeypatch.setattr("rnnverify.plugin.verdicts.verify_many", verify_many)
    result = suite().runpytest(f"--rnn-max-inconclusive={share}")
    assert result.ret == status and "7 passed, 1 inconclusive" in result.outlines[-1]


@pytest.mark.parametrize("stop", ["raise KeyboardInterrupt", "pytest.exit('enough', returncode=0)"])
def test_a_run_that_stops_early_is_not_green(suite, stop):
    body = f"if case == kernels.ODD_ONE: {stop}\n    rv.assert_correct(kernels.right, case)"
    result = suite(body=body).runpytest("--rnn-json=r.json", no_reraise_ctrlc=True)
    run = read_run("r.json")
    assert result.ret != 0 and (run.counts["pass"], run.unfinished, run.green) == (3, 5, False)


def test_known_failures_xfail_and_stale_entries_are_reported(suite):
    folder = suite("wrong")
    folder.makefile(".txt", known=f"*-bi-*  # the last unit\n{kernels.FEW[0]}  # mended since")
    result = folder.runpytest("--rnn-known-failures=known.txt")
    result.assert_outcomes(passed=4, xfailed=4)
    assert result.ret == 0
    result.stdout.fnmatch_lines([f"stale *{kernels.FEW[0]}*mended since*"])


def test_a_test_that_breaks_before_its_verdict_is_an_error(suite):
    result = suite(
        body="if case == kernels.ODD_ONE: 1 / 0\n    rv.assert_correct(kernels.right, case)"
    ).runpytest()
    assert summary_of(result)[-1] == "FAIL  7 passed, 1 errored"


@pytest.mark.parametrize(
    "body",
    [
        "assert rv.verify(kernels.right, case)",
        "with pytest.raises(AssertionError): rv.assert_correct(lambda *_: dict(), case)",
    ],
)
def test_tests_with_assertions_of_their_own_are_left_to_pytest(suite, body):
    result = suite(body=body).runpytest()
    assert result.ret == 0 and "= rnnverify =" not in result.stdout.str()
    result.stdout.fnmatch_lines(["rnnverify gives no verdict: 8 tests passed without*"])


def test_unittest_failures_and_collection_errors_reach_the_report(suite):
    folder = suite()
    method = "def test_it(self): rv.assert_correct(kernels.wrong, kernels.ODD_ONE, shrink=False)"
    folder.makepyfile(
        test_old=f"{HEAD}import unittest\nclass Old(unittest.TestCase):\n {method}", test_bad="1 / 0"
    )
    result = folder.runpytest("--continue-on-collection-errors")
    assert (
        summary_of(result)[-1]
        == "FAIL  8 passed, 1 failed; some tests could not be collected; kernels:wrong: nothing passed"
    )


def test_collecting_gives_no_verdict(suite):
    assert suite().runpytest("--collect-only").ret == 0


@pytest.mark.parametrize(
    "option", ["grid=standrad", "case=lstm", "shard=3/2", "json=.", "known-failures=no", "max-inconclusive=2"]
)
def test_wrong_options_are_usage_errors(suite, option):
    assert suite().runpytest(f"--rnn-{option}").ret == pytest.ExitCode.USAGE_ERROR


def test_assert_correct_outside_pytest(monkeypatch):
    monkeypatch.setattr("rnnverify.plugin.checking.Checking._running", [])
    assert rv.assert_correct(kernels.right, kernels.ODD_ONE).status == "pass"
    with pytest.raises(AssertionError, match="FAIL"):
        rv.assert_correct(kernels.wrong, kernels.ODD_ONE, shrink=False)
    with pytest.raises(unittest.SkipTest, match="not written yet"):
        rv.assert_correct(kernels.refuses, kernels.ODD_ONE)


@pytest.mark.parametrize("plugin", [Checking, Summary])
def test_a_search_for_fixtures_runs_no_property(plugin):
    assert not [name for name, value in vars(plugin).items() if isinstance(value, property | cached_property)]


def test_set_narrows_a_tests_grid(suite):
    settings = ("--rnn-set=hidden_size=6", "--rnn-set=hx=false", "--rnn-json=r.json")
    assert suite(grid="'smoke', cell='gru'").runpytest(*settings).ret == 0
    assert {(r.case.network.hidden_size, r.case.has("hx")) for r in read_run("r.json").reports} == {
        (6, False)
    }
    result = suite(grid="'smoke'").runpytest("--rnn-set=hiden_size=6")
    assert result.ret == 2 and "did you mean 'hidden_size'" in result.stdout.str()


EACH = "@rv.parametrize(kernels.FEW)\ndef test_other(case):\n    "
UNCHECKED = {
    "a second candidate never runs": (
        f"{EACH}rv.assert_correct(kernels.refuses, case)",
        "kernels:refuses: nothing passed",
    ),
    "or runs little": (
        "def little(case, inputs): return (kernels.refuses if case.batch > 2 else kernels.right)(case, "
        "inputs)\n"
        f"{EACH}rv.assert_correct(little, case)",
        "test_other:little: over 25% of the cases turned out unsupported",
    ),
    "two candidates of one name": (
        "a, b = (rv.candidate(k, name='same') for k in (kernels.right, kernels.refuses))\n"
        f"{EACH}rv.assert_correct(a, case)\n{EACH.replace('other', 'third')}rv.assert_correct(b, case)",
        "test_other:b: nothing passed",
    ),
    "a loop over candidates": (
        f"gru = rv.candidate(kernels.right, cells='gru')\n{EACH}"
        "for kernel in (gru, kernels.wrong) if case == kernels.ODD_ONE else [gru]: "
        "rv.assert_correct(kernel, case)",
        "test_other checks several cases or candidates",
    ),
    "a skip between two checks": (
        f"{EACH}rv.assert_correct(kernels.right, case)\n"
        "    pytest.importorskip('absent')\n    rv.assert_correct(kernels.wrong, case)",
        "test_other checks several cases or candidates",
    ),
    "the caller's own data": (
        "def clamps(case, inputs): return kernels.right(case, inputs.replace(x=inputs.x.clip(-400, 400)))\n"
        "def test_other():\n    case = rv.Case.parse('gru-i8-h8-b4-t9')\n"
        "    rv.assert_correct(clamps, case, inputs=case.inputs().replace(x=case.inputs().x * 1000))",
        "1 failed",
    ),
    "reports taken for a verdict": (
        "def test_other(): assert rv.verify_many(kernels.wrong, kernels.FEW)",
        "write all(rv.verify_many(...))",
    ),
}


@pytest.mark.parametrize(("text", "said"), UNCHECKED.values(), ids=UNCHECKED)
def test_passes_elsewhere_hide_nothing(suite, text, said):
    folder = suite()
    folder.makepyfile(test_other=HEAD + text)
    result = folder.runpytest()
    assert result.ret == 1 and said in result.stdout.str()


def test_the_allowed_share_of_unsupported_cases_can_be_raised(suite):
    folder = suite()
    folder.makepyfile(test_other=HEAD + UNCHECKED["or runs little"][0])
    assert folder.runpytest("--rnn-max-unsupported=0.5").ret == 0


def test_a_skip_with_nothing_left_to_check_is_green(suite):
    body = "rv.assert_correct(kernels.right, case)\n    rv.assert_correct(gru, case)"
    folder = suite(body=f"gru = rv.candidate(kernels.right, cells='gru', name='gru')\n    {body}")
    result = folder.runpytest()
    result.assert_outcomes(passed=4, skipped=4)
    assert result.ret == 0


def test_a_torch_candidate_takes_its_workers_gpu_before_it_asks_for_one(suite, monkeypatch):
    pytest.importorskip("torch")
    monkeypatch.setenv("RNNVERIFY_SHARE", "1/2")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "4,6")
    folder = suite()
    script = folder.makepyfile(
        "import os, torch, rnnverify as rv\n"
        "torch.cuda.is_available = lambda: exit(os.environ['CUDA_VISIBLE_DEVICES'])\n"
        "rv.torch_like(torch.nn.GRU, device='cuda')"
    )
    assert folder.runpython(script).errlines[-1] == "6"
