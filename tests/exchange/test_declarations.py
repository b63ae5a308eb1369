"""A kernel's arithmetic and fixed sizes, declared on the command line."""

import json
import shlex
import shutil

import ml_dtypes
import numpy as np
import pytest

import rnnverify as rv
from tests import golden
from tests.exchange.test_files import cli, load, write

CASE = "tanh-i8-h8-nobias-b3-t4-inference"


def through(dtype):
    return lambda values: values.astype(dtype).astype(np.float32)


def plain_rnn(x, w, hx, operand=np.asarray, total=np.asarray, tanh=np.tanh, state=np.asarray):
    """One layer, with a place for each kind of rounding."""
    h, y = hx[0].astype(np.float32), []
    input_matrix, recurrent_matrix = operand(w.astype(np.float32)).reshape(2, 8, 8)
    for frame in x.astype(np.float32):
        h = state(tanh(total(operand(frame) @ input_matrix.T + operand(h) @ recurrent_matrix.T)))
        y.append(h)
    return {"y": np.stack(y).astype(x.dtype), "hy": h[None].astype(hx.dtype)}


ROUNDINGS = {
    "--products bfloat16": {"operand": through(ml_dtypes.bfloat16)},
    "--sums float16": {"total": through(np.float16)},
    "--activation-error 0.001": {"tanh": lambda values: np.round(np.tanh(values) * 512) / 512},
}


@pytest.mark.parametrize("option", ROUNDINGS)
@pytest.mark.parametrize("command", ["export", "compare"])
def test_a_declaration_admits_its_rounding_and_no_fault(tmp_path, option, command):
    at = {"export": [], "compare": [], command: option.split()}
    cli("export", tmp_path, "--case", CASE, *at["export"])
    results = plain_rnn(**load(tmp_path, "inputs"), **ROUNDINGS[option])
    write(tmp_path / "results", results)
    cli("compare", tmp_path, *at["compare"])
    if command == "compare":
        cli("compare", tmp_path, status=1)
    write(tmp_path / "results", results | {"y": results["y"] * np.float32(1.2)})
    assert option in cli("compare", tmp_path, *at["compare"], status=1)  # In the repeat line.


@pytest.mark.parametrize("storage", ["raw", "npz"])
def test_states_are_written_and_read_in_their_declared_type(tmp_path, storage):
    cli("export", tmp_path, "--case", f"{CASE}-f16", "--states", "float32", "--format", storage)
    inputs = load(tmp_path, "inputs")
    assert (inputs["x"].dtype, inputs["hx"].dtype) == (np.float16, np.float32)
    write(tmp_path / "results", plain_rnn(**inputs))
    cli("compare", tmp_path)


def test_the_type_of_the_states_can_be_declared_afterwards(tmp_path):
    cli("export", tmp_path, "--case", f"{CASE}-f16")
    inputs = load(tmp_path, "inputs")
    write(tmp_path / "results", plain_rnn(**inputs | {"hx": inputs["hx"].astype(np.float32)}))
    assert "hy.bin must have 48 bytes" in cli("compare", tmp_path, status=2)
    cli("compare", tmp_path, "--states", "float32")


def test_flushing_subnormals_is_a_declaration(tmp_path):
    case = "lstm-i1-h1-b1-t1-f16-inference-saturating-seed118"  # One of its results is subnormal.
    cli("export", tmp_path, "--case", case)
    results = {name: array.astype(np.float16) for name, array in load(tmp_path, "expected").items()}
    tiny = np.finfo(np.float16).smallest_normal
    write(tmp_path / "results", {name: array * (abs(array) >= tiny) for name, array in results.items()})
    cli("compare", tmp_path, status=1)
    cli("compare", tmp_path, "--flushes-subnormals")


def test_set_gives_a_kernel_of_fixed_sizes_a_whole_grid(tmp_path):
    settings = "--set hidden_size=4,6 --set input_size=3 --set batch=2 --set steps=4 --set hx=false"
    cli("export", tmp_path, "--grid", "standard", "--cell", "gru", *shlex.split(settings))
    cases = list(map(rv.Case.parse, json.loads((tmp_path / "manifest.json").read_text())["cases"].values()))
    shapes = {(c.network.input_size, c.network.hidden_size, c.batch, c.steps, c.has("hx")) for c in cases}
    assert shapes == {(3, 4, 2, 4, False), (3, 6, 2, 4, False)}
    assert len({(c.layout, c.training, c.network.bidirectional) for c in cases}) == 12
    assert not any(case.strided or case.earlier or case.calls > 1 for case in cases)


def test_a_grid_is_thinned_to_the_disk_and_keeps_its_largest_sizes(tmp_path):
    settings = (
        "--cell tanh --forward-only --set hidden_size=2,300 --set input_size=2 --set steps=2 --set batch=2"
    )
    output = cli("export", tmp_path, "--grid", "standard", "--max-disk", 1, *settings.split())
    manifest = json.loads((tmp_path / "manifest.json").read_text())
    assert sum(path.stat().st_size for path in tmp_path.rglob("*.bin")) <= 2**20
    assert {rv.Case.parse(text).network.hidden_size for text in manifest["cases"].values()} == {2, 300}
    for text in (output, cli("compare", tmp_path, status=1)):
        assert "too large for --max-disk 1" in text


def test_an_export_of_the_first_release_with_undefined_padding_still_compares(tmp_path):
    """That release left large numbers in the padding of dy, where this one writes 0."""
    folder = shutil.copytree(golden.DATA / "export-1-padding", tmp_path / "old")
    assert abs(load(folder, "inputs")["dy"]).max() > 100
    results = {name: array.astype(np.float32) for name, array in load(folder, "expected").items()}
    results["y"][-1, -1] = np.nan
    write(folder / "results", results)
    cli("compare", folder)
    cli("compare", folder, "--padding", "0", status=1)
