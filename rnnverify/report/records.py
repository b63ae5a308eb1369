"""Reports and runs as JSON: between processes, and in files that later releases must read."""

import json
import math
import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import MISSING, fields, is_dataclass
from functools import cache
from types import UnionType
from typing import Any, get_args, get_origin, get_type_hints

from rnnverify.cases.case import Case
from rnnverify.report.run import Run
from rnnverify.support.files import read_text
from rnnverify.verdict.findings import STATUSES, Report

FORMAT, VERSION = "rnnverify-report", 1
_MAX_BYTES = 2**30


def _plain(value: Any) -> Any:
    """What `json` cannot write itself. Empty fields that are at their default are left out."""
    if isinstance(value, Case):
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


@cache
def _reader(kind: Any) -> Callable[[Any], Any]:
    """A function that checks a JSON value against a type annotation, and builds it."""
    if kind is Case:
        return lambda value: value if isinstance(value, Case) else Case.parse(value)
    if isinstance(kind, UnionType):
        present = _reader(get_args(kind)[0])
        return lambda value: None if value is None else present(value)
    if get_origin(kind) is tuple:
        item = _reader(get_args(kind)[0])
        return lambda value: tuple(map(item, _typed(value, list)))
    if is_dataclass(kind):
        return _dataclass_reader(kind)
    if kind is float:
        return lambda value: float(value) if type(value) is int else _typed(value, float)
    return lambda value: _typed(value, kind)


def _dataclass_reader(kind: Any) -> Callable[[Any], Any]:
    readers = {name: _reader(hint) for name, hint in get_type_hints(kind).items()}
    required = {name for name, default in _defaults(kind) if default is MISSING}

    def read(value: Any) -> Any:
        if missing := required - _typed(value, dict).keys():
            raise ValueError(f"a {kind.__name__.lower()} lacks {', '.join(sorted(missing))}")
        values = {}
        for name in value.keys() & readers.keys():
            try:
                values[name] = readers[name](value[name])
            except (ValueError, TypeError) as error:
                raise ValueError(f"{name}: {error}") from None
        return kind(**values)

    return read


def _typed(value: Any, kind: type) -> Any:
    if type(value) is not kind:
        raise ValueError(f"expected {kind.__name__}; got {value!r:.60}")
    return value


def dump_reports(reports: Iterable[Report]) -> str:
    return json.dumps(list(reports), default=_plain, separators=(",", ":"))


def load_reports(text: str, cases: dict[str, Case] | None = None) -> list[Report]:
    """`cases`, by name, are taken as they are, which is quicker than parsing their names."""
    read, records = _reader(Report), json.loads(text)
    for record in records if cases else ():
        record["case"] = (cases or {}).get(record["case"], record["case"])
    return list(map(read, records))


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
        run = _reader(Run)(record)
        _check(run, record.get("counts"))
    except (ValueError, TypeError, OverflowError, RecursionError) as error:
        raise ValueError(f"{path} cannot be read as a JSON report: {error}") from None
    return run


def _check(run: Run, counts: Any) -> None:
    if unknown := {report.status for report in run.reports} - set(STATUSES):
        raise ValueError(f"a report has the status {min(unknown)!r:.60}")
    if counts != run.counts:
        raise ValueError("its counts do not match its reports")
    if not (1 <= run.shard <= run.shards and run.unfinished >= 0 and 0 <= run.max_inconclusive <= 1):
        raise ValueError("shard, unfinished or max_inconclusive is out of range")
    if not math.isfinite(run.seconds):
        raise ValueError("seconds is not finite")
