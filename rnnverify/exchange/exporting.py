"""Writing cases to a folder."""

import json
import math
import os
import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from rnnverify import checks, memory
from rnnverify.candidates.declaration import Declaration
from rnnverify.cases.case import Case
from rnnverify.cpu.emulator import dropout_mask
from rnnverify.exchange.manifest import NAME, STORAGES, CaseManifest, GridManifest
from rnnverify.exchange.tensors import npz_bytes, raw_bytes
from rnnverify.files import require_writable, write_whole
from rnnverify.verdict.reference import expected


def export(
    folder: str | os.PathLike[str],
    cases: Case | Iterable[Case],
    declaration: Declaration | None = None,
    *,
    storage: str = "raw",
    buffers: bool = False,
    left_out: Iterable[str] = (),
) -> None:
    """Write one case into a new or empty folder, or each of several into a numbered folder of it."""
    folder, declaration = Path(folder), declaration or Declaration()
    storage = checks.choice("storage", storage, STORAGES)
    if declaration.weights != "flat":
        raise ValueError(f"files hold flat weights; got weights={declaration.weights!r}")
    listed = [as_declared(case, declaration) for case in ([cases] if isinstance(cases, Case) else cases)]
    if not listed:
        raise ValueError("there is no case to export")
    manifests = [CaseManifest(case, declaration, storage, buffers) for case in listed]
    _claim(folder, manifests)
    if isinstance(cases, Case):
        _write_case(folder, manifests[0])
        return
    names = [str(index).zfill(max(4, len(str(len(listed))))) for index in range(len(listed))]
    for name, manifest in zip(names, manifests, strict=True):
        _write_case(folder / name, manifest)
    _write_manifest(folder, GridManifest(dict(zip(names, map(str, listed), strict=True)), tuple(left_out)))


def as_declared(case: Case, declaration: Declaration) -> Case:
    """The case under the kernel's convention, and only as far as the kernel goes. Its data stays the same."""
    if not isinstance(case, Case):
        raise TypeError(f"cases must be rnnverify.Case objects; got {type(case).__name__}")
    case = case.under(declaration.convention or case.network.convention)
    if declaration.forward_only and case.has_backward:
        case = case.replace(passes="forward")
    if reason := declaration.refusal(case):
        raise ValueError(f"the declarations rule out {case}: they leave out {reason}")
    return case


def _claim(folder: Path, manifests: list[CaseManifest]) -> None:
    # Results left by an earlier export would be judged as if they were new.
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise ValueError(f"{folder} must be a new or empty folder")
    needed = 0
    for manifest in manifests:
        inputs, results = (manifest.specs(part).values() for part in ("inputs", "results"))
        memory.require_host(
            str(manifest.case), 8 * sum(math.prod(spec.shape) for spec in (*inputs, *results))
        )
        needed += sum(spec.nbytes for spec in (*inputs, *manifest.specs("expected").values()))
    require_writable(folder / NAME)
    memory.require("the export", needed, shutil.disk_usage(folder).free, "disk")


def _write_case(folder: Path, manifest: CaseManifest) -> None:
    inputs = manifest.case.inputs()
    parts = {"inputs": manifest.stored_inputs(inputs), "expected": _expected(manifest, inputs)}
    for part, arrays in parts.items():
        if manifest.storage == "npz":
            keyed = {manifest.key(part, name): array for name, array in arrays.items()}
            write_whole(folder / manifest.file(part, ""), npz_bytes(keyed))
        else:
            for name, array in arrays.items():
                write_whole(folder / manifest.file(part, name), raw_bytes(array))
    if manifest.storage == "raw":
        (folder / "results").mkdir()
    lines = (f"{name} {_plain(value)}\n" for name, value in manifest.parameters().items())
    write_whole(folder / "case.txt", "".join(lines).encode())
    _write_manifest(folder, manifest)


def _expected(manifest: CaseManifest, inputs: Any) -> dict[str, np.ndarray]:
    case, padding = manifest.case, manifest.declaration.padding
    values = dict(expected(case, inputs, buffers=manifest.buffers))
    if case.has_dropout:
        values["dropout_mask"] = dropout_mask(case.network, case.sequences.rows)
    if "dw" in values:
        values["dw"] = manifest.in_declared_order(values["dw"])
    for name in {"y", "dx"} & values.keys() if padding else ():
        values[name] = np.where(case.sequences.padding[..., None], padding, values[name])
    return {name: values[name] for name in manifest.specs("expected")}


def _plain(value: Any) -> str:
    """As `fscanf` reads it."""
    if isinstance(value, list):
        return " ".join(map(str, value))
    return str(int(value or 0) if value is None or isinstance(value, bool) else value)


def _write_manifest(folder: Path, manifest: CaseManifest | GridManifest) -> None:
    """It is written last, so a folder that has one is complete."""
    write_whole(folder / NAME, json.dumps(manifest.record(), indent=1).encode() + b"\n")
