"""What grids hold, worked out from their cases alone."""

import itertools

import pytest

import rnnverify as rv
from tests import passes

BOTH = (False, True)
STATES = ("hx", "cx", "hy", "cy")
SIZES = ("input_size", "hidden_size", "batch", "steps")
OPTIONS = {
    "cell": passes.CELLS,
    "num_layers": (1, 2, 3),
    "layout": ("packed", "seq_major", "batch_major"),
    "lengths": ("none", "ragged", "unsorted with ties", "with a 0", "all short"),
    **dict.fromkeys(("bidirectional", "bias", "skip_input", "dropout", "training", *STATES), BOTH),
}
# Options in different groups never rule each other out.
GROUPS = [
    ("lengths", "layout"),
    ("cell", "cx", "cy"),
]


def kinds_of(case):
    lengths = list(case.lengths or ())
    descending = lengths == sorted(lengths, reverse=True)
    holds = {
        "none": case.lengths is None or (case.layout == "packed" and set(lengths) == {case.steps}),
        "ragged": len(set(lengths)) > 1 and descending and 0 not in lengths,
        "unsorted with ties": not descending and len(set(lengths)) < len(lengths),
        "with a 0": 0 in lengths,
        "all short": bool(lengths) and min(lengths) > 0 and max(lengths) < case.steps,
    }
    return [kind for kind in holds if holds[kind]]


def rows_of(case):
    row = vars(case.network) | vars(case) | {"dropout": case.network.dropout > 0}
    row |= {name: name not in case.absent for name in STATES}
    return [row | {"lengths": kind} for kind in kinds_of(case)]


def is_valid(row):
    least_batch = {"ragged": 2, "unsorted with ties": 3}.get(row["lengths"], 1)
    least_steps = 1 if row["lengths"] in ("none", "with a 0") else 2
    return (
        (not row["skip_input"] or row["input_size"] == row["hidden_size"])
        and row["batch"] >= least_batch
        and row["steps"] >= least_steps
        and (row["layout"], row["lengths"]) != ("packed", "unsorted with ties")
        and (row["cell"] == "lstm" or (row["cx"] and row["cy"]))
    )


def missing_triples(cases, options):
    rows = [row for case in cases for row in rows_of(case)]
    valid_row = next(row for row in rows if is_valid(row) and row["batch"] > 2 and row["steps"] > 1)
    allowed = {}
    for group in GROUPS:
        combinations = (
            dict(zip(group, v, strict=True)) for v in itertools.product(*(options[n] for n in group))
        )
        allowed[group] = [values for values in combinations if is_valid(valid_row | values)]
    missing = []
    for names in itertools.combinations(options, 3):
        seen = {tuple(row[name] for name in names) for row in rows}
        for values in set(itertools.product(*(options[name] for name in names))) - seen:
            triple = dict(zip(names, values, strict=True))
            if all(
                any(all(triple.get(n, v) == v for n, v in row.items()) for row in allowed[g]) for g in GROUPS
            ):
                missing.append(triple)
    return missing


def test_standard_holds_every_valid_triple_in_each_type():
    cases = rv.grid("standard")
    for dtype in ("float64", "float32", "float16", "bfloat16"):
        assert missing_triples([case for case in cases if case.dtype == dtype], OPTIONS) == [], dtype


def test_the_enumeration_notices_a_gap():
    gap = {"cell": "gru", "num_layers": 2, "bias": False}
    cases = [
        case for case in rv.grid("standard", dtype="float32") if not gap.items() <= vars(case.network).items()
    ]
    assert gap in missing_triples(cases, OPTIONS)


def test_a_narrowed_grid_is_covered_again():
    cases = rv.grid("standard", cell="GRU", layout=["packed", "batch_major"], dtype="f16")
    assert {(case.network.cell, case.dtype) for case in cases} == {("gru", "float16")}
    assert missing_triples(cases, OPTIONS | {"cell": ["gru"], "layout": ["packed", "batch_major"]}) == []


def test_a_fitted_grid_is_covered_again_and_says_what_it_leaves_out():
    kernel = rv.candidate(lambda case, inputs: {}, cells="lstm", max_layers=2, forward_only=True)
    cases, left_out = rv.fit("standard", kernel)
    kept = {"cell": ["lstm"], "num_layers": [1, 2], "lengths": set(OPTIONS["lengths"]) - {"with a 0"}}
    kept |= dict.fromkeys(("training", "dropout", "skip_input"), (False,))
    assert missing_triples(cases, OPTIONS | kept) == []
    assert all(row[name] in kept[name] for case in cases for row in rows_of(case) for name in kept)
    assert {"gru", "more layers", "backward passes", "dropout", "skip input", "empty sequences"} <= set(
        left_out
    )


