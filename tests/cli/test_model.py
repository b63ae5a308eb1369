import json
import subprocess
import sys
import warnings

import numpy as np
import pytest
from click.testing import CliRunner

import rnnverify as rv
from rnnverify.candidates.lookup import as_candidate
from rnnverify.cli import main

onnx = pytest.importorskip("onnx")
onnxruntime = pytest.importorskip("onnxruntime")
from onnx import helper, numpy_helper  # noqa: E402

from tests.onnx.random_nodes import random_tensors  # noqa: E402
from tests.onnx.test_model_files import quantized  # noqa: E402
from tests.runtimes import faulty_runtime, is_symbolic, on_our_operators  # noqa: E402

TENSORS = random_tensors(np.random.default_rng(0), "GRU")
SPY = f"{__name__}:spy"
SEEN = []
ONE_SIZE = ("--batch", "5", "--steps", "12")


def spy(case, inputs):
    SEEN.append((case, inputs))
    return as_candidate("cpu")(case, inputs)


def slightly_wrong(case, inputs):
    return spy(case, inputs.replace(w=inputs.w * np.float32(1.01)))


def on_half_weights(case, inputs):
    return spy(case, inputs.replace(w=inputs.w.astype(np.float16).astype(np.float32)))


def spying(model, feeds):
    SEEN.append((model, feeds))
    return on_our_operators(model, feeds)


def misscaling(model, feeds):
    assert model.graph.node[0].op_type == "DynamicQuantizeLSTM"
    scale = next(tensor for tensor in model.graph.initializer if tensor.name == "W_scale")
    scale.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(scale) * np.float32(1.2), scale.name))
    return onnxruntime.InferenceSession(model.SerializeToString()).run(None, feeds)


def forget_lengths(node):
    if is_symbolic(node.model):
        node.tensors.pop("sequence_lens")


SPYING_RUNTIME, MISSCALING_RUNTIME = rv.onnx_backend(spying), rv.onnx_backend(misscaling)
FORGETFUL_RUNTIME = faulty_runtime(forget_lengths)


@pytest.fixture(autouse=True)
def path(tmp_path):
    SEEN.clear()
    return tmp_path / "model.onnx"


def run(path, *options):
    return CliRunner().invoke(main, ["model", str(path), "-n", "0", *options], catch_exceptions=False)


def stored(*names):
    return [numpy_helper.from_array(TENSORS[name], name) for name in names]


def gru(inputs=("X", "W", "R"), name="cell", output="Y", **attributes):
    return helper.make_node("GRU", inputs, [output], name, **{"hidden_size": 5} | attributes)


def value(name, shape=None, kind=onnx.TensorProto.FLOAT):
    return helper.make_tensor_value_info(name, kind, shape)


def save(path, nodes, initializers=None, inputs=(), shape=("T", "N", 2), opset=14, functions=(), **options):
    initializers = stored("W", "R") if initializers is None else initializers
    graph = helper.make_graph(nodes, "main", [value("X", shape), *inputs], [value("Y")], initializers)
    opsets = [helper.make_opsetid("", opset), helper.make_opsetid("local", 1)]
    onnx.save(helper.make_model(graph, opset_imports=opsets, functions=functions), path, **options)
    return path


def assert_checked_with_own_weights(path, count=1):
    for options in ([], ["--candidate", SPY]):
        result = run(path, *ONE_SIZE, *options)
        assert result.exit_code == 0, result.output
        assert f"{count} passed" in result.output
    assert len(SEEN) == count
    for case, inputs in SEEN:
        for name, tensor in rv.layouts.to_onnx(case.network, inputs.w).items():
            np.testing.assert_array_equal(tensor, TENSORS[name])


def assert_one_line(result, text):
    assert result.exit_code == 2
    assert len(result.output.splitlines()) == 1, result.output
    assert text in result.output


