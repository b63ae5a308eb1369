"""Giving each worker its part of its machine's cores and GPUs."""

import math
import os
import re
import shutil
import subprocess
import sys
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rnnverify.support import control_groups

# "2/8": the third of eight workers on this machine. A worker's replacement inherits it.
_SHARE = "RNNVERIFY_SHARE"
_THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS")
_ROCM_NODES = Path("/sys/class/kfd/kfd/topology/nodes")


def assign_shares(specs: Sequence[Any]) -> None:
    """In the controller, on execnet's specifications of the workers."""
    machines = defaultdict(list)
    for spec in specs:
        machines[spec.ssh or spec.via or (spec.socket or "").rpartition(":")[0]].append(spec)
    for neighbours in machines.values():
        for index, spec in enumerate(neighbours):
            spec.env[_SHARE] = f"{index}/{len(neighbours)}"


def take_share() -> None:
    """In a worker, before anything starts CUDA. Elsewhere, and the second time, it does nothing."""
    index, count = map(int, os.environ.pop(_SHARE, "0/1").split("/"))
    if count > 1:
        _limit_threads(max(1, cores() // count))
        for variable, devices in _visible_gpus().items():
            if len(devices) > 1:
                os.environ[variable] = devices[index % len(devices)]


def cores() -> int:
    """Those that this process may run on, or fewer if a container caps its processor time."""
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return math.ceil(min([allowed, *control_groups.cores()]))


def _limit_threads(threads: int) -> None:
    """The variables serve libraries still to load, and threadpoolctl those loaded. Lower limits stay."""
    import threadpoolctl

    for variable in _THREAD_VARIABLES:
        if variable.startswith("NUMBA") and "numba" in sys.modules:
            continue  # Numba raises an error if this changes once its threads have started.
        given = os.environ.get(variable, "")
        os.environ[variable] = str(min(int(given), threads) if given.isdecimal() and int(given) else threads)
    for library in threadpoolctl.ThreadpoolController().lib_controllers:
        library.set_num_threads(min(library.num_threads or threads, threads))


def _visible_gpus() -> dict[str, list[str]]:
    """The variables that choose GPUs here, each with its choices."""
    # On ROCm the first two index into what the third leaves, so only one of those levels is divided.
    for variables in (("CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES"), ("ROCR_VISIBLE_DEVICES",)):
        if given := {name: _valid_devices(os.environ[name]) for name in variables if name in os.environ}:
            return given
    if nvidia := _nvidia_gpus():
        return {"CUDA_VISIBLE_DEVICES": nvidia}
    return {"HIP_VISIBLE_DEVICES": [str(index) for index in range(_rocm_gpu_count())]}


def _valid_devices(text: str) -> list[str]:
    """CUDA ignores everything from an invalid index on."""
    return [name.strip() for name in re.split(r"(?:^|,)\s*-", text)[0].split(",") if name.strip()]


def _nvidia_gpus() -> list[str]:
    if shutil.which("nvidia-smi") is None:
        return []
    listing = subprocess.run(["nvidia-smi", "-L"], capture_output=True, text=True, check=False).stdout
    return re.findall(r"UUID: (MIG-[^)]+)", listing) or re.findall(r"UUID: (GPU-[^)]+)", listing)


def _rocm_gpu_count() -> int:
    """The nodes with SIMD units. Those that a container hides cannot be read, or have no device file."""
    count = 0
    for path in _ROCM_NODES.glob("*/properties"):
        try:
            node = dict(re.findall(r"(\w+) (\d+)", path.read_text()))
        except OSError:
            continue
        device = f"/dev/dri/renderD{node.get('drm_render_minor')}"
        count += node.get("simd_count", "0") != "0" and os.access(device, os.R_OK)
    return count
