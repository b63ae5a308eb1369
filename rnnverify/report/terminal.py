"""A run in words. The command line, the pytest plugin and the page all say it this way."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from rnnverify.cases.protocol import BaseCase
from rnnverify.report.run import DETAILED_GROUPS, Run
from rnnverify.report.support import NOT_RUN, PLAIN, RIGHT, SupportTable, support_tables
from rnnverify.support.text import one_line, printable
from rnnverify.verdict.diagnosis.grouping import Group

OUTCOME_WORDS = {
    "pass": "passed",
    "fail": "failed",
    "error": "errored",
    "known": "known to fail",
    "inconclusive": "inconclusive",
    "unsupported": "unsupported",
}
_LISTED, _LISTED_GROUPS = 5, 60
_GROSS = 1000


def cases(count: int) -> str:
    return f"{count:,} case{'s' * (count != 1)}"


def verdict_line(run: Run) -> str:
    counts = [f"{run.counts[name]:,} {word}" for name, word in OUTCOME_WORDS.items() if run.counts[name]]
    return one_line(
        f"{'PASS' if run.green else 'FAIL'}  " + "; ".join(filter(None, [", ".join(counts), *run.objections]))
    )


def group_title(group: Group) -> str:
    return one_line(f"{cases(len(group.reports))}: {group.cause}")


def worst_of(group: Group) -> str:
    """How bad the group's results get. Empty unless they are over the limits."""
    worst = group.worst
    if worst.score <= 1:
        return ""
    size = f"{worst.score:,.{int(worst.score < 10)}f}" if worst.score < 1e9 else "over a billion"
    what = (
        "NaN or infinity"
        if any(m.kind == "not finite" for m in worst.mismatches)
        else f"{size} times the limit"
    )
    gross = sum(report.score > _GROSS for report in group.reports)
    return f"{what}, in {worst.case}" + f"; {cases(gross)} over {_GROSS:,} times the limit" * (gross > 1)


def failures(run: Run) -> str:
    """Each group with the report of its smallest case. Past the first groups, each gets a line."""
    blocks, lines = [], []
    for number, group in enumerate(run.groups, 1):
        title, first = f"[{number}/{len(run.groups)}] {group_title(group)}", group.first
        about = {"all with": ", ".join(group.shared), "worst": worst_of(group)}
        rows = [f"{label}: {text}" for label, text in about.items() if text]
        if number <= DETAILED_GROUPS:
            blocks.append("\n".join([*([title, *rows] if len(run.reports) > 1 else []), str(first)]))
        elif number <= _LISTED_GROUPS:
            lines.append(one_line("; ".join([title, *rows, f"such as {first.case} on {first.candidate}"])))
    if rest := run.groups[_LISTED_GROUPS:]:
        lines.append(f"and {len(rest):,} more groups, which --html and --json show")
    return printable("".join(f"{block}\n\n" for block in (*blocks, "\n".join(lines)) if block))


def support(run: Run) -> str:
    return "".join(f"{support_as_markdown(run, table)}\n\n" for table in support_tables(run))


def support_as_markdown(run: Run, table: SupportTable) -> str:
    """It stands on its own when it is pasted. Rows that hold no news become lists."""
    like_plain = RIGHT if PLAIN in table.rows_that_are(RIGHT) else f"as with {PLAIN}"
    folded = {like_plain: table.rows_like_plain(), NOT_RUN: table.rows_that_are(NOT_RUN)}
    folded[NOT_RUN] = [label for label in folded[NOT_RUN] if label not in (PLAIN, *folded[like_plain])]
    shown = (label for label in table.rows if not any(label in labels for labels in folded.values()))
    grid = [["option", *table.cells]]
    grid += [[label, *(str(table.rows[label].get(cell, "")) for cell in table.cells)] for label in shown]
    widths = [max(map(len, column)) for column in zip(*grid, strict=True)]
    grid.insert(1, ["-" * width for width in widths])
    notes = [f"{word}: {', '.join(labels)}" for word, labels in folded.items() if labels] + table.notes()
    for number in (number for number in table.groups() if number <= _LISTED_GROUPS):
        group = run.groups[number - 1]
        notes.append(
            f"[{number}] {group.cause}" + f"; with {', '.join(group.condition)}" * bool(group.condition)
        )
    rows = (f"| {' | '.join(map(str.ljust, row, widths))} |" for row in grid)
    lines = [
        f"Support of {table.candidate}",
        "",
        *rows,
        *[""] * bool(notes),
        *(f"- {note}" for note in notes),
    ]
    return "\n".join(map(one_line, lines))


