"""An LSTM cell as a device would run it: one frame of one stream at a time, with one bias and fixed sizes.

rnnverify check streaming_cell:lstm
"""

import numpy as np
from scipy.special import expit as sigmoid

import rnnverify as rv

INPUTS, UNITS = 40, 64


def step(frame, h, c, matrix, bias):
    """The kernel under test."""
    i, f, g, o = np.split(matrix @ np.concatenate([frame, h]) + bias, 4)
    c = sigmoid(f) * c + sigmoid(i) * np.tanh(g)
    return sigmoid(o) * np.tanh(c), c


@rv.candidate(
    cells="lstm",
    layouts="seq_major",
    max_layers=1,
    bidirectional=False,
    ragged=False,
    forward_only=True,
    weights="torch",
    axes={"input_size": INPUTS, "hidden_size": UNITS, "batch": 1, "bias": True},
)
def lstm(case, inputs):
    w = inputs.w
    matrix = np.hstack([w["weight_ih_l0"], w["weight_hh_l0"]])
    # An LSTM only ever uses the sum of its two biases. A GRU needs the two of its gate n apart.
    bias = w["bias_ih_l0"] + w["bias_hh_l0"]
    h, c = (np.zeros(UNITS, np.float32) if state is None else state[0, 0] for state in (inputs.hx, inputs.cx))
    y = []
    for frame in inputs.x[:, 0]:
        h, c = step(frame, h, c, matrix, bias)
        y.append(h)
    return {"y": np.stack(y)[:, None], "hy": h[None, None], "cy": c[None, None]}
