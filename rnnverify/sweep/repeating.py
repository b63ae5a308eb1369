"""Making sure that a report's repeat line fails in a new process too."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from rnnverify.candidates.base import BaseDeclaration
from rnnverify.cases.common import EARLIER_CALLS
from rnnverify.cases.protocol import BaseCase
from rnnverify.verdict.report import Report

_NEEDS_A_CALL = (
    "it passes in a new process without the earlier call ({}), so the kernel keeps something between calls"
)
_NEEDS_CASES = (
    "that passes in a new process: the failure needs the cases that ran before it, or it comes by chance"
)


def with_confirmed_repeat(
    report: Report,
    declaration: BaseDeclaration,
    fails_alone: Callable[[BaseCase], bool],
    smallest: Callable[[Report], BaseCase | None],
) -> Report:
    attempts = (case for case in dict.fromkeys(_attempts(report)) if not declaration.refusal(case))
    if (case := next(filter(fails_alone, attempts), None)) is None:
        return replace(report, smallest=None, repeats=_NEEDS_CASES)
    if case.earlier not in (None, report.case.earlier):  # It could not shrink without that call.
        smaller = smallest(replace(report, case=case, smallest=None))
        case = smaller if smaller and smaller != case and fails_alone(smaller) else case
    return replace(
        report, smallest=case, repeats=_NEEDS_A_CALL.format(f"after_{case.earlier}") if case.earlier else ""
    )


def _attempts(report: Report) -> Iterator[BaseCase]:
    """A case may have failed, or shrunk, only through what others left behind."""
    for case in filter(None, (report.smallest, report.case)):
        yield from (case.replace(earlier=None), case)
    yield from (report.case.replace(earlier=kind) for kind in EARLIER_CALLS)
