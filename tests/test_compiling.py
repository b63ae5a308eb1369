import errno
import os
import subprocess
import sys
from pathlib import Path

import numba
import numpy as np
import pytest

from rnnverify.support.compiling import cached_bytes, host_entry

PROGRAM = """
from tests.test_compiling import host_entry, twice

print("ready", flush=True)
input()
print(host_entry(twice)(21), len(host_entry(twice).stats.cache_misses))
"""


def twice(x):
    return 2 * x


twice.__module__ = "rnnverify.support.compiling"


@pytest.fixture
def folder(monkeypatch, tmp_path):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    return tmp_path


def compiles():
    """Whether a process that starts now has to compile."""
    entry = host_entry.__wrapped__(twice)
    assert entry(21) == entry(21) == 42
    return not entry.stats.cache_hits


def makes():
    made = []
    assert cached_bytes(lambda: made.append(True) or b"code" * 99, twice, "") == b"code" * 99
    return bool(made)


def flip_a_bit(data):
    middle = len(data) // 2
    return data[:middle] + bytes([data[middle] ^ 1]) + data[middle + 1 :]


FILES = pytest.mark.parametrize(
    ("is_cold", "pattern"),
    [(compiles, "*.nbi"), (compiles, "*.nbc"), (compiles, "*.sha256"), (makes, "*.bin")],
)


def test_of_processes_on_a_cold_cache_one_compiles(tmp_path):
    options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "cwd": Path(__file__).parent.parent}
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    processes = [
        subprocess.Popen([sys.executable, "-c", PROGRAM], env=environment, text=True, **options)
        for _ in range(2)
    ]
    assert [process.stdout.readline() for process in processes] == ["ready\n"] * 2
    for process in processes:
        print(file=process.stdin, flush=True)
    assert sorted(process.communicate(timeout=300)[0] for process in processes) == ["42 0\n", "42 1\n"]


def test_each_signature_is_cached(folder):
    for hits in (0, 2):
        entry = host_entry.__wrapped__(twice)
        assert (entry(2), entry(np.ones(1))[0], len(entry.stats.cache_hits)) == (4, 2, hits)


@FILES
@pytest.mark.parametrize("damage", [lambda data: b"", lambda data: data[: len(data) // 2], flip_a_bit])
def test_a_damaged_file_is_replaced(folder, is_cold, pattern, damage):
    assert is_cold() and not is_cold()
    (path,) = folder.rglob(pattern)
    path.write_bytes(damage(path.read_bytes()))
    assert is_cold() and not is_cold()


@FILES
def test_a_file_that_cannot_be_replaced_is_done_without(folder, is_cold, pattern):
    assert is_cold()
    (path,) = folder.rglob(pattern)
    path.unlink()
    path.mkdir()
    assert is_cold() and is_cold()


@pytest.mark.parametrize("is_cold", [compiles, makes])
def test_a_full_disk_is_done_without(folder, monkeypatch, is_cold):
    def refuse(*arguments):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as full:
        full.setattr(os, "replace", refuse)
        full.setattr(Path, "write_bytes", refuse)
        assert is_cold() and is_cold()
    assert is_cold() and not is_cold()


@pytest.mark.parametrize("is_cold", [compiles, makes])
def test_no_writable_folder_is_done_without(folder, monkeypatch, is_cold):
    def refuse(*arguments, **options):
        raise PermissionError(errno.EACCES, "Permission denied")

    monkeypatch.setattr(os, "makedirs", refuse)
    assert is_cold() and is_cold()