def test_an_option_that_is_asked_for_is_not_left_out():
    cases = rv.fit("smoke", lambda case, inputs: {}, dropout=0.25, dtype="float16").cases
    assert {(case.network.dropout, case.dtype) for case in cases} == {(0.25, "float16")}


def test_miopen_is_both_of_miopens_grids():
    def case(lengths, batch, absent, **values):
        lengths = lengths and (*lengths, *[0] * (batch - len(lengths)))
        common = {"cell": "lstm", "num_layers": 3, "convention": "miopen", "data": "miopen"}
        return rv.Case.from_fields(common | values | {"lengths": lengths, "batch": batch, "absent": absent})

    def subsets(*names):
        return [subset for size in range(len(names) + 1) for subset in itertools.combinations(names, size)]

    lists = [(1, 15, 14, 15, 14, 1), (1, 0, 3, 4, 2, 0), (1, 2, 3, 4), (4, 3, 2, 1), (4, 4, 4, 4), (1,)]
    seq_api = {
        case(
            lengths, 6, absent, input_size=7, hidden_size=13, dropout=dropout, training=training,
            bidirectional=both, algorithm=2, layout="batch_major", steps=15, states_5d=deep,
        )
        for lengths, absent, dropout, training, both, deep
        in itertools.product(lists, subsets("cx", "cy"), (0, 0.25), BOTH, BOTH, BOTH)
    }  # fmt: skip
    batches = [((34, 3, 2, 1), 6), ((1, 15, 34, 15, 34, 1), 6), (None, 6), (None, 1)]
    multi_stream = {
        case(*batch, absent, input_size=width, hidden_size=units, bias=bias, steps=38, states_5d=deep)
        for batch, absent, width, units, bias, deep
        in itertools.product(batches, subsets(*STATES), (1, 7), (13, 1), BOTH, BOTH)
    }  # fmt: skip
    assert (len(seq_api), len(multi_stream)) == (384, 1024)
    assert sorted(map(str, rv.grid("miopen"))) == sorted(map(str, seq_api | multi_stream))


def test_a_product_leaves_out_only_what_is_invalid():
    cases = rv.product(cell=["gru", "lstm"], input_size=[2, 3], hidden_size=3, skip_input=BOTH, cx=BOTH)
    assert len(cases) == len(set(cases)) == 3 * 3


@pytest.mark.parametrize(
    ("name", "narrowing", "message"),
    [
        ("standrad", {}, "did you mean 'standard'"),
        ("smoke", {"cel": "gru"}, "did you mean 'cell'"),
        ("smoke", {"cell": "gur"}, "did you mean 'gru'"),
        ("smoke", {"cell": []}, "at least one value"),
        ("smoke", {"layout": "packed", "lengths": "unsorted"}, "no valid case"),
    ],
)
def test_a_wrong_grid_says_why(name, narrowing, message):
    with pytest.raises(ValueError, match=message):
        rv.grid(name, **narrowing)


def test_a_value_that_one_part_lists_reaches_the_parts_that_list_none():
    plain, saturating = (rv.grid("sizes", dtype="f32", data=data) for data in ("normal", "saturating"))
    assert [case.replace(data="normal") for case in saturating] == plain


@pytest.mark.parametrize("size", SIZES)
def test_standard_gives_each_class_of_a_size_every_option(size):
    rows = [row for case in rv.grid("standard", dtype="float32") for row in rows_of(case)]
    missing = []
    for low, high in itertools.pairwise((1, 8, 31, 32, 128, 256, 1024, 2048)):
        inside = [row for row in rows if low < row[size] <= high]
        missing += [
            (high, name, value)
            for name, values in OPTIONS.items()
            for value in values
            if not any(row[name] == value for row in inside)
        ]
    assert missing == []


def test_standard_has_each_two_sizes_large_together_and_goes_past_16_bits():
    cases = rv.grid("standard", dtype="float32")
    for pair in itertools.combinations(SIZES, 2):
        assert any(min(case.sizes()[name] for name in pair) > 1024 for case in cases), pair
    assert any(case.steps > 2**16 for case in cases) and any(case.batch > 2**16 for case in cases)


@pytest.mark.parametrize("size", SIZES)
def test_standard_gives_each_cell_its_states_directions_and_modes_at_the_largest_sizes(size):
    large = [case for case in rv.grid("standard", dtype="float32") if case.sizes()[size] > 1024]
    for cell in ("lstm", "gru", "tanh", "relu"):
        own = [case for case in large if case.network.cell == cell]
        assert any(case.training and not case.absent for case in own), cell
        assert any(not case.training for case in own) and any(case.network.bidirectional for case in own), (
            cell
        )


def test_with_four_types_each_cell_has_each_at_the_largest_hidden_size():
    large = [case for case in rv.grid("standard") if case.network.hidden_size > 1024]
    assert len({(case.network.cell, case.dtype) for case in large}) == 16
