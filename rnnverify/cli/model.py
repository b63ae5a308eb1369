"""`rnnverify model`."""

from itertools import islice
from typing import TYPE_CHECKING, Any

import click

from rnnverify.candidates.declaration import Declaration
from rnnverify.candidates.lookup import as_candidate
from rnnverify.cases.lengths import MAX_BATCH
from rnnverify.cli.declaring import arithmetic_options, declared_arithmetic
from rnnverify.cli.options import (
    chosen_rule,
    finish,
    report_files,
    report_options,
    rule_options,
    timeout_option,
)
from rnnverify.report.run import Run
from rnnverify.support import checks
from rnnverify.support.text import printable
from rnnverify.sweep.jobs import WorkerSettings
from rnnverify.sweep.nodes import NodeCheck, outcomes
from rnnverify.verdict.report import Report

# This needs the onnx extra, which `rnnverify --help` must not.
if TYPE_CHECKING:
    from rnnverify.onnx.models import ModelNode

_SIZE: dict[str, Any] = {"type": click.IntRange(1, MAX_BATCH), "metavar": "N"}


@click.command("model")
@click.argument("path", metavar="FILE.onnx")
@click.option(
    "--candidate", default="onnxruntime", show_default=True, help="A built-in name, or module:object."
)
@click.option("--node", "names", metavar="NAME", multiple=True, help="Check only this node. May be repeated.")
@click.option("--batch", help="The batch size, in place of the model's.", **_SIZE)
@click.option("--steps", help="The number of steps, in place of the model's.", **_SIZE)
@click.option(
    "-n",
    "--workers",
    type=click.IntRange(0, 1),
    default=1,
    metavar="N",
    help="0 to run in this process, for a debugger, with no guard against crashes and hangs.  [default: 1]",
)
@timeout_option
@arithmetic_options
@rule_options
@report_options
def command(
    path: str, candidate: str, names: tuple[str, ...], batch: int | None, steps: int | None,
    **options: Any,
) -> None:  # fmt: skip
    """Check a candidate on each RNN, GRU and LSTM node of an ONNX model, with the model's own weights.

    The run is green only if every node passes.
    """
    from rnnverify.onnx.models import recurrent_nodes

    files = report_files(options, path)
    nodes = _chosen(recurrent_nodes(path), names)
    subject, declared = as_candidate(candidate), declared_arithmetic(options)
    declaration = checks.instance(
        "the candidate's declaration", subject.declaration, Declaration, "that of a stock cell"
    ).updated(**declared)
    settings = WorkerSettings(candidate, chosen_rule(options), options["timeout"])
    # Every node is read first, so that a damaged file gives one line and nothing else.
    plans = [_plan(node, declaration, declared, batch, steps) for node in nodes]
    planned = [check for plan in plans if not isinstance(plan, str) for check in plan]
    ended = iter(outcomes(planned, subject, settings, ["popen"] * options["workers"]))

    reports, unchecked = [], 0
    for node, plan in zip(nodes, plans, strict=True):
        statuses = set()
        for outcome in [plan] if isinstance(plan, str) else islice(ended, len(plan)):
            if isinstance(outcome, Report):
                reports.append(outcome)
                status, text = outcome.status, "  ".join(filter(None, [str(outcome.case), outcome.reason]))
            else:
                status, text = "not checked", outcome
            statuses.add(status)
            click.echo(printable(" ".join(f"{status:<13}{node.op_type} {node.name}: {text}".splitlines())))
        # Trained weights may be too sensitive for the longest case, which takes nothing from the others.
        unchecked += statuses == {"inconclusive"} or not statuses.isdisjoint({"not checked", "unsupported"})
    if any(report.status == "fail" for report in reports):
        click.echo(f"{'repeat':<13}add --node NAME to check one node alone")
    click.echo()
    troubles = (f"{unchecked} of {len(nodes)} nodes could not be checked",) if unchecked else ()
    finish(Run(reports=tuple(reports), troubles=troubles, max_inconclusive=1.0, max_unsupported=1.0), files)


def _chosen(nodes: list["ModelNode"], names: tuple[str, ...]) -> list["ModelNode"]:
    known = dict.fromkeys(node.name for node in nodes)
    wanted = {checks.choice("--node", name, known) for name in names} or known
    return [node for node in nodes if node.name in wanted]


def _plan(
    node: "ModelNode",
    declaration: Declaration,
    declared: dict[str, Any],
    batch: int | None,
    steps: int | None,
) -> list[NodeCheck] | str:
    """The node's checks, or why it has none."""
    from rnnverify.cases.model_cases import Uncheckable, node_cases

    try:
        cases = node_cases(node, declaration.interface.convention or "standard", batch=batch, steps=steps)
    except Uncheckable as reason:
        return str(reason)
    if node.is_quantized:  # The operator itself rounds x and h to 8 bits.
        declared = declared | {"products": "int8"}
    written = node.as_written()
    return [NodeCheck(case, written, declared) for case in cases]
