import json
import os

import numpy as np
import pytest

import rnnverify as rv
from rnnverify.arithmetic import DTYPES
from tests import golden

onnx = pytest.importorskip("onnx")
pytest.importorskip("onnxruntime")
from tests.onnx.random_nodes import GATES, random_node, random_tensors, run_onnxruntime  # noqa: E402

ENGINES = ["cpu", "cuda-host", pytest.param("cuda", marks=pytest.mark.gpu)]
OPERATORS = {"RNN": rv.onnx.rnn, "GRU": rv.onnx.gru, "LSTM": rv.onnx.lstm}
MIGRAPHX_VALUES = json.loads((golden.DATA / "onnx_ops.json").read_text())["cases"]


def tensors_for(op_type, **sizes):
    return random_tensors(np.random.default_rng(0), op_type, **sizes)


@pytest.mark.parametrize("engine", ENGINES)
def test_migraphx_expected_values(engine):
    assert len(MIGRAPHX_VALUES) == 25
    for test in MIGRAPHX_VALUES:
        inputs = {name: np.float32(values) for name, values in test["inputs"].items()}
        outputs = OPERATORS[test["op"]](**inputs, **test["attributes"], convention="migraphx", engine=engine)
        for name, expected in test["expected"].items():
            actual = outputs[["Y", "Y_h"].index(name)]
            assert actual.shape == np.shape(expected)
            np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-6, err_msg=test["name"])


@pytest.fixture(scope="module")
def node_tests():
    from onnx.backend.test.case import node
    from onnx.backend.test.case.node import gru, lstm, rnn  # noqa: F401

    # Importing an operator's module registers its tests. The loader would build every other operator's too.
    return [test for test in node._NodeTestCases if test.model.graph.node[0].op_type in OPERATORS]


@pytest.mark.parametrize("engine", ENGINES)
def test_node_tests_of_the_onnx_package(engine, node_tests):
    assert len(node_tests) >= 18
    for test in node_tests:
        (node,), ((inputs, expected),) = test.model.graph.node, test.data_sets
        supplied = iter(inputs)
        arguments = [next(supplied) if name else None for name in node.input]
        attributes = {a.name: onnx.helper.get_attribute_value(a) for a in node.attribute}
        outputs = OPERATORS[node.op_type](*arguments, engine=engine, **attributes)
        named = [output for output, name in zip(outputs, node.output, strict=False) if name]
        for actual, wanted in zip(named, expected, strict=True):
            np.testing.assert_allclose(actual, wanted, rtol=1e-5, atol=1e-6, err_msg=test.name, strict=True)


@pytest.mark.parametrize("engine", ENGINES)
def test_random_nodes_agree_with_onnxruntime(engine):
    for seed in range(int(os.environ.get("RANDOM_NODES", 400))):
        op_type, tensors, attributes = random_node(seed)
        expected, attributes = run_onnxruntime(op_type, tensors, attributes)
        actual = OPERATORS[op_type](**tensors, convention="onnxruntime", engine=engine, **attributes)
        for ours, theirs in zip(actual, expected, strict=True):
            limit = 1e-5 * (1 + np.abs(theirs).max())
            np.testing.assert_allclose(ours, theirs, 0, limit, False, f"seed {seed}", strict=True)


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("op_type", GATES)
def test_layout_1_puts_the_batch_first(op_type, engine):
    tensors = tensors_for(op_type, directions=2)
    shared = {"direction": "bidirectional", "sequence_lens": [2, 4, 0], "engine": engine}
    swapped = {n: t.swapaxes(0, 1) if n == "X" or "initial" in n else t for n, t in tensors.items()}
    y, *states = OPERATORS[op_type](**tensors, **shared)
    expected = [y.transpose(2, 0, 1, 3), *(state.swapaxes(0, 1) for state in states)]
    for actual, wanted in zip(OPERATORS[op_type](**swapped, **shared, layout=1), expected, strict=True):
        np.testing.assert_array_equal(actual, wanted, strict=True)


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize(
    ("dtype", "limit"), [("float64", 1e-14), ("float32", 1e-6), ("float16", 2e-3), ("bfloat16", 2e-2)]
)
def test_results_have_the_type_of_x(dtype, limit, engine):
    tensors = tensors_for("LSTM", dtype=DTYPES[dtype])
    exact = rv.onnx.lstm(**{name: tensor.astype(np.float64) for name, tensor in tensors.items()})
    for actual, expected in zip(rv.onnx.lstm(**tensors, engine=engine), exact, strict=True):
        assert actual.dtype == DTYPES[dtype]
        assert np.abs(actual.astype(np.float64) - expected).max() < limit


