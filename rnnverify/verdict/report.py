"""What a check found, and that in words. Apart from cases, every field is text, a number, None or a tuple."""

import shlex
from dataclasses import dataclass

from rnnverify.candidates.results import Mismatch
from rnnverify.cases.case import Case
from rnnverify.cases.driver import driver_line
from rnnverify.cases.protocol import BaseCase
from rnnverify.references.protocol import Place
from rnnverify.support.text import one_line

STATUSES = ("pass", "fail", "inconclusive", "unsupported", "error")
# The candidate of results that came as files.
FILES = "files"
# Stands for the case's string in the id of a test.
ANY_CASE = "{case}"


@dataclass(frozen=True)
class HeatMap:
    """Error over limit by step and unit, the worst of the batch. A cell may stand for several of each."""

    output: str
    layer: int | None
    direction: int | None
    steps_per_row: int
    units_per_column: int
    scores: tuple[tuple[float, ...], ...]
    axes: tuple[str, ...] = ()


@dataclass(frozen=True, repr=False)
class Report:
    """
    candidate, detail, path: the candidate's name, its version or device, and the kernel that it says ran.
    reason: why the status is inconclusive, unsupported or error.
    agree: the outputs within their limits.
    score: the worst error over its limit, capped so that it is finite; up to 1 passes.
    explanation: what the candidate does in place of the case, or the declaration under which it passes.
    smallest: a reduced case that still fails.
    given_inputs: the caller's inputs replaced the case's data, so the case alone does not repeat this.
    source: what finds the candidate again, if its name does not: "module:object"; the id of a test; for
        files, the options of their export; or "?" if nothing does.
    declare: the declaration of `explanation`, as a keyword with its value.
    too_large_to_explain: an explanation is looked for only if the report is shown.
    notes: what is worth stating, and is no fault.
    ruled_out: the case is unsupported by the declaration, so the candidate was not called.
    repeats: what a fresh process showed of the repeat line, where that is not simply a failure.
    """

    case: BaseCase
    status: str
    candidate: str
    detail: str = ""
    path: str = ""
    reason: str = ""
    mismatches: tuple[Mismatch, ...] = ()
    agree: tuple[str, ...] = ()
    score: float = 0.0
    place: Place | None = None
    explanation: str = ""
    smallest: BaseCase | None = None
    heat_maps: tuple[HeatMap, ...] = ()
    rule: str = "calibrated"
    given_inputs: bool = False
    source: str = ""
    declare: str = ""
    too_large_to_explain: bool = False
    notes: tuple[str, ...] = ()
    ruled_out: bool = False
    repeats: str = ""

    def __bool__(self) -> bool:
        """`assert verify(...)` must not pass by accident."""
        return self.status == "pass"

    def __repr__(self) -> str:
        return f"<Report {self.status} {self.case}>"

    def __str__(self) -> str:
        about = "; ".join(filter(None, (self.detail, self.path)))
        head = f"{self.status.upper()}  {self.case}    candidate: {self.candidate}" + (
            f" ({about})" if about else ""
        )
        rows = [("reason", self.reason), *((item.output, item.message) for item in self.mismatches)]
        rows += [("agree", ", ".join(self.agree)), ("starts", self._start()), ("matches", self.explanation)]
        rows += [*(("note", note) for note in self.notes), ("smallest", str(self.smallest or ""))]
        if self.status in ("fail", "error", "inconclusive") and not self.given_inputs:
            rows += [("repeat", self.repeat_command), ("but", self.repeats)]
        if self.status == "fail" and not self.given_inputs:
            rows.append(("driver", self._driver_line()))
        return "\n".join(map(one_line, [head, *(f"  {label:<9} {text}" for label, text in rows if text)]))

    @property
    def kernel(self) -> tuple[str, str]:
        """Tells candidates of one name apart."""
        return self.candidate, "" if self.candidate == FILES else self.source

    @property
    def repeat_command(self) -> str:
        case, source = str(self.smallest or self.case), self.source or self.candidate
        rule = "" if self.rule == "calibrated" else f" --rule {self.rule}"
        if self.candidate == FILES:
            return " ".join(filter(None, ["rnnverify export FOLDER --case", shlex.quote(case), self.source]))
        if source == "?":
            return f"rnnverify check MODULE:NAME --case {shlex.quote(case)}{rule}, once a module holds it"
        if "::" not in source:
            return shlex.join(["rnnverify", "check", source, "--case", case]) + rule
        chooses = ANY_CASE in source or not self.source
        return shlex.join(["pytest", source.replace(ANY_CASE, case), *[f"--rnn-case={case}"] * chooses])

    def _driver_line(self) -> str:
        """Only for those who work with MIOpen."""
        case = self.smallest or self.case
        if not isinstance(self.case, Case) or not isinstance(case, Case):
            return ""
        signs = (
            self.case.network.convention,
            self.case.data,
            self.rule,
            self.candidate,
            self.detail,
            self.path,
        )
        return driver_line(case) or "" if any("miopen" in sign.lower() for sign in signs) else ""

    def _start(self) -> str:
        if (place := self.place) is None:
            return ""
        seen = f"in {place.slot}" if place.exact else f"as far as {place.slot} shows"
        text = f"{place.pass_name.replace('_', ' ')} pass, {place.words(self.case)} ({seen})"
        return f"{text}: {place.remark}" if place.remark else text
