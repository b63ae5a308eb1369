"""Writing cases to a folder."""

import json
import os
import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from rnnverify.candidates.declaration import Declaration
from rnnverify.cases.case import Case
from rnnverify.cases.parsing import as_case, as_cases
from rnnverify.cpu.emulator import dropout_mask
from rnnverify.exchange.manifest import NAME, STORAGES, CaseManifest, GridManifest
from rnnverify.exchange.tensors import npz_bytes, raw_bytes
from rnnverify.references.stock.reference import expected
from rnnverify.support import checks, memory
from rnnverify.support.files import require_writable, write_whole


def export(
    folder: str | os.PathLike[str],
    cases: Case | str | Iterable[Case | str],
    declaration: Declaration | None = None,
    *,
    storage: str = "raw",
    buffers: bool = False,
    left_out: Iterable[str] = (),
) -> None:
    """Write one case into a new or empty folder, or each of several into a numbered folder of it."""
    folder = Path(folder)
    declaration = checks.instance("declaration", declaration or Declaration(), Declaration, "a Declaration")
    cases = as_case(cases) if isinstance(cases, str) else cases
    storage = checks.choice("storage", storage, STORAGES)
    if declaration.interface.weights != "flat":
        raise ValueError(f"files hold flat weights; got weights={declaration.interface.weights!r}")
    listed = [as_declared(case, declaration) for case in as_cases(cases)]
    if not listed:
        raise ValueError("there is no case to export")
    manifests = [CaseManifest(case, declaration, storage, buffers) for case in listed]
    _claim(folder, manifests)
    if isinstance(cases, Case):
        _write_case(folder, manifests[0])
        whole: CaseManifest | GridManifest = manifests[0]
    else:
        names = [str(index).zfill(max(4, len(str(len(listed))))) for index in range(len(listed))]
        for name, manifest in zip(names, manifests, strict=True):
            _write_case(folder / name, manifest)
            (folder / name / NAME).write_bytes(_as_json(manifest))
        whole = GridManifest(dict(zip(names, map(str, listed), strict=True)), tuple(left_out))
    write_whole(folder / NAME, _as_json(whole))  # Last, so a folder that has it is complete.


def as_declared(case: Case, declaration: Declaration) -> Case:
    """The case under the kernel's convention, and only as far as the kernel goes. Its data stays the same."""
    if not isinstance(case, Case):
        raise ValueError(
            f"files hold only cases of the stock cells; got {case}. "
            "Call a kernel of another recurrence from a function, with rv.candidate(recurrence=...)"
        )
    case = declaration.applied_to(case)
    if declaration.capabilities.forward_only and case.has_backward:
        case = case.replace(passes="forward")
    if reason := declaration.refusal(case):
        raise ValueError(f"the declarations rule out {case}: they leave out {reason}")
    return case


def _claim(folder: Path, manifests: list[CaseManifest]) -> None:
    # Results left by an earlier export would be judged as if they were new.
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise ValueError(f"{folder} must be a new or empty folder")
    for manifest in manifests:
        manifest.case.require_room()
    needed = sum(manifest.nbytes for manifest in manifests)
    require_writable(folder / NAME)
    memory.require("the export", needed, shutil.disk_usage(folder).free, "disk")


def _write_case(folder: Path, manifest: CaseManifest) -> None:
    folder.mkdir(exist_ok=True)
    for part in ("inputs", "expected", "results") if manifest.storage == "raw" else ():
        (folder / part).mkdir()
    inputs = manifest.inputs()
    parts = {"inputs": manifest.stored_inputs(inputs), "expected": _expected(manifest, inputs)}
    for part, arrays in parts.items():
        if manifest.storage == "npz":
            keyed = {manifest.key(part, name): array for name, array in arrays.items()}
            (folder / manifest.file(part, "")).write_bytes(npz_bytes(keyed))
        else:
            for name, array in arrays.items():
                (folder / manifest.file(part, name)).write_bytes(raw_bytes(array))
    lines = (f"{name} {_plain(value)}\n" for name, value in manifest.parameters().items())
    (folder / "case.txt").write_bytes("".join(lines).encode())


def _expected(manifest: CaseManifest, inputs: Any) -> dict[str, np.ndarray]:
    case, padding = manifest.case, manifest.declaration.interface.padding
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


def _as_json(manifest: CaseManifest | GridManifest) -> bytes:
    return json.dumps(manifest.record(), indent=1).encode() + b"\n"
