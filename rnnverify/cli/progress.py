"""Progress on standard error: a bar on a terminal, and a line now and then in a log."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import click

_SECONDS_BETWEEN_LINES = 10


@contextmanager
def showing_progress(total: int) -> Iterator[Callable[[str, int], None]]:
    """Yields a function of (what is going on, cases done)."""
    if sys.stderr.isatty():
        from rich import console, progress

        columns = (*progress.Progress.get_default_columns(), progress.MofNCompleteColumn())
        with progress.Progress(*columns, console=console.Console(stderr=True), transient=True) as bar:
            task = bar.add_task("starting", total=total)
            yield lambda activity, done: bar.update(task, description=activity, completed=done)
        return
    shown_at = time.monotonic()

    def show(activity: str, done: int) -> None:
        nonlocal shown_at
        if time.monotonic() - shown_at > _SECONDS_BETWEEN_LINES:
            shown_at = time.monotonic()
            click.echo(f"{activity}: {done:,} of {total:,}", err=True)

    yield show
