"""Choosing what a run checks and when it ends, and what its summary then says."""

import itertools
import re
from pathlib import Path
from types import SimpleNamespace

import pytest

import rnnverify as rv
from rnnverify.cli import progress
from rnnverify.report.records import read_run
from tests.sweep import kernels
from tests.sweep.running import invoke

pytestmark = pytest.mark.usefixtures("users_folder")
FIXED = {"hidden_size": [4, 6], "input_size": 3, "batch": 2, "steps": 4, "hx": False}
SETTINGS = "--set hidden_size=4,6 --set input-size=3 --set batch=2 --set steps=4 --set hx=false"


def run_of(line, status=0):
    result = invoke(f"check {line} --json run.json")
    assert result.exit_code == status, result.output
    return read_run("run.json"), result.output


def write_kernel(text):
    Path("mine.py").write_text(f"import kernels, numpy as np, rnnverify as rv\n{text}")


def test_declared_and_set_axes_give_the_same_full_grid():
    write_kernel(f"fixed = rv.candidate(kernels.right, cells='gru', axes={FIXED})")
    declared, output = run_of("mine:fixed -n 0")
    chosen, _ = run_of(f"kernels:right --cell gru {SETTINGS} -n 0")
    for run in (declared, chosen):
        cases = [report.case for report in run.reports]
        shapes = {(c.network.input_size, c.network.hidden_size, c.batch, c.steps, c.has("hx")) for c in cases}
        assert shapes == {(3, 4, 2, 4, False), (3, 6, 2, 4, False)}
        assert (
            len({(c.layout, c.network.num_layers, c.training) for c in cases if c.network.num_layers < 4})
            == 18
        )
        assert {"long_memory", "nan"} <= {case.data for case in cases}
    assert "largest      input_size 3, hidden_size 6, num_layers 9, batch 2, steps 4\n" in output
    assert re.search("left out .*hidden_size other than 4 or 6", output)


def test_a_case_outside_the_declared_axes_is_not_run():
    report = rv.verify(rv.candidate(kernels.right, axes=FIXED), "gru-i3-h5-b2-t4-no_hx")
    assert report.status == "unsupported" and "hidden_size other than 4 or 6" in report.reason


@pytest.mark.parametrize(
    ("setting", "holds"),
    [
        ("dropout=0.5", lambda case: case.network.dropout == 0.5),
        ("lengths=none", lambda case: set(case.sequence_lengths) == {case.steps}),
        ("lengths=3.2", lambda case: case.lengths[:2] == (3, 2)),
        ("strided=sliced_x", lambda case: case.strided == "sliced_x"),
        ("activations=softsign+tanh", lambda case: case.network.activations[0].name == "Softsign"),
        ("gradient_scale=1e-8", lambda case: case.gradient_scale == 1e-8),
        ("absent=hx+hy", lambda case: case.absent == ("hx", "hy")),
        ("' Layout = Batch-Major '", lambda case: case.layout == "batch_major"),
        ("seed=1", lambda case: case.seed == 1),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_values_as_they_are_typed(setting, holds):
    run, _ = run_of(f"cpu --grid smoke --cell gru --dtype f32 --set {setting} -n 0")
    assert all(holds(report.case) for report in run.reports)


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("hiden_size=4", "did you mean 'hidden_size'"),
        ("hidden_size", "AXIS=VALUES"),
        ("hidden_size=many", "hidden_size must be an integer"),
        ("hidden_size=0", "hidden_size must be from 1"),
        ("hx=perhaps", "True or False"),
    ],
)
def test_a_wrong_setting_is_named(setting, message):
    result = invoke(f"check cpu --set {setting}")
    assert result.exit_code == 2 and message in result.output


@pytest.mark.parametrize("workers", [0, 1])
def test_x_stops_at_the_first_failure_and_still_shrinks_it(workers):
    run, output = run_of(f"kernels:wrong -x -n {workers}", status=1)
    assert run.counts["fail"] and len(run.reports) < 100 and run.unfinished > 1000
    assert run.representatives[0].smallest and "cases did not run" in output


