"""Reading the nodes of valid models that are written in unusual ways."""

import numpy as np
import pytest

onnx = pytest.importorskip("onnx")
onnxruntime = pytest.importorskip("onnxruntime")
from onnx import helper  # noqa: E402
from onnx.numpy_helper import from_array  # noqa: E402

import rnnverify as rv  # noqa: E402
from rnnverify.onnx.constants import NotConstant  # noqa: E402
from rnnverify.onnx.models import recurrent_nodes  # noqa: E402

RANDOM = np.random.default_rng(0)
W, R = (RANDOM.uniform(-0.5, 0.5, (2, 20, width)).astype(np.float32) for width in (3, 5))
X = RANDOM.normal(size=(4, 2, 3)).astype(np.float32)
FLOAT = onnx.TensorProto.FLOAT


def lstm(inputs=("x", "w", "r"), **attributes):
    return helper.make_node("LSTM", inputs, ["y"], hidden_size=5, direction="bidirectional", **attributes)


def model(nodes, tensors, opset=14, inputs=(), sparse=(), functions=()):
    graph = helper.make_graph(
        nodes,
        "main",
        [helper.make_tensor_value_info("x", FLOAT, ("time", "batch", 3)), *inputs],
        [helper.make_tensor_value_info("y", FLOAT, (None,) * 4)],
        [from_array(np.asarray(array), name) for name, array in tensors.items()],
        sparse_initializer=sparse,
    )
    versions = {"": opset, "local": 1, "com.microsoft": 1}
    opsets = [helper.make_opsetid(*each) for each in versions.items()]
    return helper.make_model(graph, opset_imports=opsets, functions=functions, ir_version=10)


@pytest.fixture
def read(tmp_path):
    def nodes_of(proto):
        onnx.save(proto, tmp_path / "model.onnx")
        return recurrent_nodes(tmp_path / "model.onnx")

    return nodes_of


def run(proto, **feeds):
    session = onnxruntime.InferenceSession(proto.SerializeToString(), providers=["CPUExecutionProvider"])
    return session.run(None, feeds)[0]


@pytest.mark.parametrize(
    ("opset", "domain", "scale"),
    [
        *((opset, "", np.float32(0.25)) for opset in (10, 13, 17, 19, 21)),
        (13, "", np.float32([0.25])),
        (13, "", np.linspace(0.25, 1, 20, dtype=np.float32)),
        (11, "com.microsoft", np.float32(0.25)),
    ],
)
def test_weights_behind_quantizing_nodes(read, opset, domain, scale):
    nodes = [
        helper.make_node("QuantizeLinear", ["real", "scale", "zero"], ["whole"], domain=domain),
        helper.make_node("DequantizeLinear", ["whole", "scale", "zero"], ["w"], domain=domain),
        lstm(),
    ]
    tensors = {"real": 8 * W, "r": R, "scale": scale, "zero": np.full(scale.shape, 128, np.uint8)}
    (node,) = read(model(nodes, tensors, opset))
    step = scale.reshape(-1, 1)
    np.testing.assert_array_equal(node.constant("W"), np.rint(8 * W / step) * step, strict=True)


def sparse(values, indices):
    return helper.make_sparse_tensor(from_array(values, "r"), from_array(np.int64(indices)), R.shape)


@pytest.mark.parametrize("least", [0, 1], ids=["half", "no values"])
@pytest.mark.parametrize("find", [np.flatnonzero, np.argwhere])
def test_sparse_weights(read, find, least):
    kept = np.greater(R, least)
    tensor = sparse(R[kept], find(kept))
    constant = helper.make_node("Constant", [], ["r"], sparse_value=tensor)
    for proto in (model([lstm()], {"w": W}, sparse=[tensor]), model([constant, lstm()], {"w": W})):
        np.testing.assert_array_equal(read(proto)[0].constant("R"), np.where(kept, R, 0), strict=True)


@pytest.mark.parametrize("indices", [[0, -1], [0, R.size], [0], [[0, 0, 0], [0, 0, 5]]])
def test_damaged_sparse_weights(read, indices):
    (node,) = read(model([lstm()], {"w": W}, sparse=[sparse(np.float32([1, 2]), indices)]))
    with pytest.raises(ValueError, match=r"the sparse tensor 'r' of .* cannot be read"):
        node.constant("R")


def test_each_call_gets_its_own_overload(read):
    def call(overload, output="y"):
        return helper.make_node("Block", ["x", "w", "r"], [output], domain="local", overload=overload)

    opsets = [helper.make_opsetid("", 14), helper.make_opsetid("local", 1)]
    bodies = {"": lstm(clip=1.0), "inner": lstm(clip=2.0), "outer": call("inner")}
    functions = [
        helper.make_function("local", "Block", ["x", "w", "r"], ["y"], [body], opsets, overload=overload)
        for overload, body in bodies.items()
    ]
    nodes = read(model([call("", "z"), call("outer")], {"w": W, "r": R}, functions=functions))
    assert [node.attributes["clip"] for node in nodes] == [1, 2]


