"""`rnnverify export`."""

import shlex
from typing import Any

import click

from rnnverify.candidates.capabilities import FEATURES
from rnnverify.candidates.declaration import Declaration
from rnnverify.candidates.protocol import Candidate
from rnnverify.cli.declaring import declaration_options, declared, storage_option
from rnnverify.cli.options import set_option
from rnnverify.exchange import export
from rnnverify.exchange.exporting import as_declared
from rnnverify.exchange.manifest import CaseManifest
from rnnverify.exchange.thinning import thinned
from rnnverify.report import terminal
from rnnverify.support import checks
from rnnverify.support.text import printable
from rnnverify.sweep.selection import OPTIONS, Selection, listed

# Files have no strides, and are judged once.
_ONE_PLAIN_CALL = {"strided": False, "calls": 1, "earlier": None}
_MIB_FOR_STANDARD = 500


@click.command("export", short_help="Write cases as files, for a kernel that Python cannot call.")
@click.argument("folder")
@click.option("--case", "cases", metavar="CASE", multiple=True, help="This case, not a grid.")
@click.option("--grid", "grids", metavar="NAME", multiple=True, help="As for check.  [default: smoke]")
@click.option("--cell", "cells", metavar="CELL", multiple=True, help="Only relu, tanh, lstm or gru.")
@click.option("--dtype", "dtypes", metavar="TYPE", multiple=True, help="Only this type.  [default: float32]")
@click.option("--seed", "seeds", metavar="N", multiple=True, help="Draw the data from this seed.")
@click.option(
    "--layout", "layouts", metavar="NAME", multiple=True, help="Only packed, seq_major or batch_major."
)
@set_option
@click.option("--max-layers", type=int, metavar="N", help="At most this many layers.")
@click.option(
    "--with", "has", metavar="FEATURE", multiple=True, help=f"The kernel has: {', '.join(FEATURES)}."
)
@click.option("--without", "lacks", metavar="FEATURE", multiple=True, help="The kernel lacks one of those.")
@declaration_options
@storage_option
@click.option("--buffers", is_flag=True, help="Also write the expected reserve and workspace.")
@click.option(
    "--max-disk",
    type=click.IntRange(min=0),
    metavar="MIB",
    help=f"Leave out large cases to fit; 0: no limit.  [default: {_MIB_FOR_STANDARD} for standard, else 0]",
)
def command(folder: str, storage: str, buffers: bool, max_disk: int | None, **options: Any) -> None:
    """Write inputs and expected values into FOLDER, which must be new or empty.

    One --case goes into FOLDER itself; otherwise each case gets a numbered folder. The kernel reads case.txt
    and inputs/NAME.bin, and writes results/NAME.bin. Then `rnnverify compare FOLDER` judges them.
    """
    has, lacks = (
        {checks.choice("a feature", name, FEATURES) for name in listed(options[key])}
        for key in ("has", "lacks")
    )
    if has & lacks:
        raise ValueError(f"{min(has & lacks)} is given to both --with and --without")
    features: dict[str, Any] = {name: name in has for name in has | lacks}
    declaration = Declaration(
        layouts=listed(options["layouts"]) or None,
        max_layers=options["max_layers"],
        **features,
        **declared(options),
    )
    selection = Selection.parse(*(options[key] for key in OPTIONS))
    is_standard = "standard" in selection.grids
    cases, left_out = selection.fitted(
        "smoke", Candidate(lambda case, inputs: {}, declaration), **(_ONE_PLAIN_CALL if is_standard else {})
    )
    if mib := _MIB_FOR_STANDARD * is_standard if max_disk is None else max_disk:
        manifests = [
            CaseManifest(as_declared(case, declaration), declaration, storage, buffers) for case in cases
        ]
        kept = thinned(manifests, mib * 2**20)
        if cases and not kept:
            raise ValueError(f"no case fits into --max-disk {mib}: raise it, or give 0 for no limit")
        if len(kept) < len(cases):
            left_out += (f"{terminal.cases(len(cases) - len(kept))} too large for --max-disk {mib}",)
        cases = kept
    single = len(cases) == len(selection.cases) == 1
    export(
        folder,
        cases[0] if single else cases,
        declaration,
        storage=storage,
        buffers=buffers,
        left_out=left_out,
    )
    announce(folder, len(cases), left_out)


def announce(folder: str, count: int, left_out: tuple[str, ...] = ()) -> None:
    lines = [f"exported  {terminal.cases(count)} to {folder}"]
    lines += [f"left out  {', '.join(dict.fromkeys(left_out))}"] if left_out else []
    lines += [f"next      write the results, then: rnnverify compare {shlex.quote(folder)}"]
    click.echo(printable("\n".join(lines)))
