"""How often correct kernels fail the default grid, or are inconclusive on it.

The NumPy kernels take too long over thousands of steps, so they get only the cases up to 1,025.
"""

from collections import Counter, defaultdict
from functools import cache

import click

import rnnverify as rv
from benchmarks.planted.arithmetics import ARITHMETICS
from benchmarks.planted.model import MOST_STEPS, STYLES, candidate
from benchmarks.processes import each, workers_option
from rnnverify.verdict.decision import Checker
from rnnverify.verdict.limits.rules import Rule

_PARTS = 8


@cache
def honest(name: str) -> rv.Candidate:
    if name in ARITHMETICS:
        return ARITHMETICS[name].candidate()
    return candidate(name, style=STYLES[name]) if name in STYLES else rv.candidate(name)


@cache
def cases_of(name: str, dtype: str) -> list[rv.Case]:
    cases = rv.fit("standard", honest(name), dtype=dtype).cases
    return [case for case in cases if case.steps <= MOST_STEPS or name not in {*STYLES, *ARITHMETICS}]


def statuses(name: str, dtype: str, seed: int, part: int, every: int) -> tuple[Counter[str], list[str]]:
    checker, counts, lines = Checker(honest(name), Rule()), Counter[str](), []
    for case in cases_of(name, dtype)[seed % every :: every][part::_PARTS]:
        decision = checker.decide(case := case.replace(seed=seed))
        counts[decision.status] += 1
        if decision.status != "pass":
            score = decision.outcome.comparison.score if decision.outcome else 0
            lines.append(f"{decision.status} {score:.2f} {name}: {case} {decision.reason}")
    return counts, lines


@click.command(help=__doc__)
@click.option(
    "--kernel", "names", multiple=True, help="[default: our own, torch, onnxruntime and two in NumPy]"
)
@click.option("--declared", is_flag=True, help="Instead, the kernels that declare an arithmetic.")
@click.option("--seed", "seeds", multiple=True, type=int, default=[1])
@click.option("--every", default=1, help="Only one case in so many.")
@workers_option
def main(names: tuple[str, ...], declared: bool, seeds: tuple[int, ...], every: int, workers: int) -> None:
    names = names or tuple(ARITHMETICS if declared else ("cuda-host", "torch", "onnxruntime", *STYLES))
    jobs = [
        (name, dtype, seed, part, every)
        for name in names
        for dtype in honest(name).declaration.capabilities.dtypes or ["float32"]
        for seed in seeds
        for part in range(_PARTS)
    ]
    table: dict[str, Counter[str]] = defaultdict(Counter)
    for (name, dtype, *_), (counts, lines) in each(statuses, jobs, workers):
        table[name if name in ARITHMETICS else dtype] += counts
        click.echo("".join(f"{line}\n" for line in lines), nl=False, err=True)
    print("| | runs | failed or errored | inconclusive |\n|---|---|---|---|")
    for row, counts in table.items():
        print(
            f"| {row} | {counts.total():,} | {counts['fail'] + counts['error']} | {counts['inconclusive']} |"
        )


if __name__ == "__main__":
    main()
