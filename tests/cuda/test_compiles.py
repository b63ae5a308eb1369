"""Every kernel compiles to PTX, which needs no GPU."""

import re
from types import SimpleNamespace

import numpy as np
import pytest

import rnnverify as rv
from rnnverify.cells import CELLS
from rnnverify.cuda import binaries, job, plans, scripts
from rnnverify.cuda.kernels import entries, tiles
from rnnverify.cuda.kernels.general import PASSES
from rnnverify.cuda.kernels.gpu_primitives import cuda
from rnnverify.engine import HOST
from rnnverify.engine.front import load_problem
from tests.cuda.agreement import phases
from tests.cuda.test_plans import LARGE

WORKING = pytest.mark.parametrize("working", [np.dtype(np.float32), np.dtype(np.float64)], ids=str)


@pytest.fixture
def ptx(monkeypatch):
    hopper = SimpleNamespace(compute_capability=(9, 0))
    monkeypatch.setattr("numba.cuda.dispatcher.get_current_device", lambda: hopper)

    def compile_ptx(kernel, working):
        text, _ = cuda.compile_ptx(kernel.function, binaries.signature(kernel), cc=hopper.compute_capability)
        assert ".entry" in text
        assert not re.search(r"\b(atom|red)\.", text), "atomics would not repeat bit for bit"
        assert ".local" not in text, "a thread's arrays must stay in registers"
        if working == np.float32:
            assert not re.search(r"\b(add|sub|mul|fma|div)\.[\w.]*f64", text), "float32 was promoted"
        return text

    return compile_ptx


@WORKING
def test_kernels_for_any_shape(ptx, working):
    kernels = [entries.general(name, working) for name in PASSES]
    kernels += [entries.elements(phase, working) for phase in phases()]
    for kernel in (*kernels, entries.packing(working), entries.moving(working)):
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
        numbers = SimpleNamespace(**dict(zip(job.FIELDS, job.numbers(problem), strict=False)))
        for backward in (False, True):
            found = plans.resident_plans(plans.shape_of(network, problem.batch, working, backward), LARGE)
            plan = min((p for p in found if p.tiling.exchange == exchange), key=lambda p: p.step_cycles)
            numbers.reserve = backward or cell != "relu"
            assert instruction in ptx(scripts.resident_kernel(network, numbers, plan.tiling), working)
