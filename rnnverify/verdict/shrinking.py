"""Reducing a failing case to a small one that fails in the same way."""

from collections.abc import Iterator
from typing import Any

from rnnverify.cases.case import DEFAULTS, Case
from rnnverify.network import VARIANTS
from rnnverify.verdict.decision import FURTHER_CALLS, FURTHER_DRAWS, Examiner
from rnnverify.verdict.diagnosis import mismatches_of
from rnnverify.verdict.findings import Report
from rnnverify.verdict.grouping import symptom

MAX_CALLS = 150
# The cell, type, layout and convention stay: a candidate that declares nothing may know no others.
_OPTIONS = (
    *("num_layers", "bidirectional", "dropout", "skip_input", "calls", "strided", "nan_padding", "states_5d"),
    *("listed_activations", "placeholders", *VARIANTS, "data", "absent", "algorithm", "dropout_seed", "seed"),
)


def smallest_failing(examiner: Examiner, report: Report) -> Case:
    """Greedy: each change that keeps the failure stays. The candidate is called at most `MAX_CALLS` times."""
    case, wanted, tried = report.case, symptom(report.status, report.reason, report.mismatches), {report.case}

    def still_fails(smaller: Case) -> bool:
        if smaller in tried or examiner.calls + smaller.calls + FURTHER_DRAWS + FURTHER_CALLS > MAX_CALLS:
            return False
        tried.add(smaller)
        decision = examiner.decide(smaller)
        mismatches = () if decision.trial is None else mismatches_of(decision.trial)
        return (
            decision.status == report.status
            and symptom(decision.status, decision.reason, mismatches) == wanted
        )

    while True:
        before = case
        for changes_of in (_fewer_options, _fewer_sequences, _fewer_steps, _fewer_units, _fewer_inputs):
            while smaller := next(filter(still_fails, _cases(case, changes_of(case))), None):
                case = smaller
        if case == before:
            return case


def _cases(case: Case, changes: Iterator[dict[str, Any]]) -> Iterator[Case]:
    for change in changes:
        try:
            yield case.replace(**change)
        except ValueError:  # Such as unequal sizes with skip input.
            continue


def _below(size: int, least: int = 1) -> list[int]:
    """Smaller sizes, boldest first. Some are powers of two, for faults that need an aligned size."""
    aligned = (2**power for power in range(1, 7) if size % 2**power == 0)
    steps = (size - (size >> halvings) for halvings in range(1, size.bit_length()))
    return sorted({value for value in (1, 2, 3, *aligned, *steps) if least <= value < size})


def _fewer_options(case: Case) -> Iterator[dict[str, Any]]:
    values = case.network.__dict__ | case.__dict__
    changes = {name: DEFAULTS[name] for name in _OPTIONS if values[name] != DEFAULTS[name]}
    yield changes
    if case.network.bidirectional and case.network.activations:
        yield from ({"bidirectional": False, "activations": case.network.activations_of(d)} for d in (0, 1))
    yield from ({name: value} for name, value in changes.items())
    yield from ({"num_layers": layers} for layers in _below(case.network.num_layers, 2))
    if case.lengths is not None and case.layout != "packed":
        yield {"lengths": None}


def _fewer_sequences(case: Case) -> Iterator[dict[str, Any]]:
    if case.lengths is None:
        yield from ({"batch": size} for size in _below(case.batch))
        return
    lengths = tuple(case.lengths)
    ends = sorted({lengths.index(max(lengths)), lengths.index(min(lengths))}) if lengths else []
    for size in _below(case.batch):
        yield from ({"lengths": part} for part in (lengths[:size], lengths[-size:]))
        if size == len(ends):
            yield {"lengths": tuple(lengths[index] for index in ends)}


def _fewer_steps(case: Case) -> Iterator[dict[str, Any]]:
    for steps in _below(case.steps):
        if case.lengths is None:
            yield {"steps": steps}
            continue
        # A sequence stays shorter than the steps if it was, and never becomes empty.
        yield {
            "steps": steps,
            "lengths": [steps if n == case.steps else min(n, max(steps - 1, 1)) for n in case.lengths],
        }


def _fewer_units(case: Case) -> Iterator[dict[str, Any]]:
    for size in _below(case.network.hidden_size):
        yield {"hidden_size": size} | ({"input_size": size} if case.network.skip_input else {})
    yield from ({"proj_size": size} for size in _below(case.network.proj_size))


def _fewer_inputs(case: Case) -> Iterator[dict[str, Any]]:
    yield from ({"input_size": size} for size in _below(case.network.input_size))
