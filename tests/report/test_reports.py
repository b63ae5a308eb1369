import json
from dataclasses import replace
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import pytest

import rnnverify as rv
from rnnverify.candidates.results import Mismatch
from rnnverify.references.protocol import Place
from rnnverify.report import terminal
from rnnverify.report.junit import run_as_junit
from rnnverify.report.known import KnownFailure
from rnnverify.report.page import failures_by_option, run_as_html
from rnnverify.report.records import read_run, run_as_json
from rnnverify.report.run import Run, merge
from rnnverify.verdict.report import HeatMap

CASE = rv.Case.parse("lstm-i2-h3-len2.1")
MARKUP = '<script>&"[bold]\x1b[2J\x00\ud800'
FAILURE = rv.Report(
    CASE.replace(bidirectional=True),
    "fail",
    "mine",
    detail="a device",
    path="tuned",
    mismatches=(Mismatch("y", "values", "3 of 18 values over the limit"),),
    agree=("hy", "cy"),
    score=250.0,
    place=Place("forward", layer=0, direction=1, step=0, gate="f", exact=True),
    smallest=rv.Case.parse("lstm-i1-h1-bi-len1"),
    heat_maps=(HeatMap("y", 0, 1, 1, 1, ((0.0, 0.05, 250.0), (0.5, 2.0, 1e6))),),
)
KNOWN = (KnownFailure("gru-*", "*", "not ported"),)
WHOLE = Run(
    reports=(FAILURE, rv.Report(CASE, "pass", "mine"), rv.Report(CASE.replace(cell="gru"), "error", "mine")),
    left_out=("dropout",),
    unfinished=2,
    troubles=("interrupted",),
    known=KNOWN,
    shard=2,
    shards=3,
    plan="0123",
    seconds=1.5,
)


def run_of(*statuses, **about):
    reports = (rv.Report(CASE.replace(seed=seed), status, "mine") for seed, status in enumerate(statuses))
    return Run(reports=tuple(reports), **about)


@pytest.mark.parametrize(
    ("run", "green"),
    [
        (run_of("pass", "pass", "pass", "unsupported"), True),
        (run_of("pass", "pass", "unsupported"), False),
        (run_of("pass", "unsupported", max_unsupported=0.5), True),
        (run_of(), False),
        (run_of("unsupported"), False),
        (run_of("pass", "fail"), False),
        (run_of("pass", "error"), False),
        (run_of("pass", unfinished=1), False),
        (run_of("pass", troubles=("interrupted",)), False),
        (run_of(*["pass"] * 19, "inconclusive"), True),
        (run_of(*["pass"] * 18, "inconclusive", *["unsupported"] * 50, max_unsupported=1), False),
        (run_of("inconclusive", max_inconclusive=1), False),
        (run_of("pass", "fail", known=(KnownFailure("*seed1", "mine", "why"),)), True),
        (run_of("pass", "fail", known=(KnownFailure("*seed1", "theirs", "why"),)), False),
        (run_of("fail", known=(KnownFailure("*", "*", "why"),)), False),
    ],
)
def test_green_means_checked_in_every_form(run, green):
    suite = ElementTree.fromstring(run_as_junit(run))[0]
    assert run.green == json.loads(run_as_json(run))["green"] == green
    assert (
        terminal.verdict_line(run).startswith("PASS") == (b'<h1 class="pass">' in run_as_html(run)) == green
    )
    assert (suite.get("failures") == suite.get("errors") == "0") == green


def test_json_reads_back_whole(tmp_path):
    (tmp_path / "run.json").write_bytes(run_as_json(WHOLE))
    assert read_run(tmp_path / "run.json") == WHOLE


