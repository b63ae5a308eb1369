"""What a report shows of a kernel that raises, or that prints."""

import subprocess
import sys

import numpy as np
import pytest

import rnnverify as rv
from rnnverify.candidates.engines import run_engine

CASE = "gru-i3-h4-b2-t3-inference"


@pytest.mark.parametrize(
    "fail",
    [
        lambda: np.stack([]),
        lambda: rv.Case.parse("gru"),
        lambda: subprocess.run([None]),
        lambda: exec("1 / 0"),
    ],
    ids=["in a tool", "in this package", "in the standard library", "in generated code"],
)
def test_an_error_points_into_the_users_code(fail):
    report = rv.verify(lambda case, inputs: fail(), CASE, shrink=False)
    assert report.reason.endswith(f"(at {__file__}:{fail.__code__.co_firstlineno})")


def test_a_long_message_keeps_its_end():
    def kernel(case, inputs):
        raise RuntimeError(
            "while loading\n" + "in a node\n" * 500 + "the true cause\n\nStack backtrace:\n 0: main"
        )

    reason = rv.verify(kernel, CASE, shrink=False).reason
    assert reason.startswith("RuntimeError: while loading") and "the true cause (at " in reason
    assert len(reason) < 800


def test_the_driver_line_is_only_for_that_librarys_users():
    def wrong(case, inputs):
        return run_engine(rv.cpu, case, inputs.replace(x=-inputs.x))

    assert "MIOpenDriver" not in str(rv.verify(wrong, CASE, shrink=False))
    assert "MIOpenDriver rnn_seq" in str(
        rv.verify(rv.candidate(wrong, convention="miopen"), CASE, shrink=False)
    )


CHATTY = """
import os
import rnnverify as rv
from rnnverify.candidates.engines import run_engine

def kernel(case, inputs):
    for _ in range(20):
        os.write(1, b"PASS chatter\\n")
    return run_engine(rv.cpu, case, inputs)
"""


@pytest.mark.parametrize(("seeds", "lines"), [("1", 20), ("1,2,3", 10)])
def test_printing_is_cut_short_unless_there_is_one_case(seeds, lines, tmp_path):
    (tmp_path / "chatty.py").write_text(CHATTY)
    command = [sys.executable, "-m", "rnnverify", "check", "chatty:kernel", "--case", CASE, "--seed", seeds]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=300)
    assert (done.returncode, done.stderr.count("chatter"), done.stdout.count("chatter")) == (0, lines, 0)