def one_unit_lstm(x, c, **arguments):
    """Every gate's pre-activation is x."""
    outputs = rv.onnx.lstm([[[x]]], [[[1]] * 4], [[[0]] * 4], initial_c=[[[c]]], **arguments)
    return [output.item() for output in outputs[1:]]


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize(
    ("convention", "gate", "cell_bound"),
    [("standard", 0.5, 0.5), ("onnxruntime", 0.5, 9), ("migraphx", 2, 9)],
)
def test_what_clip_bounds(convention, gate, cell_bound, engine):
    opening = 1 / (1 + np.exp(-gate))
    c = opening * (np.tanh(gate) + 3)
    expected = [opening * np.tanh(min(c, cell_bound)), c]
    assert one_unit_lstm(2, 3, clip=0.5, convention=convention, engine=engine) == pytest.approx(expected)


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize(("convention", "c"), [("standard", 3), ("migraphx", 3), ("onnxruntime", 0)])
def test_final_state_of_an_empty_sequence(convention, c, engine):
    assert one_unit_lstm(2, 3, sequence_lens=[0], convention=convention, engine=engine)[1] == c


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize(
    ("name", "parameters", "convention", "expected"),
    [
        ("ThresholdedRelu", [], "standard", [0, 0, 1, 200]),
        ("thresholdedrelu", [], "onnxruntime", [0, 0.5, 1, 200]),
        ("ThresholdedRelu", [1.0], "onnxruntime", [0, 0, 0, 200]),
        ("LEAKYRELU", [], "standard", [-0.02, 0.5, 1, 200]),
        ("HardSigmoid", [], "standard", [0.1, 0.6, 0.7, 1]),
        ("Elu", [], "standard", [np.expm1(-2), 0.5, 1, 200]),
        ("Softplus", [9.0], "standard", np.logaddexp(0, [-2, 0.5, 1, 200])),
    ],
)
def test_activation_values(name, parameters, convention, expected, engine):
    x, w = np.float32([-2, 0.5, 1, 200]).reshape(1, 4, 1), np.ones((1, 1, 1), np.float32)
    arguments = {"activations": [name], "activation_alpha": parameters, "engine": engine}
    y, _ = rv.onnx.rnn(x, w, 0 * w, convention=convention, **arguments)
    np.testing.assert_allclose(y.ravel(), expected, rtol=1e-6)


LETTERS = dict(zip("abcdefg", ["Tanh", "Softsign", "Sigmoid", "Elu", "Relu", "Softplus", "Elu"], strict=True))


@pytest.mark.parametrize(
    ("op_type", "listed", "meant"),
    [
        *(("RNN", *pair) for pair in [("ba", "b"), ("b", "bb"), ("abc", "ab")]),
        *(("GRU", *pair) for pair in [("a", "aa"), ("abc", "ab"), ("a", "aaaa"), ("ab", "abab")]),
        *(("GRU", *pair) for pair in [("abc", "abca"), ("abcde", "abcd")]),
        *(("LSTM", *pair) for pair in [("a", "aaa"), ("ab", "abb"), ("abcd", "abc"), ("a", "aaaaaa")]),
        *(("LSTM", *pair) for pair in [("ab", "abbabb"), ("abc", "abcabc"), ("abcd", "abcddd")]),
        *(("LSTM", *pair) for pair in [("abcde", "abcdee"), ("abcdefg", "abcdef")]),
    ],
)
def test_only_migraphx_expands_and_cuts_lists(op_type, listed, meant):
    directions = len(meant) // {"RNN": 1, "GRU": 2, "LSTM": 3}[op_type]
    arguments = tensors_for(op_type, directions=directions)
    arguments["direction"] = ["forward", "bidirectional"][directions - 1]

    def run(letters, convention):
        names = [LETTERS[letter] for letter in letters]
        return OPERATORS[op_type](**arguments, activations=names, convention=convention)[0]

    np.testing.assert_array_equal(run(listed, "migraphx"), run(meant, "standard"))
    for convention in ("standard", "onnxruntime"):
        if listed == "ba":
            np.testing.assert_array_equal(run(listed, convention), run(meant, convention))
        else:
            with pytest.raises(ValueError, match=f"activations must list {len(meant)} .* got {len(listed)}"):
                run(listed, convention)


def test_a_list_is_expanded_before_parameters_are_consumed():
    arguments = tensors_for("GRU") | {"activation_alpha": [0.25, 0.5]}
    short = rv.onnx.gru(**arguments, activations=["Elu"], convention="migraphx")
    np.testing.assert_array_equal(short[0], rv.onnx.gru(**arguments, activations=["Elu", "Elu"])[0])


