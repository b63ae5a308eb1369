"""Devices that lack a feature, played by a stand-in for the driver or by a real GPU that denies it."""

from types import SimpleNamespace

import pytest

import rnnverify as rv
from rnnverify.cuda.runtime import driver, gpu
from tests.cuda import agreement

SUCCESS = driver.api.CUresult.CUDA_SUCCESS
CAPABLE = {
    "COMPUTE_CAPABILITY_MAJOR": 7,
    "COMPUTE_CAPABILITY_MINOR": 0,
    "COOPERATIVE_LAUNCH": 1,
    "MEMORY_POOLS_SUPPORTED": 1,
}
ANSWERS = {
    "cuDeviceGet": 0,
    "cuDeviceGetName": b"stand-in",
    "cuDeviceTotalMem": 2**30,
    "cuDevicePrimaryCtxRetain": 1,
    "cuCtxPushCurrent": None,
    "cuCtxPopCurrent": None,
    "cuCtxSynchronize": None,
    "cuMemAlloc": 4096,
    "cuMemFree": None,
    "cuMemPoolCreate": 1,
    "cuMemPoolSetAttribute": None,
    "cuMemAllocFromPoolAsync": 4096,
    "cuMemFreeAsync": None,
}


@pytest.fixture
def stand_in(monkeypatch):
    calls = []

    def answering(name):
        return lambda *arguments: calls.append(name) or (SUCCESS, ANSWERS[name])

    def device(**attributes):
        monkeypatch.setattr(driver, "attribute", lambda _, name: (CAPABLE | attributes).get(name, 0))
        return gpu.Gpu(0)

    monkeypatch.setattr(driver, "start", lambda: None)
    for name in ANSWERS:
        monkeypatch.setattr(driver.api, name, answering(name))
    return SimpleNamespace(device=device, calls=calls)


def test_a_mailbox_needs_sm_70_and_cooperative_launch(stand_in):
    assert stand_in.device().properties.has_mailbox
    assert not stand_in.device(COOPERATIVE_LAUNCH=0).properties.has_mailbox
    assert not stand_in.device(COMPUTE_CAPABILITY_MAJOR=6, COMPUTE_CAPABILITY_MINOR=1).properties.has_mailbox


@pytest.mark.parametrize(
    ("has_pools", "expected"),
    [
        (1, ["cuMemPoolCreate", "cuMemPoolSetAttribute", "cuMemAllocFromPoolAsync", "cuMemFreeAsync"]),
        (0, ["cuMemAlloc", "cuCtxSynchronize", "cuMemFree"]),
    ],
)
def test_memory_comes_from_a_pool_only_where_there_are_pools(stand_in, has_pools, expected):
    stand_in.device(MEMORY_POOLS_SUPPORTED=has_pools).allocate(8, 0)
    assert [name for name in stand_in.calls if name.startswith(("cuMem", "cuCtxSync"))] == expected


@pytest.mark.gpu
def test_a_gpu_without_pools_clusters_and_cooperative_launch(monkeypatch):
    lacking, attribute = ("MEMORY_POOLS_SUPPORTED", "CLUSTER_LAUNCH", "COOPERATIVE_LAUNCH"), driver.attribute
    monkeypatch.setattr(driver, "attribute", lambda *asked: 0 if asked[1] in lacking else attribute(*asked))
    monkeypatch.setattr(gpu, "_DEVICES", {})
    for name in ("cuMemPoolCreate", "cuLaunchCooperativeKernel", "cuLaunchKernelEx"):
        monkeypatch.delattr(driver.api, name)
    networks = [rv.Network("gru", input_size=3, hidden_size=size) for size in (4, 600)]
    items = [agreement.make_item(network, "float32", [20, 3, 20]) for network in networks]
    assert [agreement.check(rv.cuda, item)["path"] for item in items] == ["general", "tuned (stepwise)"]
    assert agreement.check(rv.cuda.tuned, items[0])["path"] == "tuned (resident)"
