"""The candidates openvino, onnx-reference and keras, on the real libraries."""

import os
import subprocess
import sys
from importlib.util import find_spec

import pytest

import rnnverify as rv
from rnnverify.candidates.lookup import as_candidate
from rnnverify.report.run import Run

# A later release may mend a fault, but these have all of theirs.
RELEASES = {"openvino": "2026.5.", "onnx-reference": "1.24."}
FAULTS = {
    "openvino": [
        "lengths ignored",
        "input_forget ignored",
        "peepholes ignored",
        "first direction's activations",
    ],
    "onnx-reference": ["lengths ignored", "input_forget ignored", "clip ignored", "activations ignored"],
}
OPTIONS = {
    "lstm": ["", "bi", "reverse", "peepholes", "input_forget", "clip0.5", "len4.1.3", "len4.1.3-symbolic"],
    "gru": ["", "batch_major", "reset_first", "len4.1.3-symbolic_batch", "act_sigmoid+relu"],
    "tanh": ["", "no_hx", "bi-act_tanh+sigmoid"],
}


def needs(*packages):
    """Without importing them, which is left to the candidates."""
    if not all(map(find_spec, packages)):
        pytest.skip(f"needs {', '.join(packages)}")


@pytest.mark.parametrize(("name", "package"), [("openvino", "openvino"), ("onnx-reference", "onnx")])
def test_each_known_fault_of_a_runtime_is_a_group(name, package):
    needs(package)
    cases = [
        "-".join(filter(None, [cell, "i2-h5-b3-t4-inference", option]))
        for cell, options in OPTIONS.items()
        for option in options
    ]
    run = Run(reports=tuple(rv.verify_many(name, cases)))
    causes = [group.cause for group in run.groups if group.worst.status == "fail"]
    found = [fault for cause in causes for fault in FAULTS[name] if fault in cause]
    assert run.counts["pass"] >= 9 and len(found) == len(causes), causes
    assert sorted(found) == sorted(FAULTS[name]) or RELEASES[name] not in as_candidate(name).detail


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_keras_passes_with_its_gradients():
    needs("keras", "torch")
    cases = [case for case in rv.fit("standard", "keras").cases if case.cost < 0.004][::19]
    reports = list(rv.verify_many("keras", cases))
    assert not [str(report) for report in reports if not report]
    assert {report.case.network.cell for report in reports if "dw" in report.agree} == {
        "relu",
        "tanh",
        "gru",
        "lstm",
    }


WATCHED_IMPORT = """
import os, sys
from rnnverify.candidates.lookup import as_candidate

class Watch:
    def find_spec(name, *_):
        if name == "onnxruntime" and not os.environ.get("ORT_DISABLE_TELEMETRY"):
            sys.exit("onnxruntime would start with its telemetry on")

sys.meta_path.insert(0, Watch)
as_candidate(sys.argv[1])
"""


@pytest.mark.parametrize("name", ["openvino", "onnxruntime"])
def test_a_runtime_starts_with_its_telemetry_off(name, tmp_path):
    needs(name)
    (tmp_path / "openvino_telemetry.py").write_text("raise SystemExit('OpenVINO found its telemetry')")
    environment = {key: value for key, value in os.environ.items() if key != "ORT_DISABLE_TELEMETRY"}
    command = [sys.executable, "-c", WATCHED_IMPORT, name]
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
