"""A report in words."""

import shlex

from rnnverify.cases.case import Case
from rnnverify.cases.driver import driver_line
from rnnverify.verdict.findings import Place, Report


def coordinates(case: Case, place: Place) -> str:
    """Such as "layer 1, reverse direction, step 2, sequence 1, gate f, unit 5"."""
    network, parts = case.network, []
    if place.layer is not None and place.slot != "dx":
        parts.append(f"layer {place.layer}")
    if place.direction is not None and (network.bidirectional or network.reverse):
        parts.append("reverse direction" if network.runs_in_reverse(place.direction) else "forward direction")
    numbers = {"step": place.step, "sequence": place.sequence, "gate": place.gate}
    numbers["feature" if place.slot == "dx" else "unit"] = place.unit
    return ", ".join(parts + [f"{name} {value}" for name, value in numbers.items() if value is not None])


def _start(case: Case, place: Place) -> str:
    seen = f"in {place.slot}" if place.exact else f"as far as {place.slot} shows"
    where = coordinates(case, place) if place.slot != "dx" else f"layer 0, {coordinates(case, place)}"
    text = f"{place.pass_name.replace('_', ' ')} pass, {where} ({seen})"
    return f"{text}: {place.remark}" if place.remark else text


def repeat_command(report: Report) -> str:
    case = str(report.smallest or report.case)
    if "::" in report.candidate:  # A pytest test that broke before it named a candidate.
        return shlex.join(["pytest", report.candidate, f"--rnn-case={case}"])
    if report.candidate == "files":
        return shlex.join(["rnnverify", "export", "FOLDER", "--case", case])
    command = shlex.join(["rnnverify", "check", report.candidate, "--case", case])
    return command if report.rule == "calibrated" else f"{command} --rule {report.rule}"


def describe(report: Report) -> str:
    about = "; ".join(filter(None, (report.detail, report.path)))
    head = f"{report.status.upper()}  {report.case}    candidate: {report.candidate}" + (
        f" ({about})" if about else ""
    )
    rows = [("reason", report.reason), *((item.output, item.message) for item in report.mismatches)]
    rows.append(("agree", ", ".join(report.agree)))
    if report.place is not None:
        rows.append(("starts", _start(report.case, report.place)))
    rows += [("matches", report.explanation), ("smallest", str(report.smallest or ""))]
    if report.status in ("fail", "error", "inconclusive") and not report.given_inputs:
        rows.append(("repeat", repeat_command(report)))
    if report.status == "fail" and not report.given_inputs:
        rows.append(("driver", driver_line(report.smallest or report.case) or ""))
    return "\n".join([head, *(f"  {label:<9} {text}" for label, text in rows if text)])
