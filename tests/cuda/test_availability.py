"""`rv.cuda` never falls back, and says what it lacks. Each case needs a fresh process."""

import pytest

from tests.cuda.agreement import run_python

CALL = """
import sys
import numpy as np
import rnnverify as rv

network = rv.Network("tanh", input_size=1, hidden_size=1)

def call(engine):
    try:
        print(engine.inference(network, np.ones((1, 1, 1)), np.ones(4)).path, flush=True)
    except rv.cuda.Unavailable as error:
        print(error, rv.cuda.is_available(), flush=True)
"""
LOADED = "print([name for name in sys.modules if name.startswith(('numba.cuda', 'cuda', 'nvmath'))])"


def test_importing_loads_no_cuda_package():
    assert run_python("-c", CALL + "rv.cuda.host\n" + LOADED) == "[]\n"


@pytest.mark.parametrize("first", ["rnnverify.cuda.tuned.plans", "rnnverify.cuda.runtime.spaces"])
def test_the_engines_keep_their_names_whatever_is_imported_first(first):
    engines = "(rv.cuda, rv.cuda.general, rv.cuda.tuned, rv.cuda.host)"
    functions = "(e.inference, e.forward, e.backward_data, e.backward_weights, rv.cuda.run_many)"
    program = (
        f"import {first}, rnnverify as rv; print({{callable(f) for e in {engines} for f in {functions}}})"
    )
    assert run_python("-c", program) == "{True}\n"


def test_without_the_cuda_packages_only_the_host_runs():
    hidden = "sys.modules.update(numba_cuda=None, cuda=None, nvmath=None)\n"
    host, gpu = run_python("-c", CALL + hidden + "call(rv.cuda.host); call(rv.cuda)").splitlines()
    assert host == "general (host)"
    assert "rnnverify[cu13]" in gpu and gpu.endswith("False")


def test_without_a_gpu_the_error_says_so():
    output = run_python("-c", CALL + "call(rv.cuda)", CUDA_VISIBLE_DEVICES="")
    assert "needs an NVIDIA GPU" in output and output.endswith("False\n")


@pytest.mark.gpu
def test_a_forked_process_is_refused():
    fork = "import os\ncall(rv.cuda)\nif os.fork() == 0:\n    call(rv.cuda)\n    os._exit(0)\n"
    fork += "os.wait()\ncall(rv.cuda)"
    before, child, after = run_python("-c", CALL + fork).splitlines()
    assert before == after == "general"
    assert "forked" in child and "spawn" in child
