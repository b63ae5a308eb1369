"""`rnnverify check`."""

import re
import signal
import time
from typing import Any

import click

import rnnverify
from rnnverify.candidates.lookup import BUILT_IN, as_candidate
from rnnverify.cases import footprint
from rnnverify.cases.grids import GRIDS
from rnnverify.cli.options import finish, report_options, rule_options
from rnnverify.cli.progress import showing_progress
from rnnverify.report import terminal
from rnnverify.report.defaults import MAX_INCONCLUSIVE, TIMEOUT
from rnnverify.report.known import read_known_failures
from rnnverify.report.writing import ReportFiles
from rnnverify.support import checks
from rnnverify.support.text import printable
from rnnverify.sweep import machine
from rnnverify.sweep.rounds import Sweep
from rnnverify.sweep.selection import Selection
from rnnverify.sweep.shards import Shard, plan_digest
from rnnverify.verdict.verify import verify_many

_MAX_WORKERS = 1024
_HELP = f"""Check a candidate over a grid of cases.

CANDIDATE is module:object (found from the current folder too), or one of {", ".join(BUILT_IN)}.
With none, it is cuda if there is a GPU, and else cuda-host.

The options that choose cases may be repeated. Exit status: 0 if green, 1 if not, 2 for wrong use.
"""


@click.command("check", help=_HELP, short_help="Check a candidate over a grid of cases.")
@click.argument("name", metavar="[CANDIDATE]", required=False)
@click.option(
    "--grid",
    "grids",
    metavar="NAME",
    multiple=True,
    help=f"{', '.join(GRIDS)}, or module:object for your own list of cases.  [default: standard]",
)
@click.option("--case", "cases", metavar="CASE", multiple=True, help="This case, not a grid.")
@click.option("--cell", "cells", metavar="CELL", multiple=True, help="Only relu, tanh, lstm or gru.")
@click.option(
    "--dtype", "dtypes", metavar="TYPE", multiple=True, help="float64, float32, float16, bfloat16 or all."
)
@click.option("--seed", "seeds", metavar="N", multiple=True, help="Draw the data from this seed.")
@click.option("--shard", metavar="I/N", default="1/1", help="Only part I of N. Join the parts with merge.")
@click.option(
    "-n",
    "--workers",
    metavar="N",
    help="Worker processes; auto for one a core; 0 to run in this process, for a debugger.  [default: 1]",
)
@click.option(
    "--tx", metavar="SPEC", multiple=True, help="Workers in pytest-xdist's form, such as 8*ssh=host."
)
@click.option(
    "--timeout",
    metavar="SECONDS",
    default=TIMEOUT,
    show_default=True,
    help="For one call of the candidate; more for the first call and large cases; 0 for none.",
)
@rule_options
@click.option("--known-failures", metavar="FILE", help="Lines of: CASE [CANDIDATE]  # reason")
@click.option(
    "--max-inconclusive",
    metavar="SHARE",
    default=MAX_INCONCLUSIVE,
    show_default=True,
    help="The share of the cases, from 0 to 1, that may be inconclusive.",
)
@report_options
def command(name: str | None, **options: Any) -> None:
    started = time.monotonic()
    shard = Shard.parse(options["shard"])
    workers = _workers(options["workers"], options["tx"])
    limits = {key: options[key] for key in ("rule", "rtol", "atol")}
    timeout = checks.real("--timeout", options["timeout"], 0)
    max_inconclusive = checks.real("--max-inconclusive", options["max_inconclusive"], 0, 1)
    known = read_known_failures(options["known_failures"])
    files = ReportFiles(
        (options["known_failures"],), **{key: options[key] for key in ("json", "html", "junit")}
    )
    selection = Selection.parse(*(options[key] for key in ("grids", "cases", "cells", "dtypes", "seeds")))

    name = _own_engine() if name is None else name
    candidate = as_candidate(name)
    list(verify_many(candidate, [], **limits))  # Refuses limits that do not go together.
    every_case, left_out = selection.fitted("standard", candidate)
    if not every_case:
        why = f": {candidate.name} leaves out {', '.join(dict.fromkeys(left_out))}" if left_out else ""
        raise ValueError(f"these options choose no case{why}")
    cases = shard.of(every_case)
    if cases and not options["tx"]:  # Other machines may have more memory.
        footprint.require_room(max(cases, key=footprint.elements))
    detail = f" ({candidate.detail})" if candidate.detail else ""
    click.echo(printable(f"Checking {terminal.cases(len(cases))} on {candidate.name}{detail}"), err=True)

    # A cancelled CI job keeps its results.
    handler = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with showing_progress(len(cases)) as progress:
            run = Sweep(name, candidate, cases, limits, timeout, workers, progress).run(
                started,
                left_out=left_out,
                known=known,
                max_inconclusive=max_inconclusive,
                shard=shard.number,
                shards=shard.total,
                plan=plan_digest([candidate.name, limits, *every_case]),
            )
    finally:
        signal.signal(signal.SIGTERM, handler)
    finish(run, files)


def _own_engine() -> str:
    if rnnverify.cuda.is_available():
        click.echo("A GPU is available, so the candidate is cuda.")
        return "cuda"
    click.echo("No GPU is available, so the candidate is cuda-host: the CUDA kernel compiled for the CPU.")
    return "cuda-host"


def _workers(count: str | None, specs: tuple[str, ...]) -> list[str]:
    """One of xdist's specifications for each worker. Those of -n are local, and add to those of --tx."""
    count = count or str(int(not specs))
    count = str(machine.cores()) if count.lower() == "auto" else count
    if not count.isdecimal():
        raise ValueError(f"-n must be a whole number or auto; got {count!r}")
    workers = []
    for spec in (f"{count}*popen", *specs):
        match = re.fullmatch(r"(?:(\d+)\*)?(.*\b(?:popen|ssh=|socket=|vagrant_ssh=).*)", spec)
        if match is None:
            raise ValueError(f"--tx needs popen, ssh=HOST or socket=HOST:PORT; got {spec!r}")
        workers += [match[2]] * checks.integer("the number of workers", int(match[1] or 1), 0, _MAX_WORKERS)
    return workers