def test_ordinary_arrays_work_and_are_left_unchanged():
    torch = pytest.importorskip("torch")
    tensors = tensors_for("GRU")
    expected = rv.onnx.gru(**tensors, sequence_lens=np.int32([4, 1, 3]))
    given = tensors | {"X": np.asfortranarray(tensors["X"]), "R": torch.tensor(tensors["R"])}
    given["B"] = tensors["B"].tolist()
    given["W"].flags.writeable = False
    actual = rv.onnx.gru(**given, sequence_lens=[4, 1, 3], direction=b"Forward", clip=None, engine="CPU")
    np.testing.assert_equal(actual, expected)
    np.testing.assert_equal(tensors, tensors_for("GRU"))


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize(("steps", "batch"), [(0, 3), (4, 0)])
def test_no_steps_or_no_batch(steps, batch, engine):
    tensors = tensors_for("LSTM", steps=steps, batch=batch)
    y, y_h, _ = rv.onnx.lstm(**tensors, engine=engine)
    assert y.shape == (steps, 1, batch, 5)
    np.testing.assert_array_equal(y_h, tensors["initial_h"], strict=True)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"X": np.zeros((4, 3, 7), np.float32)}, r"X must have shape \(steps, batch, 2\)"),
        ({"X": np.zeros((4, 3, 2), np.int32)}, "X must be float64, .* got int32"),
        ({"W": None}, "W must be an array; got None"),
        ({"W": np.zeros((20, 2), np.float32)}, "W must have shape"),
        ({"R": np.zeros((1, 20, 5))}, "R must be float32, like X; got float64"),
        ({"B": np.zeros((1, 20), np.float32)}, r"B must have shape \(1, 40\)"),
        ({"P": np.zeros((1, 20), np.float32)}, r"P must have shape \(1, 15\)"),
        ({"initial_c": np.zeros((3, 1, 5), np.float32)}, r"initial_c must have shape \(1, 3, 5\)"),
        ({"sequence_lens": [1, 2]}, "sequence_lens.* 3 entries"),
        ({"sequence_lens": [1, 2, 5]}, "sequence_lens.* exceed the 4 steps"),
        ({"sequence_lens": [1, -2, 3]}, "sequence_lens.* negative"),
        ({"sequence_lens": [1, 2.5, 3]}, "sequence_lens.* whole numbers"),
        ({"hidden_size": 4}, r"W must have shape \(1, 16, 2\)"),
        ({"direction": "bidirectional"}, r"W must have shape \(2, 20, 2\)"),
        ({"direction": b"revers"}, "did you mean 'reverse'"),
        ({"layout": 2}, "layout must be from 0 to 1"),
        ({"clip": 0.0}, "clip must be greater than 0"),
        ({"input_forget": 2}, "input_forget must be"),
        ({"linear_before_reset": 1}, "an attribute of LSTM must be one of"),
        ({"activation": ["Tanh"] * 3}, "did you mean 'activations'"),
        ({"activations": "Tanh"}, "activations must be a list"),
        ({"activations": ["Tanh"]}, "activations must list 3"),
        ({"clip": -np.inf}, "clip must be finite"),
        ({"activations": ["Sigmoid", "Tahn", "Tanh"]}, "did you mean 'Tanh'"),
        ({"activations": ["Sigmoid", "Affine", "Tanh"], "activation_alpha": [1.0]}, "Affine needs beta"),
        ({"activations": ["Elu", "ScaledTanh", "Tanh"], "activation_alpha": [1.0]}, "ScaledTanh needs alpha"),
        ({"engine": "gpu"}, "engine must be one of cpu, cuda, cuda-host"),
        ({"convention": "onnx-runtim"}, "did you mean 'onnxruntime'"),
    ],
)
def test_bad_input_names_its_cause(changes, message):
    with pytest.raises((TypeError, ValueError), match=message):
        rv.onnx.lstm(**tensors_for("LSTM") | changes)


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ({"linear_before_reset": 2}, {"linear_before_reset": 1}),
        ({"linear_before_reset": -1}, {"linear_before_reset": 1}),
        ({"clip": np.inf}, {}),
        ({"activations": []}, {}),
    ],
)
def test_unusual_spellings_of_an_attribute(written, meant):
    tensors = random_tensors(np.random.default_rng(0), "GRU")
    np.testing.assert_array_equal(rv.onnx.gru(**tensors, **written)[0], rv.onnx.gru(**tensors, **meant)[0])
