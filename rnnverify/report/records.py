"""Reports and runs as JSON: between processes, and in files that later releases must read."""

import json
import math
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import fields
from functools import cache
from typing import Any

import msgspec

from rnnverify.cases.parsing import parse_case
from rnnverify.cases.protocol import BaseCase
from rnnverify.report.run import Run
from rnnverify.support.files import read_text
from rnnverify.verdict.report import STATUSES, Report

FORMAT, VERSION = "rnnverify-report", 1
_MAX_BYTES = 2**30


def _plain(value: Any) -> Any:
    """What `json` cannot write itself. Empty fields that are at their default are left out."""
    if isinstance(value, BaseCase):
        return str(value)
    if not hasattr(value, "__dataclass_fields__"):
        return value.item()  # A NumPy scalar.
    return {
        name: item
        for name, default in _defaults(value.__class__)
        if (item := getattr(value, name)) or item != default
    }


@cache
def _defaults(kind: type) -> list[tuple[str, Any]]:
    return [(field.name, field.default) for field in fields(kind)]


def dump_reports(reports: Iterable[Report]) -> str:
    return json.dumps(list(reports), default=_plain, separators=(",", ":"))


def load_reports(text: str, cases: Mapping[str, BaseCase] | None = None) -> list[Report]:
    """`cases`, by name, are taken as they are, which is quicker than parsing their names."""
    return _typed(json.loads(text), list[Report], cases or {})


def _typed(value: Any, kind: Any, cases: Mapping[str, BaseCase]) -> Any:
    """From what `json` has read: unlike msgspec's own reader, it takes any text that Python can hold."""
    return msgspec.convert(value, kind, dec_hook=lambda _, text: cases.get(text) or parse_case(text))


def run_as_json(run: Run) -> bytes:
    """The verdict comes first, then one report a line."""
    head = {"format": FORMAT, "version": VERSION, "green": run.green, "counts": run.counts}
    head |= {"objections": run.objections, "stale": run.stale, "groups": _groups(run)}
    head |= {field.name: getattr(run, field.name) for field in fields(Run) if field.name != "reports"}
    encode = json.JSONEncoder(default=_plain).encode
    lines = [f"{encode(name)}: {encode(value)}," for name, value in head.items()]
    return "\n".join(["{", *lines, '"reports": [', ",\n".join(map(encode, run.reports)), "]}\n"]).encode()


def _groups(run: Run) -> Sequence[dict[str, Any]]:
    return [
        {"cause": group.cause, "shared": group.shared, "cases": [report.case for report in group.reports]}
        for group in run.groups
    ]


def read_run(path: str | os.PathLike[str]) -> Run:
    text = read_text(path, _MAX_BYTES)
    try:
        record = json.loads(text)
        if not isinstance(record, dict) or record.get("format") != FORMAT:
            raise ValueError(f'it lacks "format": "{FORMAT}"')
        if record.get("version") != VERSION:
            raise ValueError(f"this release reads version {VERSION}; got {record.get('version')!r:.20}")
        run = _typed(record, Run, {})
        _check(run, record.get("counts"))
    except (ValueError, TypeError, OverflowError, RecursionError) as error:
        raise ValueError(f"{path} cannot be read as a JSON report: {error}") from None
    return run


def _check(run: Run, counts: Any) -> None:
    if unknown := {report.status for report in run.reports} - set(STATUSES):
        raise ValueError(f"a report has the status {min(unknown)!r:.60}")
    if counts != run.counts:
        raise ValueError("its counts do not match its reports")
    if not (
        1 <= run.shard <= run.shards
        and run.unfinished >= 0
        and 0 <= run.max_inconclusive <= 1
        and 0 <= run.max_unsupported <= 1
    ):
        raise ValueError("shard, unfinished, max_inconclusive or max_unsupported is out of range")
    if not math.isfinite(run.seconds):
        raise ValueError("seconds is not finite")
