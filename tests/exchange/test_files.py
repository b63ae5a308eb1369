"""`export` and `compare`, with a kernel that knows only what the files say."""

import io
import json
import shutil
import zipfile

import ml_dtypes
import numpy as np
import pytest
from click.testing import CliRunner

import rnnverify as rv
from rnnverify import exchange
from rnnverify.candidates.engines import run_engine
from rnnverify.cli import main
from tests import golden

CASE = "lstm-i3-h4-l2-bi-len2.3.1"
SMALL_GRID = ["--case", CASE, "--case", "gru-i3-h4-len2.3", "--case", "relu-i2-h5-b2-t2"]


def cli(*arguments, status=0):
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output


def load(folder, part):
    manifest, arrays = json.loads((folder / "manifest.json").read_text()), {}
    for name, entry in manifest[part].items():
        dtype = ml_dtypes.bfloat16 if entry["dtype"] == "bfloat16" else entry["dtype"]
        if manifest["storage"] == "npz":
            with np.load(folder / entry["file"]) as archive:
                arrays[name] = archive[name if part == "inputs" else f"expected_{name}"].view(dtype)
        else:
            arrays[name] = np.fromfile(folder / entry["file"], dtype).reshape(entry["shape"])
    return arrays


def computed(folder):
    case = rv.Case.parse(json.loads((folder / "manifest.json").read_text())["case"])
    results = run_engine(rv.cpu, case, rv.Inputs(**load(folder, "inputs")))
    return {name: array for name, array in results.items() if isinstance(array, np.ndarray)}


def write(folder, results):
    folder.mkdir(exist_ok=True, parents=True)
    for name, array in results.items():
        (folder / f"{name}.bin").write_bytes(array.tobytes())


@pytest.fixture
def folder(tmp_path):
    """One exported case, with correct results."""
    cli("export", tmp_path / "case", "--case", CASE)
    write(tmp_path / "case/results", computed(tmp_path / "case"))
    return tmp_path / "case"


def edit_manifest(folder, change):
    manifest = json.loads((folder / "manifest.json").read_text())
    change(manifest)
    (folder / "manifest.json").write_text(json.dumps(manifest))


@pytest.mark.parametrize("storage", ["raw", "npz"])
@pytest.mark.parametrize("dtype", ["f64", "f32", "f16", "bf16"])
def test_a_correct_kernel_passes(tmp_path, storage, dtype):
    cli("export", tmp_path, "--case", f"{CASE}-{dtype}-drop0.25", "--format", storage)
    if storage == "npz":
        np.savez(tmp_path / "results.npz", **computed(tmp_path))
    else:
        write(tmp_path / "results", computed(tmp_path))
    (report,), _ = exchange.compare(tmp_path)
    assert report.status == "pass" and {"y", "dw", "reserve", "workspace"} <= set(report.agree)


@pytest.mark.parametrize("storage", ["raw", "npz"])
def test_expected_values_are_the_emulators_and_are_no_results(tmp_path, storage):
    cli("export", tmp_path, "--case", f"{CASE}-f64-drop0.25", "--format", storage, "--buffers")
    expected, results = load(tmp_path, "expected"), computed(tmp_path)
    assert expected.keys() == results.keys() | {"dropout_mask"}
    for name, array in results.items():
        np.testing.assert_array_equal(expected[name], array, strict=True)
    assert "no results" in cli("compare", tmp_path, status=1)
    assert "no results" in cli("compare", tmp_path, next(tmp_path.glob("expected*")), status=1)


def test_a_wrong_value_gets_the_report_of_check_whatever_the_expected_files_say(folder, tmp_path):
    def wrong(case, inputs):
        results = run_engine(rv.cpu, case, inputs)
        results["dx"][1, 0, 2] += 0.01
        return results

    case = rv.Case.parse(CASE)
    dx = wrong(case, case.inputs())["dx"]
    write(folder / "results", {"dx": dx})
    write(folder / "expected", {"expected_dx": dx.astype(float)})
    reports = [f"--{kind}={tmp_path / kind}" for kind in ("json", "html", "junit")]
    output = cli("compare", folder, *reports, status=1)
    (mismatch,) = rv.verify(wrong, case, shrink=False).mismatches
    assert all(
        mismatch.message in text
        for text in [output, *((tmp_path / kind).read_text() for kind in ("json", "html", "junit"))]
    )
    cli("compare", folder, "--rule", "allclose", "--rtol", 0, "--atol", 0.1)


@pytest.mark.parametrize("name", ["reserve", "workspace"])
def test_a_wrong_buffer_fails(folder, name):
    write(folder / "results", {name: computed(folder)[name] * np.float32(1.01)})
    assert name in cli("compare", folder, status=1)


