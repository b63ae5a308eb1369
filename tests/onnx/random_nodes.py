"""Random ONNX nodes, written without the package under test, and onnxruntime's results for them."""

import numpy as np
import onnx
import onnxruntime
from onnx import helper

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
ROLES = {"RNN": 1, "GRU": 2, "LSTM": 3}
INPUTS = ["X", "W", "R", "B", "sequence_lens", "initial_h", "initial_c", "P"]
TAKE_ALPHA = ["Affine", "LeakyRelu", "ThresholdedRelu", "ScaledTanh", "HardSigmoid", "Elu"]
TAKE_BETA = ["Affine", "ScaledTanh", "HardSigmoid"]
FUNCTIONS = ["Relu", "Tanh", "Sigmoid", "Softsign", "Softplus", *TAKE_ALPHA]


def random_tensors(rng, op_type, directions=1, steps=4, batch=3, inputs=2, units=5, dtype=np.float32):
    """Every input that the operator has, but sequence_lens."""
    rows = GATES[op_type] * units
    shapes = {
        "X": (steps, batch, inputs),
        "W": (directions, rows, inputs),
        "R": (directions, rows, units),
        "B": (directions, 2 * rows),
        "initial_h": (directions, batch, units),
    }
    if op_type == "LSTM":
        shapes |= {"initial_c": (directions, batch, units), "P": (directions, 3 * units)}
    scales = {"W": inputs**-0.5, "R": units**-0.5, "B": 0.5, "P": 0.5}
    return {name: (rng.uniform(-1, 1, s) * scales.get(name, 1)).astype(dtype) for name, s in shapes.items()}


def random_node(seed):
    """(op_type, tensors, attributes)"""
    rng = np.random.default_rng(seed)
    op_type = str(rng.choice(list(GATES)))
    direction = str(rng.choice(["forward", "reverse", "bidirectional"]))
    directions = 1 + (direction == "bidirectional")
    steps, batch, inputs, units = map(int, rng.integers(1, [7, 7, 10, 20]))
    tensors = random_tensors(rng, op_type, directions, steps, batch, inputs, units)
    tensors["sequence_lens"] = rng.integers(0, steps + 1, batch).astype(np.int32)
    tensors = {name: t for name, t in tensors.items() if name in INPUTS[:3] or rng.random() < 0.6}
    attributes = {"hidden_size": units, "direction": direction}
    if rng.random() < 0.4:
        attributes["clip"] = rng.uniform(0.2, 2)
    if op_type != "RNN":
        attributes["input_forget" if op_type == "LSTM" else "linear_before_reset"] = int(rng.integers(2))
    if rng.random() < 0.7:
        names = attributes["activations"] = rng.choice(FUNCTIONS, ROLES[op_type] * directions).tolist()
        for parameter, takers in (("alpha", TAKE_ALPHA), ("beta", TAKE_BETA)):
            users = [name for name in names if name in takers]
            while users and users[-1] not in ("Affine", "ScaledTanh") and rng.random() < 0.3:
                users.pop()
            if count := len(users):
                attributes[f"activation_{parameter}"] = rng.uniform(0.1, 0.9, count).tolist()
    return op_type, tensors, attributes


def run_onnxruntime(op_type, tensors, attributes):
    """(outputs, the attributes as the onnx package reads them back)"""
    inputs = [name if name in tensors else "" for name in INPUTS[: 8 if op_type == "LSTM" else 6]]
    outputs = ["Y", "Y_h", "Y_c"][: 3 if op_type == "LSTM" else 2]
    node = helper.make_node(op_type, inputs, outputs, **attributes)
    graph = helper.make_graph(
        [node],
        "random",
        [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(t.dtype), t.shape)
            for name, t in tensors.items()
        ],
        [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None) for name in outputs],
    )
    model = helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", 14)])
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
    return session.run(None, tensors), {a.name: helper.get_attribute_value(a) for a in node.attribute}