@pytest.fixture
def linked(tmp_path):
    """Moves a model and its data to the given places, and leaves links to them."""

    def link(model_place, data_place):
        path = tmp_path / "snapshot" / "model.onnx"
        path.parent.mkdir()
        proto = model([lstm()], {"w": W, "r": R})
        onnx.save(proto, path, save_as_external_data=True, location="data", size_threshold=0)
        for old, place in ((path, model_place), (path.with_name("data"), data_place)):
            if place:
                (tmp_path / place).parent.mkdir(parents=True, exist_ok=True)
                old.symlink_to(old.rename(tmp_path / place))
        return recurrent_nodes(path)[0]

    return link


@pytest.mark.parametrize("places", [("blobs/1", "blobs/2"), ("blobs/1", None), (None, "snapshot/more/2")])
def test_data_that_is_linked_to_beside_the_model(linked, places):
    np.testing.assert_array_equal(linked(*places).constant("W"), W)


@pytest.mark.parametrize("places", [(None, "blobs/2"), ("blobs/1", "other/2"), ("1", "private/2")])
def test_data_that_is_linked_to_elsewhere_is_refused(linked, places):
    with pytest.raises(ValueError, match="from data: that is outside the model's folder"):
        linked(*places).constant("W")


@pytest.mark.parametrize(
    ("identifier", "advice"), [(b"TFL3", "LiteRT.*rv.candidate"), (b"ORTM", "the .onnx")]
)
def test_other_formats_are_named(tmp_path, identifier, advice):
    (tmp_path / "model").write_bytes(b"\x1c\0\0\0" + identifier + bytes(100))
    with pytest.raises(ValueError, match=advice):
        recurrent_nodes(tmp_path / "model")


def test_an_unrolled_cell_gets_advice(read):
    nodes = [helper.make_node("MatMul", ["x", "w"], ["a"]), helper.make_node("Tanh", ["a"], ["y"])]
    with pytest.raises(ValueError, match=r"unrolled into plain operators.*dynamo=False.*rv\.candidate"):
        read(model(nodes, {"w": W[0].T}))


def test_a_node_keeps_its_symbols_and_opset(read):
    lengths = helper.make_tensor_value_info("n", onnx.TensorProto.INT32, ["batch"])
    whole = model([lstm(("x", "w", "r", "", "n"), clip=np.inf)], {"w": W, "r": R}, 11, [lengths])
    (node,) = read(whole)
    assert (node.opset, node.dimensions("X")) == (11, ("time", "batch", 3))

    alone = node.as_written()
    onnx.checker.check_model(alone, full_check=True)
    assert [(opset.domain, opset.version) for opset in alone.opset_import] == [("", 11)]
    assert [value.type for value in alone.graph.input] == [value.type for value in whole.graph.input]
    assert alone.graph.node[0].attribute == whole.graph.node[0].attribute
    n = np.int32([4, 2])
    np.testing.assert_array_equal(run(alone, X=X, sequence_lens=n), run(whole, x=X, n=n))


def quantized(dtype, shape, **changes):
    """A DynamicQuantizeLSTM whose scales differ in each direction or column."""
    scale = RANDOM.uniform(1 / 120, 1 / 60, shape).astype(np.float32)
    zero = np.full(shape, 128 if dtype == np.uint8 else 0, dtype)
    tensors = {"scale": scale, "zero": zero}
    for name, real in (("w", W), ("r", R)):
        whole = np.rint(real / scale.reshape(2, -1, 1)) + zero.reshape(2, -1, 1)
        tensors[name] = whole.astype(dtype).transpose(0, 2, 1)
    node = lstm(("x", "w", "r", *[""] * 5, "scale", "zero", "scale", "zero"))
    node.op_type, node.domain = "DynamicQuantizeLSTM", "com.microsoft"
    return model([node], tensors | changes)


@pytest.mark.parametrize("shape", [(2,), (2, 20)], ids=["by direction", "by column"])
@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
def test_a_quantized_lstm(read, dtype, shape):
    whole = quantized(dtype, shape)
    (node,) = read(whole)
    assert (node.operator, node.is_quantized) == ("LSTM", True)
    for role, real in (("W", W), ("R", R)):
        np.testing.assert_allclose(node.constant(role), real, atol=1 / 120)
    y = run(whole, x=X)
    np.testing.assert_array_equal(run(node.as_written(), X=X), y)
    # What is left is the rounding of x and h to 8 bits.
    exact = rv.onnx.lstm(X, node.constant("W"), node.constant("R"), **node.attributes)[0]
    np.testing.assert_allclose(y, exact, atol=5e-3)


@pytest.mark.parametrize(
    ("changes", "reason"),
    [({"w": W}, "8-bit integers"), ({"scale": np.ones(3, np.float32)}, r"shape \(2,\)")],
)
def test_an_invalid_quantized_lstm(read, changes, reason):
    with pytest.raises(NotConstant, match=reason):
        read(quantized(np.int8, (2,), **changes))[0].constant("W")
