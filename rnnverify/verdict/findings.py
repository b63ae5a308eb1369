"""What a check found. Apart from cases, every field is text, a number, None or a tuple of them."""

from dataclasses import dataclass

from rnnverify.cases.case import Case

STATUSES = ("pass", "fail", "inconclusive", "unsupported", "error")


@dataclass(frozen=True)
class Mismatch:
    """One thing wrong with one array.

    kind: values, not finite, padding, shape, type, missing, changed, mask or unrepeatable.
    """

    output: str
    kind: str
    message: str


@dataclass(frozen=True)
class Place:
    """The first wrong place in the order of computation. None where the results cannot tell.

    `direction` counts as in the states; `sequence` is the caller's index; `gate` is a gate's letter;
    `slot` names the view of the reserve or workspace, or the output, that showed it.
    """

    pass_name: str
    layer: int | None = None
    direction: int | None = None
    step: int | None = None
    sequence: int | None = None
    gate: str | None = None
    unit: int | None = None
    slot: str = ""
    exact: bool = False
    remark: str = ""


@dataclass(frozen=True)
class HeatMap:
    """Error over limit by step and unit, the worst of the batch. A cell may stand for several of each."""

    output: str
    layer: int
    direction: int | None
    steps_per_row: int
    units_per_column: int
    scores: tuple[tuple[float, ...], ...]


@dataclass(frozen=True, repr=False)
class Report:
    """
    candidate, detail, path: the candidate's name, its version or device, and the kernel that it says ran.
    reason: why the status is inconclusive, unsupported or error.
    agree: the outputs within their limits.
    score: the worst error over its limit, capped so that it is finite; up to 1 passes.
    explanation: the other reading of the network that the candidate matches.
    smallest: a reduced case that still fails.
    given_inputs: the caller's inputs replaced the case's data, so the case alone does not repeat this.
    """

    case: Case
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
    smallest: Case | None = None
    heat_maps: tuple[HeatMap, ...] = ()
    rule: str = "calibrated"
    given_inputs: bool = False

    def __bool__(self) -> bool:
        """`assert verify(...)` must not pass by accident."""
        return self.status == "pass"

    def __str__(self) -> str:
        from rnnverify.verdict.wording import describe

        return describe(self)

    def __repr__(self) -> str:
        return f"<Report {self.status} {self.case}>"
