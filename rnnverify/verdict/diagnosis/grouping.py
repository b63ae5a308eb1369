"""Failures with one cause as one group, and the options that its cases share."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from rnnverify.candidates.results import Mismatch
from rnnverify.cases.protocol import BaseCase
from rnnverify.engine.passes import PASSES
from rnnverify.verdict.limits.comparison import FAINT
from rnnverify.verdict.report import Report

_STRUCTURAL = {
    "changed": "inputs are changed",
    "missing": "outputs are missing",
    "type": "outputs have the wrong type",
    "shape": "outputs have the wrong shape",
    "mask": "the dropout mask is wrong",
}
# A group this much smaller than another, whose options it has too, is the same cause seen late or faintly.
_STRAY_SHARE = 0.25
# An option counts as shared unless chance alone would give it to all of a group this often.
_BY_CHANCE = 0.05
# So does one that nearly all of a group have, if few of the other cases do.
_NEARLY_ALL, _STANDS_OUT = 0.9, 0.6
_NUMBER = re.compile(r"=(\d[\d.e-]*)$")
_BOUNDS = (1, 8, 16, 32, 64, 128, 256, 512, 1024, 65535)


class _Cause(NamedTuple):
    symptom: str
    explanation: str = ""

    def __str__(self) -> str:
        return f"{self.symptom}; it matches {self.explanation}" if self.explanation else self.symptom


@dataclass(frozen=True)
class Group:
    reports: tuple[Report, ...]  # A small case that shows the cause comes first.
    cause: str
    shared: tuple[str, ...]


def symptom(case: BaseCase, status: str, reason: str, mismatches: Iterable[Mismatch]) -> str:
    """What a failure looks like, in terms that do not depend on the case."""
    if status == "error":
        return reason.partition(":")[0]
    found = [mismatch for mismatch in mismatches if mismatch.kind != "unrepeatable"]
    for kind, text in _STRUCTURAL.items():
        if any(mismatch.kind == kind for mismatch in found):
            return text
    if not found:
        return "equal inputs give other bits"
    return _wrong(min((case.pass_of(mismatch.output) for mismatch in found), key=list(PASSES).index))


def _wrong(pass_name: str) -> str:
    return f"the {pass_name.replace('_', ' ')} pass is wrong"


def _traits(case: BaseCase) -> set[str]:
    traits = {f"{name}: {value}" for name, value in case.options().items()} | case.classes()
    for name, size in case.sizes().items():
        traits |= {f"{name}: over {bound:,}" for bound in _BOUNDS if size > bound}
        if name not in ("num_layers", "steps"):
            traits |= {f"{name}: {'not ' if size % n else ''}a multiple of {n}" for n in (8, 32)}
    return traits


def group_failures(reports: Sequence[Report]) -> list[Group]:
    """The failed and errored reports, largest group first. The rest tell which options are common anyway."""
    by_symptom: dict[str, list[Report]] = defaultdict(list)
    for report in reports:
        if report.status in ("fail", "error"):
            by_symptom[symptom(report.case, report.status, report.reason, report.mismatches)].append(report)
    if not by_symptom:
        return []
    # A sample is enough to tell what is common.
    background = [_traits(report.case) for report in reports[:: len(reports) // 5000 + 1]]
    causes = [cause for text, members in by_symptom.items() for cause in _by_explanation(text, members)]
    groups: list[tuple[_Cause, list[Report], set[str]]] = []
    for cause, members in sorted(causes, key=lambda item: (-len(item[1]), str(item[0]))):
        traits = set.intersection(*(_traits(report.case) for report in members))
        for other_cause, others, shared in groups:
            explained_alike = cause.explanation and cause.explanation == other_cause.explanation
            if explained_alike or (shared <= traits and _may_be_strays(cause, members, other_cause, others)):
                others += members
                break
        else:
            groups.append((cause, members, traits))
    return [
        Group(
            tuple(sorted(members, key=partial(_rank, cause))),
            _worded(cause, members),
            _shared(members, background),
        )
        for cause, members, _ in groups
    ]


def _may_be_strays(cause: _Cause, members: list[Report], other_cause: _Cause, others: list[Report]) -> bool:
    """A fault shows in its own pass or a later one, unless the earlier failure is a faint one."""
    numeric, own, other = list(map(_wrong, PASSES)), cause.symptom, other_cause.symptom
    if len(members) > _STRAY_SHARE * len(others) or cause.explanation or not {own, other} <= set(numeric):
        return False
    return numeric.index(own) >= numeric.index(other) or all(r.score < FAINT for r in members)


def _shared(members: list[Report], background: list[set[str]]) -> tuple[str, ...]:
    """A few failures of another cause must not hide what the rest have in common."""
    counts, total = Counter(trait for report in members for trait in _traits(report.case)), len(members)
    common = {trait for trait, count in counts.items() if count >= _NEARLY_ALL * total}
    return tuple(
        trait if counts[trait] == total else f"{trait} ({counts[trait]} of {total})"
        for trait in _telling({trait: counts[trait] / total for trait in common}, total, background)
    )


def _by_explanation(text: str, members: list[Report]) -> list[tuple[_Cause, list[Report]]]:
    """One mistake can match several readings on tiny cases, so only an explanation of many splits a group.

    Cases that were too large to explain go with the most common one.
    """
    tried = [report for report in members if not report.too_large_to_explain]
    counts = Counter(map(_explanation, tried))
    major = {name for name, count in counts.items() if name and count >= _STRAY_SHARE * len(tried)}
    usual = max(
        sorted(major | {""}),
        key=lambda name: counts[name] if name else len(tried) - sum(counts[n] for n in major),
    )
    groups: dict[str, list[Report]] = defaultdict(list)
    for report in members:
        name = usual if report.too_large_to_explain else _explanation(report)
        groups[name if name in major else ""].append(report)
    return [(_Cause(text, name), reports) for name, reports in groups.items()]


def _explanation(report: Report) -> str:
    """Without the number that a declaration may end in, which differs from case to case."""
    if report.too_large_to_explain:  # One that came later must not move the report to another group.
        return ""
    return _NUMBER.sub("=", report.explanation) if report.declare else report.explanation


def _worded(cause: _Cause, members: list[Report]) -> str:
    """With the largest such number, under which all the cases pass that the declaration explains."""
    numbers = [
        found[1]
        for r in members
        if _explanation(r) == cause.explanation and r.declare and (found := _NUMBER.search(r.declare))
    ]
    return str(cause) + max(numbers, key=float, default="")


def _telling(shares: dict[str, float], count: int, background: list[set[str]]) -> list[str]:
    """The traits that narrow the run down, each given the ones before it. `shares` are those in the group."""
    chosen: list[str] = []
    while background:
        usual = {trait: sum(trait in other for other in background) / len(background) for trait in shares}
        telling = [
            trait
            for trait, share in sorted(shares.items())
            if (usual[trait] ** count <= _BY_CHANCE if share == 1 else usual[trait] <= _STANDS_OUT)
        ]
        if not telling:
            break
        chosen.append(min(telling, key=lambda trait: usual[trait] / shares[trait] ** 2))
        background = [other for other in background if chosen[-1] in other]
    return chosen


def _rank(cause: _Cause, report: Report) -> tuple[bool, tuple[bool, int, float, str]]:
    return bool(cause.explanation) and _explanation(report) != cause.explanation, simplicity(report.case)


def kind_of_failure(report: Report) -> tuple[tuple[str, str], str, str]:
    """Whatever else fails, only the simplest case of a kind can lead a group."""
    return (
        report.kernel,
        symptom(report.case, report.status, report.reason, report.mismatches),
        _explanation(report),
    )


def simplicity(case: BaseCase) -> tuple[bool, int, float, str]:
    """Lower is simpler. An earlier call never shrinks away, so cases without one come first."""
    return bool(case.earlier), math.prod(case.sizes().values()), case.cost, str(case)
