"""`rnnverify compare`."""

from pathlib import Path
from typing import Any

import click

from rnnverify.cli.declaring import declaration_options, declared
from rnnverify.cli.options import finish, report_files, report_options, rule_options
from rnnverify.exchange import compare, manifest
from rnnverify.report.run import Run


@click.command("compare", short_help="Judge the files that a kernel wrote for exported cases.")
@click.argument("folder")
@click.argument("results", required=False)
@declaration_options
@rule_options
@report_options
def command(folder: str, results: str | None, **options: Any) -> None:
    """Judge the results for FOLDER, which `rnnverify export` wrote, against a reference computed anew.

    They are results/NAME.bin or results.npz beside each case's manifest, unless RESULTS names another folder
    or .npz. Declarations made at export hold unless they are made again here.
    """
    files = report_files(options, folder, Path(folder, manifest.NAME), results)
    limits = {key: options[key] for key in ("rule", "rtol", "atol")}
    reports, left_out = compare(folder, results, **limits, **declared(options))
    finish(Run(reports=tuple(reports), left_out=left_out), files)
