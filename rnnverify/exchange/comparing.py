"""Judging the files that come back. The reference is computed anew; the expected files are never read."""

import os
import shlex
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from rnnverify.arithmetic import Arithmetic
from rnnverify.candidates.declaration import KEYWORDS, Declaration
from rnnverify.candidates.interface import Interface
from rnnverify.cases.case import Case
from rnnverify.exchange.exporting import as_declared
from rnnverify.exchange.manifest import NAME, CaseManifest, inside, read_manifest
from rnnverify.exchange.tensors import Spec, read_npz, read_raw
from rnnverify.verdict.limits.rules import Rule
from rnnverify.verdict.report import FILES, Report
from rnnverify.verdict.verify import judge


class Compared(NamedTuple):
    reports: list[Report]
    left_out: tuple[str, ...]

    def __bool__(self) -> bool:
        """`assert compare(...)` must not pass by accident."""
        return bool(self.reports) and all(self.reports)


def compare(
    folder: str | os.PathLike[str],
    results: str | os.PathLike[str] | None = None,
    *,
    rule: str = "calibrated",
    rtol: float | None = None,
    atol: float | None = None,
    **declared: Any,
) -> Compared:
    """Judge the results of an exported folder. Keywords of `Declaration` replace those of the export.

    `results` is where they are, if not in the folder: a folder of NAME.bin or an .npz, or for a grid a
    folder with one of those for each case. In a grid, a damaged file is an error of its own case.
    """
    folder, elsewhere = Path(folder), None if results is None else Path(results)
    folder = folder.parent if folder.name == NAME else folder
    limits = Rule(rule, rtol, atol)
    manifest = read_manifest(folder)
    if elsewhere is not None and not elsewhere.exists():
        raise ValueError(f"{elsewhere} does not exist")
    if isinstance(manifest, CaseManifest):
        given = _read(folder, manifest, elsewhere or _results_of(folder), declared)
        return Compared([_judge(manifest, given, declared, limits)], _unchecked(manifest, declared))

    reports, left_out = [], dict.fromkeys(manifest.left_out)
    for name, text in manifest.cases.items():
        try:
            own = read_manifest(folder / name)
            if not isinstance(own, CaseManifest) or str(own.case) != text:
                raise ValueError(f"{folder / name} must hold {text}, as {folder / NAME} says")
            given = _read(
                folder / name,
                own,
                _either(elsewhere / name) if elsewhere else _results_of(folder / name),
                declared,
            )
        except (ValueError, OSError) as error:
            reports.append(Report(Case.parse(text), "error", FILES, reason=str(error), rule=str(limits)))
        else:
            reports.append(_judge(own, given, declared, limits))
            left_out |= dict.fromkeys(_unchecked(own, declared))
    return Compared(reports, tuple(left_out))


def _unchecked(manifest: CaseManifest, declared: dict[str, Any]) -> tuple[str, ...]:
    """What the exported case wants, and the declarations spare the kernel."""
    declaration = manifest.declaration.updated(**declared)
    case = as_declared(manifest.case, declaration)
    passes = ("backward passes",) if case.has_backward != manifest.case.has_backward else ()
    return passes + declaration.unchecked([case])


def _results_of(folder: Path) -> Path:
    place = _either(folder / "results")
    for path in (place, *place.glob("*.bin")):
        inside(folder, str(path.relative_to(folder)))
    return place


def _either(raw: Path) -> Path:
    archive = raw.with_name(f"{raw.name}.npz")
    if archive.exists() and any(raw.glob("*.bin")):
        raise ValueError(f"both {raw} and {archive} hold results; remove the older")
    return archive if archive.exists() else raw


def _arrays(place: Path, specs: dict[str, Spec]) -> dict[str, np.ndarray]:
    if place.exists() and not place.is_dir():
        return read_npz(place, specs)
    paths = {name: place / f"{name}.bin" for name in specs}
    return {name: read_raw(path, specs[name]) for name, path in paths.items() if path.exists()}


def _read(
    folder: Path, manifest: CaseManifest, results: Path, declared: dict[str, Any]
) -> dict[str, np.ndarray]:
    """The results, once those inputs that are still there have proved to be the case's own."""
    states = declared.get("states", manifest.declaration.arithmetic.states)
    given = _arrays(
        results, replace(manifest, declaration=manifest.declaration.updated(states=states)).specs("results")
    )
    place = inside(folder, "inputs.npz" if manifest.storage == "npz" else "inputs")
    if found := _arrays(place, manifest.specs("inputs")):
        # 0.1.0 wrote the data as it is drawn, with large numbers in the padding of dy whatever was declared.
        drawn = manifest.case.inputs()
        either = list(
            map(manifest.stored_inputs, (manifest.declaration.prepared(manifest.case, drawn), drawn))
        )
        for name, array in found.items():
            if all(array.tobytes() != inputs[name].tobytes() for inputs in either):
                raise ValueError(
                    f"{name} in {place} is not the data of {manifest.case}: export the case again"
                )
    return given


def _judge(
    manifest: CaseManifest, given: dict[str, np.ndarray], declared: dict[str, Any], rule: Rule
) -> Report:
    declaration = manifest.declaration.updated(**declared)
    case = as_declared(manifest.case, declaration)
    if given:
        wanted = replace(manifest, case=case, declaration=declaration).specs("results")
        report = judge(
            case, {name: array for name, array in given.items() if name in wanted}, declaration, FILES, rule
        )
    else:
        reason = "there are no results: NAME.bin for each output, or an .npz with those names"
        report = Report(case, "error", FILES, reason=reason, rule=str(rule))
    return replace(report, source=_export_options(declaration, manifest.storage))


def _export_options(declaration: Declaration, storage: str) -> str:
    """All but those that only choose cases."""
    words = [] if storage == "raw" else ["--format", storage]
    for name, value in declaration.stated().items():
        if KEYWORDS[name] in (Interface, Arithmetic) or name in ("forward_only", "outputs"):
            text = ",".join(value) if isinstance(value, tuple) else "any" if value is None else str(value)
            words += [f"--{name.replace('_', '-')}", *[text] * (value is not True)]
    return shlex.join(words)