@pytest.mark.parametrize(
    ("kind", "options", "export"),
    [
        ("LSTM", {"num_layers": 2, "bidirectional": True}, {"do_constant_folding": False}),
        ("LSTM", {"batch_first": True, "bias": False}, {"opset_version": 9}),
        ("GRU", {"num_layers": 3, "bidirectional": True}, {"dynamic_axes": {"x": {0: "T", 1: "N"}}}),
        ("GRU", {}, {"opset_version": 9, "do_constant_folding": False}),
        ("RNN", {"num_layers": 2, "bidirectional": True}, {}),
        ("RNN", {"num_layers": 2, "nonlinearity": "relu"}, {"do_constant_folding": False}),
    ],
)
def test_models_exported_from_torch(kind, options, export, path):
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    module = getattr(torch.nn, kind)(3, 6, **options)
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            module, (torch.ones(7, 2, 3),), str(path), input_names=["x"], dynamo=False, **export
        )
    sizes = (
        [(12, 5), (1, 1), (67, 2)] if "dynamic_axes" in export else [(2, 7) if module.batch_first else (7, 2)]
    )
    result = run(path)
    assert result.exit_code == 0, result.output
    assert f"{module.num_layers * len(sizes)} passed" in result.output

    assert run(path, "--candidate", SPY).exit_code == 0
    assert [(case.steps, case.batch) for case, _ in SEEN] == sizes * module.num_layers
    for layer, (case, inputs) in enumerate(SEEN[:: len(sizes)]):
        for name, array in rv.layouts.to_state_dict(case.network, inputs.w).items():
            np.testing.assert_array_equal(array, module.state_dict()[name.replace("_l0", f"_l{layer}")])


def test_weights_in_constants_and_computed_from_them(path):
    nodes = [
        helper.make_node("Constant", [], ["W"], value=stored("W")[0]),
        helper.make_node("Constant", [], ["minus_one"], value_float=-1.0),
        helper.make_node("Mul", ["negated", "minus_one"], ["R"]),
        gru(),
    ]
    assert_checked_with_own_weights(save(path, nodes, [numpy_helper.from_array(-TENSORS["R"], "negated")]))


def test_nodes_in_nested_subgraphs_see_outer_weights(path):
    def branch(nodes, initializers=()):
        return helper.make_graph(nodes, "branch", [], [value(nodes[-1].output[0])], initializers)

    def choice(name, output, first, second):
        return helper.make_node("If", ["flag"], [output], name, then_branch=first, else_branch=second)

    inner = choice(
        "inner", "c", branch([gru(output="a")], stored("R")), branch([gru(output="b")], stored("R"))
    )
    outer = choice("outer", "Y", branch([inner]), branch([helper.make_node("Identity", ["X"], ["d"])]))
    save(path, [outer], stored("W"), [value("flag", (), onnx.TensorProto.BOOL)])
    assert_checked_with_own_weights(path, 2)
    assert "3 passed" in run(path, "--node", "outer > then_branch > inner > else_branch > cell").output
    assert_one_line(run(path, "--node", "cell"), "--node must be one of")


@pytest.mark.parametrize("function_opset", [14, 17])
def test_each_call_of_a_function_is_checked_with_its_attributes(function_opset, path):
    body = gru(("x", "w", "r"), output="y")
    body.attribute.append(helper.make_attribute_ref("direction", onnx.AttributeProto.STRING))
    body.attribute[-1].ref_attr_name = "way"
    function = helper.make_function(
        "local", "Layer", ["x", "w", "r"], ["y"], [body], [helper.make_opsetid("", function_opset)], ["way"]
    )
    calls = [
        helper.make_node("Layer", ["X", "W", "R"], [output], domain="local", way=way)
        for output, way in (("Z", "forward"), ("Y", "reverse"))
    ]
    assert_checked_with_own_weights(save(path, calls, functions=[function]), 2)
    assert [case.network.reverse for case, _ in SEEN] == [False, True]


def function(name, node, **attributes):
    node.attribute.add(name="direction", type=onnx.AttributeProto.STRING, ref_attr_name="direction")
    opsets = [helper.make_opsetid("", 14), helper.make_opsetid("local", 1)]
    return helper.make_function("local", name, ["X", "W", "R"], ["Y"], [node], opsets, **attributes)


def call(name):
    return helper.make_node(name, ["X", "W", "R"], ["Y"], domain="local")


