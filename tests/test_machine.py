import os

import pytest
from execnet import XSpec

from rnnverify.support import machine


@pytest.fixture
def seated(monkeypatch):
    """Seats a worker on a machine of 16 cores, and returns its environment."""

    def seat(place, nvidia=(), rocm=0, **environment):
        monkeypatch.setattr(os, "environ", environment | {"RNNVERIFY_SHARE": place})
        monkeypatch.setattr(machine, "cores", lambda: 16)
        monkeypatch.setattr(machine, "_nvidia_gpus", lambda: list(nvidia))
        monkeypatch.setattr(machine, "_rocm_gpu_count", lambda: rocm)
        monkeypatch.setattr("threadpoolctl.ThreadpoolController._load_libraries", lambda self: None)
        machine.take_share()
        return os.environ

    return seat


def test_workers_are_counted_by_machine():
    specs = [XSpec(text) for text in ("popen", "ssh=a", "popen", "ssh=b", "ssh=a", "ssh=a")]
    machine.assign_shares(specs)
    assert [spec.env["RNNVERIFY_SHARE"] for spec in specs] == ["0/2", "0/3", "1/2", "0/1", "1/3", "2/3"]


def test_threads_are_divided_and_a_lower_limit_stays(seated):
    environment = seated("1/4", MKL_NUM_THREADS="2", OPENBLAS_NUM_THREADS="16")
    assert [environment[f"{name}_NUM_THREADS"] for name in ("OMP", "MKL", "OPENBLAS")] == ["4", "2", "4"]


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({"nvidia": ["GPU-a", "GPU-b"]}, {"CUDA": "GPU-b"}),
        ({"rocm": 8}, {"HIP": "3"}),
        ({"CUDA_VISIBLE_DEVICES": "5,2,7"}, {"CUDA": "5"}),
        ({"CUDA_VISIBLE_DEVICES": "5,2,-1,7"}, {"CUDA": "2"}),
        ({"CUDA_VISIBLE_DEVICES": "", "nvidia": ["GPU-a", "GPU-b"]}, {"CUDA": ""}),
        ({"ROCR_VISIBLE_DEVICES": "2,3"}, {"ROCR": "3"}),
        ({"ROCR_VISIBLE_DEVICES": "2,3", "HIP_VISIBLE_DEVICES": "0,1"}, {"ROCR": "2,3", "HIP": "1"}),
        ({}, {}),
    ],
)
def test_the_fourth_worker_gets_one_of_the_visible_gpus(seated, given, expected):
    environment = seated("3/4", **given)
    assert {name.split("_")[0]: value for name, value in environment.items() if "VISIBLE" in name} == expected


def test_nvidia_smi_is_read(tmp_path, monkeypatch):
    tool = tmp_path / "nvidia-smi"
    tool.write_text("#!/bin/sh\necho 'GPU 0: H100 (UUID: GPU-1f-2e)'\necho 'GPU 1: H100 (UUID: GPU-3d)'\n")
    tool.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert machine._nvidia_gpus() == ["GPU-1f-2e", "GPU-3d"]
