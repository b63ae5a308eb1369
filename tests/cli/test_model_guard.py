"""`rnnverify model` with a candidate that kills its process on one node."""

from pathlib import Path

import pytest

from rnnverify.report.records import read_run
from tests.cli.test_model import gru, save
from tests.sweep.running import invoke

pytestmark = pytest.mark.usefixtures("users_folder")
KERNEL = """
import ctypes, kernels, rnnverify as rv

@rv.candidate(variants="linear_before_reset")
def kernel(case, inputs):
    if case.network.linear_before_reset:
        {}
    return kernels.right(case, inputs)
"""


@pytest.mark.parametrize(
    ("misdeed", "cause"),
    [("ctypes.string_at(0)", "it crashed the process"), ("ctypes.PyDLL(None).sleep(600)", "it hung")],
)
def test_a_dying_candidate_costs_one_node(misdeed, cause):
    Path("mine.py").write_text(KERNEL.format(misdeed))
    nodes = [gru(name="a"), gru(name="b", output="B", linear_before_reset=1), gru(name="c", output="C")]
    save("model.onnx", nodes, shape=(4, 3, 2))
    invoke("model model.onnx --candidate mine:kernel --node a -n 0")  # It compiles outside the timeout.
    result = invoke("model model.onnx --candidate mine:kernel --timeout 5 --json run.json")
    lines = result.stdout.splitlines()
    assert [line.split()[:3] for line in lines[:3]] == [
        ["pass", "GRU", "a:"],
        ["error", "GRU", "b:"],
        ["pass", "GRU", "c:"],
    ]
    assert result.exit_code == 1 and cause in lines[1] and "mine.py:7" in lines[1]
    assert read_run("run.json").counts["error"] == 1


def test_a_worker_that_cannot_load_the_candidate_leaves_the_nodes_unchecked(monkeypatch):
    import kernels  # noqa: F401

    monkeypatch.setenv("NO_DEVICE", "1")
    result = invoke(f"model {save('model.onnx', [gru()])} --candidate kernels:right")
    assert result.exit_code == 1 and "no device here" in result.stdout
    assert "1 of 1 nodes could not be checked" in result.stdout