def test_a_missing_output_fails_unless_it_is_declared(folder):
    (folder / "results/dw.bin").unlink()
    assert "dw        not returned" in cli("compare", folder, status=1)
    cli("compare", folder, "--forward-only")
    cli("compare", folder, "--outputs", "y,dx")


def test_gate_order_and_padding_are_kept_from_the_export(tmp_path):
    cli("export", tmp_path, "--case", CASE, "--gate-order", "gifo", "--padding", -1)
    case = rv.Case.parse(CASE)
    np.testing.assert_array_equal(load(tmp_path, "inputs")["w"][:12], case.inputs().w[36:48])
    expected = load(tmp_path, "expected")
    assert (expected["y"][2, 0] == -1).all()
    write(tmp_path / "results", {name: array.astype(np.float32) for name, array in expected.items()})
    cli("compare", tmp_path)
    cli("compare", tmp_path, "--padding", "any")
    assert "padding are not 0" in cli("compare", tmp_path, "--padding", 0, status=1)
    cli("compare", tmp_path, "--gate-order", "ifog", status=1)


def test_tf32_is_a_declaration(folder):
    case = rv.Case.parse(CASE)
    inputs = case.inputs()
    short = inputs.replace(w=inputs.w.astype(np.float16).astype(np.float32))  # TF32 has float16's fraction.
    shutil.rmtree(folder / "results")
    write(folder / "results", {name: run_engine(rv.cpu, case, short)[name] for name in case.wanted})
    cli("compare", folder, status=1)
    cli("compare", folder, "--tf32")


def test_results_may_lie_elsewhere_and_inputs_be_gone(folder, tmp_path):
    np.savez_compressed(tmp_path / "mine.npz", **computed(folder))
    (folder / "results").rename(tmp_path / "mine")
    shutil.rmtree(folder / "inputs")
    shutil.rmtree(folder / "expected")
    cli("compare", folder, tmp_path / "mine")
    cli("compare", folder / "manifest.json", tmp_path / "mine.npz")
    assert "does not exist" in cli("compare", folder, tmp_path / "nowhere", status=2)


def test_every_case_of_a_grid_must_come_back(tmp_path):
    cli("export", tmp_path, *SMALL_GRID)
    for name in ("0000", "0001", "0002"):
        write(tmp_path / name / "results", computed(tmp_path / name))
    assert "3 passed" in cli("compare", tmp_path)
    (tmp_path / "0001/results/y.bin").write_bytes(b"cut")
    shutil.rmtree(tmp_path / "0002")
    assert "1 passed, 2 errored" in cli("compare", tmp_path, status=1)
    assert not exchange.compare(tmp_path)
    shutil.copytree(tmp_path / "0000", tmp_path / "0002")
    assert "must hold relu" in cli("compare", tmp_path, status=1)


def test_a_grid_is_fitted_to_the_declarations(tmp_path):
    cli("export", tmp_path, "--cell=gru", "--layout=packed", "--with=dropout", "--without=bidirectional")
    cases = list(map(rv.Case.parse, json.loads((tmp_path / "manifest.json").read_text())["cases"].values()))
    assert {(c.network.cell, c.layout, c.dtype, c.network.bidirectional) for c in cases} == {
        ("gru", "packed", "float32", False)
    }
    assert any(case.network.dropout for case in cases)


def test_an_export_overwrites_nothing(folder):
    assert "new or empty" in cli("export", folder, "--case", CASE, status=2)
    assert "would overwrite" in cli("compare", folder, "--json", folder / "manifest.json", status=2)
    cli("compare", folder)


def test_an_export_that_cannot_fit_is_refused(tmp_path):
    assert "GiB" in cli("export", tmp_path / "new", "--case", "lstm-i9999-h9999-b9999-t99999", status=2)
    assert not (tmp_path / "new").exists()


def test_a_folder_of_the_first_release_still_opens():
    assert "1 passed" in cli("compare", golden.DATA / "export-1")


