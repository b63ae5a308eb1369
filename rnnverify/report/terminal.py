"""A run in words. The command line, the pytest plugin and the page all say it this way."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from rnnverify.cases.protocol import BaseCase
from rnnverify.report.run import DETAILED_GROUPS, Run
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
_LISTED = 5


def cases(count: int) -> str:
    return f"{count:,} case{'s' * (count != 1)}"


def verdict_line(run: Run) -> str:
    counts = [f"{run.counts[name]:,} {word}" for name, word in OUTCOME_WORDS.items() if run.counts[name]]
    return one_line(
        f"{'PASS' if run.green else 'FAIL'}  " + "; ".join(filter(None, [", ".join(counts), *run.objections]))
    )


def group_title(group: Group) -> str:
    return one_line(f"{cases(len(group.reports))}: {group.cause}")


def failures(run: Run) -> str:
    """Each group with the report of its smallest case."""
    blocks = []
    for number, group in enumerate(run.groups[:DETAILED_GROUPS], 1):
        title = [f"[{number}/{len(run.groups)}] {group_title(group)}"] if len(run.reports) > 1 else []
        shared = [f"all with: {', '.join(group.shared)}"] if group.shared and title else []
        blocks.append("\n".join([*title, *shared, str(group.reports[0])]))
    if rest := run.groups[DETAILED_GROUPS:]:
        blocks.append("\n".join(_some(f"{group_title(g)}, such as {g.reports[0].case}" for g in rest)))
    return printable("".join(f"{block}\n\n" for block in blocks))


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
    return "".join(f"{label:<13}{text}\n" for label, text in facts(run))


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
