"""Each mistake is made in a plain NumPy kernel, which shares nothing with the readings that must name it."""

import numpy as np
import pytest
from scipy.special import expit

import rnnverify as rv


def lstm(*mistakes, cell_bound=np.inf, **declared):
    """One layer in the seq_major layout."""

    def one_direction(case, inputs, side):
        w = {
            name.split("_l0")[0]: each for name, each in inputs.w.items() if name.endswith("reverse") == side
        }
        zeros = np.zeros((case.batch, case.network.hidden_size), np.float32)
        h, c = (zeros if state is None else state[side] for state in (inputs.hx, inputs.cx))
        clip = np.inf if "no clip" in mistakes else case.network.clip or np.inf
        in_reverse = side or (case.network.reverse and "no reverse" not in mistakes)
        runs_on = "no lengths" in mistakes or ("early start" if in_reverse else "late end") in mistakes
        gate = (lambda a: np.clip(a / 6 + 0.5, 0, 1)) if "hard sigmoid" in mistakes else expit
        x = inputs.x.reshape(case.batch, case.steps, -1).swapaxes(0, 1) if "layout" in mistakes else inputs.x
        y, lengths = np.zeros((case.steps, *zeros.shape), np.float32), np.array(case.sequence_lengths)
        for t in range(case.steps)[:: -1 if in_reverse else 1]:
            total = x[t] @ w["weight_ih"].T + h @ w["weight_hh"].T + w.get("bias_ih", 0) + w.get("bias_hh", 0)
            i, f, g, o = np.split(np.clip(total, -clip, clip), 4, axis=1)
            new_c = gate(f + np.float32("forget bias" in mistakes)) * c + gate(i) * np.tanh(g)
            new_c = np.clip(new_c, -cell_bound, cell_bound)
            new_h = gate(o) * (new_c if "no tanh" in mistakes else np.tanh(np.clip(new_c, -clip, clip)))
            alive = (t < lengths)[:, None]
            y[t] = np.where(alive | ("no lengths" in mistakes), new_h, 7 * ("dirty padding" in mistakes))
            h, c = np.where(alive | runs_on, new_h, h), np.where(alive | runs_on, new_c, c)
        for sequence, length in enumerate(lengths if in_reverse and "processing order" in mistakes else ()):
            y[:length, sequence] = y[:length, sequence][::-1].copy()
        if "layout" in mistakes:
            y = y.swapaxes(0, 1).reshape(y.shape)
        return (y, c, h) if "swapped states" in mistakes else (y, h, c)

    def kernel(case, inputs):
        y, h, c = zip(
            *(one_direction(case, inputs, side) for side in range(case.network.directions)), strict=True
        )
        stacked = 1 if "transposed states" in mistakes else 0
        hy, cy = (np.stack(each, stacked).reshape(case.shape("hy")) for each in (h, c))
        return {"y": np.concatenate(y, -1), "hy": hy, "cy": cy}

    return rv.candidate(kernel, weights="torch", forward_only=True, **declared)


def explanation(kernel, options):
    report = rv.verify(kernel, f"lstm-i3-h5-inference-{options}", shrink=False)
    assert report.status == "fail", report
    return report.explanation


def test_the_kernel_is_right_without_a_mistake():
    assert rv.verify(lstm(), "lstm-i3-h5-inference-bi-clip0.5-len2.5.3")


@pytest.mark.parametrize(
    ("mistakes", "options", "deeds"),
    [
        (["no clip"], "clip0.5-b3-t4", ["clip ignored"]),
        (["no reverse"], "reverse-len2.5.3", ["reverse ignored"]),
        (["processing order"], "bi-len2.5.3", ["order of processing"]),
        (["processing order"], "reverse-b2-t4", ["order of processing"]),
        (["swapped states"], "b3-t4", ["hy and cy swapped"]),
        (["transposed states"], "bi-b3-t4", ["final states transposed"]),
        (["layout"], "b3-t4", ["batch and steps confused"]),
        (["hard sigmoid"], "b3-t4", ["Sigmoid computed as a hard sigmoid of slope 1/6"]),
        (["no tanh"], "b3-t4", ["Tanh computed as the identity in the output"]),
        (["forget bias"], "b3-t4", ["a forget bias of 1"]),
        (["forget bias"], "nobias-b3-t4", ["a forget bias of 1"]),
        (["no lengths"], "bi-len2.5.3", ["every sequence runs through its padding"]),
        (["no lengths"], "len2.5.3-no_hy+cy", ["every sequence runs through its padding"]),
        (["early start"], "bi-len2.5.3", ["starts in the padding"]),
        (["late end"], "bi-len2.5.3", ["taken after the padding"]),
        (["no clip"], "clip0.5-b3-t4-nan", ["clip ignored"]),
        (["no clip", "no reverse", "no lengths"], "reverse-clip0.5-len2.5.3", ["reverse", "clip", "lengths"]),
        (["no clip", "forget bias"], "clip0.5-b3-t4", ["forget bias", "clip ignored"]),
        (["swapped states", "processing order"], "bi-b3-t4", ["swapped", "order of processing"]),
    ],
)
def test_each_deed_is_named_and_no_other(mistakes, options, deeds):
    named = explanation(lstm(*mistakes), options).split("; ")
    assert len(named) == len(deeds) and all(any(deed in text for text in named) for deed in deeds), named


@pytest.mark.parametrize(("bound", "absent"), [(10, ""), (10, "-no_hx+cx+hy+cy"), (3, ""), (7.5, "-no_cy")])
def test_the_value_at_which_c_is_clipped_is_found(bound, absent):
    assert explanation(lstm(cell_bound=bound), f"b2-t65-swing{absent}") == f"c clipped at {bound}"


def test_an_explanation_must_hold_on_the_padding():
    assert explanation(lstm("no clip", "dirty padding"), "clip0.5-len2.5.3") == ""
    assert explanation(lstm("late end", "dirty padding"), "len2.5.3") == ""
    assert explanation(lstm("no clip", "dirty padding", padding=None), "clip0.5-len2.5.3") == "clip ignored"


def test_the_smallest_case_shows_the_same_deeds():
    """The forget bias alone would fail a smaller case."""
    report = rv.verify(lstm("forget bias", "no reverse"), "lstm-i3-h5-inference-reverse-b3-t4")
    assert report.smallest.network.reverse and report.smallest.network.hidden_size == 1


def with_one_bias(node):
    halves = np.split(node.tensors["B"], 2, axis=1)
    node.tensors["B"] = np.hstack([sum(halves), 0 * halves[1]])
    node.attributes["linear_before_reset"] = 1


def without_options(node):
    node.attributes = {"hidden_size": node.attributes["hidden_size"]}
    del node.tensors["sequence_lens"]


@pytest.mark.parametrize(
    ("fault", "case", "deeds"),
    [
        (with_one_bias, "gru-b2-t4", ["the two biases are summed"]),
        (with_one_bias, "gru-reset_first-b2-t4", ["the other GRU"]),
        (
            without_options,
            "relu-reverse-clip0.5-len2.4",
            ["reverse", "clip", "Relu computed as Tanh", "lengths"],
        ),
    ],
)
def test_the_deeds_of_an_onnx_runtime(fault, case, deeds):
    pytest.importorskip("onnx")
    from tests.runtimes import faulty_runtime

    named = rv.verify(faulty_runtime(fault), f"{case}-i3-h5-inference", shrink=False).explanation.split("; ")
    assert len(named) == len(deeds) and all(map(str.startswith, named, deeds)), named
