"""How often a report names the place of a fault that is planted in one value, with the buffers returned.

Sizes are drawn evenly in their logarithm, from just above rounding: small faults are the hard ones to place.
"""

import random
from collections import Counter

import click

import rnnverify as rv
from benchmarks.planted.one_place import Spot, random_spot, training_cases, wrong_at
from rnnverify.arithmetic import FORMATS

# Times the roundoff and the gain of the type's limits.
LEAST, MOST = 1.25, 200


@click.command(help=__doc__)
@click.option("--faults", default=2000, help="For each type.")
@click.option("--grid", default="standard", type=click.Choice(["standard", "sizes"]))
@click.option("--seed", default=0)
def main(faults: int, grid: str, seed: int) -> None:
    choices = random.Random(seed)
    print("| type | planted | failed the case | named |\n|---|---|---|---|")
    for dtype in ("float32", "float16", "bfloat16"):
        precision, counts = FORMATS[dtype], Counter[str]()
        for model in choices.choices(training_cases(dtype, grid), k=faults):
            case = model.replace(seed=choices.randrange(10**6))
            size = precision.roundoff * precision.gain * LEAST * (MOST / LEAST) ** choices.random()
            spot = random_spot(case, choices)
            report = rv.verify(wrong_at(case, spot, size), case, shrink=False)
            if report.status == "fail":
                counts["failed"] += 1
                counts["named"] += (named := Spot.of(report.place)) == spot
                if named != spot:
                    click.echo(f"{case}: {size:.3g} at {tuple(spot)} is put at {tuple(named)}", err=True)
        print(f"| {dtype} | {faults:,} | {counts['failed']:,} | {counts['named']:,} |", flush=True)


if __name__ == "__main__":
    main()
