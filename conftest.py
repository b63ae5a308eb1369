import os
import shutil
import sys
from pathlib import Path

import pytest

import rnnverify as rv

pytest_plugins = ["pytester"]
# Some tests and examples import onnxruntime themselves.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not rv.cuda.is_available():
        pytest.skip("needs an NVIDIA GPU")


@pytest.fixture
def users_folder(tmp_path, monkeypatch):
    """The current folder, which holds the kernels of tests/sweep."""
    for name in ("kernels", "stateful"):
        shutil.copy(Path(__file__).parent / "tests" / "sweep" / f"{name}.py", tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    yield tmp_path
    for name, module in list(sys.modules.items()):
        if str(getattr(module, "__dict__", {}).get("__file__")).startswith(str(tmp_path)):
            del sys.modules[name]
