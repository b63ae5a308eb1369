import shutil
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("options", "summary"),
    [
        # The engine asks the driver for the current context, and "none" is an answer that it expects.
        (["--tool=memcheck", "--report-api-errors=no"], "ERROR SUMMARY: 0 errors"),
        (
            ["--tool=racecheck", "--kernel-name", "kns=rnnverify"],
            "0 hazards displayed (0 errors, 0 warnings)",
        ),
    ],
    ids=["memcheck", "racecheck"],
)
def test_compute_sanitizer_finds_nothing(options, summary):
    if shutil.which("compute-sanitizer") is None:
        pytest.skip("needs compute-sanitizer")
    command = ["compute-sanitizer", *options, sys.executable, "-m", "tests.cuda.sanitized"]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True, timeout=900)
    assert "agrees" in done.stdout and summary in done.stdout, done.stdout[:8000] + done.stderr
