"""A run as JUnit XML: a test for each case, and one for the run as a whole if it has an objection."""

from xml.etree.ElementTree import Element, SubElement, indent, tostring

from rnnverify.report.run import Run
from rnnverify.support.text import printable

_TAGS = {"fail": "failure", "error": "error"}


def run_as_junit(run: Run) -> bytes:
    root = Element("testsuites")
    suite = SubElement(root, "testsuite", name="rnnverify", time=f"{run.seconds:.3f}")
    for report in run.reports:
        test = SubElement(suite, "testcase", classname=printable(report.candidate), name=str(report.case))
        outcome = run.outcome(report)
        if outcome in _TAGS:
            message = report.reason or "; ".join(f"{m.output}: {m.message}" for m in report.mismatches)
            SubElement(test, _TAGS[outcome], message=printable(message)).text = str(report)
        elif outcome != "pass":
            reason = (run.excuse(report) or report).reason
            SubElement(test, "skipped", message=printable(f"{outcome}: {reason}"))
    if run.objections:
        test = SubElement(suite, "testcase", classname="rnnverify", name="the run as a whole")
        SubElement(test, "failure", message=printable("; ".join(run.objections)))
    suite.set("tests", str(len(suite)))
    for attribute, tag in (("failures", "failure"), ("errors", "error"), ("skipped", "skipped")):
        suite.set(attribute, str(len(suite.findall(f"testcase/{tag}"))))
    indent(root)
    return tostring(root, encoding="utf-8", xml_declaration=True)
