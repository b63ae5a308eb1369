from collections import defaultdict
from dataclasses import fields

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import rnnverify as rv
from rnnverify.cases.axes import AXES
from rnnverify.cases.grids import GRIDS
from tests.cases.strategies import cases

LSTM = rv.Network("lstm", input_size=7, hidden_size=40, num_layers=2, bidirectional=True)
GRU = rv.Network("gru", input_size=3, hidden_size=3)
# Users store these. A release may read more, but never these differently.
PINNED = {
    "lstm-i7-h40-l2-bi-f16-batch_major-len6.3.1": rv.Case(LSTM, (6, 3, 1), 6, "batch_major", "float16"),
    "gru-i3-h3-b2-t5": rv.Case(GRU, steps=5, batch=2),
    "gru-i3-h3-t16-len15.9.0-inference": rv.Case(GRU, (15, 9, 0), 16, training=False),
    "gru-i3-h3-bf16-packed-len30to2by4.1x20": rv.Case(
        GRU, [*range(30, 1, -4), *[1] * 20], None, "packed", "bf16"
    ),
    "gru-i3-h3-b10-t7-len_unsorted": rv.Case(GRU, (5, 7, 5, 2, 5, 3, 6, 4, 1, 4)),
    "gru-i3-h3-nobias-skip-drop0.25-dropseed9-miopen-f64-len2"
    "-backward_data-no_hx+hy-5d-algo2-miopen_data": rv.Case(
        rv.Network(
            "gru",
            input_size=3,
            hidden_size=3,
            bias=False,
            skip_input=True,
            dropout=0.25,
            dropout_seed=9,
            convention="miopen",
        ),
        [2],
        dtype="float64",
        passes="backward_data",
        absent=("hy", "hx"),
        states_5d=True,
        algorithm=2,
        data="miopen",
    ),
    "tanh-i1-h2-reverse-clip0.5-act_affine_m1.5_2-len1-saturating-strided-nan_padding-calls3-seed4": rv.Case(
        rv.Network(
            "tanh",
            input_size=1,
            hidden_size=2,
            reverse=True,
            clip=0.5,
            activations=[rv.Activation("Affine", -1.5, 2)],
        ),
        [1],
        data="saturating",
        strided=True,
        nan_padding=True,
        calls=3,
        seed=4,
    ),
}


@pytest.mark.parametrize("text", PINNED)
def test_pinned_strings(text):
    assert rv.Case.parse(text) == PINNED[text]
    assert str(PINNED[text]) == text


@settings(derandomize=True, deadline=None, database=None, max_examples=300)
@given(cases())
def test_any_case_reads_back(case):
    assert rv.Case.parse(str(case)) == case
    assert rv.Case.parse(f" {str(case).upper()}\r\n") == case
    assert set(str(case)) <= set("abcdefghijklmnopqrstuvwxyz0123456789-_.+"), "a shell would need quotes"


@pytest.mark.parametrize("grid", [name for name in GRIDS if name != "standard"])
def test_the_cases_of_grids_read_back_and_are_short(grid):
    for case in rv.grid(grid, dtype="float32")[::7]:
        assert rv.Case.parse(str(case)) == case
        assert len(str(case)) < 250


@settings(derandomize=True, deadline=None, database=None, max_examples=200)
@given(st.sampled_from(list(PINNED)), st.integers(0, 99), st.text("-._+x0m9lent²٣ ", max_size=3))
def test_a_damaged_string_is_read_or_refused_by_name(text, place, inserted):
    try:
        case = rv.Case.parse(text[: place % len(text)] + inserted + text[place % len(text) + 1 :])
    except ValueError as error:
        assert str(error).startswith("case ")
    else:
        assert rv.Case.parse(str(case)) == case


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("lstm-i3-h4-t2-batch_mayor", "did you mean 'batch_major'"),
        ("lstm-i3-t2", "input and hidden sizes"),
        ("lstm-i3-h4-h5-t2", "given twice"),
        ("lstm-i3-h4", "needs lengths, or steps"),
        ("lstm-i3-h4-packed-len1.2", "must not increase"),
        ("lstm-i3-h4-len1x99999999999", "at most"),
    ],
)
def test_a_wrong_string_says_why(text, message):
    with pytest.raises(ValueError, match=message):
        rv.Case.parse(text)


@settings(derandomize=True, deadline=None, database=None, max_examples=100)
@given(cases(), st.sampled_from([0, 7, 2**64 - 1]))
def test_another_seed_gives_the_case_and_string_that_building_it_would(case, seed):
    quick, built = case.replace(seed=seed), case.replace(seed=seed, calls=case.calls)
    assert (quick, hash(quick), str(quick)) == (built, hash(built), str(built))


def test_every_field_is_an_axis_and_every_axis_a_field():
    own = [field.name for field in (*fields(rv.Case), *fields(rv.Network)) if field.name != "network"]
    assert sorted(own) == sorted(AXES)


@settings(derandomize=True, deadline=None, database=None, max_examples=100)
@given(cases(), cases())
def test_a_change_on_any_one_axis_changes_the_string(case, other):
    for name, value in other.values().items():
        try:
            changed = case.replace(**{name: value})
        except ValueError:
            continue
        assert (str(changed) == str(case)) == (changed == case), name


def test_the_random_cases_of_these_tests_vary_every_axis():
    seen = defaultdict(set)

    @settings(derandomize=True, deadline=None, database=None, max_examples=100)
    @given(cases())
    def note(case):
        for name, value in case.values().items():
            seen[name].add(value)

    note()
    assert [name for name in AXES if len(seen[name]) < 2] == []
