import numba
import numpy as np
import pytest

from rnnverify.arithmetic import DTYPES
from rnnverify.cuda.kernels.halves import decode, encode, storage_code, stored

HALVES = pytest.mark.parametrize("dtype", [DTYPES["float16"], DTYPES["bfloat16"]])


@numba.njit
def convert_all(values, storage):
    rounded, decoded, bits = np.empty_like(values), np.empty_like(values), np.empty(values.size, np.uint16)
    for index, value in enumerate(values):
        rounded[index], bits[index] = stored(value, storage), encode(value, storage)
        decoded[index] = decode(np.int64(bits[index]), storage)
    return rounded, bits, decoded


@HALVES
@np.errstate(all="ignore")
def test_every_half_and_every_tie_converts_as_in_numpy(dtype):
    halves = np.arange(2**16, dtype=np.uint16).view(dtype).astype(np.float32)
    ties = (halves[:-1] / 2 + halves[1:] / 2).astype(np.float32)
    edges = np.array([65520, -65520, 1e30, 3.4e38, 1e-45], np.float32)
    centres = np.concatenate([halves, ties, edges])
    values = np.concatenate([centres, np.nextafter(centres, np.inf), np.nextafter(centres, -np.inf)])
    rounded, bits, decoded = convert_all(values, storage_code(dtype))
    expected = values.astype(dtype).astype(np.float32)
    for actual in (rounded, bits.view(dtype).astype(np.float32), decoded):
        np.testing.assert_array_equal(actual, expected)
        assert (np.signbit(actual) == np.signbit(expected))[~np.isnan(values)].all()
