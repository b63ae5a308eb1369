"""How many planted faults a default run finds, and how many runs of correct kernels it fails.

    python -m benchmarks.recurrences.power faults [--workers N] [--only NAME]
    python -m benchmarks.recurrences.power correct [--workers N] [--only NAME] [--seed N] [--every N]

flash-linear-attention's rule is shown beside ours, on the same cases and against the same float64 results.
"""

import itertools
import multiprocessing
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import click
import numpy as np
import torch

import rnnverify as rv
from benchmarks.recurrences import chunked, fused
from benchmarks.recurrences.faults import FAULTS, OF_PRECISION
from rnnverify.verdict.decision import Checker, Decision
from rnnverify.verdict.limits.rules import Rule

CORRECT = (
    *(fused.SLstm, fused.LayerNormLstm, chunked.MLstm, chunked.GatedDeltaRule, fused.LightGru),
    *(chunked.GatedLinearAttention, chunked.GroupedAttention, chunked.SelectiveScan),
    *(chunked.Hgrn, chunked.DiagonalScan, chunked.MinGru),
)
# Its tests allow a relative rms error from the first to the last of these, and most often the second.
RATIOS = (0.002, 0.005, 0.02)
_NEGLIGIBLE = 1e-6


def relative_error(decision: Decision) -> float:
    """Of the worst tensor. A fault that needs no limit counts for every rule."""
    if decision.outcome is None or decision.outcome.result.faults:
        return np.inf
    result, comparison = decision.outcome
    ratios = [0.0]
    for name, tensor in result.tensors.items():
        exact = comparison.reference.exact[name]
        if not np.abs(tensor - exact).max() <= _NEGLIGIBLE:
            ratios.append(
                np.sqrt(np.square(tensor - exact).mean()) / (np.sqrt(np.square(exact).mean()) + 1e-8)
            )
    return float(np.nan_to_num(ratios, nan=np.inf).max())


def _find_fault(job: tuple[Any, str]) -> tuple[Any, str, str, float]:
    """The first case that fails, and the largest relative error of the run, as far as it matters."""
    candidate = job[0]().candidate(dtypes=job[1])
    found, worst = "", 0.0
    for case in rv.fit("standard", candidate).cases:
        decision = Checker(candidate, Rule("allclose" if found else "calibrated")).decide(case)
        found = found or (str(case) if decision.status == "fail" else "")
        worst = max(worst, relative_error(decision))
        if found and worst >= RATIOS[-1]:
            break
    return *job, found, worst


def _run_correct(seed: int, every: int, job: tuple[Any, str]) -> tuple[Any, str, Counter[Any], list[str]]:
    candidate = job[0](chunk=(16, 32, 64)[seed % 3]).candidate(dtypes=job[1])
    counts: Counter[Any] = Counter()
    others = []
    for case in rv.fit("standard", candidate, seed=seed).cases[seed % every :: every]:
        decision = Checker(candidate, Rule()).decide(case)
        counts.update(
            ["runs", decision.status, *(ratio for ratio in RATIOS if relative_error(decision) >= ratio)]
        )
        others += [f"{decision.status} {case} {decision.reason}"] * (decision.status != "pass")
    return *job, counts, others


def _each(work: Callable[[Any], Any], kernels: Any, options: dict[str, Any]) -> Iterator[Any]:
    chosen = [kernel for kernel in kernels if not options["only"] or kernel.__name__ in options["only"]]
    with multiprocessing.get_context("spawn").Pool(options["workers"], torch.set_num_threads, (1,)) as pool:
        yield from pool.imap_unordered(work, itertools.product(chosen, options["dtype"]))


def _faults(options: dict[str, Any]) -> dict[str, Counter[Any]]:
    totals: dict[str, Counter[Any]] = defaultdict(Counter)
    for kernel, dtype, found, worst in _each(_find_fault, FAULTS, options):
        click.echo(f"{kernel.__name__} {dtype}: {found or 'not found'} (relative error {worst:.2g})")
        caught = [*["fail"] * bool(found), *(ratio for ratio in RATIOS if worst >= ratio)]
        totals[f"{dtype}{', of precision' * (kernel in OF_PRECISION)}"].update(["runs", *caught])
    return totals


def _correct(options: dict[str, Any]) -> dict[str, Counter[Any]]:
    totals: dict[str, Counter[Any]] = defaultdict(Counter)
    work = partial(_run_correct, options["seed"], options["every"])
    for kernel, dtype, counts, others in _each(work, CORRECT, options):
        click.echo("\n  ".join([f"{kernel.__name__} {dtype}: {dict(counts)}", *others]))
        totals[dtype] += counts
    return totals


@click.command(help=__doc__)
@click.argument("kernels", type=click.Choice(["faults", "correct"]))
@click.option("--dtype", multiple=True, default=["float32", "bfloat16"])
@click.option("--only", multiple=True, help="The name of a kernel's class.")
@click.option("--workers", default=1)
@click.option("--seed", default=1, help="Of the correct kernels' data. It also picks their chunk size.")
@click.option("--every", default=1, help="Only every so many cases of the correct kernels.")
def main(kernels: str, **options: Any) -> None:
    totals = _faults(options) if kernels == "faults" else _correct(options)
    columns = ("runs", "fail", "error", "inconclusive", *RATIOS)
    click.echo(f"\n| | {' | '.join(map(str, columns))} |\n{'|---' * (len(columns) + 1)}|")
    for name, counts in sorted(totals.items()):
        click.echo(f"| {name} | {' | '.join(f'{counts[column]:,}' for column in columns)} |")


if __name__ == "__main__":
    main()
