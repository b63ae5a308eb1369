"""Tiny cases of every kernel. `test_simulator` runs this under NUMBA_ENABLE_CUDASIM=1."""

import sys
from types import SimpleNamespace

import numpy as np
import pytest

import rnnverify as rv
from rnnverify.cuda import automatic
from rnnverify.cuda.kernels.general import PHASES
from rnnverify.cuda.runtime import simulator
from rnnverify.cuda.runtime.libraries import DeviceArray, DeviceLibrary
from rnnverify.cuda.runtime.spaces import DeviceSpace
from rnnverify.engine import Engine
from tests.cuda import agreement

SIZES = {"input_size": 2, "hidden_size": 2}
EVERY_PHASE = [
    rv.Network("lstm", **SIZES, num_layers=2, dropout=0.5, peepholes=True, proj_size=3, clip=0.5),
    rv.Network("gru", **SIZES, bidirectional=True, skip_input=True, linear_before_reset=False),
    rv.Network("gru", **SIZES, reverse=True, convention="miopen"),
]
launched = set()


class StandIn(DeviceLibrary):
    """The simulator's memory is the host's, so NumPy arrays can play a library's device arrays."""

    kind = "a NumPy array"

    def empty(self, shape, dtype):
        array = np.full(shape, 77, dtype)
        return DeviceArray(array.ctypes.data, shape, dtype, array)

    def view(self, value):
        strides = None if value.flags.c_contiguous else value.strides
        return DeviceArray(value.ctypes.data, value.shape, value.dtype, value, strides)

    def export(self, array, shape):
        return array.owner.reshape(shape)


def record_launches():
    launch = simulator.SimulatorQueue.launch

    def recording(queue, shape, kernel, *arguments):
        assert shape.threads > 1
        launched.add(kernel.variant.rsplit("_", 1)[0])
        launch(queue, shape, kernel, *arguments)

    simulator.SimulatorQueue.launch = recording


def general():
    items = [
        agreement.make_item(network, dtype, [1, 3, 0])
        for network in EVERY_PHASE
        for dtype in ("float64", "float16")
    ]
    for result, item in zip(rv.cuda.run_many(items), items, strict=True):
        agreement.assert_agrees(result, item)
    assert agreement.check(rv.cuda, items[0])["path"] == "general (simulator)"
    assert rv.cuda.is_available() and "simulator" in rv.cuda.device_name()


def stepwise():
    record_launches()
    for network in EVERY_PHASE:
        item = agreement.make_item(network, "float32", [1, 3, 0])
        assert agreement.check(agreement.forced("stepwise"), item)["path"] == "tuned (stepwise, simulator)"
    assert launched == {phase.__name__ for phase in PHASES} and len(launched) > 10


def large_items():
    automatic._SMALL = 50
    networks = [rv.Network("tanh", input_size=1, hidden_size=1), *EVERY_PHASE]
    items = [agreement.make_item(network, "float32", [2, 1]) for network in networks]
    results = rv.cuda.run_many(items)
    assert [result["path"].split()[0] for result in results] == ["general", "tuned", "tuned", "tuned"]
    for result, item in zip(results, items, strict=True):
        agreement.assert_agrees(result, item)


def resident(strategy):
    """Five units leave padding, and seven sequences need several tiles."""
    for cell, dtype, options, passes in (
        ("lstm", "float32", {"bidirectional": True}, "backward_weights"),
        ("gru", "float64", {"convention": "miopen"}, "backward_weights"),
        ("tanh", "bfloat16", {"num_layers": 2, "reverse": True}, "backward_weights"),
        ("relu", "float32", {"num_layers": 2}, "inference"),
    ):
        network = rv.Network(cell, input_size=2, hidden_size=5, **options)
        item = agreement.make_item(network, dtype, [2, 3, 0, 1, 3, 1, 2], passes=passes)
        assert agreement.check(agreement.forced(strategy), item)["path"] == "tuned (resident, simulator)"


def scripts(strategy):
    agreement.check_shared_scripts(agreement.forced(strategy))


def scattered(array):
    """The same values, with gaps, negative strides and the axes' order reversed."""
    return np.flip(np.asfortranarray(np.flip(array).repeat(2, -1))[..., ::2])


def moves():
    library = StandIn(simulator.Simulator())
    engine = Engine("cuda", lambda x: DeviceSpace(library), rv.cuda.general.kernels_for)
    network = rv.Network("lstm", input_size=2, hidden_size=3)
    for dtype, layout in (("float16", "packed"), ("bfloat16", "batch_major"), ("float64", "seq_major")):
        item = agreement.make_item(network, dtype, [1, 2, 0], layout)
        item = agreement.moved(item, scattered)
        agreement.check(engine, item)
    arguments = item[1]
    y = engine.inference(network, arguments["x"], arguments["w"], [1, 2, 0], padding=-9.0).y
    assert (y[:, 2] == -9).all() and (y[0, :2] != -9).all()


def protocols():
    """NumPy arrays that claim to be on a GPU."""
    waits = []
    simulator.Simulator.wait_for = lambda device, stream: waits.append(stream)

    def only_interface(array):
        return agreement.OnlyInterface(array, array.__array_interface__ | {"stream": 7})

    def only_dlpack(array):
        def export(stream, **options):
            waits.append(stream)
            return array.__dlpack__(**options)

        return SimpleNamespace(__dlpack__=export, __dlpack_device__=lambda: (2, 0))

    def like_numba_cuda_mlirs(array):
        other = only_interface(array)
        other.gpu_data, other.copy_to_host, other.stream = None, array.copy, 0
        return other

    network = rv.Network("lstm", input_size=2, hidden_size=3)
    for other, stream in ((only_interface, 7), (only_dlpack, 1), (like_numba_cuda_mlirs, 7)):
        for lengths, arrange in (([1, 2, 0], np.array), ([1, 2, 0], scattered), ([], np.array)):
            item = agreement.make_item(network, "float32", lengths, "batch_major")
            given = agreement.moved(agreement.moved(item, arrange), other)
            agreement.assert_agrees(agreement.run(rv.cuda, given), item)
        assert set(waits) == {stream}
        waits.clear()
    x = np.ones((1, 1, 2))
    with pytest.raises(TypeError, match="x must be an array without a mask"):
        rv.cuda.inference(network, agreement.OnlyInterface(x, x.__array_interface__ | {"mask": x}), x)


if __name__ == "__main__":
    # The simulator's manager spins, so its threads get a turn only when Python takes the lock from it.
    sys.setswitchinterval(1e-4)
    globals()[sys.argv[1]](*sys.argv[2:])
    print("agrees")
