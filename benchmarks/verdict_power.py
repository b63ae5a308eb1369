"""How many planted faults each rule catches, and how many honest runs it fails.

    python -m benchmarks.verdict_power [--cases 100] [--honest 600] [--by-fault]

A faulty case is one where the fault's condition holds and changes an output at all. The faulty kernel returns
outputs only, no reserve. Only the status "fail" counts as caught. Faults weigh equally.
"""

import random
from collections import Counter
from collections.abc import Iterator
from typing import Any

import click
import numpy as np

import rnnverify as rv
from benchmarks.planted.catalogue import BASIC_ROWS, FAULTS, Fault
from benchmarks.planted.model import Style, candidate
from rnnverify.candidates.lookup import as_candidate
from rnnverify.verdict.decision import Examiner
from rnnverify.verdict.intake import Handover
from rnnverify.verdict.rules import Rule

DTYPES = ("float32", "float16", "bfloat16")
MODELS = [
    candidate("NumPy, every result rounded", style=Style("everything", "exp", "split", returns_buffers=True)),
    candidate("NumPy, buffers rounded", style=Style("buffers", "tanh")),
]
# Above this many elements of y, the NumPy model is too slow to run for every fault.
SAMPLED_SIZE = 20_000


def methods(case: rv.Case) -> dict[str, tuple[Rule, rv.Case]]:
    tolerance = 1e-4 if case.dtype == "float32" else 1e-2
    return {
        "rnnverify": (Rule(), case),
        "MIOpen's data and rms rule": (Rule("miopen"), case.replace(data="miopen")),
        "assert_close defaults": (Rule("allclose"), case),
        "allclose at 1e-4 or 1e-2": (Rule("allclose", tolerance, tolerance), case),
    }


def statuses(kernel: rv.Candidate, case: rv.Case) -> dict[str, str]:
    return {
        name: Examiner(kernel, rule).decide(judged).status for name, (rule, judged) in methods(case).items()
    }


def changes_an_output(fault: Fault, case: rv.Case) -> bool:
    results = []
    for kernel in (fault.candidate(), candidate("clean")):
        handover = Handover(case, kernel.declaration, case.inputs())
        results.append([kernel(case, handover.inputs) for _ in range(case.calls)][-1])
        if handover.changes():
            return True
    return any(not np.array_equal(results[0][name], results[1][name]) for name in case.wanted)


def faulty_cases(fault: Fault, cases: list[rv.Case], count: int) -> Iterator[rv.Case]:
    reached = [case for case in cases if fault.applies(case) and case.sequences.rows]
    reached = [case for case in reached if np.prod(case.shape("y")) <= SAMPLED_SIZE] or reached
    random.Random(fault.name).shuffle(reached)
    found = (case for case in reached if changes_an_output(fault, case))
    return (case for _, case in zip(range(count), found, strict=False))


def grid_cases(dtype: str, seed: int) -> list[rv.Case]:
    return [case for name in ("standard", "sizes") for case in rv.grid(name, dtype=dtype, seed=seed)]


def caught(dtype: str, count: int, seed: int) -> dict[str, dict[str, float]]:
    """fault -> method -> share caught"""
    cases, shares = grid_cases(dtype, seed), {}
    for fault in FAULTS.values():
        results = [statuses(fault.candidate(), case) for case in faulty_cases(fault, cases, count)]
        if results:
            shares[fault.name] = {m: sum(r[m] == "fail" for r in results) / len(results) for m in results[0]}
    return shares


def honest(dtype: str, kernels: list[rv.Candidate], count: int, seed: int) -> dict[str, Counter[str]]:
    """method -> status -> runs, on `standard` with as many seeds as it takes."""
    counts: dict[str, Counter[str]] = {}
    for kernel in kernels:
        cases = rv.fit("standard", kernel, dtype=dtype).cases
        for index in range(count if cases else 0):
            case = cases[index % len(cases)].replace(seed=seed + index // len(cases))
            for method, status in statuses(kernel, case).items():
                counts.setdefault(method, Counter())[status] += 1
                if method == "rnnverify" and status not in ("pass", "inconclusive"):
                    print(f"{status}: {kernel.name} {case}")
    return counts


@click.command(help=__doc__)
@click.option("--cases", default=100, help="Faulty cases for each fault and type.")
@click.option("--honest", "runs", default=600, help="Honest runs for each kernel and type.")
@click.option("--kernel", "names", multiple=True, default=["cuda-host", "torch"], help="Honest kernels.")
@click.option("--dtype", "dtypes", multiple=True, default=DTYPES)
@click.option("--seed", default=0)
@click.option("--by-fault", is_flag=True)
def main(
    cases: int, runs: int, names: tuple[str, ...], dtypes: tuple[str, ...], seed: int, by_fault: bool
) -> None:
    kernels = [*MODELS, *map(as_candidate, names)]
    table: dict[str, list[Any]] = {}
    for dtype in dtypes:
        shares, counts = caught(dtype, cases, seed), honest(dtype, kernels, runs, seed)
        ours = {name: share["rnnverify"] for name, share in shares.items()}
        if by_fault:
            print(dtype, *(f"  {share:6.1%} {name}" for name, share in ours.items() if share < 1), sep="\n")
        print(f"{dtype}: {len(ours)} faults apply; never caught: {[n for n, s in ours.items() if s == 0]}")
        print(f"{dtype}: honest runs under our rule: {dict(counts.get('rnnverify', {}))}", flush=True)
        for method in methods(rv.grid("smoke")[0]):
            basic = [share[method] for name, share in shares.items() if FAULTS[name].row in BASIC_ROWS]
            failed = counts[method]["fail"] / counts[method].total() if counts else np.nan
            table.setdefault(method, []).append(f"{100 * np.mean(basic or np.nan):.1f} / {100 * failed:.2f}")
    print("\n% of faulty cases caught (the first 35 faults) / % of honest runs failed\n")
    print("| method |", " | ".join(dtypes), "|\n|" + "---|" * (1 + len(dtypes)))
    for method, cells in table.items():
        print(f"| {method} |", " | ".join(cells), "|")


if __name__ == "__main__":
    main()
