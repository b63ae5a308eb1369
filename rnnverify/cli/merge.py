"""`rnnverify merge`."""

import click

from rnnverify.cli.options import finish, report_options
from rnnverify.report.records import read_run
from rnnverify.report.run import merge
from rnnverify.report.writing import ReportFiles


@click.command("merge")
@click.argument("shards", metavar="REPORT.json...", nargs=-1, required=True)
@report_options
def command(shards: tuple[str, ...], **paths: str | None) -> None:
    """Join the JSON reports of a run's shards into its verdict."""
    if len(set(shards)) < len(shards):
        raise ValueError(f"{max(shards, key=shards.count)} is given twice")
    files = ReportFiles(shards, **paths)
    finish(merge({path: read_run(path) for path in shards}), files)
