import pytest

import rnnverify as rv
from rnnverify.report.known import KnownFailure, read_known_failures
from rnnverify.report.run import Run

# Files like this one are in users' repositories: later releases must read it.
VERSION_1 = """version 1
# A comment.

LSTM-h3-i2-f32-len2.1   # spelt another way; see #12
gru-*-f16*  torch-cuda  # café
"""
ENTRIES = (
    KnownFailure("lstm-i2-h3-len2.1", "*", "spelt another way; see #12"),
    KnownFailure("gru-*-f16*", "torch-cuda", "café"),
)


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-8", "\r")])
def test_files_as_editors_save_them(tmp_path, encoding, newline):
    (tmp_path / "known").write_text(VERSION_1, encoding=encoding, newline=newline)
    assert read_known_failures(tmp_path / "known") == ENTRIES


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"\nlstm-i2-h3-t1", "line 2: .*reason"),
        (b"lstm-i2-h3-t1 it is broken # x", "line 1: an entry is"),
        (b"lstm-i2-h3-t1-bidi # x", "unknown part"),
        (b"version 2", "got version 2"),
        ("gru-*\u200b # x".encode(), "U\\+200B"),
        (VERSION_1.encode("utf-16"), "not UTF-8"),
        (b"#" * 5 * 2**20, "limit of 4 MiB"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_files_name_the_cause(tmp_path, data, message):
    (tmp_path / "known").write_bytes(data)
    with pytest.raises(ValueError, match=message):
        read_known_failures(tmp_path / "known")


def test_an_entry_is_stale_only_if_its_cases_ran_and_none_failed():
    statuses = {"lstm-i1-h1-t1": "pass", "lstm-i1-h2-t1": "fail", "gru-i1-h1-t1": "pass"}
    lstm, gru, tanh = (KnownFailure(f"{cell}-*", "*", "why") for cell in ("lstm", "gru", "tanh"))
    reports = tuple(rv.Report(rv.Case.parse(case), status, "mine") for case, status in statuses.items())
    run = Run(reports=reports, known=(lstm, gru, tanh))
    assert (run.stale, run.unmatched, run.counts["known"], run.counts["pass"]) == ([gru], [tanh], 1, 2)
