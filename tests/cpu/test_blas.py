import subprocess
import sys

import pytest

# NumPy's wheels hold an OpenBLAS with 64-bit indices, which stands in for such a build of SciPy.
SCRIPT = """
import ctypes, sys
import llvmlite.binding, numba, numpy as np, threadpoolctl
from rnnverify.cpu.blas import gemm

libraries = [ctypes.CDLL(each["filepath"]) for each in threadpoolctl.threadpool_info()]
wide = next((each for each in libraries if hasattr(each, "scipy_dgemm_64_")), None) or sys.exit(77)
for name in ("dgemm", "dgemv"):
    address = ctypes.cast(wide[f"scipy_{name}_64_"], ctypes.c_void_p).value
    llvmlite.binding.add_symbol(f"rnnverify_{name}", address)

product = numba.njit(lambda a, b, c: gemm(a, False, b, True, c, False))
for rows in (1, 3):
    a, b, c = np.arange(rows * 4.0).reshape(rows, 4), np.arange(20.0).reshape(5, 4), np.ones((rows, 5))
    product(a, b, c)
    np.testing.assert_array_equal(c, a @ b.T)
"""


def test_a_blas_with_64_bit_indices():
    done = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True, timeout=300)
    if done.returncode == 77:
        pytest.skip("this NumPy has no BLAS with 64-bit indices")
    assert done.returncode == 0, done.stdout + done.stderr
