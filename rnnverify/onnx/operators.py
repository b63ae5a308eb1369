"""The operators as functions. Results are NumPy arrays of the type of X."""

from pkgutil import resolve_name
from typing import Any

import numpy as np

from rnnverify.engine import HOST
from rnnverify.engine.front import adopt_sequences
from rnnverify.layouts import Batch
from rnnverify.onnx.attributes import read_layer
from rnnverify.onnx.schema import OPERATORS, STATES, state_axes, tensor_shape, y_axes
from rnnverify.support import checks

_ENGINES = {"cpu": "rnnverify.cpu", "cuda": "rnnverify.cuda", "cuda-host": "rnnverify.cuda:host"}


def rnn(
    X: Any, W: Any, R: Any, B: Any = None, sequence_lens: Any = None, initial_h: Any = None,
    convention: str = "standard", engine: str = "cpu", **attributes: Any,
) -> tuple[np.ndarray, ...]:  # fmt: skip
    """ONNX's RNN: (Y, Y_h). `engine` is "cpu", "cuda" or "cuda-host"."""
    return _run("RNN", (X, W, R, B, sequence_lens, initial_h), attributes, convention, engine)


def gru(
    X: Any, W: Any, R: Any, B: Any = None, sequence_lens: Any = None, initial_h: Any = None,
    convention: str = "standard", engine: str = "cpu", **attributes: Any,
) -> tuple[np.ndarray, ...]:  # fmt: skip
    """ONNX's GRU: (Y, Y_h). `engine` is "cpu", "cuda" or "cuda-host"."""
    return _run("GRU", (X, W, R, B, sequence_lens, initial_h), attributes, convention, engine)


def lstm(
    X: Any, W: Any, R: Any, B: Any = None, sequence_lens: Any = None, initial_h: Any = None,
    initial_c: Any = None, P: Any = None, convention: str = "standard", engine: str = "cpu",
    **attributes: Any,
) -> tuple[np.ndarray, ...]:  # fmt: skip
    """ONNX's LSTM: (Y, Y_h, Y_c). `engine` is "cpu", "cuda" or "cuda-host"."""
    inputs = (X, W, R, B, sequence_lens, initial_h, initial_c, P)
    return _run("LSTM", inputs, attributes, convention, engine)


def _run(
    op_type: str, inputs: tuple[Any, ...], attributes: dict[str, Any], convention: str, engine: str
) -> tuple[np.ndarray, ...]:
    engine = checks.choice("engine", engine, _ENGINES)
    given = dict(zip(OPERATORS[op_type].inputs, inputs, strict=True))
    lengths = given.pop("sequence_lens")
    tensors = _of_one_type(given)
    network, layout, w = read_layer(op_type, attributes, tensors, convention)
    x = tensors["X"]
    if x.ndim != 3 or x.shape[-1] != network.input_size:
        axes = "batch, steps" if layout == "batch_major" else "steps, batch"
        raise ValueError(f"X must have shape ({axes}, {network.input_size}) to suit W; got {x.shape}")
    try:
        batch = Batch.of("X", x.shape, lengths, layout)
    except (TypeError, ValueError) as error:
        raise type(error)(f"sequence_lens: {error}") from None

    states = {}
    for name in STATES.keys() & tensors.keys():
        shape = tensor_shape(name, network, batch.steps, batch.size, layout)
        if tensors[name].shape != shape:
            raise ValueError(f"{name} must have shape {shape}; got {tensors[name].shape}")
        states[STATES[name]] = tensors[name].transpose(state_axes(layout))

    out = resolve_name(_ENGINES[engine]).inference(network, x, w, batch.lengths, layout, **states)
    y = out.y.reshape(*x.shape[:2], network.directions, network.hidden_size).transpose(y_axes(layout))
    finals = (state.transpose(state_axes(layout)) for state in (out.hy, out.cy) if state is not None)
    return tuple(np.ascontiguousarray(array) for array in (y, *finals))


def _of_one_type(given: dict[str, Any]) -> dict[str, np.ndarray]:
    for name in ("X", "W", "R"):
        if given[name] is None:
            raise TypeError(f"{name} must be an array; got None")
    x = adopt_sequences(HOST, "X", given["X"], given["W"])
    tensors = {
        name: HOST.adopt(name, value, x.dtype)
        for name, value in (given | {"X": x}).items()
        if value is not None
    }
    for name, tensor in tensors.items():
        if tensor.dtype != x.dtype:
            raise TypeError(f"{name} must be {x.dtype}, like X; got {tensor.dtype}")
    return tensors
