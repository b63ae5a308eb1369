from itertools import product

import numpy as np
import pytest

from rnnverify.cuda.runtime.devices import Properties
from rnnverify.cuda.tuned import plans, tiles

LARGE = Properties(132, 227 * 1024, 2, 2**16, (66, 42, 32, 24, 20, 16, 15), True, 32, 256)
SMALL = Properties(1, 48 * 1024, 64, 2**16, (), True, 32, 256)
MIDDLING = Properties(28, 99 * 1024, 64, 2**16, (), True, 32, 256)
OLD = MIDDLING._replace(has_mailbox=False)
SINGLE, DOUBLE = np.dtype(np.float32), np.dtype(np.float64)


@pytest.mark.parametrize("device", [LARGE, MIDDLING, OLD, SMALL])
def test_every_plan_covers_the_matrix_and_fits_the_device(device):
    exchanges = set()
    for gates, units, directions, batch, working, backward in product(
        (1, 3, 4), (1, 13, 100, 257, 1024), (1, 2), (1, 33, 5000), (SINGLE, DOUBLE), (False, True)
    ):
        shape = plans.Shape(gates, units, directions, batch, False, working, backward)
        for tiling, teams, _ in plans.resident_plans(shape, device):
            exchanges.add(tiling.exchange)
            assert tiling.units % 4 == 0 and tiling.members * tiling.units >= units
            assert tiles.slices(tiling) * tiling.chunks * 4 >= tiles.vector_length(tiling)
            assert max(tiles.workers(tiling), tiling.sequences * tiling.units) <= tiling.threads <= 1024
            assert tiles.shared_elements(tiling) * working.itemsize <= device.shared_bytes
            assert 1 <= tiling.members * directions * teams <= device.multiprocessors
    assert (tiles.CLUSTER in exchanges) == bool(device.clusters)
    assert (tiles.MAILBOX in exchanges) == (device.has_mailbox and device.multiprocessors > 1)


def test_weights_that_outgrow_the_registers_go_stepwise():
    assert plans.quickest(plans.Shape(4, 4096, 1, 8, False, SINGLE, False), 100, LARGE) is None
    assert plans.quickest(plans.Shape(4, 256, 1, 8, False, SINGLE, False), 100, LARGE) is not None


def test_a_sparse_batch_gets_no_mailbox():
    found = list(plans.resident_plans(plans.Shape(4, 256, 1, 64, True, SINGLE, True), LARGE))
    assert found and all(plan.tiling.exchange != tiles.MAILBOX for plan in found)
