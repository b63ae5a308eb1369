"""A GRU in a C library, called through ctypes.

cc -O2 -shared -fPIC -o libgru.so gru.c -lm
rnnverify check ctypes_kernel:gru
"""

import ctypes
from pathlib import Path

import numpy as np

import rnnverify as rv

library = ctypes.CDLL(str(Path(__file__).with_name("libgru.so").resolve()))
# With these types, ctypes refuses an array that C would misread.
floats = np.ctypeslib.ndpointer(np.float32, flags="C_CONTIGUOUS")
library.gru_forward.argtypes = [ctypes.c_size_t] * 4 + [floats] * 7
library.gru_forward.restype = None


@rv.candidate(
    cells="gru",
    layouts="seq_major",
    max_layers=1,
    bidirectional=False,
    ragged=False,
    forward_only=True,
    weights="torch",
)
def gru(case, inputs):
    w, units = inputs.w, case.network.hidden_size
    biases = [w.get(name, np.zeros(3 * units, np.float32)) for name in ("bias_ih_l0", "bias_hh_l0")]
    # Some cases hand over views with gaps, and the kernel must not write to its inputs.
    x = np.ascontiguousarray(inputs.x)
    h = np.zeros(case.shape("hy"), np.float32) if inputs.hx is None else inputs.hx.copy()
    y = np.empty(case.shape("y"), np.float32)
    library.gru_forward(*x.shape, units, x, w["weight_ih_l0"], w["weight_hh_l0"], *biases, h, y)
    return {"y": y, "hy": h}