def test_a_report_of_version_1_still_opens():
    assert read_run(Path(__file__).with_name("report_v1.json")) == WHOLE


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"version": 1', '"version": 2', "reads version 1; got 2"),
        ("rnnverify-report", "other", "lacks"),
        ('"status": "fail"', '"status": "pass"', "counts do not match"),
        ('"status": "fail"', '"status": "fine"', "status 'fine'"),
        ('"status": "fail", ', "", "missing required field `status`"),
        ('"score": 250.0', '"score": "high"', r"Expected `float`, got `str` - at `\$.reports\[1\].score`"),
        ('"shard": 2', '"shard": 4', "out of range"),
        ("]}\n", "", "Expecting"),
    ],
)
def test_damaged_json_names_the_cause(tmp_path, old, new, message):
    (tmp_path / "run.json").write_text(run_as_json(WHOLE).decode().replace(old, new))
    with pytest.raises(ValueError, match=f"run.json.*{message}"):
        read_run(tmp_path / "run.json")


@pytest.mark.parametrize(
    ("second", "message"),
    [
        ({"shard": 1}, "both hold shard 1/3"),
        ({"shard": 3}, "shard 2/3 is missing"),
        ({"shards": 2}, "number of shards"),
        ({"plan": "other"}, "the cases"),
        ({"known": ()}, "known failures"),
    ],
)
def test_merge_refuses_what_is_not_one_whole_run(second, message):
    with pytest.raises(ValueError, match=message):
        merge({"a": replace(WHOLE, shard=1), "b": replace(WHOLE, **second)})


def test_an_interrupted_shard_spoils_the_merged_run():
    first, second = (run_of("pass", shard=number, shards=2) for number in (1, 2))
    assert merge({"a": first, "b": second}).green
    assert not merge({"a": first, "b": replace(second, unfinished=1)}).green


def elements(run):
    found = []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: found.append((tag, dict(attributes)))
    parser.feed(run_as_html(run).decode())
    return found


def test_text_from_candidates_and_files_stays_text():
    texts = dict.fromkeys(("candidate", "detail", "path", "explanation"), MARKUP)
    heat_maps = (replace(FAILURE.heat_maps[0], output=MARKUP),)
    failure = replace(FAILURE, mismatches=(Mismatch(MARKUP, "values", MARKUP),), heat_maps=heat_maps, **texts)
    others = [rv.Report(CASE, status, MARKUP, reason=MARKUP) for status in ("error", "unsupported")]
    known = (KnownFailure(MARKUP, "*", MARKUP),)
    run = Run(reports=(failure, *others), left_out=(MARKUP,), troubles=(MARKUP,), known=known)
    shown = terminal.failures(run) + terminal.summary(run) + terminal.verdict_line(run)
    assert "[bold]\\x1b[2J" in shown and shown.replace("\n", "").isprintable()
    assert "<script>" in ElementTree.fromstring(run_as_junit(run)).find(".//error").get("message")
    assert "script" not in dict(elements(run)) and b"&lt;script&gt;" in run_as_html(run)


def test_the_page_loads_nothing_and_draws_each_error_where_it_is():
    found = elements(WHOLE)
    assert not any({"src", "href"} & attributes.keys() for _, attributes in found)
    cells = [(a["y"], a["x"], a["width"], a["class"]) for tag, a in found if tag == "rect" and "x" in a]
    assert [" ".join(cell) for cell in cells] == ["0 0 2 s0", "0 2 1 s4", "1 0 1 s1", "1 1 1 s2", "1 2 1 s5"]


def test_the_option_that_explains_the_failures_comes_first():
    cases = rv.product(cell=["lstm", "gru"], bias=[False, True], hidden_size=[2, 10, 9])
    run = Run(
        reports=tuple(rv.Report(c, "fail" if c.network.hidden_size == 9 else "pass", "k") for c in cases)
    )
    first = next(iter(failures_by_option(run).values()))
    assert [(tally.failed, tally.judged) for tally in first] == [(0, 4), (4, 4), (0, 4)]


def test_the_page_pictures_a_case_with_room_for_a_pattern():
    tiny, roomy, other = (replace(FAILURE, case=CASE.replace(hidden_size=size)) for size in (1, 20, 2))
    run = Run(reports=(tiny, roomy, other)).trimmed()
    details = [(bool(report.heat_maps), bool(report.smallest)) for report in run.groups[0].reports]
    assert details == [(True, True), (False, False), (True, False)]
    assert f"<code>{roomy.case}</code>".encode() in run_as_html(run)