def test_a_manifest_as_windows_saves_it(folder):
    path = folder / "manifest.json"
    path.write_text(path.read_text(), encoding="utf-8-sig", newline="\r\n")
    cli("compare", folder)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda m: m.update(version=2), "reads version 1"),
        (lambda m: m.pop("format"), "lacks"),
        (lambda m: m.pop("case"), "lacks 'case'"),
        (lambda m: m.update(case="lstm-i3"), "hidden sizes"),
        (lambda m: m.update(case=CASE.replace("h4", "h50000")), "for its case"),
        (lambda m: m.update(case=f"{CASE}-seed1"), "is not the data of"),
        (lambda m: m.update(results=[]), "results must be an object"),
        (lambda m: m.update(declared={"accepts": "x"}), "cannot declare"),
        (lambda m: m["results"].pop("dw"), "results.dw must be"),
        (lambda m: m["results"]["y"].update(shape=[2**40]), "results.y must be"),
        (lambda m: m["results"]["y"].update(file="expected/expected_y.bin"), "results.y must be"),
        (lambda m: m["results"]["y"].update(file="../y.bin"), "not inside"),
        (lambda m: m["inputs"]["x"].update(file="/x.bin"), "not inside"),
        (lambda m: m.update(format="rnnverify-grid", cases={"..": CASE}, left_out=[]), "not inside"),
    ],
)
def test_a_wrong_manifest_gets_one_message(folder, change, message):
    edit_manifest(folder, change)
    output = cli("compare", folder, status=2)
    assert message in output and output.count("\n") == 1


def test_a_link_cannot_lead_out_of_the_folder(folder, tmp_path):
    (folder / "inputs/x.bin").rename(tmp_path / "x.bin")
    (folder / "inputs/x.bin").symlink_to(tmp_path / "x.bin")
    assert "not inside" in cli("compare", folder, status=2)


@pytest.mark.parametrize(
    ("name", "contents", "message"),
    [
        ("manifest.json", b"", "cannot be read as a manifest"),
        ("manifest.json", b"[" * 100_000, "cannot be read as a manifest"),
        ("manifest.json", "{}".encode("utf-16"), "not UTF-8"),
        ("results/y.bin", b"", "must have 288 bytes"),
        ("results/y.bin", bytes(576), "must have 288 bytes"),
        ("inputs/x.bin", bytes(108), "is not the data of"),
        ("results.npz", b"", "both"),
    ],
    ids=range(7),
)
def test_a_damaged_file_gets_one_message(folder, name, contents, message):
    (folder / name).write_bytes(contents)
    output = cli("compare", folder, status=2)
    assert message in output and output.count("\n") == 1


def npy(array):
    stream = io.BytesIO()
    np.save(stream, array)
    return stream.getvalue()


def header_only(shape):
    stream = io.BytesIO()
    np.lib.format.write_array_header_1_0(stream, {"descr": "<f4", "fortran_order": False, "shape": shape})
    return stream.getvalue()


@pytest.mark.parametrize(
    ("member", "message"),
    [
        (npy(np.full((3, 3, 8), None)), "y must be float32; got object"),
        (npy(np.zeros(72, np.float32)), "y must have shape (3, 3, 8); got (72,)"),
        (header_only((2**40,)), "y must have shape"),
        (header_only((3, 3, 8)), "cannot be read"),
        (bytes(10**6), "got 1,000,000 bytes"),
        (b"text", "cannot be read"),
    ],
    ids=range(6),
)
def test_a_damaged_archive_gets_one_message(folder, tmp_path, member, message):
    with zipfile.ZipFile(tmp_path / "mine.npz", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("y.npy", member)
    assert message in cli("compare", folder, tmp_path / "mine.npz", status=2)


def test_damage_anywhere_in_an_archive_is_harmless_or_named(folder, tmp_path):
    path = tmp_path / "mine.npz"
    np.savez_compressed(path, y=computed(folder)["y"])
    whole = path.read_bytes()
    for place in range(0, len(whole), 3):
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 0x5F]) + whole[place + 1 :])
        try:
            (report,), _ = exchange.compare(folder, path, outputs="y")
        except ValueError as error:
            assert "mine.npz cannot be read" in str(error)
        else:
            assert report.status in ("pass", "error")


@pytest.mark.parametrize(
    ("option", "words"),
    [("--forward-only", "backward passes"), ("--outputs=y,hy,cy,dx,dhx,dcx", "output dw")],
)
def test_what_a_declaration_at_compare_spares_is_said(folder, option, words):
    assert f"left out     {words}\n" in cli("compare", folder, option)


@pytest.mark.parametrize("name", ["manifest.json", "results.npz"])
def test_no_link_leads_out_of_the_folder(folder, name):
    np.savez(folder / "results.npz", **computed(folder))
    shutil.rmtree(folder / "results")
    cli("compare", folder)
    outside = (folder / name).rename(folder.parent / name)
    (folder / name).symlink_to(outside)
    assert "is not inside" in cli("compare", folder, status=2)


def test_a_feature_cannot_be_both_had_and_lacked(tmp_path):
    assert "both" in cli("export", tmp_path, "--with", "dropout", "--without", "dropout", status=2)
