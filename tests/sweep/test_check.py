"""`rnnverify check` as users run it, in a folder with their kernel."""

import itertools
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from dataclasses import replace
from functools import partial
from pathlib import Path

import pytest
from xdist.workermanage import WorkerController

from rnnverify.report.records import read_run
from rnnverify.sweep.deaths import Loss
from tests.sweep import kernels
from tests.sweep.running import CHECK, check, invoke

pytestmark = pytest.mark.usefixtures("users_folder")


def test_workers_share_the_gpus_and_ignore_the_users_pytest_settings():
    Path("conftest.py").write_text("raise SystemExit('conftest was loaded')")
    Path("pytest.ini").write_text("[pytest]\naddopts = --no-such-option")
    settings = {
        "PYTEST_ADDOPTS": "--collect-only",
        "PYTEST_PLUGINS": "missing",
        "CUDA_VISIBLE_DEVICES": "4,6",
    }
    done, run = check("kernels:tells_its_seat --grid kernels:MANY -n 2", **settings)
    assert (done.returncode, run.counts["pass"]) == (0, len(kernels.MANY))
    assert {report.path for report in run.reports} == {"GPU 4", "GPU 6"}
    assert "GPU 6: " in done.stdout and done.stdout.endswith("PASS  160 passed\n")


def test_workers_and_shards_do_not_change_the_result():
    done, whole = check("kernels:wrong --grid kernels:MANY -n 2")
    assert (done.returncode, whole.counts["fail"], whole.counts["pass"]) == (1, 80, 80)
    first = whole.groups[0].reports[0]
    assert first.smallest.network.bidirectional and first.heat_maps
    assert f"rnnverify check kernels:wrong --case {first.smallest}" in done.stdout
    for shard in (1, 2, 3):
        invoke(f"check kernels:wrong --grid kernels:MANY -n 0 --shard {shard}/3 --json {shard}.json")
    assert invoke("merge 3.json 1.json 2.json --json merged.json").exit_code == 1
    assert replace(read_run("merged.json"), seconds=0) == replace(whole, seconds=0)


@pytest.mark.parametrize(
    ("name", "options", "cause"),
    [
        ("crashes", "", "Segmentation fault.*kernels.py"),
        ("hangs", "--timeout 2", "hung.*_hang_holding_the_gil"),
        ("hangs_after_its_launch", "--timeout 2", "hung.*_hang_holding_the_gil.*copy_to_host"),
        ("exits", "", "SystemExit"),
        ("breaks_the_gpu", "", "illegal memory access"),
    ],
)
def test_a_dying_candidate_costs_one_case(name, options, cause):
    done, run = check(f"kernels:{name} --grid kernels:FEW {options}")
    (error,) = [report for report in run.reports if report.status != "pass"]
    assert (done.returncode, len(run.reports), run.troubles) == (1, len(kernels.FEW), ())
    assert (error.case, error.status) == (kernels.ODD_ONE, "error")
    assert re.search(cause, error.reason)


def test_a_crash_that_does_not_repeat_is_not_green():
    done, run = check("kernels:crashes_once --grid kernels:FEW")
    assert (done.returncode, run.counts["pass"]) == (1, len(kernels.FEW))
    assert "on no case alone" in done.stdout


