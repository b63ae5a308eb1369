"""The command line. Exit status: 0 if green, 1 if not, 2 for wrong use."""

import io
import sys
import traceback
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import click

from rnnverify.support import checks
from rnnverify.support.text import one_line

# Each loads on first use, so that one command does not pay for the libraries of another.
_COMMANDS = {
    "check": "check:command",
    "merge": "merge:command",
    "model": "model:command",
    "export": "export:command",
    "compare": "compare:command",
    "rnn": "rnn_seq:rnn",
    "rnnfp16": "rnn_seq:rnnfp16",
    "rnn_seq": "rnn_seq:rnn_seq",
    "rnn_seqfp16": "rnn_seq:rnn_seqfp16",
}
# A broken pipe, as under `| head`, ends the command quietly.
_HANDLED_BY_CLICK = (
    click.ClickException,
    click.Abort,
    click.exceptions.Exit,
    KeyboardInterrupt,
    BrokenPipeError,
)
_PACKAGE = Path(__file__).parent.parent


class _WrongUse(click.ClickException):
    exit_code = 2


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return resolve_name(f"{__name__}.{_COMMANDS[checks.choice('the command', cmd_name, _COMMANDS)]}")

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except _HANDLED_BY_CLICK:
            raise
        except BaseException as error:  # The user's code may raise anything, even SystemExit(0).
            raise _WrongUse(one_line(_message(error))) from error


def _message(error: BaseException) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    frame = traceback.extract_tb(error.__traceback__)[-1]
    is_refusal = isinstance(error, ValueError | TypeError | OSError | ImportError | RuntimeError)
    if is_refusal and Path(frame.filename).is_relative_to(_PACKAGE):
        return str(error)
    return f"{type(error).__name__}: {error} (at {frame.filename}:{frame.lineno})"


@click.group("rnnverify", cls=_Commands, context_settings={"max_content_width": 110})
@click.version_option(package_name="rnnverify")
def main() -> None:
    """Tells you whether an RNN, LSTM or GRU kernel is right and, if not, where."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # A verdict must not be lost to the terminal's encoding.
        sys.stdout.reconfigure(errors="backslashreplace")
