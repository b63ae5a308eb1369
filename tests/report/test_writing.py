import shutil

import pytest

import rnnverify as rv
from rnnverify.report.run import Run
from rnnverify.report.writing import ReportFiles

KINDS = ("json", "junit", "html")


@pytest.mark.parametrize("lost", KINDS)
def test_a_report_that_cannot_be_written_costs_no_other(tmp_path, lost):
    paths = {kind: tmp_path / kind / "report" for kind in KINDS}
    files = ReportFiles(**paths)
    shutil.rmtree(paths[lost].parent)
    paths[lost].parent.write_text("During the run, a file has taken the place of the folder.")
    with pytest.raises(OSError, match=f"^the {lost} report was not written to .*report: [^;]+$"):
        files.write(Run(reports=(rv.verify("cpu", "gru-i3-h4-len3.1-inference"),)))
    assert all("cpu" in paths[kind].read_text() for kind in set(KINDS) - {lost})
