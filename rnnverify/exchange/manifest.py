"""What an exported folder holds, and the manifest that says so. Users store these: only ever add."""

import json
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import numpy as np

from rnnverify.arithmetic import DTYPES
from rnnverify.candidates.declaration import Declaration
from rnnverify.cases.case import Case
from rnnverify.cases.data import Inputs
from rnnverify.exchange.tensors import Spec
from rnnverify.layouts import reorder_gates, reserve_size, workspace_size
from rnnverify.layouts.buffers import dropout_shape
from rnnverify.support import checks
from rnnverify.support.files import read_text
from rnnverify.support.memory import TooLarge

NAME = "manifest.json"
VERSION = 1
CASE_FORMAT, GRID_FORMAT = "rnnverify-case", "rnnverify-grid"
STORAGES = ("raw", "npz")
_MAX_BYTES = 256 * 2**20


@dataclass(frozen=True)
class CaseManifest:
    """`buffers`: the expected values include the reserve and the workspace."""

    case: Case
    declaration: Declaration
    storage: str
    buffers: bool

    def specs(self, part: str) -> dict[str, Spec]:
        """The arrays of the inputs, of the expected values, or that the results may have."""
        case, rows = self.case, self.case.sequences.rows
        dtype = DTYPES["float64" if part == "expected" else case.dtype]
        names = case.given if part == "inputs" else self.declaration.capabilities.owed(case)
        specs = {
            name: Spec(
                dtype if part == "expected" else DTYPES[self.declaration.type_of(case, name)],
                case.shape(name),
            )
            for name in names
        }
        if part == "results" or (part == "expected" and self.buffers):
            if case.training:
                specs["reserve"] = Spec(dtype, (reserve_size(case.network, rows, dtype),))
            if case.has_backward:
                specs["workspace"] = Spec(dtype, (workspace_size(case.network, rows),))
        if part != "inputs" and case.has_dropout:
            specs["dropout_mask"] = Spec(np.dtype(np.uint8), dropout_shape(case.network, rows))
        return specs

    @property
    def nbytes(self) -> int:
        """Of the arrays that an export writes."""
        return sum(spec.nbytes for part in ("inputs", "expected") for spec in self.specs(part).values())

    def key(self, part: str, name: str) -> str:
        """Expected values have names of their own, so that they are never taken for results."""
        return f"expected_{name}" if part == "expected" else name

    def file(self, part: str, name: str) -> str:
        return f"{part}.npz" if self.storage == "npz" else f"{part}/{self.key(part, name)}.bin"

    def in_declared_order(self, w: np.ndarray) -> np.ndarray:
        return reorder_gates(self.case.network, w, *self.declaration.interface.gate_orders(self.case.network))

    def inputs(self) -> Inputs:
        return self.declaration.prepared(self.case, self.case.inputs())

    def stored_inputs(self, inputs: Inputs) -> dict[str, np.ndarray]:
        return inputs.arrays() | {"w": self.in_declared_order(inputs.w)}

    def parameters(self) -> dict[str, Any]:
        """The case spelt out, for readers that do not parse case strings. The lengths come last."""
        case = self.case
        values = {field.name: getattr(case.network, field.name) for field in fields(case.network)}
        values["activations"] = [
            f"{one.name}({','.join(str(v) for v in (one.alpha, one.beta) if v is not None)})".removesuffix(
                "()"
            )
            for direction in range(case.network.directions)
            for one in case.network.activations_of(direction)
        ]
        values |= {
            name: getattr(case, name)
            for name in ("dtype", "layout", "last_pass", "algorithm", "batch", "steps")
        }
        return values | {"lengths": list(case.sequence_lengths)}

    def record(self) -> dict[str, Any]:
        record = {
            "format": CASE_FORMAT,
            "version": VERSION,
            "case": str(self.case),
            "declared": self.declaration.stated(),
        }
        record |= {"storage": self.storage, "buffers": self.buffers, "parameters": self.parameters()}
        return record | self.tables()

    def tables(self) -> dict[str, dict[str, Any]]:
        return {
            part: {
                name: {"file": self.file(part, name), "dtype": spec.dtype.name, "shape": list(spec.shape)}
                for name, spec in self.specs(part).items()
            }
            for part in ("inputs", "results", "expected")
        }


@dataclass(frozen=True)
class GridManifest:
    """`cases` maps each case's folder to its string."""

    cases: dict[str, str]
    left_out: tuple[str, ...]

    def record(self) -> dict[str, Any]:
        return {"format": GRID_FORMAT, "version": VERSION, "left_out": self.left_out, "cases": self.cases}


def inside(folder: Path, name: Any) -> Path:
    """The file that a manifest names, unless the name or a link leads out of its folder."""
    if not isinstance(name, str) or folder.resolve() not in (folder / name).resolve().parents:
        raise ValueError(f"{name!r:.200} is not inside {folder}")
    return folder / name


def read_manifest(folder: Path) -> CaseManifest | GridManifest:
    path = inside(folder, NAME)
    if not path.is_file():
        raise ValueError(f"{folder} has no {NAME}: it needs a folder that rnnverify export has finished")
    text = read_text(path, _MAX_BYTES)
    try:
        record = json.loads(text)
        if not isinstance(record, dict) or record.get("format") not in (CASE_FORMAT, GRID_FORMAT):
            raise ValueError(f'it lacks "format": "{CASE_FORMAT}"')
        if record["version"] != VERSION:
            raise ValueError(f"this release reads version {VERSION}; got {record['version']!r:.20}")
        return (_case_manifest if record["format"] == CASE_FORMAT else _grid_manifest)(folder, record)
    except TooLarge:
        raise
    except KeyError as error:
        raise ValueError(f"{path} cannot be read as a manifest: it lacks {error}") from None
    except (ValueError, TypeError, RuntimeError) as error:
        raise ValueError(f"{path} cannot be read as a manifest: {error}") from None


def _table(record: dict[str, Any], name: str) -> dict[str, Any]:
    if not isinstance(record[name], dict):
        raise TypeError(f"{name} must be an object; got {record[name]!r:.60}")
    return record[name]


def _case_manifest(folder: Path, record: dict[str, Any]) -> CaseManifest:
    if _table(record, "declared").keys() & {"accepts", "axes", "weights"}:
        raise ValueError("files cannot declare accepts, axes or weights")
    declaration = Declaration(**record["declared"])
    storage = checks.choice("storage", record["storage"], STORAGES)
    manifest = CaseManifest(
        Case.parse(record["case"]), declaration, storage, checks.flag("buffers", record["buffers"])
    )
    # The tables follow from the case. One that says otherwise has misled whoever read it.
    derived = manifest.tables()
    for part in derived:
        table = _table(record, part)
        for name in table:
            inside(folder, _table(table, name)["file"])
        for name in sorted(table.keys() | derived[part].keys()):
            if table.get(name) != derived[part].get(name):
                due, got = derived[part].get(name), table.get(name)
                raise ValueError(f"for its case, {part}.{name} must be {due}; got {got!r:.200}")
    manifest.case.require_room()
    return manifest


def _grid_manifest(folder: Path, record: dict[str, Any]) -> GridManifest:
    cases = _table(record, "cases")
    for name in cases:
        inside(folder, name)
    return GridManifest(
        {name: str(Case.parse(text)) for name, text in cases.items()}, tuple(map(str, record["left_out"]))
    )
