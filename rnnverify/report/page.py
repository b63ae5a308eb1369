"""A run as one HTML page that loads nothing and runs no script."""

import itertools
import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

import jinja2

from rnnverify.report import terminal
from rnnverify.report.run import Run, best_pictured
from rnnverify.report.support import support_tables
from rnnverify.support.text import printable
from rnnverify.verdict.report import HeatMap

# A shade for error over limit up to each of these, and one more beyond. Up to 1 is within the limit.
SHADE_LIMITS = (0.1, 1, 10, 100, 10_000)
_LISTED_CASES, _LISTED_GROUPS, _LISTED_VALUES = 200, 200, 24
_OPEN_OPTIONS = 6


class Tally(NamedTuple):
    value: str
    failed: int
    judged: int


def run_as_html(run: Run) -> bytes:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        finalize=_shown,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return (
        environment.get_template("page.html.jinja")
        .render(
            run=run,
            terminal=terminal,
            options=failures_by_option(run) if run.groups else {},
            support_tables=support_tables(run),
            best_pictured=best_pictured,
            stripes=_stripes,
            open_options=_OPEN_OPTIONS,
            shade_limits=SHADE_LIMITS,
            listed_cases=_LISTED_CASES,
            listed_groups=_LISTED_GROUPS,
            listed_values=_LISTED_VALUES,
        )
        .encode()
    )


def _shown(value: Any) -> Any:
    return printable(value) if type(value) is str else value


def failures_by_option(run: Run) -> dict[str, list[Tally]]:
    """For each option that varies, how many cases with each value fail. The most telling comes first."""
    judged: dict[str, Counter[str]] = defaultdict(Counter)
    failed: dict[str, Counter[str]] = defaultdict(Counter)
    for report in run.reports:
        if run.outcome(report) in ("pass", "fail", "error"):
            for option, value in report.case.options().items():
                judged[option][value] += 1
                failed[option][value] += report.status != "pass"
    table = {
        option: [Tally(value, failed[option][value], values[value]) for value in sorted(values, key=_natural)]
        for option, values in judged.items()
        if len(values) > 1
    }
    return dict(sorted(table.items(), key=lambda row: -_variance_explained(row[1])))


def _variance_explained(tallies: list[Tally]) -> float:
    rate = sum(tally.failed for tally in tallies) / sum(tally.judged for tally in tallies)
    return sum(tally.judged * (tally.failed / tally.judged - rate) ** 2 for tally in tallies)


def _natural(text: str) -> list[Any]:
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"(\d+)", text))]


def _stripes(heat_map: HeatMap) -> Iterator[tuple[int, int, int, int]]:
    """(row, column, width, shade) for each run of equal cells."""
    for row, scores in enumerate(heat_map.scores):
        column = 0
        for shade, cells in itertools.groupby(map(_shade, scores)):
            width = len(list(cells))
            yield row, column, width, shade
            column += width


def _shade(score: float) -> int:
    return sum(math.isnan(score) or score > limit for limit in SHADE_LIMITS)
