"""What a failure looks like, in terms that do not depend on its case."""

import re
from collections.abc import Iterable

from rnnverify.activations import PARAMETERS
from rnnverify.candidates.results import Mismatch
from rnnverify.cases.protocol import BaseCase
from rnnverify.cells import CELLS
from rnnverify.engine.passes import PASSES
from rnnverify.verdict.report import Report

WRONG_PASSES = tuple(f"the {name.replace('_', ' ')} pass is wrong" for name in PASSES)
WRONG_PADDING = "the padding of an output is wrong"
_STRUCTURAL = {
    "changed": "inputs are changed",
    "missing": "outputs are missing",
    "type": "outputs have the wrong type",
    "shape": "outputs have the wrong shape",
    "mask": "the dropout mask is wrong",
}
_NAMES = {name.lower() for name in (*CELLS, *(cell.family for cell in CELLS.values()), *PARAMETERS)}
_PLACE = re.compile(r" \(at [^()]*:\d+\)$")
# What differs between two messages of one cause: temporary files, shapes, addresses and numbers.
_VARYING = re.compile(
    r"\S*[\\/]te?mp\S*|[\[({](?:[\d\s,.?*-]|batch|steps)*[\])}]|0x[0-9a-f]+"
    r"|[\w*]+(?:,[\w*]+)+|(?:-?\d[\d.]*|batch(?=,)|steps(?=,))(?:[,x] ?(?:\d+|batch|steps))*"
)
# The middle of a long message tends to describe the call. Its start says who speaks, and its end why.
_LONG, _FIRST_WORDS, _LAST_WORDS = 30, 6, 7
_HEADLINE, _UP_TO_LAST_SHAPE = 120, re.compile(r"^.*\]\S* (?=.{30})")


def symptom(case: BaseCase, status: str, reason: str, mismatches: Iterable[Mismatch]) -> str:
    if status == "error":
        return _gist(reason, case)
    found = [mismatch for mismatch in mismatches if mismatch.kind != "unrepeatable"]
    kinds = {mismatch.kind for mismatch in found}
    if structural := [text for kind, text in _STRUCTURAL.items() if kind in kinds]:
        return structural[0]
    if not found:
        return "equal inputs give other bits"
    if kinds == {"padding"}:
        return WRONG_PADDING
    return WRONG_PASSES[min(list(PASSES).index(case.pass_of(mismatch.output)) for mismatch in found)]


def symptom_of(report: Report) -> str:
    return symptom(report.case, report.status, report.reason, report.mismatches)


def headline(reason: str) -> str:
    """An error in few words: its type and the end of its message."""
    kind, _, message = (text := _PLACE.sub("", reason)).partition(": ")
    if len(message) <= _HEADLINE:
        return text
    return f"{kind}: ... {_UP_TO_LAST_SHAPE.sub('', message[-_HEADLINE:].partition(' ')[2])}"


def _gist(reason: str, case: BaseCase) -> str:
    """An error's message without what it repeats of the case, such as the name of a cell or an activation."""
    text = _VARYING.sub("#", _PLACE.sub("", reason).lower().replace(str(case), "#"))
    words = re.sub("[a-z]+", lambda word: "#" if word[0] in _NAMES else word[0], text).split()
    return " ".join(words if len(words) <= _LONG else [*words[:_FIRST_WORDS], "...", *words[-_LAST_WORDS:]])
