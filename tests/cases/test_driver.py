import pytest
from hypothesis import given, settings

import rnnverify as rv
from rnnverify.cases.driver import driver_line, parse_line
from tests.cases.strategies import cases

# As MIOpen's tests print a failure, spacing included.
PRINTED = (
    "./bin/MIOpenDriver rnn_seq  -F 0  -m  lstm  --batch_size 6 --seq_len 15 --in_vec 7 --hid_h 13"
    " --num_layer 3 -r 1 -b 1 -p 0 -a 2 --io_layout 3 --use_dropout 1 --dropout 0.25"
    " --seq_len_array 1,0,3,4,2,0"
)
# As MIOPEN_ENABLE_LOGGING_CMD prints a call.
LOGGED_FLAGS = "-n 4,4,3 -W 7 -H 13 -l 1 -b 1 -m lstm -p 0 -r 0 -q 0 -k 3 -c 0 -F 1 -t 1 -w 1"
LOGGED = f"MIOpen(HIP): Command [LogCmdRNN] ./bin/MIOpenDriver rnn {LOGGED_FLAGS}"
# long, short, value, what changes in the case
EVERY_FLAG = [
    ("forw", "F", "1", {"passes": "forward"}),
    ("forw", "F", "2", {"passes": "backward_data"}),
    ("forw", "F", "3", {"passes": "backward_data"}),
    ("forw", "F", "4", {}),
    ("fwdtype", "c", "1", {"training": False}),
    ("mode", "m", "GRU", {"cell": "gru"}),
    ("io_layout", "I", "2", {"layout": "seq_major", "lengths": None}),
    ("io_layout", "I", "3", {"layout": "batch_major", "lengths": None}),
    ("num_layer", "l", "3", {"num_layers": 3}),
    ("batch_size", "n", "2", {"lengths": (10, 10)}),
    ("seq_len", "k", "3", {"lengths": (3,) * 4, "steps": 3}),
    ("seq_len_array", "K", "9,5", {"lengths": (9, 5, 5, 5)}),
    ("hid_h", "H", "5", {"hidden_size": 5}),
    ("in_vec", "W", "5", {"input_size": 5}),
    ("bidirection", "r", "1", {"bidirectional": True}),
    ("bias", "b", "1", {"bias": True}),
    ("inputmode", "p", "1", {"skip_input": True}),
    ("rnnalgo", "a", "2", {"algorithm": 2}),
    ("use_dropout", "U", "1", {}),
    ("dropout", "P", "0.5", {}),
    ("iter", "i", "1", {}),
    ("verify", "V", "1", {}),
    ("wall", "w", "1", {}),
    ("time", "t", "1", {}),
    ("datatype", "f", "1", {}),
    ("dump_output", "o", "1", {}),
]
DEFAULT = rv.Case.parse("tanh-i32-h32-nobias-miopen-packed-len10x4-miopen_data")


def test_a_printed_line():
    line = parse_line(PRINTED)
    assert (
        str(line.case) == "lstm-i7-h13-l3-bi-drop0.25-miopen-batch_major-t15-len1.0.3.4.2.0-algo2-miopen_data"
    )
    for lost in ("type", "inference", "dropout seed", "absent states"):
        assert any(lost in text for text in line.assumed)


@pytest.mark.parametrize(
    "line",
    [
        PRINTED.split(),
        [PRINTED],
        PRINTED.split()[2:],
        f"12: {PRINTED}\r\n",
        PRINTED.replace(" -r", " \\\n -r").replace(",", ", "),
        PRINTED.replace("--hid_h ", "--hid_h="),
    ],
)
def test_a_line_however_it_is_pasted(line):
    assert parse_line(line) == parse_line(PRINTED)


@pytest.mark.parametrize(("long", "short", "value", "changes"), EVERY_FLAG)
def test_every_flag(long, short, value, changes):
    assert (
        parse_line(f"--{long} {value}").case
        == parse_line(f"-{short} {value}").case
        == DEFAULT.replace(**changes)
    )


@pytest.mark.parametrize("command", ["rnn", "rnn_seq"])
@pytest.mark.parametrize(
    "line",
    [
        LOGGED,
        LOGGED.split(),
        LOGGED.replace(",", ", "),
        f"rnn {LOGGED_FLAGS}",
        f"12:00:01 - rnn - INFO - {LOGGED}",
        f"rnn_seq.log:7:/opt/rocm/bin/MIOpenDriver rnn {LOGGED_FLAGS}",
        f'"C:\\Program Files\\ROCm\\MIOpenDriver.exe" rnn {LOGGED_FLAGS}',
    ],
)
def test_a_logged_rnn_line_under_either_command(line, command):
    expected = rv.Case.parse("lstm-i7-h13-miopen-packed-len3.3.3.2-forward-miopen_data")
    assert parse_line(line, command).case == expected


