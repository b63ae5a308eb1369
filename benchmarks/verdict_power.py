"""How many planted faults are caught: by single cases, under each rule and declaration, and by whole runs.

A faulty case is one where the fault's condition holds and changes an output at all. The faulty kernel returns
outputs only, no reserve. Only the status "fail" counts as caught. Faults weigh equally.
"""

import random
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from itertools import islice

import click
import numpy as np

import rnnverify as rv
from benchmarks.planted.arithmetics import ARITHMETICS
from benchmarks.planted.catalogue import BASIC_ROWS, FAULTS, Fault
from benchmarks.planted.kinds import KINDS, WRONG_WHERE
from benchmarks.planted.model import MOST_STEPS, STYLES, candidate
from benchmarks.processes import each, workers_option
from rnnverify.verdict.calls import CopiedCall
from rnnverify.verdict.decision import Checker
from rnnverify.verdict.limits.rules import Rule

DTYPES = ("float32", "float16", "bfloat16")
OURS = "calibrated"
# Above this many elements of y, or this cost, the NumPy model is too slow to run for every fault.
SAMPLED_SIZE, SAMPLED_COST = 20_000, 0.05


def methods(case: rv.Case) -> dict[str, tuple[Rule, rv.Case]]:
    tolerance = 1e-4 if case.dtype == "float32" else 1e-2
    return {
        OURS: (Rule(), case),
        "MIOpen's data and rms rule": (Rule("miopen"), case.replace(data="miopen")),
        "the defaults of `assert_close`": (Rule("allclose"), case),
        "`allclose` at 1e-4 (float32) or 1e-2": (Rule("allclose", tolerance, tolerance), case),
    }


def fails(kernel: rv.Candidate, rule: Rule, case: rv.Case) -> bool:
    return Checker(kernel, rule).decide(case).status == "fail"


def changes_an_output(faulty: rv.Candidate, clean: rv.Candidate, case: rv.Case) -> bool:
    results = []
    for kernel in (faulty, clean):
        copied = CopiedCall(kernel.declaration, Checker(kernel, Rule()).call_of(case))
        results.append([kernel(*copied.handed) for _ in range(case.calls)][-1])
        if copied.changes():
            return True
    return any(
        not np.array_equal(*(result[name].astype(float) for result in results), True) for name in case.wanted
    )


@cache
def clean_kernel(name: str) -> rv.Candidate:
    """`name` is a type, or a key of `ARITHMETICS`."""
    return (
        ARITHMETICS[name].candidate()
        if name in ARITHMETICS
        else rv.candidate(candidate("clean"), dtypes=name)
    )


@cache
def cases_of(name: str, grid: str, seed: int = 0) -> list[rv.Case]:
    cases = rv.fit(grid, clean_kernel(name)).cases
    return [case.replace(seed=seed) for case in cases if case.sequences.rows and case.steps <= MOST_STEPS]


def sampled(name: str, fault: Fault | None, seed: int) -> Iterator[rv.Case]:
    cases = cases_of(name, "standard", seed) + cases_of(name, "sizes", seed)
    # A case with a NaN asks nothing of dw or of one sequence, so a change there is no fault.
    cases = [case for case in cases if fault is None or (fault.applies(case) and case.data != "nan")]
    cases = [
        case for case in cases if np.prod(case.shape("y")) <= SAMPLED_SIZE and case.cost <= SAMPLED_COST
    ] or cases
    random.Random(fault.name if fault else "").shuffle(cases)
    return iter(cases)


def shares_failed(name: str, fault_name: str, count: int, seed: int) -> dict[str, float]:
    """By method. `fault_name` may also be that of an honest style."""
    if fault_name in STYLES:
        kernel, cases = candidate(fault_name, style=STYLES[fault_name]), sampled(name, None, seed)
    else:
        fault = FAULTS[fault_name]
        kernel = (
            ARITHMETICS[name].candidate(faults={fault.tap: fault.change})
            if name in ARITHMETICS
            else fault.candidate()
        )
        cases = (
            case
            for case in islice(sampled(name, fault, seed), 5 * count)
            if changes_an_output(kernel, clean_kernel(name), case)
        )
    failed = defaultdict(list)
    for case in islice(cases, count):
        for method, judged in islice(methods(case).items(), 1 if name in ARITHMETICS else None):
            failed[method].append(fails(kernel, *judged))
    return {method: float(np.mean(results)) for method, results in failed.items()}


