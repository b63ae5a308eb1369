"""How often a report names the place of a fault that is planted in one value, with the buffers returned.

Sizes are drawn evenly in their logarithm, from just above rounding: small faults are the hard ones to place.
"""

import random
from collections import Counter

import click

from benchmarks.planted.one_place import Spot, random_spot, training_cases, wrong_at
from benchmarks.processes import each, workers_option
from rnnverify.arithmetic import FORMATS
from rnnverify.verdict.decision import Checker
from rnnverify.verdict.diagnosis.suspects import SuspectElements
from rnnverify.verdict.limits.rules import Rule

# Times the roundoff and the gain of the type's limits.
LEAST, MOST = 1.25, 200


def counts_in(dtype: str, faults: int, grid: str, seed: int) -> Counter[str]:
    choices, row, counts = random.Random(seed), FORMATS[dtype], Counter[str]()
    for model in choices.choices(training_cases(dtype, grid), k=faults):
        case = model.replace(seed=choices.randrange(10**6))
        size = row.roundoff * row.gain * LEAST * (MOST / LEAST) ** choices.random()
        spot = random_spot(case, choices)
        # Not the whole report, most of whose time goes into looking for an explanation.
        status, outcome, *_ = Checker(wrong_at(case, spot, size), Rule()).decide(case)
        if status == "fail":
            result, comparison = outcome
            named = Spot.of(
                comparison.reference.first_place(SuspectElements(case, comparison, result.tensors))
            )
            counts.update(failed=1, named=int(named == spot))
            if named != spot:
                click.echo(f"{case}: {size:.3g} at {tuple(spot)} is put at {tuple(named)}", err=True)
    return counts


@click.command(help=__doc__)
@click.option("--faults", default=2000, help="For each type.")
@click.option("--grid", default="standard", type=click.Choice(["standard", "sizes"]))
@click.option("--seed", default=0)
@workers_option
def main(faults: int, grid: str, seed: int, workers: int) -> None:
    print("| type | planted | failed the case | named |\n|---|---|---|---|")
    jobs = [(dtype, faults, grid, seed) for dtype in ("float32", "float16", "bfloat16")]
    for (dtype, *_), counts in each(counts_in, jobs, workers):
        print(f"| {dtype} | {faults:,} | {counts['failed']:,} | {counts['named']:,} |", flush=True)


if __name__ == "__main__":
    main()
