"""Commands as users run them."""

import os
import shlex
import subprocess
import sys

from click.testing import CliRunner

from rnnverify.cli import main
from rnnverify.report.records import read_run

CHECK = [sys.executable, "-m", "rnnverify", "check"]


def check(line, **environment):
    """In a process of its own. Returns that and its JSON report."""
    command = [*CHECK, *line.split(), "--json", "run.json"]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | environment, timeout=300)
    assert "Traceback" not in done.stderr
    return done, read_run("run.json")


def invoke(line):
    return CliRunner().invoke(main, shlex.split(line), catch_exceptions=False)


def repeat_line(output):
    return next(line for line in output.splitlines() if line.startswith("  repeat"))[12:]


def pasted(line):
    """In a new process."""
    return subprocess.run(
        [sys.executable, "-m", *shlex.split(line)], capture_output=True, text=True, timeout=300
    )