def default_run_fails(dtype: str, name: str) -> bool | None:
    """None if the fault cannot occur in the type. Only the cases that meet a fault's condition count."""
    if name in KINDS:
        kernel = KINDS[name]()
        cases = list(filter(WRONG_WHERE.get(name, bool), rv.fit("standard", kernel, dtype=dtype).cases))
    else:
        kernel, cases = (
            FAULTS[name].candidate(),
            list(filter(FAULTS[name].applies, cases_of(dtype, "standard"))),
        )
    if not cases or (dtype == "float16" and name in _BEYOND_FLOAT16):
        return None
    return any(fails(kernel, Rule(), case) for case in cases)


_BEYOND_FLOAT16 = ("x_passes_through_float16", "tiny_gradients_flushed", "gradients_clipped_at_10000")


def _mean(shares: list[float]) -> str:
    return f"{100 * np.mean(shares):.1f}"


def single_cases(count: int, seed: int, workers: int) -> None:
    basic = [name for name, fault in FAULTS.items() if fault.row in BASIC_ROWS]
    jobs = [
        (dtype, name, count * (10 if name in STYLES else 1), seed)
        for dtype in DTYPES
        for name in (*STYLES, *basic)
    ]
    table: dict[str, dict[tuple[str, bool], list[float]]] = defaultdict(lambda: defaultdict(list))
    for (dtype, name, *_), shares in each(shares_failed, jobs, workers):
        for method, share in shares.items():
            table[method][dtype, name in STYLES].append(share)
        if name in FAULTS and shares.get(OURS, 1) < 1:
            click.echo(f"{dtype}: {shares[OURS]:.0%} of {name}", err=True)
    print(
        "\n% of faulty cases that fail / % of correct ones\n\n| rule |",
        " | ".join(DTYPES),
        "|\n|---|---|---|---|",
    )
    for method, row in table.items():
        print(
            f"| {method} |",
            " | ".join(f"{_mean(row[d, False])} / {_mean(row[d, True])}" for d in DTYPES),
            "|",
        )


def under_declarations(count: int, seed: int, workers: int) -> None:
    """Without the faults of precision, some of which are just what is declared."""
    names = [name for name, fault in FAULTS.items() if fault.row in BASIC_ROWS[:-1]]
    table = defaultdict(list)
    for (name, *_), shares in each(
        shares_failed, [(a, f, count, seed) for a in ARITHMETICS for f in names], workers
    ):
        table[name] += shares.values()
    print(
        "\n| kernel | type | declares | faults | % of faulty cases that fail | faults that some case "
        "catches |\n" + "|---" * 6 + "|"
    )
    for name, shares in table.items():
        row = ARITHMETICS[name]
        print(
            f"| {name} | {row.dtype} | `{row.keyword}={row.value!r}` | {len(shares)} | {_mean(shares)} | "
            f"{sum(map(bool, shares))} |"
        )


def whole_runs(count: int, seed: int, workers: int) -> None:
    table: dict[str, dict[str, bool]] = defaultdict(dict)
    for (dtype, name), failed in each(
        default_run_fails, [(d, n) for d in DTYPES for n in (*FAULTS, *KINDS)], workers
    ):
        table[dtype] |= {} if failed is None else {name: failed}
    print("\n| type | faults | fail a default run | missed |\n|---|---|---|---|")
    for dtype, row in table.items():
        print(
            f"| {dtype} | {len(row)} | {sum(row.values())} | "
            f"{', '.join(name for name in row if not row[name])} |"
        )


TABLES = {"cases": single_cases, "declarations": under_declarations, "runs": whole_runs}


@click.command(help=__doc__)
@click.argument("tables", nargs=-1, type=click.Choice(list(TABLES)))
@click.option("--cases", "count", default=40, help="Faulty cases for each fault and type.")
@click.option("--seed", default=0)
@workers_option
def main(tables: tuple[str, ...], count: int, seed: int, workers: int) -> None:
    for name in tables or TABLES:
        TABLES[name](count, seed, workers)


if __name__ == "__main__":
    main()