@pytest.mark.parametrize(("send", "number"), [(os.killpg, signal.SIGINT), (os.kill, signal.SIGTERM)])
def test_an_interrupted_run_keeps_what_was_finished(send, number):
    command = [*CHECK, "kernels:stalls_late", "--grid", "kernels:MANY", "--json", "run.json"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    # A shell's background job ignores SIGINT, and so would its children.
    heed_ctrl_c = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen(command, start_new_session=True, preexec_fn=heed_ctrl_c, **pipes) as process:
        while not Path("stalled").exists() and process.poll() is None:
            time.sleep(0.05)
        send(process.pid, number)
        output = process.communicate(timeout=60)[0]  # The pipe ends only once the worker has gone too.
    run = read_run("run.json")
    assert (process.returncode, run.troubles) == (1, ("interrupted",))
    assert run.counts["pass"] >= 64 and run.counts["pass"] + run.unfinished == len(kernels.MANY)
    assert "Traceback" not in output


def test_the_run_goes_on_if_xdist_writes_to_a_dead_worker(monkeypatch):
    send, calls = WorkerController.send_runtest_some, itertools.count()

    def send_or_fail(node, indices):
        if next(calls) == 1:
            raise OSError("cannot send (already closed?)")
        send(node, indices)

    monkeypatch.setattr(WorkerController, "send_runtest_some", send_or_fail)
    result = invoke("check kernels:right --grid kernels:MANY")
    assert result.exit_code == 0 and "160 passed" in result.output and next(calls) > 2


def test_a_candidate_that_always_dies_is_given_up_on(monkeypatch):
    def all_die(jobs, settings, workers, on_reports, on_lost):
        for index in range(len(jobs)):
            on_lost(index, Loss("it crashed the process"))

    monkeypatch.setattr("rnnverify.sweep.pool.run_jobs", all_die)
    result = invoke("check kernels:right --grid kernels:MANY")
    assert result.exit_code == 1 and "20 errored; gave up" in result.output


def test_heat_maps_do_not_pile_up(monkeypatch):
    monkeypatch.setattr("rnnverify.report.run.Run.trimmed", lambda run: run)
    invoke("check kernels:wrong --grid kernels:MANY -n 0 --json run.json")
    run = read_run("run.json")
    assert run.groups[0].reports[0].heat_maps and sum(bool(report.heat_maps) for report in run.reports) <= 2


SERVER = """
from execnet.gateway_base import get_execmodel
from execnet.script import socketserver
listener = socketserver.bind_and_listen("127.0.0.1:0", get_execmodel("thread"))
socketserver.execmodel = get_execmodel("main_thread_only")
print(listener.getsockname()[1], flush=True)
socketserver.startserver(listener, loop=True)
"""


def test_a_remote_worker_over_loopback(tmp_path):
    with subprocess.Popen([sys.executable, "-c", SERVER], stdout=subprocess.PIPE) as server:
        try:
            spec = f"socket=127.0.0.1:{int(server.stdout.readline())}//chdir={tmp_path}"
            done, run = check(f"kernels:wrong --grid kernels:FEW --tx {spec}")
        finally:
            server.kill()
    assert (done.returncode, run.counts["pass"], run.counts["fail"], run.troubles) == (1, 4, 4, ())
    assert run.groups[0].reports[0].smallest and not Path("pytest").exists()


@pytest.mark.parametrize(
    ("spec", "cause"),
    [("python=./no-such-python", "no-such-python"), ("env:NO_DEVICE=1", "no device here")],
)
def test_a_worker_that_cannot_start_ends_the_run(spec, cause):
    done, run = check(f"kernels:right --grid kernels:FEW --tx popen//{spec}")
    assert (done.returncode, run.unfinished) == (1, len(kernels.FEW))
    assert cause in done.stdout


@pytest.mark.parametrize(("available", "chosen"), [(False, "cuda-host"), (True, "cuda")])
def test_only_a_bare_check_chooses_the_engine(monkeypatch, available, chosen):
    def refuse(name):
        raise ValueError(f"asked for {name}.")

    monkeypatch.setattr("rnnverify.cuda.is_available", lambda: available)
    monkeypatch.setattr("rnnverify.cli.check.as_candidate", refuse)
    assert f"the candidate is {chosen}" in (output := invoke("check").output) and f"for {chosen}." in output
    assert "asked for cuda." in invoke("check cuda").output


def test_the_summary_says_what_an_undeclared_kernel_was_spared():
    result = invoke("check kernels:right --grid smoke --cell GRU -n 0")
    assert result.exit_code == 0
    assert re.search("left out .*dropout, empty sequences.*skip input", result.output)


def test_a_missing_gpu_is_one_message():
    environment = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    done = subprocess.run([*CHECK, "cuda"], capture_output=True, text=True, env=environment, timeout=300)
    assert done.returncode == 2 and len(done.stderr.splitlines()) == 1 and "rnnverify.cuda" in done.stderr


def test_a_misspelt_command_gets_the_nearest():
    result = invoke("chekc")
    assert result.exit_code == 2 and "did you mean 'check'" in result.output


def test_a_candidate_is_found_by_any_path(tmp_path):
    (tmp_path / "my-kernels").mkdir()
    shutil.copy(kernels.__file__, tmp_path / "my-kernels" / "elsewhere.py")
    for path in (tmp_path / "my-kernels/elsewhere.py", "my-kernels/elsewhere.py", "./kernels.py"):
        assert invoke(f"check {path}:right --case {kernels.ODD_ONE} -n 0").exit_code == 0


def test_nothing_passed_is_not_green():
    result = invoke("check kernels:refuses --grid kernels:FEW -n 0")
    assert result.exit_code == 1 and "8 unsupported; nothing passed" in result.output


def test_known_failures_excuse_and_go_stale():
    Path("known.txt").write_text("*-bi-*  # the last unit\ngru-i3-h4-len* # mended since\n")
    result = invoke("check kernels:wrong --grid kernels:FEW -n 0 --known-failures known.txt")
    assert result.exit_code == 0 and "4 passed, 4 known to fail" in result.output
    assert re.search(r"stale +gru-i3-h4-len\*", result.output)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("cudahost", "did you mean 'cuda-host'"),
        ("kernels:absent", "cannot be loaded"),
        ("quits:kernel", "SystemExit"),
        ("skips:kernel", "Skipped"),
        ("fussy:kernel", "AttributeError: 'Case' object has no attribute 'size' (at "),
        ("cpu --grid fussy:CASES", "SystemExit: 0"),
        ("cpu --case lstm-i9999-h9999-b9999-t9999", "GiB of host memory"),
        ("cpu --grid standrad", "did you mean 'standard'"),
        ("cpu --grid kernels:right", "a grid is a name or a list of cases"),
        ("cpu --case lstm-i3", "hidden sizes"),
        ("cpu --case lstm-i3-h4-t2 --grid smoke", "not both"),
        ("cpu --case lstm-i3-h4-t2 --cell gru", "choose no case"),
        ("cpu --dtype int8", "dtype must be"),
        ("cpu --seed -1", "whole number"),
        ("cpu --shard 0/2", "from 1 to N"),
        ("cpu -n many", "whole number"),
        ("cpu -n 99999", "from 0 to 1024"),
        ("cpu --tx elsewhere", "--tx needs"),
        ("cpu --timeout nan", "finite"),
        ("cpu --max-inconclusive 5", "from 0 to 1"),
        ("cpu --rtol 0.1", "rtol"),
        ("cpu --known-failures absent.txt", "absent.txt"),
        ("cpu --json kernels.py/run.json", "cannot be written"),
        ("cpu --html .", "it is a folder"),
        ("cpu --json same --html same", "would overwrite"),
    ],
)
def test_wrong_use_is_refused_before_the_run(options, message):
    Path("quits.py").write_text("raise SystemExit(0)")
    Path("skips.py").write_text("import pytest; pytest.importorskip('absent')")
    Path("fussy.py").write_text(
        "import sys, rnnverify as rv\n"
        "kernel = rv.candidate(print, accepts=lambda case: case.size)\n"
        "CASES = map(sys.exit, [0])"
    )
    result = invoke(f"check {options}")
    assert result.exit_code == 2 and message in result.output and "Checking" not in result.output
