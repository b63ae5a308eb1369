"""The examples, as a user runs them: from an installed wheel, outside the checkout."""

import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent


def test_the_examples_run_from_a_wheel(tmp_path):
    """One test, so that the wheel is built and compiled once however many workers there are."""
    pytest.importorskip("build")
    site, home = tmp_path / "site", shutil.copytree(ROOT / "examples", tmp_path / "home")
    environment = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")}
    paths = os.pathsep.join(filter(None, [str(site), os.environ.get("PYTHONPATH")]))
    environment |= {"PYTHONPATH": paths, "PATH": f"{site / 'bin'}{os.pathsep}{os.environ['PATH']}"}

    def run(*command, status=0):
        done = subprocess.run(command, cwd=home, env=environment, capture_output=True, text=True, timeout=900)
        assert done.returncode == status, f"{shlex.join(map(str, command))}\n{done.stdout}{done.stderr}"
        return done.stdout

    python = sys.executable
    run(python, "-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path, ROOT)
    run(python, "-m", "pip", "install", "--no-deps", "--no-index", "--target", site, *tmp_path.glob("*.whl"))
    assert run(python, "-c", "import rnnverify; print(rnnverify.__file__)").startswith(str(site))
    assert (site / "rnnverify/py.typed").exists() and list(site.glob("*.dist-info/licenses/LICENSE"))

    assert "PASS" in run("rnnverify", "check", "numpy_kernel:lstm", "--grid", "smoke")
    assert " passed" in run(python, "-m", "pytest", "numpy_kernel.py", "--rnn-grid=smoke")
    assert "PASS" in run("rnnverify", "check", "torch_module:gru", "--grid", "smoke", "-n", "0")
    assert "PASS" in run("rnnverify", "check", "own_recurrence:my_scan", "--grid", "smoke", "-n", "0")
    assert "cases passed" in run(python, "onnx_runtime.py")
    assert "PASS" in run(python, "trained_weights.py")
    run("cc", "-O2", "-shared", "-fPIC", "-o", "libgru.so", "gru.c", "-lm")
    for kernel in ("ctypes_kernel:gru", "streaming_cell:lstm"):
        assert "PASS" in run("rnnverify", "check", kernel, "--set", "steps=1,5", "--grid", "smoke", "-n", "0")

    failure = run("rnnverify", "check", "broken_kernel:rnn", "-x", "--html", "report.html", status=1)
    assert "reverse direction" in failure and "reverse direction" in (home / "report.html").read_text()
    repeat = next(line for line in failure.splitlines() if line.startswith("  repeat"))
    run(*shlex.split(repeat)[1:], status=1)

    # The commands at the top of the C program.
    commands = [line[2:] for line in (home / "lstm.c").read_text().splitlines() if line.startswith(" *   ")]
    script = "\n".join(commands).replace("--grid standard", "--grid standard --max-disk 10")
    assert "PASS" in run("sh", "-ec", script)


def test_the_readme_shows_the_example_of_a_recurrence():
    code = (ROOT / "examples/own_recurrence.py").read_text().split('"""\n\n')[1]
    assert code in (ROOT / "README.md").read_text(encoding="utf-8")
