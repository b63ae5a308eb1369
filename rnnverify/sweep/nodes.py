"""Checking the nodes of an ONNX model in a worker, which the candidate may crash or hang."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from rnnverify.candidates.onnx_nodes import nodes_as_written
from rnnverify.candidates.protocol import Candidate
from rnnverify.report.records import load_reports
from rnnverify.support.memory import TooLarge
from rnnverify.sweep import pool
from rnnverify.sweep.deaths import Loss
from rnnverify.sweep.jobs import WorkerSettings
from rnnverify.verdict.limits.rules import Rule
from rnnverify.verdict.report import Report
from rnnverify.verdict.verify import verify

if TYPE_CHECKING:  # It needs the onnx extra.
    from rnnverify.cases.model_cases import NodeCase


class NodeCheck(NamedTuple):
    """`written` is from `ModelNode.as_written`, and `declared` adds to the candidate's declaration."""

    plan: "NodeCase"
    written: Any
    declared: dict[str, Any]


def outcomes(
    checks: Sequence[NodeCheck], candidate: Candidate, settings: WorkerSettings, workers: Sequence[str]
) -> list[Report | str]:
    """For each check its report, or why it has none."""
    found: dict[int, Report | str] = {}
    for index, check in enumerate(checks):
        try:
            check.plan.case.require_room()
        except TooLarge as reason:
            found[index] = str(reason)
    places = [index for index in range(len(checks)) if index not in found]

    def on_reports(job: int, text: str) -> None:
        (found[places[job]],) = load_reports(text)

    def on_lost(job: int, loss: Loss) -> None:
        case = checks[places[job]].plan.case
        found[places[job]] = (
            f"rnnverify itself failed: {loss.cause}"
            if loss.is_ours
            else Report(case, "error", candidate.name, candidate.detail, reason=loss.cause, given_inputs=True)
        )

    cut_short = "the worker gave no answer"
    try:
        pool.run_jobs(
            [partial(_check, checks[index]) for index in places], settings, workers, on_reports, on_lost
        )
    except KeyboardInterrupt:
        cut_short = "interrupted"
    except pool.WorkersFailed as error:
        cut_short = str(error)
    return [found.get(index, cut_short) for index in range(len(checks))]


def _check(check: NodeCheck, candidate: Candidate, rule: Rule) -> Iterator[Report]:
    candidate = replace(candidate, declaration=candidate.declaration.updated(**check.declared))
    with nodes_as_written(check.written):
        report = verify(candidate, check.plan.case, inputs=check.plan.inputs(), rule=rule)
    yield report
