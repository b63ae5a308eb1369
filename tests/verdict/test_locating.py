import random

import numpy as np
import pytest

import rnnverify as rv
from benchmarks.planted.catalogue import FAULTS
from benchmarks.planted.model import candidate
from benchmarks.planted.one_place import WITH_BUFFERS, Spot, random_spot, training_cases, wrong_at


@pytest.mark.parametrize(
    ("dtype", "size"),
    [("float32", 1e-3), ("float16", 0.1), ("bfloat16", 0.5), ("float16", 0.01), ("bfloat16", 0.1)],
)
def test_a_fault_at_one_place_is_named(dtype, size):
    choices, cases = random.Random(5), [case for case in training_cases(dtype) if case.cost < 0.003][::8]
    failed = 0
    for case in cases:
        spot = random_spot(case, choices)
        report = rv.verify(wrong_at(case, spot, size), case, shrink=False)
        if report.status == "fail":
            failed += 1
            assert Spot.of(report.place) == spot, report
            assert report.place.exact
    assert failed > 0.9 * len(cases)


@pytest.mark.parametrize(
    ("text", "size", "where"),
    [
        # Under every limit of the forward pass, and over one of the backward pass.
        ("gru-i16-h1-l3-bi-f16-len3.5.3-saturating",
         0.003, (0, 0, 1, 1, None, 0, "reserve.hidden")),
        ("lstm-i7-h1-l3-bi-f16-packed-len5.3.3-no_cx+cy-saturating-seed600",
         0.0048, (2, 0, 4, 0, None, 0, "reserve.cell")),
        # It turns on a relu, which shows in the next layer, in `dropped`, in hy, and in the gradient.
        ("relu-i21-h1-l3-f16-len5.4.4.3.3.2.1.1-final",
         0.003, (1, 0, 0, 7, None, 0, "reserve.hidden")),
        ("relu-i16-h16-l3-skip-drop0.25-bf16-b8-t1-final-seed307",
         0.027, (1, 0, 0, 7, None, 5, "reserve.hidden")),
        ("relu-i7-h7-l2-bi-skip-f16-b3-t5-saturating-seed218",
         0.008, (0, 0, 4, 1, None, 4, "reserve.hidden")),
        ("relu-i1-h16-bi-f16-batch_major-b8-t5-seed683",
         0.0023, (0, 1, 3, 0, None, 13, "reserve.hidden")),
        # Over a limit only in dw.
        ("lstm-i5-h96-l2-bi-bf16-len3.1-seed299384",
         0.0128, (0, 1, 2, 0, None, 9, "reserve.activated_cell")),
        # A step earlier, a pre-activation is rightly rounded to 0.
        ("relu-i9-h255-bi-bf16-b3-t4-seed175135",
         0.958, (0, 1, 3, 0, None, 168, "workspace.gates")),
        # A gradient that should be 0, which shows only in dhx.
        ("relu-i1-h1-l2-bi-skip-f16-batch_major-len12.0.1-seed162",
         0.0018, (0, 0, 0, 2, None, 0, "workspace.gates")),
    ],
)  # fmt: skip
def test_a_fault_barely_above_rounding_is_traced_to_where_it_starts(text, size, where):
    case = rv.Case.parse(text)
    spot = Spot("forward" if where[-1].startswith("reserve") else "backward_data", *where)
    report = rv.verify(wrong_at(case, spot, size), case, shrink=False)
    assert report.status == "fail" and Spot.of(report.place) == spot


def test_outputs_alone_give_the_step_in_the_last_layer():
    def change(value, model):
        return value + (np.arange(3)[:, None] == 1) * (model.step == 2 and model.direction == 1) * value

    case = rv.Case.parse("lstm-i7-h9-bi-batch_major-len6.3.1")
    report = rv.verify(candidate("planted", {"reserve.cell": change}), case, shrink=False)
    place = report.place
    assert (place.pass_name, place.layer, place.direction, place.step, place.sequence) == (
        "forward",
        0,
        1,
        2,
        1,
    )
    assert not place.exact
    assert "reverse direction, step 2, sequence 1" in str(report)
    assert "the last step of a shorter sequence" in str(report)


def test_outputs_alone_give_the_lowest_wrong_layer_forward_and_the_highest_backward():
    case = rv.Case.parse("gru-i4-h5-l3-len4.4")

    def in_layer_1(value, model):
        return value * (1.5 if model.layer == 1 else 1)

    for tap, pass_name in (("reserve.hidden", "forward"), ("workspace.hidden", "backward_data")):
        place = rv.verify(candidate("planted", {tap: in_layer_1}), case, shrink=False).place
        assert (place.pass_name, place.layer) == (pass_name, 1)


def test_a_wrong_weight_gradient_is_placed_in_its_matrix():
    report = rv.verify(FAULTS["one_wrong_element_of_dw"].candidate(), "lstm-i3-h6-l2-len4.2", shrink=False)
    assert Spot.of(report.place) == ("backward_weights", 0, 0, None, None, "i", 3, "dw.recurrent_matrix")
    assert report.place.remark == "column 2"


def test_heat_maps_are_cold_before_the_fault_and_stay_small():
    def change(value, model):
        return value + 0.5 * (model.step == 50)

    kernel = candidate("planted", {"reserve.hidden": change}, WITH_BUFFERS)
    heat = rv.verify(kernel, "tanh-i3-h40-b2-t100-forward", shrink=False).heat_maps[0]
    scores = np.array(heat.scores)
    assert scores.shape == (25, 20)
    assert scores[: 50 // heat.steps_per_row].max() < 1 < scores[50 // heat.steps_per_row].min()
