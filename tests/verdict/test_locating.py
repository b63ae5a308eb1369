import random

import numpy as np
import pytest

import rnnverify as rv
from benchmarks.planted.catalogue import FAULTS
from benchmarks.planted.model import Style, candidate

WITH_BUFFERS = Style(returns_buffers=True)
SLOTS = {
    "lstm": "reserve.pre_activations reserve.gates reserve.cell reserve.activated_cell reserve.hidden "
    "workspace.hidden workspace.cell workspace.gates",
    "gru": "reserve.pre_activations reserve.gates reserve.recurrent_term reserve.hidden "
    "workspace.hidden workspace.gates",
    "tanh": "reserve.pre_activations reserve.hidden workspace.gates",
    "relu": "reserve.pre_activations reserve.hidden workspace.gates",
}


def plant(case, choices, size):
    """A kernel that is `size` off at one random place, and that place."""
    network = case.network
    slot = choices.choice(SLOTS[network.cell].split())
    layer, direction = choices.randrange(network.num_layers), choices.randrange(network.directions)
    row = choices.randrange(case.sequences.rows)
    step, sequence = int(case.sequences.row_steps[row]), int(case.sequences.row_sequences[row])
    gate, unit = choices.randrange(network.gates), choices.randrange(network.hidden_size)
    by_gate = slot.endswith(("gates", "pre_activations"))

    def change(value, model):
        if (model.layer, model.direction, model.step) == (layer, direction, step):
            value = value.copy()
            index = (sequence, gate, unit) if by_gate else (sequence, unit)
            value[index] += size * (1 + abs(value[index]))
        return value

    letter = network.gate_names[gate] if by_gate and network.gates > 1 else None
    pass_name = "forward" if slot.startswith("reserve") else "backward_data"
    place = (pass_name, layer, direction, step, sequence, letter, unit, slot)
    return candidate("planted", {slot: change}, WITH_BUFFERS), place


def as_tuple(place):
    return tuple(
        getattr(place, name)
        for name in ("pass_name", "layer", "direction", "step", "sequence", "gate", "unit", "slot")
    )


def training_cases(dtype):
    return [
        case.replace(calls=1)
        for case in rv.grid("standard", dtype=dtype)
        if case.training and case.sequences.rows
    ]


@pytest.mark.parametrize(
    ("dtype", "size"),
    [("float32", 1e-3), ("float16", 0.1), ("bfloat16", 0.5), ("float16", 0.01), ("bfloat16", 0.1)],
)
def test_a_fault_at_one_place_is_named(dtype, size):
    choices, cases = random.Random(5), training_cases(dtype)
    failed = 0
    for case in cases:
        kernel, place = plant(case, choices, size)
        report = rv.verify(kernel, case, shrink=False)
        if report.status == "fail":
            failed += 1
            assert as_tuple(report.place) == place, report
            assert report.place.exact
    assert failed > 0.9 * len(cases)


def test_a_small_fault_that_only_wakes_a_dead_output_is_traced_to_the_reserve():
    def change(value, model):
        return value + 0.003 * (1 + abs(value)) * (np.arange(8)[:, None] == 7) * (
            (model.layer, model.step) == (1, 0)
        )

    kernel = candidate("planted", {"reserve.hidden": change}, WITH_BUFFERS)
    report = rv.verify(kernel, "relu-i21-h1-l3-f16-len5.4.4.3.3.2.1.1-final", shrink=False)
    assert as_tuple(report.place) == ("forward", 1, 0, 0, 7, None, 0, "reserve.hidden")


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
    assert as_tuple(report.place) == ("backward_weights", 0, 0, None, None, "i", 3, "dw.recurrent_matrix")
    assert report.place.remark == "column 2"


def test_heat_maps_are_cold_before_the_fault_and_stay_small():
    def change(value, model):
        return value + 0.5 * (model.step == 50)

    kernel = candidate("planted", {"reserve.hidden": change}, WITH_BUFFERS)
    heat = rv.verify(kernel, "tanh-i3-h40-b2-t100-forward", shrink=False).heat_maps[0]
    scores = np.array(heat.scores)
    assert scores.shape == (25, 20)
    assert scores[: 50 // heat.steps_per_row].max() < 1 < scores[50 // heat.steps_per_row].min()
