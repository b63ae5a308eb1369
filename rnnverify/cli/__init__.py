"""The command line. Exit status: 0 if green, 1 if not, 2 for wrong use."""

import io
import sys
from pkgutil import resolve_name
from typing import Any

import click

from rnnverify.checks import MissingExtra
from rnnverify.text import printable

# Each loads on first use, so that one command does not pay for the libraries of another.
_COMMANDS = {
    "check": "check:command",
    "merge": "merge:command",
    "model": "model:command",
    "export": "export:command",
    "compare": "compare:command",
    "rnn_seq": "rnn_seq:command",
    "rnn_seqfp16": "rnn_seq:half_command",
}


class _WrongUse(click.ClickException):
    exit_code = 2


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return resolve_name(f"{__name__}.{_COMMANDS[cmd_name]}") if cmd_name in _COMMANDS else None

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:  # As under `| head`; click ends quietly.
            raise
        except (ValueError, TypeError, OSError, MissingExtra, MemoryError) as error:
            raise _WrongUse(printable(str(error) or type(error).__name__)) from error


@click.group("rnnverify", cls=_Commands, context_settings={"max_content_width": 110})
@click.version_option(package_name="rnnverify")
def main() -> None:
    """Tells you whether an RNN, LSTM or GRU kernel is right and, if not, where."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # A verdict must not be lost to the terminal's encoding.
        sys.stdout.reconfigure(errors="backslashreplace")
