import pytest

import rnnverify as rv

pytest_plugins = ["pytester"]


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not rv.cuda.is_available():
        pytest.skip("needs an NVIDIA GPU")
