"""Known failures: a text file of lines `CASE [CANDIDATE]  # reason`, where `*` stands for any text."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from fnmatch import fnmatchcase

from rnnverify.cases.parsing import parse_case
from rnnverify.support.files import read_text
from rnnverify.verdict.report import Report

_VERSION = "1"
_MAX_BYTES = 4 * 2**20


@dataclass(frozen=True)
class KnownFailure:
    pattern: str
    candidate: str
    reason: str

    def __str__(self) -> str:
        return self.pattern if self.candidate == "*" else f"{self.pattern} {self.candidate}"


class KnownFailures:
    """Finds a report's entries without a pass over the whole list."""

    def __init__(self, entries: Iterable[KnownFailure]) -> None:
        self._exact: dict[str, list[KnownFailure]] = {}
        self._wild: list[KnownFailure] = []
        for entry in entries:
            (self._wild if "*" in entry.pattern else self._exact.setdefault(entry.pattern, [])).append(entry)

    def matching(self, report: Report) -> list[KnownFailure]:
        case = str(report.case)
        entries = self._exact.get(case, []) + [e for e in self._wild if fnmatchcase(case.lower(), e.pattern)]
        return [entry for entry in entries if fnmatchcase(report.candidate, entry.candidate)]

    def excuse(self, report: Report) -> KnownFailure | None:
        return next(iter(self.matching(report)), None) if report.status in ("fail", "error") else None


def read_known_failures(path: str | os.PathLike[str] | None) -> tuple[KnownFailure, ...]:
    if path is None:
        return ()
    entries = []
    for number, line in enumerate(read_text(path, _MAX_BYTES).split("\n"), 1):
        names, _, reason = line.partition("#")
        try:
            match names.lower().split():
                case [] | ["version", "1"]:
                    pass
                case ["version", version]:
                    raise ValueError(f"this release reads version {_VERSION}; got version {version[:20]}")
                case _:
                    entries.append(_entry(names.split(), reason.strip()))
        except ValueError as error:
            raise ValueError(f"{path}, line {number}: {error}") from None
    return tuple(dict.fromkeys(entries))


def _entry(names: list[str], reason: str) -> KnownFailure:
    if unseen := [c for c in "".join(names) if not c.isprintable()]:
        raise ValueError(f"it holds the invisible character U+{ord(unseen[0]):04X}")
    if len(names) > 2 or not reason:
        raise ValueError("an entry is a case, an optional candidate, then # and the reason")
    pattern = names[0].lower() if "*" in names[0] else str(parse_case(names[0]))
    return KnownFailure(pattern, names[1] if names[1:] else "*", reason)
