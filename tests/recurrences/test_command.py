"""A recurrence goes through the same command, workers, plugin and reports as a stock cell."""

import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from rnnverify.exchange import export

KERNEL = """
import rnnverify as rv
from tests.recurrences.kernels import running_sum, summed

def chunked(total, x):
    output, last = summed(total, x)
    return output - (x.new_ones(x.shape[1]).cumsum(0) > 32)[:, None] * x, last

wrong = rv.torch_function(chunked, running_sum, axes={"channels": 8})

@rv.parametrize("smoke", candidate=wrong, steps=[5, 40], batch=1, strided=False)
def test_wrong(case):
    rv.assert_correct(wrong, case)
"""


@pytest.fixture
def run(tmp_path):
    (tmp_path / "kernel.py").write_text(KERNEL)
    environment = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")}
    environment["PYTHONPATH"] = str(Path(__file__).parents[2])

    def failing(*arguments):
        done = subprocess.run(
            [sys.executable, "-m", *arguments], cwd=tmp_path, env=environment, capture_output=True, text=True
        )
        assert done.returncode == 1, done.stdout + done.stderr
        return done.stdout

    return failing


def test_check_groups_pictures_and_repeats(run, tmp_path):
    output = run(
        "rnnverify", "check", "kernel:wrong", "--grid", "smoke", "--set", "steps=5,40,70", "--html", "a.html"
    )
    assert (
        "[1/1]" in output
        and "all with: steps: over 16" in output
        and "the first step of a chunk of 32" in output
    )
    assert "| some sizes" in output and "loss on the last states" in output
    assert "<figcaption><b>output</b>, by channels</figcaption>" in (tmp_path / "a.html").read_text()
    repeat = shlex.split(next(line for line in output.splitlines() if line.startswith("  repeat")))[1:]
    assert repeat[-1] == "step.running_sum.channels_8-b1-t33"
    assert "1 failed" in run(*repeat, "-n", "0")


def test_the_plugin_reports_it(run):
    output = run("pytest", "-q", "kernel.py")
    assert (
        "the forward pass is wrong" in output
        and "rnnverify check kernel:wrong --case step.running_sum" in output
    )


def test_files_are_refused(tmp_path):
    with pytest.raises(ValueError, match="files hold only cases of the stock cells"):
        export(tmp_path / "out", "step.running_sum.channels_8-b1-t33")
    assert not (tmp_path / "out").exists()


def test_tracing_leaves_torchs_compiler_unloaded():
    """It rests on a private method of torch's dispatch modes."""
    code = "import sys, own_recurrence; assert 'torch._dynamo' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], cwd=Path(__file__).parents[2] / "examples", check=True)
