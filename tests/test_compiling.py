import os
import subprocess
import sys

PROGRAM = """
import rnnverify as rv
from rnnverify.cases.data import _fill
from rnnverify.support.compiling import host_entry

case = rv.Case.parse("gru-i2-h3-len2")
print("ready", flush=True)
input()
print(case.inputs().x.sum(), len(host_entry(_fill).stats.cache_misses))
"""


def test_of_processes_on_a_cold_cache_one_compiles(tmp_path):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    processes = [
        subprocess.Popen([sys.executable, "-c", PROGRAM], env=environment, **pipes) for _ in range(2)
    ]
    assert [process.stdout.readline() for process in processes] == ["ready\n"] * 2
    for process in processes:
        print(file=process.stdin, flush=True)
    sums, compiled = zip(*(process.communicate(timeout=300)[0].split() for process in processes), strict=True)
    assert len(set(sums)) == 1 and sorted(compiled) == ["0", "1"]
