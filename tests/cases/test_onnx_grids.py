import itertools
import json

import numpy as np
import pytest

import rnnverify as rv
from rnnverify.activations import PARAMETERS
from rnnverify.arithmetic import DTYPES
from rnnverify.candidates.lookup import as_candidate
from tests import golden

SOURCE = json.loads((golden.DATA / "onnx_grid.json").read_text())["cases"]
INVALID = "test_lstm_bidirct_3args_und"
BOTH = (False, True)
ROLES = {"tanh": 1, "gru": 2, "lstm": 3}
ENGINES = ["cuda-host", pytest.param("cuda", marks=pytest.mark.gpu)]


@pytest.fixture(scope="module")
def grid():
    return rv.grid("onnx")


def test_migraphx_grid_is_as_written():
    valid = [test for test in SOURCE if test["name"] != INVALID]
    assert len(valid) == 48
    for case, test in zip(rv.grid("migraphx"), valid, strict=True):
        node = rv.onnx_node(case, case.inputs())
        assert (node.op_type, list(node.inputs)) == (test["op"], test["arguments"])
        assert {name: list(tensor.shape) for name, tensor in node.tensors.items()} == test["input_shapes"]
        assert set(filter(None, node.outputs)) == set(test["outputs"])
        assert case.lengths == (test["sequence_lens"] and tuple(test["sequence_lens"]))
        attributes = {"direction": "forward", "activations": []} | node.attributes
        assert attributes == {"hidden_size": test["input_shapes"]["R"][2]} | {
            name: test[name] for name in ("direction", "activations")
        }
        assert (case.dtype, case.network.convention) == ("float32", "migraphx")
        assert rv.Case.parse(str(case)) == case


def test_the_invalid_migraphx_configuration_is_refused():
    (test,) = (test for test in SOURCE if test["name"] == INVALID)
    tensors = {name: np.ones(shape, np.float32) for name, shape in test["input_shapes"].items()}
    attributes = {name: test[name] for name in ("direction", "activations", "clip")}
    with pytest.raises(ValueError, match=r"W must have shape \(2, 15, 8\); got \(2, 20, 8\)"):
        rv.onnx.gru(**tensors, **attributes, hidden_size=5, convention="migraphx")


@pytest.mark.parametrize("engine", ENGINES)
def test_the_engines_agree_on_the_migraphx_grid(engine):
    for case in rv.grid("migraphx"):
        expected, actual = (as_candidate(name)(case, case.inputs()) for name in ("cpu", engine))
        for name in case.wanted:
            np.testing.assert_allclose(actual[name], expected[name], 0, 2e-6, False, str(case), strict=True)


def options_of(case):
    network, lengths = case.network, case.lengths
    return {
        "direction": "both" if network.bidirectional else "reverse" if network.reverse else "forward",
        "layout": case.layout,
        "lengths": "none" if lengths is None else "with 0" if 0 in lengths else "ragged",
        "first activation": network.activations_of(0)[0].name,
        "clip": network.clip is not None,
        "training": case.training,
        **{
            name: getattr(network, name)
            for name in ("bias", "peepholes", "input_forget", "linear_before_reset")
        },
        **{name: case.has(name) for name in ("hx", "cx", "y", "hy", "cy")},
    }