def test_x_goes_past_known_failures():
    Path("known.txt").write_text("*-bi-*  # the last unit")
    run, _ = run_of("kernels:wrong --grid kernels:MANY -x -n 0 --known-failures known.txt")
    assert len(run.reports) == len(kernels.MANY)


@pytest.mark.parametrize("workers", [0, 1])
def test_exploring_finds_what_no_grid_has_within_the_declaration(workers):
    write_kernel(
        "@rv.candidate(cells='gru', axes={'input_size': 2, 'batch': 2, 'steps': 2}, accepts=lambda c: "
        "c.cost < 0.003)\n"
        "def odd(case, inputs):\n"
        "    return dict() if case.network.hidden_size in (2, 3, 4) else kernels.right(case, inputs)"
    )
    grid = "mine:odd --case gru-i2-h7-b2-t2"
    run, _ = run_of(f"{grid} --explore {2 + 10 * workers} -n {workers}", status=1)
    assert {report.case.network.hidden_size for report in run.reports if not report} <= {2, 3, 4}
    assert run.counts["fail"] and run.counts["pass"] > 1 and not run.objections


def test_exploring_is_the_same_for_the_same_seed():
    def explored(seed):
        run, _ = run_of(
            f"kernels:right --case gru-i3-h4-b2-t4-no_hx {SETTINGS} --explore 0.5 --seed {seed} -n 0"
        )
        return {report.case for report in run.reports}

    assert len(explored(1) & explored(1)) > 1 and not explored(1) & explored(2)


def test_progress_gives_the_time_left_by_the_work_and_not_the_count(monkeypatch, capsys):
    monkeypatch.setattr(progress, "time", SimpleNamespace(monotonic=lambda: now))
    now = 0
    with progress.showing_progress(1000) as show:
        for now, done, share in ((4, 0, 0), (5, 10, 0.01), (30, 900, 0.25), (50, 1000, 1)):  # noqa: B007
            show("checking", done, share)
    assert capsys.readouterr().err.splitlines() == [
        "checking: 900 of 1,000, about 0:01:30 left",
        "checking: 1,000 cases done",
    ]


def test_the_summary_says_what_never_ran_and_too_much_of_that_is_red():
    write_kernel(
        "def one_way(case, inputs):\n"
        "    return (kernels.refuses if case.network.bidirectional else kernels.right)(case, inputs)"
    )
    _, output = run_of("mine:one_way --grid kernels:FEW -n 0", status=1)
    assert "never ran    bidirectional: yes\n" in output
    assert output.endswith("4 unsupported; over 25% of the cases turned out unsupported when they ran\n")
    run_of("mine:one_way --grid kernels:FEW -n 0 --max-unsupported 0.5")


def test_a_swallowed_nan_is_noted_and_passes():
    write_kernel(
        "def clean(case, inputs): return kernels.right(case, inputs.replace(x=np.nan_to_num(inputs.x)))"
    )
    _, output = run_of("mine:clean --case gru-i2-h3-b3-t4-nan -n 0")
    assert "notes        a NaN in x is swallowed: y has none (1 case)\n" in output


def test_shards_of_a_run_with_several_faults_merge_into_the_whole():
    write_kernel(
        "def faulty(case, inputs):\n"
        "    result = kernels.wrong(case, inputs)\n"
        "    if 'dw' in result: result['dw'] = 2 * result['dw']\n"
        "    return result if case.network.bias else 1 / 0"
    )
    line = "mine:faulty --grid smoke --seed 1,2 -n 0"
    whole, _ = run_of(line, status=1)
    for shard in (1, 2, 3):
        invoke(f"check {line} --shard {shard}/3 --json {shard}.json")
    invoke("merge 1.json 2.json 3.json --json merged.json")
    assert len(whole.groups) >= 3
    assert list(itertools.filterfalse(whole.reports.__contains__, read_run("merged.json").reports)) == []
    assert read_run("merged.json").counts == whole.counts