def facts(run: Run) -> list[tuple[str, str]]:
    """(label, text): what was checked, on what, and what was not."""
    names = dict.fromkeys((report.candidate, report.detail) for report in run.reports)
    detailed = {name for name, detail in names if detail}
    paths = Counter(report.path for report in run.reports if report.path)
    rules = sorted({report.rule for report in run.reports if report.status in ("pass", "fail")})
    rows = {
        "candidate": [
            f"{n} ({detail})" if detail else n for n, detail in names if detail or n not in detailed
        ],
        "paths": [f"{path}: {cases(count)}" for path, count in paths.most_common()],
        "limits": [", ".join(rules)] if set(rules) - {"calibrated"} else [],
        "shard": [f"{run.shard}/{run.shards}"] if run.shards > 1 else [],
        "largest": _largest(run),
        "left out": [", ".join(run.left_out)] if run.left_out else [],
        "never ran": _never_ran(run),
        "notes": [
            f"{note} ({cases(n)})"
            for note, n in Counter(note for r in run.reports for note in r.notes).items()
        ],
        "inconclusive": _reasons(run, "inconclusive"),
        "unsupported": _reasons(run, "unsupported"),
        "known": [
            f"{entry}: {entry.reason} ({cases(count)})"
            for entry, seen in run.known_uses.items()
            if (count := seen["fail"] + seen["error"])
        ],
        "unmatched": [f"{entry} is listed as failing, but no such case ran" for entry in run.unmatched],
    }
    listed = [(label, text) for label, texts in rows.items() for text in _some(texts)]
    listed += [("stale", f"{entry} is listed as failing ({entry.reason}), but passes") for entry in run.stale]
    return [(label, printable(" ".join(text.split()))) for label, text in listed]


def summary(run: Run) -> str:
    return support(run) + "".join(f"{label:<13}{text}\n" for label, text in facts(run))


def _judged(run: Run) -> list[BaseCase]:
    return [report.case for report in run.reports if report.status in ("pass", "fail")]


def _largest(run: Run) -> list[str]:
    largest: Counter[str] = Counter()
    for case in _judged(run) if len(run.reports) > 1 else ():
        largest |= Counter(case.sizes())
    return [", ".join(f"{axis} {size:,}" for axis, size in largest.items())] if largest else []


def _never_ran(run: Run) -> list[str]:
    """The options that only unsupported cases had."""
    refused = {
        item
        for report in run.reports
        if report.status == "unsupported"
        for item in report.case.options().items()
    }
    for case in (judged := _judged(run)) if refused else ():
        refused -= case.options().items()
    values = defaultdict(list)
    for option, value in sorted(refused, key=lambda item: (item[0], len(item[1]), item[1])):
        values[option].append(value)
    return (
        ["; ".join(f"{option}: {', '.join(texts)}" for option, texts in values.items())]
        if values and judged
        else []
    )


def _reasons(run: Run, status: str) -> list[str]:
    reports = [report for report in run.reports if report.status == status]
    example = {report.reason: report.case for report in reversed(reports)}
    counts = Counter(report.reason for report in reports).most_common()
    return [f"{reason or 'no reason given'} ({cases(n)}, such as {example[reason]})" for reason, n in counts]


def _some(texts: Iterable[str]) -> list[str]:
    every = list(texts)
    return every if len(every) <= _LISTED + 1 else [*every[:_LISTED], f"and {len(every) - _LISTED:,} more"]