@pytest.mark.parametrize("cell", ROLES)
@pytest.mark.parametrize("dtype", DTYPES)
def test_every_valid_triple_occurs(cell, dtype, grid):
    own = {"tanh": [], "gru": ["linear_before_reset"], "lstm": ["peepholes", "input_forget", "cx", "cy"]}
    axes = dict.fromkeys(["clip", "training", "bias", "hx", "y", "hy", *own[cell]], BOTH) | {
        "direction": ("forward", "reverse", "both"),
        "layout": ("seq_major", "batch_major"),
        "lengths": ("none", "with 0", "ragged"),
        "first activation": tuple(PARAMETERS),
    }
    cases = [c for c in grid if (c.network.cell, c.dtype, c.network.proj_size) == (cell, dtype, 0)]
    rows = list(map(options_of, cases))
    outputs = {"y", "hy", "cy"} & axes.keys()
    for names in itertools.combinations(axes, 3):
        found = {tuple(row[name] for name in names) for row in rows}
        for values in itertools.product(*(axes[name] for name in names)):
            chosen = dict(zip(names, values, strict=True))
            assert values in found or not any(chosen.get(name, True) for name in outputs), chosen
    for direction, role in itertools.product((0, 1), range(ROLES[cell])):
        networks = [case.network for case in cases if direction < case.network.directions]
        assert {network.activations_of(direction)[role].name for network in networks} == set(PARAMETERS)


def with_weights(case, inputs, changed):
    """The same weights, in the vector of a network that may lack some sections."""
    views = rv.layouts.weight_layout(case.network).views(inputs.w)
    sections = rv.layouts.weight_layout(changed.network).sections
    return inputs.replace(w=np.concatenate([views[key].ravel() for key in sections]))


def mistakes(case, inputs):
    """(name, case, inputs) of what a kernel would compute if it ignored one option."""
    network = case.network
    for name in ("bias", "peepholes", "input_forget", "reverse", "clip"):
        if getattr(network, name):
            changed = case.replace(**{name: None if name == "clip" else False})
            yield name, changed, with_weights(case, inputs, changed)
    if network.cell == "gru":
        yield "form", case.replace(linear_before_reset=not network.linear_before_reset), inputs
    for name in ("hx", "cx"):
        if case.has(name):
            yield name, case, inputs.replace(**{name: 0 * getattr(inputs, name)})
    if case.lengths is not None and case.layout != "packed":
        yield "lengths", case.replace(lengths=None), inputs
    if case.layout == "batch_major":
        x = inputs.x.reshape(case.steps, case.batch, -1).swapaxes(0, 1)
        yield "layout", case, inputs.replace(x=x)
    functions = list(network.activations or ())
    for place, function in enumerate(functions):
        usual = rv.Activation("Sigmoid" if place % ROLES[network.cell] == 0 and network.gates > 1 else "Tanh")
        others = [usual] if function != usual else []
        for parameter in PARAMETERS[function.name]:
            values = {"alpha": function.alpha, "beta": function.beta}
            others.append(rv.Activation(function.name, **values | {parameter: 2 * values[parameter] + 0.25}))
        for other in others:
            listed = [*functions[:place], other, *functions[place + 1 :]]
            yield f"activation {place} as {other}", case.replace(activations=listed), inputs


def test_each_option_changes_the_result_of_each_case(grid):
    cpu, unnoticed, tried = as_candidate("cpu"), [], 0
    for case in grid:
        if case.dtype != "float32":
            continue
        case = case.replace(training=False)
        inputs = case.inputs()
        right = cpu(case, inputs)
        for name, *mistake in mistakes(case, inputs):
            wrong, tried = cpu(*mistake), tried + 1
            if all(np.allclose(wrong[output], right[output], 1e-4, 1e-4) for output in case.wanted):
                unnoticed.append(f"{name}: {case}")
    assert tried > 3000
    assert not unnoticed, "\n".join(unnoticed)


def test_results_are_in_range_for_the_half_types(grid):
    cpu = as_candidate("cpu")
    for case in grid:
        if case.dtype == "float16":
            result = cpu(case, case.inputs())
            assert all(np.abs(result[name]).max() < 100 for name in case.wanted), case


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("name", ["onnx", "migraphx"])
def test_the_kernel_passes_the_grid(name, engine):
    reports = list(rv.verify_many(engine, rv.grid(name, dtype=["float32", "bfloat16"])))
    assert not [str(report) for report in reports if report.status not in ("pass", "inconclusive")]
    assert sum(report.status == "inconclusive" for report in reports) <= 0.02 * len(reports)
