"""A folder stands in for the kernel's control groups."""

import os

import pytest

from rnnverify.support import control_groups, machine, memory

GIB = 2**30
VERSION_2 = ("memory.max", "memory.current", "")
VERSION_1 = ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_")


@pytest.fixture
def groups(tmp_path, monkeypatch):
    monkeypatch.setattr(control_groups, "_GROUPS", tmp_path)
    monkeypatch.setattr(control_groups, "_OWN_GROUPS", tmp_path / "own")

    def write(own, files):
        for name, text in {"own": own, **files}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")

    return write


@pytest.mark.parametrize(
    ("own", "folder", "names"),
    [
        ("0::/", ".", VERSION_2),
        ("0::/slurm/job/step", "slurm/job", VERSION_2),
        ("5:cpu:/other\n4:memory:/docker/abc", "memory", VERSION_1),
    ],
)
def test_what_the_whole_group_uses_counts_but_cached_files_do_not(groups, own, folder, names):
    cap, use, prefix = names

    def fill(limit, cached):
        stat = f"anon 5\n{prefix}active_file {cached // 2}\n{prefix}inactive_file {cached // 2}"
        files = {cap: limit, use: 64 * GIB - GIB // 16, "memory.stat": stat}
        groups(own, {f"{folder}/{name}": text for name, text in files.items()})

    fill("max", 0)
    memory.require_host("this", GIB // 8)
    fill(64 * GIB, GIB // 16)
    memory.require_host("this", GIB // 8)
    fill(64 * GIB, 0)
    with pytest.raises(memory.TooLarge, match=r"this needs 0\.12 GiB of host memory; 0\.06 GiB is"):
        memory.require_host("this", GIB // 8)


@pytest.mark.parametrize(
    ("own", "files", "cores"),
    [
        ("0::/", {}, 16),
        ("0::/", {"cpu.max": "max 100000"}, 16),
        ("0::/", {"cpu.max": "250000 100000"}, 3),
        ("0::/", {"cpu.max": "1000 100000"}, 1),
        ("0::/", {"cpu.max": "6400000 100000"}, 16),
        ("0::/pod/one", {"pod/cpu.max": "100000 50000", "pod/one/cpu.max": "800000 100000"}, 2),
        ("2:cpu,cpuacct:/a", {"cpu,cpuacct/cpu.cfs_quota_us": 400, "cpu,cpuacct/cpu.cfs_period_us": 100}, 4),
        ("2:cpu:/", {"cpu/cpu.cfs_quota_us": -1, "cpu/cpu.cfs_period_us": 100}, 16),
    ],
)
def test_a_cap_on_processor_time_limits_the_cores(groups, monkeypatch, own, files, cores):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(16), raising=False)
    groups(own, files)
    assert machine.cores() == cores
