"""Failures with one cause as one group, and the options that its cases share."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from rnnverify.cases.case import Case
from rnnverify.network import VARIANTS
from rnnverify.verdict.comparison import FAINT
from rnnverify.verdict.coordinates import pass_of
from rnnverify.verdict.findings import Mismatch, Report

_PASSES = ("forward", "backward_data", "backward_weights")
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


class _Cause(NamedTuple):
    symptom: str
    explanation: str = ""

    def __str__(self) -> str:
        return f"{self.symptom}; it matches {self.explanation}" if self.explanation else self.symptom


@dataclass(frozen=True)
class Group:
    reports: tuple[Report, ...]  # Smallest case first.
    cause: str
    shared: tuple[str, ...]


def symptom(status: str, reason: str, mismatches: Iterable[Mismatch]) -> str:
    """What a failure looks like, in terms that do not depend on the case."""
    if status == "error":
        return reason.partition(":")[0]
    found = [mismatch for mismatch in mismatches if mismatch.kind != "unrepeatable"]
    for kind, text in _STRUCTURAL.items():
        if any(mismatch.kind == kind for mismatch in found):
            return text
    first = min((pass_of(mismatch.output) for mismatch in found), key=_PASSES.index, default=_PASSES[0])
    return _wrong(first)


def _wrong(pass_name: str) -> str:
    return f"the {pass_name.replace('_', ' ')} pass is wrong"


def options_of(case: Case) -> dict[str, str]:
    network, lengths = case.network, case.sequence_lengths
    flags = {
        "bidirectional": network.bidirectional,
        "bias": network.bias,
        "skip_input": network.skip_input,
        "dropout": case.has_dropout,
        "ragged": len(set(lengths)) > 1,
        "padding": case.sequences.has_padding,
        "unsorted": not case.sequences.is_sorted,
        "empty sequence": 0 in lengths,
        "strided": case.strided,
        "repeated calls": case.calls > 1,
        **{
            name: case.has(name) for name in ("hx", "cx", "hy", "cy") if "h" in name or network.has_cell_state
        },
        **{name: name in network.variants for name in VARIANTS if name != "linear_before_reset"},
        **({"linear_before_reset": network.linear_before_reset} if network.cell == "gru" else {}),
    }
    values = {"cell": network.cell, "dtype": case.dtype, "layout": case.layout, "data": case.data}
    values |= {"mode": "training" if case.training else "inference", "convention": network.convention}
    sizes = {name: str(size) for name, size in _sizes(case).items()}
    return values | sizes | {name: "yes" if flag else "no" for name, flag in flags.items()}


def _sizes(case: Case) -> dict[str, int]:
    network = case.network
    sizes = {
        "num_layers": network.num_layers,
        "input_size": network.input_size,
        "hidden_size": network.hidden_size,
    }
    return sizes | {"batch": case.batch, "steps": case.steps}


def _traits(case: Case) -> set[str]:
    traits = {f"{name}: {value}" for name, value in options_of(case).items()}
    for name, size in _sizes(case).items():
        traits |= {f"{name}: over {bound}" for bound in (1, 8, 16, 32, 64, 128) if size > bound}
        if name not in ("num_layers", "steps"):
            traits |= {f"{name}: {'not ' if size % n else ''}a multiple of {n}" for n in (8, 32)}
    traits.add("cell: lstm or gru" if case.network.gates > 1 else "cell: tanh or relu")
    if case.dtype in ("float16", "bfloat16"):
        traits.add("dtype: a half type")
    return traits


def group_failures(reports: Sequence[Report]) -> list[Group]:
    """The failed and errored reports, largest group first. The rest tell which options are common anyway."""
    by_symptom: dict[str, list[Report]] = defaultdict(list)
    for report in reports:
        if report.status in ("fail", "error"):
            by_symptom[symptom(report.status, report.reason, report.mismatches)].append(report)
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
        Group(tuple(sorted(members, key=_size)), str(cause), _shared(members, background))
        for cause, members, _ in groups
    ]


def _may_be_strays(cause: _Cause, members: list[Report], other_cause: _Cause, others: list[Report]) -> bool:
    """A fault shows in its own pass or a later one, unless the earlier failure is a faint one."""
    numeric, own, other = list(map(_wrong, _PASSES)), cause.symptom, other_cause.symptom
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
    """One mistake can match several readings on tiny cases, so only an explanation of many splits a group."""
    counts = Counter(report.explanation for report in members if report.explanation)
    major = [name for name, count in counts.most_common() if count >= _STRAY_SHARE * len(members)]
    groups = [(_Cause(text, name), [r for r in members if r.explanation == name]) for name in major]
    rest = [report for report in members if report.explanation not in major]
    return groups + ([(_Cause(text), rest)] if rest else [])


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


def _size(report: Report) -> tuple[int, str]:
    return math.prod(_sizes(report.case).values()) * report.case.network.directions, str(report.case)
