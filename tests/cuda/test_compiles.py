"""Every kernel compiles to PTX, which needs no GPU."""

import re
from contextlib import nullcontext
from types import SimpleNamespace

import numba
import numpy as np
import pytest
from cuda.bindings import nvjitlink

import rnnverify as rv
from rnnverify.cells import CELLS
from rnnverify.cuda.kernels import entries
from rnnverify.cuda.kernels.general import BODIES, PHASES
from rnnverify.cuda.packing import Packer
from rnnverify.cuda.runtime import compiler
from rnnverify.cuda.tuned import entries as tuned_entries
from rnnverify.cuda.tuned import plans, tiles
from rnnverify.cuda.tuned.resident_launch import ResidentLaunch
from rnnverify.engine import HOST
from rnnverify.engine.front import load_problem
from tests.cuda.test_plans import LARGE

HOPPER = (9, 0)
WORKING = pytest.mark.parametrize("working", [np.dtype(np.float32), np.dtype(np.float64)], ids=str)


@pytest.fixture
def ptx(monkeypatch):
    hopper = SimpleNamespace(compute_capability=HOPPER)
    monkeypatch.setattr("numba.cuda.dispatcher.get_current_device", lambda: hopper)

    def compile_ptx(kernel, working):
        text = compiler.to_ptx(kernel, HOPPER)
        assert ".entry" in text
        assert not re.search(r"\b(atom|red)\.", text), "atomics would not repeat bit for bit"
        assert ".local" not in text, "a thread's arrays must stay in registers"
        if working == np.float32:
            assert not re.search(r"\b(add|sub|mul|fma|div)\.[\w.]*f64", text), "float32 was promoted"
        return text

    return compile_ptx


@WORKING
def test_kernels_for_any_shape(ptx, working):
    kernels = [entries.general(name, working) for name in BODIES]
    kernels += [tuned_entries.elements(phase, working) for phase in PHASES]
    for kernel in (*kernels, tuned_entries.packing(working), entries.moving(working)):
        ptx(kernel, working)


@WORKING
@pytest.mark.parametrize(
    ("exchange", "instruction"),
    [(tiles.ALONE, "st.shared"), (tiles.CLUSTER, "st.async"), (tiles.MAILBOX, "ld.relaxed")],
)
def test_resident_kernels(ptx, working, exchange, instruction):
    for cell in CELLS:
        network = rv.Network(cell, input_size=1, hidden_size=50)
        x, w = np.zeros((1, 200, 1), working), np.zeros(network.weight_size, working)
        problem = load_problem(HOST, network, x, w, None, "seq_major", None, None, True)
        for backward in (False, True):
            found = plans.resident_plans(plans.shape_of(network, problem.batch, working, backward), LARGE)
            plan = min((p for p in found if p.tiling.exchange == exchange), key=lambda p: p.step_cycles)
            launch = ResidentLaunch(Packer(problem), plan, training=backward or cell != "relu")
            text = ptx(launch.kernel, working)
            assert instruction in text
            waits = re.findall(r"mbarrier.try_wait\S*", text)
            assert bool(waits) == (exchange == tiles.CLUSTER)
            assert all(".acquire.cluster." in wait for wait in waits)


def test_a_kernel_becomes_machine_code_once(ptx, monkeypatch, tmp_path):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(compiler.cuda, "gpus", [nullcontext()])
    kernel = entries.moving(np.dtype(np.float32))
    entry, code = compiler.compile_kernel(kernel, 0, HOPPER)
    assert code.startswith(b"\x7fELF") and f".text.{entry}\0".encode() in code
    assert compiler.compile_kernel(kernel, 0, (8, 0))[1] != code
    assert compiler.compile_kernel(entries.moving(np.dtype(np.float64)), 0, HOPPER)[1] != code
    monkeypatch.delattr(compiler, "to_ptx")
    assert compiler.compile_kernel(kernel, 0, HOPPER) == (entry, code)


@pytest.mark.parametrize(
    ("version", "cure"), [((12, 8), "nvidia-cuda-nvcc-cu12==12.8.*"), ((13, 0), "nvidia-nvvm==13.0.*")]
)
def test_ptx_too_new_for_nvjitlink_names_the_cure(monkeypatch, version, cure):
    monkeypatch.setattr(
        compiler, "nvjitlink", SimpleNamespace(**vars(nvjitlink) | {"version": lambda: version})
    )
    with pytest.raises(rv.cuda.Unavailable, match=re.escape(f'pip install "{cure}"')):
        compiler.to_machine_code(".version 99.0\n.target sm_90\n.address_size 64\n", HOPPER)
    with pytest.raises(nvjitlink.nvJitLinkError):
        compiler.to_machine_code(".version 8.0\n.target sm_90\nnonsense\n", HOPPER)
