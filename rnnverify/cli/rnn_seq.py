"""`rnnverify rnn`, `rnnfp16`, `rnn_seq` and `rnn_seqfp16`: the commands named after MIOpenDriver's."""

from typing import Any

import click

from rnnverify.cases.driver import parse_line
from rnnverify.cases.driver_flags import COMMANDS, FLAGS
from rnnverify.cli import check
from rnnverify.cli.declaring import storage_option
from rnnverify.cli.export import announce
from rnnverify.cli.options import report_options, rule_options
from rnnverify.exchange import export

_HELP = """Read a MIOpenDriver line, or just the flags of its {name} command, and print its case.

With no candidate there is no verdict: MIOpen does not run. The flags:

{flags}
"""


def _command(name: str) -> click.Command:
    family, dtype = COMMANDS[name]
    flags = ", ".join(f"--{long} (-{short})" for long, (short, _) in FLAGS[family].items())

    @click.command(
        name,
        help=_HELP.format(name=name, flags=flags),
        short_help=f"Read a pasted MIOpenDriver line, or the flags of {family} in {dtype}.",
        context_settings={"ignore_unknown_options": True},
    )
    @click.argument("line", nargs=-1, type=click.UNPROCESSED)
    @click.option("--check", "--candidate", "candidate", metavar="CANDIDATE", help="Check it on the case.")
    @click.option(
        "--export", "folder", metavar="FOLDER", help="Write the case as files, with expected buffers."
    )
    @storage_option
    @rule_options
    @report_options
    @click.pass_context
    def run(
        context: click.Context,
        line: tuple[str, ...],
        candidate: str | None,
        folder: str | None,
        storage: str,
        **judging: Any,
    ) -> None:
        if candidate is None and (
            asked := [key for key in judging if judging[key] not in (None, "calibrated")]
        ):
            raise ValueError(f"--{asked[0]} needs --check CANDIDATE: without one there is no verdict")
        parsed = parse_line([click.unstyle(part) for part in line], name)  # CI logs hold colour codes.
        click.echo(f"case      {parsed.case}")
        click.echo("assumed   what such a line does not say:")
        for text in parsed.assumed:
            click.echo(f"            {text}")
        for text in parsed.ignored:
            click.echo(f"ignored   {text}")
        if folder is not None:
            export(folder, parsed.case, storage=storage, buffers=True)
            announce(folder, 1)
        if candidate is None:
            click.echo(
                "verdict   none: MIOpen has not run. --check CANDIDATE or --export FOLDER leads to one"
            )
        else:
            context.invoke(check.command, name=candidate, cases=(str(parsed.case),), **judging)

    return run


rnn = _command("rnn")
rnnfp16 = _command("rnnfp16")
rnn_seq = _command("rnn_seq")
rnn_seqfp16 = _command("rnn_seqfp16")
