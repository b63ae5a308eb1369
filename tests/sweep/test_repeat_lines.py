"""A repeat line, pasted into a shell, fails again in the same way."""

from pathlib import Path

import pytest

from tests.sweep.running import invoke, pasted, repeat_line

pytestmark = pytest.mark.usefixtures("users_folder")

# Without its declaration, this kernel is wrong in every case.
MODULE = """
import kernels, pytest, rnnverify as rv

def reordered(case, inputs):
    w = rv.layouts.reorder_gates(case.network, inputs.w, "ifgo", "ifog")
    return kernels.wrong(case, inputs.replace(w=w))

def make():
    return rv.candidate(lambda *call: reordered(*call), gate_order="ifgo", cells="lstm", outputs=["y", "hy",
    "dx"])

{setup}

@rv.parametrize(kernels.FEW[:4])
def test_it(case):
    rv.assert_correct({candidate}, case)
"""


def fails_again(output, shows="reverse direction"):
    again = pasted(repeat_line(output))
    assert again.returncode == 1 and shows in again.stdout, again.stdout + again.stderr
    return again.stdout


@pytest.mark.parametrize(
    ("kernel", "cases", "earlier"),
    [
        ("keeps_weights", "--case gru-i2-h3-b2-t3 --case gru-i2-h3-b2-t3-seed1", "after_data"),
        ("keeps_lengths", "--case gru-i2-h3-len3.1 --case gru-i2-h3-len3.2", "after_lengths"),
    ],
)
def test_a_kernel_that_keeps_state_gets_the_earlier_call_that_it_needs(kernel, cases, earlier):
    output = invoke(f"check stateful:{kernel} {cases}").output
    assert "1 passed, 1 failed" in output and "keeps something between calls" in output
    assert earlier in repeat_line(output)
    fails_again(output, "1 failed")


def test_a_failure_that_needs_many_earlier_cases_says_so():
    output = invoke("check stateful:wears_out --grid kernels:FEW --set bidirectional=no --seed 0,1").output
    assert "6 passed, 2 failed" in output and "needs the cases that ran before it" in output


@pytest.mark.parametrize(
    ("setup", "candidate", "start"),
    [
        (
            "mine = rv.candidate(reordered, gate_order='ifgo', cells='lstm', outputs=['y', 'hy', 'dx'])",
            "mine",
            "rnnverify check test_mine:mine ",
        ),
        ("mine = make()", "mine", "rnnverify check test_mine:mine "),
        ("MINE = {'a': make()}", "MINE['a']", "pytest "),
        ("", "make()", "pytest "),
    ],
    ids=["declared", "from a factory", "in a dict", "inside the test"],
)
def test_under_pytest_the_candidate_keeps_its_declarations(setup, candidate, start):
    Path("test_mine.py").write_text(MODULE.format(setup=setup, candidate=candidate))
    output = pasted("pytest test_mine.py").stdout
    assert "2 passed, 2 failed" in output and repeat_line(output).startswith(start)
    assert "agree     hy" in fails_again(output)


def test_a_test_with_cases_of_its_own_is_named():
    test = "def test_own():\n    rv.assert_correct(make(), kernels.ODD_ONE)"
    Path("test_mine.py").write_text(MODULE.format(setup=test, candidate="make()"))
    output = pasted("pytest test_mine.py -k own").stdout
    assert repeat_line(output) == "pytest test_mine.py::test_own"
    fails_again(output)


def test_a_class_is_named_by_the_candidate_made_of_it():
    pytest.importorskip("torch")
    Path("test_mine.py").write_text(
        "import torch, rnnverify as rv\n"
        "class Doubling(torch.nn.GRU):\n"
        "    def forward(self, x, hx):\n"
        "        return super().forward(x, 2 * hx)\n"
        "mine = rv.torch_like(Doubling, forward_only=True)\n"
        "def test_it(): rv.assert_correct(mine, 'gru-i2-h3-b2-t2-inference')"
    )
    line = repeat_line(pasted("pytest test_mine.py").stdout)
    assert line.startswith("rnnverify check test_mine:mine ")
    assert "1 failed" in invoke(f"{line.removeprefix('rnnverify')} -n 0").output
