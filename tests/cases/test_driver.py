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
        ("MIOpenDriver rnn_seqbfp16 -H 3", "must be one of rnn_seq, rnn_seqfp16"),
    ],
)
def test_a_wrong_line_says_why(line, message):
    with pytest.raises(ValueError, match=message):
        parse_line(line)
