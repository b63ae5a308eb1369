"""The Makefile's choice of CUDA, with a script standing in for nvidia-smi, and the extras' bounds."""

import os
import re
import shutil
import subprocess
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement

ROOT = Path(__file__).parent.parent
EXTRAS = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]


@pytest.mark.skipif(shutil.which("make") is None, reason="needs make")
@pytest.mark.parametrize(
    ("listing", "extras"),
    [
        ("580.65.06, 9.0", "[cu13]"),
        ("590.44.01, 7.5", "[cu13]"),
        ("580.65.06, 12.0", "[cu13]"),
        ("570.86.10, 9.0", "[cu12]"),
        ("580.65.06, 7.0", "[cu12]"),
        ("580.65.06, 8.6\n580.65.06, 6.1", "[cu12]"),
        ("NVIDIA-SMI has failed because it could not communicate with the NVIDIA driver.", ""),
        ("", ""),
    ],
)
def test_make_installs_the_cuda_that_every_gpu_can_run(tmp_path, listing, extras):
    tool = tmp_path / "nvidia-smi"
    tool.write_text(f"#!/bin/sh\necho '{listing}'\n")
    tool.chmod(0o755)
    environment = {"PATH": f"{tmp_path}{os.pathsep}{os.environ['PATH']}"}
    command = ["make", "--dry-run", "verify", f"VENV={tmp_path / 'venv'}"]
    plan = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True, check=True)
    assert re.findall(r"--editable '\.(.*)'", plan.stdout) == [extras]


def requirements(extra):
    return {each.name: each for each in map(Requirement, EXTRAS[extra])}


@pytest.mark.parametrize(
    ("extra", "package", "torchs", "newer"),
    [("cu13", "nvidia-nvvm", "13.0.88", "13.1.80"), ("cu12", "cuda-toolkit", "12.8.1", "12.9.0")],
)
def test_nvvm_is_no_newer_than_the_nvjitlink_that_torch_pins(extra, package, torchs, newer):
    allowed = requirements(extra)[package].specifier
    assert torchs in allowed and newer not in allowed
    # Its extras would tie NVVM to whichever toolkit torch names.
    assert not requirements(extra)["numba-cuda"].extras


def test_one_extra_reads_onnx_without_bringing_a_runtime():
    assert requirements("onnx-no-runtime") == {"onnx": requirements("onnx")["onnx"]}
