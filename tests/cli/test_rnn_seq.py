import json

import pytest
from click.testing import CliRunner

from rnnverify.cases.driver_flags import FLAGS
from rnnverify.cli import main

LINE = (
    "./bin/MIOpenDriver rnn_seq -F 0 -m lstm --batch_size 3 --seq_len 4 -W 2 -H 5 -b 1 --io_layout 3 -K 1,4"
)
CASE = "lstm-i2-h5-miopen-batch_major-len1.4.4-miopen_data"


def cli(*arguments, status=0):
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output


@pytest.mark.parametrize("words", [[LINE], LINE.split(), LINE.split()[2:]])
def test_a_pasted_line_gives_its_case_and_no_verdict(words):
    output = cli("rnn_seq", *words)
    assert CASE in output.split() and "absent states" in output
    assert "MIOpen has not run" in output and "PASS" not in output


def test_half():
    assert CASE.replace("miopen-", "miopen-f16-") in cli("rnn_seqfp16", LINE).split()


@pytest.mark.parametrize("command", ["rnn", "rnnfp16", "rnn_seq", "rnn_seqfp16"])
def test_a_logged_line_as_one_word_or_many(command):
    line = "MIOpen(HIP): Command [LogCmdRNN] ./bin/MIOpenDriver rnnfp16 -n 3,2,2 -W 2 -H 5 -m gru -q 0 -k 2"
    output = cli(command, line)
    assert output == cli(command, *line.split()) == cli(command, f"\x1b[32m{line}\x1b[0m")
    assert "gru-i2-h5-nobias-miopen-f16-packed-len2.2.1-miopen_data" in output.split()
    assert "ignored   the batch sizes after the first 2" in output


@pytest.mark.parametrize(("command", "flags"), FLAGS.items())
def test_no_flag_is_taken_for_an_option_of_the_command(command, flags):
    values = {name: default or "1" for name, (_, default) in flags.items()}
    long = cli(command, *(word for name in flags for word in (f"--{name}", values[name])))
    assert long == cli(command, *(word for name in flags for word in (f"-{flags[name][0]}", values[name])))


def test_checking_a_candidate(tmp_path):
    assert "PASS  1 passed" in cli(
        "rnn_seq", *LINE.split(), "--check", "cpu", "--json", tmp_path / "report.json"
    )
    assert CASE in (tmp_path / "report.json").read_text()


def test_exporting(tmp_path):
    cli("rnn_seq", LINE, "--export", tmp_path)
    manifest = json.loads((tmp_path / "manifest.json").read_text())
    assert manifest["case"] == CASE and "reserve" in manifest["expected"]


def test_wrong_use(tmp_path):
    assert "did you mean 'hid_h'" in cli("rnn_seq", "--hidh", 3, status=2)
    assert "needs --check" in cli("rnn_seq", "--json", tmp_path / "report.json", status=2)


def test_a_blank_line_is_not_taken_for_the_default_case():
    result = CliRunner().invoke(main, ["rnn_seq", "", "--check", "cpu"])
    assert result.exit_code == 2 and "blank" in result.output
