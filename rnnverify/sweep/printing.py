"""What a kernel prints in a sweep. A line for each call would bury the report, so only the start is shown."""

import itertools
import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rnnverify.support.text import one_line

_SHOWN_LINES, _LONGEST_LINE = 10, 200


@contextmanager
def gathering() -> Iterator[str]:
    """Gives the file for `print_to`, and afterwards shows its start on standard error."""
    with tempfile.TemporaryDirectory(prefix="rnnverify-") as folder:
        path = Path(folder, "printed")
        path.touch()
        try:
            yield str(path)
        finally:
            _show_start(path)


def _show_start(path: Path) -> None:
    with path.open(errors="replace") as file:
        lines = (line for line in iter(lambda: file.readline(_LONGEST_LINE), "") if line.strip())
        shown = [f"  {one_line(line)}" for line in itertools.islice(lines, _SHOWN_LINES + 1)]
    if len(shown) > _SHOWN_LINES:
        shown[-1] = "  ... and more. To see all of it, check one --case, or give -n 0."
    if shown:
        print("The candidate printed:", *shown, sep="\n", file=sys.stderr)


def print_to(path: str) -> None:
    """In a worker, whose standard output execnet discards. Without the file, it goes to standard error."""
    if os.path.exists(path):
        os.dup2(os.open(path, os.O_WRONLY | os.O_APPEND), 2)
    os.dup2(2, 1)
