"""What the package uses of other libraries beyond their public interfaces. If these tests pass with a new
release of one, its bound in pyproject.toml can be raised."""

import itertools
import tomllib
from importlib.metadata import version
from pathlib import Path

import covertable
import numba
import numpy as np
import pytest
from packaging.requirements import Requirement
from packaging.version import Version

from rnnverify.cases import covering
from rnnverify.cpu.blas import gemm
from rnnverify.cpu.intrinsics import borrowed

PROJECT = tomllib.loads((Path(__file__).parent.parent / "pyproject.toml").read_text())["project"]
REQUIREMENTS = list(
    map(Requirement, itertools.chain(PROJECT["dependencies"], *PROJECT["optional-dependencies"].values()))
)


@pytest.mark.parametrize("name", ["covertable", "numba", "numba-cuda", "pytest-xdist", "torch"])
def test_no_release_after_the_tested_one_is_allowed(name):
    pytest.importorskip(name.removeprefix("pytest-").replace("-", "_"))
    tested = Version(version(name))
    bounds = [each.specifier for each in REQUIREMENTS if each.name == name]
    assert bounds
    for bound in bounds:
        assert tested in bound and f"{tested.major}.999" not in bound


def test_covertable_asks_our_forward_check_and_gets_the_same_rows():
    factors = {name: [0, 1, 2] for name in "abcd"}
    constraints = [
        {"operator": "fn", "requires": ["a", "b"], "evaluate": lambda row: row["a"] != row["b"]},
        {"operator": "fn", "requires": ["b", "c"], "evaluate": lambda row: row["b"] <= row["c"]},
    ]
    controller = covering._Controller(factors, 2, constraints)
    assert list(controller.make()) == covertable.make(factors, strength=2, constraints=constraints)
    assert controller._completable


def test_numba_arrays_can_lose_their_owner():
    """`context.make_array` and its fields."""

    @numba.njit
    def first(arrays):
        return borrowed(arrays)[0][1:]

    array = np.arange(4.0)
    view = first((array,))
    assert view.tolist() == [1, 2, 3] and np.shares_memory(view, array) and view.base is None


def test_numba_intrinsics_can_call_by_symbol_and_raise():
    """`cgutils`, and `context.call_conv.return_user_exc`."""

    @numba.njit
    def multiply(a, b, c):
        gemm(a, False, b, False, c, False)

    a, c = np.arange(4.0).reshape(2, 2), np.empty((2, 2))
    multiply(a, a, c)
    assert np.array_equal(c, a @ a)
    with pytest.raises(ValueError, match="do not agree"):
        multiply(a, np.ones((3, 2)), c)


def test_a_call_with_new_types_comes_through_numbas_compile(monkeypatch, tmp_path):
    """`support.compiling` wraps that method, and finds the cache's files by their names."""
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))

    def twice(x):
        return 2 * x

    twice.__qualname__ = "own_name"
    dispatcher, seen = numba.njit(twice, cache=True), []
    own = dispatcher.compile
    dispatcher.compile = lambda signature: seen.append(signature) or own(signature)
    assert dispatcher(1) == 2 and seen == [(numba.int64,)]
    files = Path(dispatcher.stats.cache_path).glob("*.own_name-*.nb[ic]")
    assert sorted(path.suffix for path in files) == [".nbc", ".nbi"]


def test_numba_cuda_compiles_numbas_own_intrinsics():
    """The kernels share one source with the host through `numba.extending`, which numba-cuda has forked."""
    pytest.importorskip("numba_cuda")
    from rnnverify.cuda.kernels.gpu_primitives import cuda

    @numba.extending.intrinsic
    def doubled(typing, value):
        return value(value), lambda context, builder, signature, values: builder.fadd(*values * 2)

    ptx, _ = cuda.compile_ptx(lambda x: doubled(x), (numba.float32,), device=True, cc=(8, 0))
    assert "add.f32" in ptx.replace(".rn", "")


def test_xdist_has_what_the_pool_sets(pytester):
    """Its node manager's `roots`, `EXIT_TIMEOUT` and `teardown_nodes`, and the `node` of a crash report."""
    pytester.makepyfile("import os\ndef test_it(): os._exit(1)")
    seen = {}

    class Spy:
        def pytest_xdist_setupnodes(self, config):
            manager = config.pluginmanager.getplugin("dsession").nodemanager
            seen["roots"], manager.EXIT_TIMEOUT = manager.roots, 7.5
            terminate = manager.group.terminate
            manager.group.terminate = lambda timeout: terminate(seen.setdefault("timeout", timeout))
            manager.teardown_nodes()

        def pytest_handlecrashitem(self, report):
            seen["worker"] = report.node.gateway.id

    pytester.inline_run("-n1", "--max-worker-restart=0", plugins=[Spy()])
    assert seen == {"roots": [], "timeout": 7.5, "worker": "gw0"}


def test_torch_shows_its_operators_to_a_dispatch_mode():
    """A recurrence's step is traced so. torch documents the class, but keeps it in a private module."""
    torch = pytest.importorskip("torch")
    from torch.utils._python_dispatch import TorchDispatchMode

    seen = []

    class Spy(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            seen.append(function)
            return function(*args, **kwargs or {})

    x = torch.ones(2)
    with Spy():
        x.tanh()
    assert seen == [torch.ops.aten.tanh.default]


def test_torch_declares_the_call_for_its_stream():
    """A build for the CPU lacks the function, but its stubs list it. tests/cuda calls it on a GPU."""
    stubs = Path(pytest.importorskip("torch").__file__).parent / "_C" / "__init__.pyi"
    assert "def _cuda_getCurrentRawStream(device: _int) -> _int" in stubs.read_text()