@pytest.mark.parametrize(
    ("flags", "changes"),
    [
        ("", {"lengths": (1,) * 4, "steps": 1}),
        ("--batchsize 2 --in_h 5 --seq_len 10", {"lengths": (10, 10), "input_size": 5}),
        ("-n 4,4,4,3,3,3,2,2,2,1 -k 10", {"lengths": (10, 9, 6, 3)}),
        ("-n 5,2 -k 10", {"lengths": (10, 10, 1, 1, 1)}),
        ("-n 2,1,0 -k 10", {"lengths": (2, 1)}),
        ("-n 2,1 -k 10 -q 1", {"lengths": (10, 1), "layout": "seq_major"}),
        ("-k 10 -F 4 -F 2", {"passes": "backward_data"}),
    ],
)
def test_rnn_lists_the_batch_at_each_step(flags, changes):
    line = parse_line(flags, "rnn")
    assert (line.case, line.ignored) == (DEFAULT.replace(**changes), ())


def test_batch_sizes_past_the_last_step_are_dropped_as_by_the_driver():
    line = parse_line("rnn -n 3,2,1 -k 2")
    assert line.case.lengths == (2, 2, 1) and "after the first 2" in line.ignored[0]


@pytest.mark.parametrize(
    ("line", "command", "dtype"),
    [("rnn", "rnn", "float32"), ("rnnfp16", "rnn_seq", "float16"), ("rnn", "rnnfp16", "float16")],
)
def test_either_command_selects_half(line, command, dtype):
    assert parse_line(line, command).case.dtype == dtype


@pytest.mark.parametrize("command", ["rnn", "rnn_seq"])
@pytest.mark.parametrize(
    ("low", "high", "seed", "ignored"),
    [(2**31 - 1, 1, 2**32 + 2**31 - 1, 0), (2**31, 3, 3 * 2**32, 1), (5, 2**32 - 1, 5, 1), (-1, -1, 0, 2)],
)
def test_a_seed_half_that_the_driver_cannot_hold_is_0(command, low, high, seed, ignored):
    line = parse_line(f"-l 2 -U 1 -P 0.500000 -L {low} -M {high}", command)
    assert (line.case.network.dropout_seed, len(line.ignored)) == (seed, ignored)


def test_dropout_seed_and_half():
    expected = DEFAULT.replace(dropout=0.5, dropout_seed=2 * 2**32 + 7, dtype="float16")
    assert parse_line("MIOpenDriver rnn_seqfp16 -U 1 -P 0.5 -L 7 -M 2").case == expected
    assert (
        parse_line("MIOpenDriver rnn_seq -U 1 -P .5 --seed_low 7 --seed_high 2", "rnn_seqfp16").case
        == expected
    )


@settings(derandomize=True, deadline=None, database=None, max_examples=200)
@given(cases(driver_only=True))
def test_lines_read_back(case):
    assert parse_line(driver_line(case)).case == case


@pytest.mark.parametrize(
    "changes",
    [
        {"dtype": "float64"},
        {"dtype": "bfloat16"},
        {"absent": "hx"},
        {"reverse": True},
        {"clip": 1.0},
        {"lengths": ()},
        {"dropout": 0.5, "num_layers": 2, "dropout_states": 256},
        {"dropout": 0.5, "num_layers": 2, "dropout_seed": 2**31},
        {"dropout": 0.5, "num_layers": 2, "dropout_seed": 2**63},
    ],
)
def test_no_line_for_what_the_driver_cannot_express(changes):
    assert driver_line(DEFAULT.replace(**changes)) is None


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("--hid_hh 3", "did you mean 'hid_h'"),
        ("-z 3", "got '-z'"),
        ("-H", "-H needs a value"),
        ("-H -W 3", "-H needs a value"),
        ("-H 2.5", "--hid_h must be a whole number"),
        ("-I 4", "--io_layout must be from 1 to 3"),
        ("-m lsmt", "did you mean 'lstm'"),
        ("-K 3,2,1,1,1", "at most 4 lengths"),
        ("-K 11", "must not exceed the 10 steps"),
        ("-K 1,2", "must not increase"),
        ("-K 3,-1", "--seq_len_array must be from 0"),
        ("-U 1 -P 2", "dropout must be from 0 to 1"),
        ("-p 1 -W 3", "skip_input needs"),
        ("-n 99999999999", "--batch_size must be from 1"),
        ("MIOpenDriver rnn_seqbfp16 -H 3", "must be one of rnn, rnnfp16, rnn_seq, rnn_seqfp16"),
        ("MIOpenDriver conv -n 3", "got 'conv'"),
        ("-m rnn", "--mode must be one of"),
        ("rnn -n 3,4 -k 2", "must not increase from step to step; got 4 after 3"),
        ("rnn -n 0", "must start with 1 or more"),
        ("rnn -n 99999999999", "--batchsize must be from 0"),
        ("rnn -K 3,2", "a flag of MIOpenDriver rnn,"),
        ("rnn -L 4294967296", "--seed_low must be from"),
        (f"{LOGGED}\n{LOGGED}", "one MIOpenDriver line at a time; got 2"),
    ],
)
def test_a_wrong_line_says_why(line, message):
    with pytest.raises(ValueError, match=message):
        parse_line(line)
