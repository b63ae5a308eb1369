"""`rnnverify check`."""

import re
import signal
import time
from datetime import date
from typing import Any

import click

import rnnverify
from rnnverify.candidates.lookup import BUILT_IN, as_candidate
from rnnverify.cases.grids import GRIDS
from rnnverify.cli.options import (
    chosen_rule,
    finish,
    report_files,
    report_options,
    rule_options,
    set_option,
    timeout_option,
)
from rnnverify.cli.progress import showing_progress
from rnnverify.report import terminal
from rnnverify.report.defaults import MAX_INCONCLUSIVE, MAX_UNSUPPORTED
from rnnverify.report.known import read_known_failures
from rnnverify.support import checks, machine
from rnnverify.support.text import one_line
from rnnverify.sweep.jobs import WorkerSettings
from rnnverify.sweep.selection import OPTIONS, Selection
from rnnverify.sweep.shards import Shard, plan_digest
from rnnverify.sweep.sweeping import Sweep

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
@set_option
@click.option("-x", "--exitfirst", is_flag=True, help="Stop at the first failure.")
@click.option(
    "--explore", metavar="SECONDS", default=0.0, help="After the grid, go on with random cases for this long."
)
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
@timeout_option
@rule_options
@click.option("--known-failures", metavar="FILE", help="Lines of: CASE [CANDIDATE]  # reason")
@click.option(
    "--max-inconclusive",
    metavar="SHARE",
    default=MAX_INCONCLUSIVE,
    show_default=True,
    help="The share of the cases, from 0 to 1, that may be inconclusive.",
)
@click.option(
    "--max-unsupported",
    metavar="SHARE",
    default=MAX_UNSUPPORTED,
    show_default=True,
    help="The share of the cases that the candidate may refuse at run time.",
)
@report_options
def command(name: str | None, **options: Any) -> None:
    started = time.monotonic()
    shard = Shard.parse(options["shard"])
    workers = _workers(options["workers"], options["tx"])
    rule = chosen_rule(options)
    explore = checks.real("--explore", options["explore"], 0)
    shares = {
        key: checks.real(f"--{key.replace('_', '-')}", options[key], 0, 1)
        for key in ("max_inconclusive", "max_unsupported")
    }
    known = read_known_failures(options["known_failures"])
    files = report_files(options, options["known_failures"])
    selection = Selection.parse(*(options[key] for key in OPTIONS))

    name = _own_engine() if name is None else name
    candidate = as_candidate(name)
    every_case, left_out = selection.fitted("standard", candidate)
    if not every_case:
        why = f": {candidate.name} leaves out {', '.join(dict.fromkeys(left_out))}" if left_out else ""
        raise ValueError(f"these options choose no case{why}")
    cases = shard.of(every_case)
    if cases and not options["tx"]:  # Other machines may have more memory.
        max(cases, key=lambda case: case.elements).require_room()
    detail = f" ({candidate.detail})" if candidate.detail else ""
    click.echo(one_line(f"Checking {terminal.cases(len(cases))} on {candidate.name}{detail}"), err=True)

    # Each night and each shard gets other random cases.
    further = (
        selection.random_cases(candidate, f"{selection.seeds or date.today()} {shard.number}")
        if explore
        else ()
    )
    # A cancelled CI job keeps its results.
    handler = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with showing_progress(len(cases)) as progress:
            sweep = Sweep(
                WorkerSettings(name, rule, options["timeout"]),
                candidate,
                cases,
                workers,
                progress,
                options["exitfirst"],
                further,
                explore,
            )
            run = sweep.run(
                started,
                left_out=left_out,
                known=known,
                **shares,
                shard=shard.number,
                shards=shard.total,
                plan=plan_digest([candidate.name, rule, *every_case]),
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
