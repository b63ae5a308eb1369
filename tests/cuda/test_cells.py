"""Cells that the kernels do not have yet."""

from types import SimpleNamespace

import numpy as np
import pytest

import rnnverify as rv
from rnnverify.cuda import packing
from rnnverify.cuda.kernels.phases import Context
from rnnverify.cuda.kernels.units import load_gates, store_gates
from rnnverify.cuda.tuned import tiles
from tests.cuda import agreement

ZERO = np.float64(0)


@pytest.mark.parametrize("count", range(5))
def test_as_many_gates_are_stored_and_loaded_as_asked(count):
    context, memory = Context(SimpleNamespace(hidden_size=2), ZERO, 0, 1), np.full((4, 2), -1.0)
    store_gates(context, memory.ctypes.data, 1, count, (1, 2, 3, 4))
    assert memory.tolist() == [[-1, gate if gate <= count else -1] for gate in (1, 2, 3, 4)]
    assert load_gates(context, memory.ctypes.data, 1, count) == (1, 2, 3, 4)[:count] + (0,) * (4 - count)


@pytest.mark.parametrize("gates", [2, 3, 4])
def test_a_tile_multiplies_as_many_gates_as_it_has(monkeypatch, gates):
    sums = []
    monkeypatch.setattr(tiles, "shared_memory", lambda like: None)
    monkeypatch.setattr(tiles, "load_quad", lambda shared, index: (1, 1, 1, 1))
    monkeypatch.setattr(tiles, "store_quad", lambda shared, index, quad: sums.append(quad))
    monkeypatch.setattr(tiles, "barrier", lambda: None)
    ones = tiles.Tiling._make([1] * len(tiles.Tiling._fields))
    tiling = ones._replace(exchange=tiles.ALONE, units=4, rows=gates, threads=4)
    tiles.multiply_tile(Context(None, ZERO, 0, 4), tiling, 0, 1, np.ones(4 * gates))
    assert sums == [(4,) * gates + (0,) * (4 - gates)]


def test_an_unknown_cell_code_is_refused(monkeypatch):
    network = rv.Network("tanh", input_size=171, hidden_size=1)
    unknown = packing.describe(network).copy()
    unknown["cell"] = 99
    monkeypatch.setattr(packing, "describe", lambda network: unknown)
    item = agreement.make_item(network, "float32", [1])
    with pytest.raises(ValueError, match="no step for the cell 'tanh'"):
        agreement.run(rv.cuda.host, item)
    with pytest.raises(ValueError, match="no step for the cell 'tanh'"):
        rv.cuda.host.run_many([item])
