"""Candidates and grids for tests of whole runs, which copy this file into a folder of their own."""

import ctypes
import os
import signal
import sys
import time
from pathlib import Path

import rnnverify as rv
from rnnverify.candidates.declaration import Declaration
from rnnverify.candidates.engines import run_engine

if "NO_DEVICE" in os.environ:
    raise RuntimeError("no device here")

FEW = rv.product(cell=["lstm", "gru"], bidirectional=[False, True], batch=[2, 3], lengths="ragged")
MANY = [case.replace(seed=seed) for seed in range(20) for case in FEW]
ODD_ONE = FEW[3]


def right(case, inputs):
    return {name: value for name, value in run_engine(rv.cpu, case, inputs).items() if name in case.wanted}


def wrong(case, inputs):
    result = right(case, inputs)
    if case.network.bidirectional:
        result["y"] = result["y"].copy()
        result["y"][..., -1] *= 1.5
    return result


def refuses(case, inputs):
    raise rv.Unsupported("not written yet")


def _on_the_odd_one(misdeed):
    def kernel(case, inputs):
        if case == ODD_ONE:
            misdeed()
        return right(case, inputs)

    return kernel


def _hang_holding_the_gil():
    ctypes.PyDLL(None).sleep(600)


def _crash_once():
    if not Path("crashed").exists():
        Path("crashed").touch()
        os._exit(0)


crashes = _on_the_odd_one(lambda: ctypes.string_at(0))
crashes_once = _on_the_odd_one(_crash_once)
exits = _on_the_odd_one(lambda: sys.exit(0))
hangs = _on_the_odd_one(_hang_holding_the_gil)


def breaks_the_gpu(case, inputs):
    if case == ODD_ONE or "BROKEN" in os.environ:
        os.environ["BROKEN"] = "1"
        raise RuntimeError("CUDA error: an illegal memory access was encountered")
    return right(case, inputs)


def stalls_late(case, inputs):
    if case.seed == 18:
        Path("stalled").touch()
        time.sleep(600)
    return right(case, inputs)


def tells_its_seat(case, inputs):
    return right(case, inputs) | {"path": f"GPU {os.environ['CUDA_VISIBLE_DEVICES']}"}


def hangs_after_its_launch(case, inputs):
    result = right(case, inputs)

    class OnDevice:
        def copy_to_host(self):
            _hang_holding_the_gil()

    return result | {"y": OnDevice()} if case == ODD_ONE else result


def _misalign():
    raise RuntimeError("misaligned address in an AVX load")


def _starve_the_reference(misdeed):
    """rnnverify's own work after this call is what fails."""
    own = Declaration.reference

    def reference(self, call, result):
        return misdeed() if call.case == ODD_ONE else own(self, call, result)

    Declaration.reference = reference


misaligned_on_a_cpu = _on_the_odd_one(_misalign)
starves_us = _on_the_odd_one(lambda: _starve_the_reference(lambda: bytearray(2**60)))
gets_us_killed = _on_the_odd_one(lambda: _starve_the_reference(lambda: os.kill(os.getpid(), signal.SIGKILL)))
wants_too_much = _on_the_odd_one(lambda: bytearray(2**60))