def test_an_attribute_that_no_caller_sets_takes_the_default_of_its_function(path):
    inner = function("Inner", gru(), attribute_protos=[helper.make_attribute("direction", "reverse")])
    outer = function("Outer", call("Inner"), attributes=["direction"])
    assert_checked_with_own_weights(save(path, [call("Outer")], functions=[inner, outer]))
    assert SEEN[0][0].network.reverse


def test_a_recursive_function_is_refused(path):
    assert_one_line(
        run(save(path, [call("Loop")], functions=[function("Loop", call("Loop"))])), "calls itself"
    )


@pytest.mark.parametrize(("opset", "attributes"), [(1, {"output_sequence": 1}), (7, {}), (22, {})])
def test_the_runtime_gets_the_files_own_opset_and_symbols(opset, attributes, path):
    save(path, [gru(**attributes)], opset=opset, shape=("frames", 3, 2))
    assert run(path, "--candidate", f"{__name__}:SPYING_RUNTIME").exit_code == 0
    assert [feeds["X"].shape for _, feeds in SEEN] == [(12, 3, 2), (1, 3, 2), (67, 3, 2)]
    for model, _ in SEEN:
        assert [(each.domain, each.version) for each in model.opset_import] == [("", opset)]
        assert model.graph.input[0] == value("X", ("frames", 3, 2))
        assert model.graph.node[0].attribute == gru(**attributes).attribute


def test_an_opset_that_the_runtime_lacks_is_not_green(path):
    result = run(save(path, [gru()], opset=6))
    assert (result.exit_code, result.output.split()[0]) == (1, "unsupported")


@pytest.mark.parametrize(("shape", "status"), [((6, 4, 2), 0), ((6, "N", 2), 1), (("T", 4, 2), 1)])
def test_a_fault_that_needs_a_symbol_fails_the_models_that_have_one(shape, status, path):
    lengths = value("lengths", shape[1:2], onnx.TensorProto.INT32)
    save(path, [gru(("X", "W", "R", "", "lengths"))], inputs=[lengths], shape=shape)
    result = run(path, "--candidate", f"{__name__}:FORGETFUL_RUNTIME")
    assert (result.exit_code, "lengths ignored" in result.output) == (status, bool(status))


def test_a_runtimes_arithmetic_can_be_declared(path):
    command = (save(path, [gru()]), *ONE_SIZE, "--candidate", f"{__name__}:on_half_weights")
    assert run(*command).exit_code == 1
    assert run(*command, "--products", "float16").exit_code == 0


def test_a_quantized_lstm_is_run_as_it_is_and_judged_as_int8(path):
    onnx.save(quantized(np.uint8, (2,)), path)
    result = run(path)
    assert result.exit_code == 0 and "DynamicQuantizeLSTM" in result.output, result.output
    assert run(path, "--candidate", f"{__name__}:MISSCALING_RUNTIME").exit_code == 1


@pytest.mark.parametrize(("options", "sizes"), [("--batch 9", (6, 9)), ("--steps 3", (3, 5))])
def test_sizes_come_from_the_options_and_then_from_the_model(options, sizes, path):
    lengths = value("lengths", ["N"], onnx.TensorProto.INT32)
    save(path, [gru(("X", "W", "R", "", "lengths"))], inputs=[lengths], shape=(6, "N", 2))
    assert run(path, "--candidate", SPY, *options.split()).exit_code == 0
    case, _ = SEEN[0]
    assert (case.steps, case.batch, case.wanted, case.has("hx")) == (*sizes, ("y",), False)
    assert len(set(case.lengths)) > 1


def test_constant_lengths_and_states_are_used(path):
    tensors = [*stored("W", "R", "B", "initial_h"), numpy_helper.from_array(np.int32([20, 0, 3]), "lengths")]
    assert_checked_with_own_weights(save(path, [gru(("X", "W", "R", "B", "lengths", "initial_h"))], tensors))
    ((case, inputs),) = SEEN
    assert (case.lengths, case.steps) == ((20, 0, 3), 20)
    np.testing.assert_array_equal(inputs.hx, TENSORS["initial_h"])


