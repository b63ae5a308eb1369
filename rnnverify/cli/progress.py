"""Progress on standard error: a bar on a terminal, and a line now and then in a log."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

import click

_SECONDS_BETWEEN_LINES = 10


@contextmanager
def showing_progress(total: int) -> Iterator[Callable[[str, int, float], None]]:
    """Yields a function of (what is going on, cases done, their share of the work)."""
    started = shown_at = time.monotonic()

    def words(activity: str, done: int, share: float) -> str:
        if not 0 < share < 1 or done >= total or not activity.startswith("checking"):
            return f"{activity}: {done:,} cases done"
        left = timedelta(seconds=round((time.monotonic() - started) * (1 - share) / share))
        return f"{activity}: {done:,} of {total:,}, about {left} left"

    if sys.stderr.isatty():
        from rich import console, progress

        columns = (progress.BarColumn(), "{task.description}")
        with progress.Progress(*columns, console=console.Console(stderr=True), transient=True) as bar:
            task = bar.add_task("starting", total=1)
            yield lambda activity, done, share: bar.update(
                task, description=words(activity, done, share), completed=share
            )
        return

    def show(activity: str, done: int, share: float) -> None:
        nonlocal shown_at
        if time.monotonic() - shown_at > _SECONDS_BETWEEN_LINES:
            shown_at = time.monotonic()
            click.echo(words(activity, done, share), err=True)

    yield show