def test_external_data(path):
    save(path, [gru()], save_as_external_data=True, location="weights.bin", size_threshold=0)
    assert_checked_with_own_weights(path)
    data = path.with_name("weights.bin")
    data.write_bytes(data.read_bytes()[:-8])
    assert_one_line(run(path), "cannot be read from weights.bin")
    data.unlink()
    assert_one_line(run(path), "weights.bin, the data file of tensor 'W'")


def test_external_data_outside_the_folder_is_refused(path):
    save(path, [gru()], save_as_external_data=True, location="weights.bin", size_threshold=0)
    model = onnx.load(path, load_external_data=False)
    for entry in (entry for tensor in model.graph.initializer for entry in tensor.external_data):
        entry.value = entry.value.replace("weights.bin", "../weights.bin")
    (path.parent / "inner").mkdir()
    (path.parent / "inner" / path.name).write_bytes(model.SerializeToString())
    assert_one_line(run(path.parent / "inner" / path.name), "cannot be read from ../weights.bin")


def test_files_that_hold_no_usable_model(path):
    assert_one_line(run(path), "No such file")
    assert_one_line(run(save(path, [helper.make_node("Relu", ["X"], ["Y"])])), "has no RNN, GRU or LSTM node")
    whole = save(path, [gru()]).read_bytes()
    for data in (b"", b"version https://git-lfs.github.com/spec/v1\n", whole[:2], whole[:100], whole[:-3]):
        path.write_bytes(data)
        assert_one_line(run(path), "is truncated or is not an ONNX model")


def test_sizes_in_the_file_are_checked_before_anything_is_allocated(path):
    result = run(save(path, [gru()], shape=(2**30, 1000, 2)))
    assert (result.exit_code, "GiB of host memory" in result.output) == (1, True)
    shape = numpy_helper.from_array(np.int64([1, 2**20, 2**20]), "shape")
    save(path, [helper.make_node("ConstantOfShape", ["shape"], ["W"]), gru()], [shape, *stored("R")])
    assert_one_line(run(path), "GiB of host memory")


@pytest.mark.parametrize(
    ("node", "reason"),
    [
        (gru(("X", "given", "R"), "odd", "Z"), "W is not known from the file: it depends on 'given'"),
        (gru(("X", "noise", "R"), "odd", "Z"), "RandomNormalLike"),
        (gru(("X", "W"), "odd", "Z"), "lacks R"),
        (gru(name="odd", output="Z", hidden_size=4), "W must have shape (1, 12, 2)"),
        (gru(name="odd", output="Z", layout=1), "batch_major"),
        (helper.make_node("AttnLSTM", ["X"], ["Z"], "odd", domain="com.microsoft"), "ONNX's own"),
    ],
)
def test_a_node_that_cannot_be_checked_is_never_green(node, reason, path):
    nodes = [helper.make_node("RandomNormalLike", ["W"], ["noise"]), node, gru()]
    report = path.with_name("report.json")
    result = run(save(path, nodes, inputs=[value("given")]), "--json", str(report))
    assert result.exit_code == 1
    assert reason in result.output.splitlines()[0]
    assert "1 of 2 nodes could not be checked" in result.output
    assert json.loads(report.read_text())["green"] is False


def test_a_wrong_candidate_fails_and_the_node_is_named(path):
    result = run(save(path, [gru(name="encoder\x1b[2J")]), "--candidate", f"{__name__}:slightly_wrong")
    assert result.exit_code == 1
    assert result.output.startswith("fail         GRU encoder\\x1b[2J: gru-i2-h5")


@pytest.mark.parametrize(
    ("option", "status", "text"), [("--help", 0, "--candidate"), ("m", 2, "rnnverify[onnx]")]
)
def test_without_the_onnx_package(option, status, text):
    script = "import sys; sys.modules['onnx'] = None; from rnnverify.cli import main; main()"
    result = subprocess.run([sys.executable, "-c", script, "model", option], capture_output=True, text=True)
    assert (result.returncode, text in result.stdout + result.stderr) == (status, True), result.stderr
