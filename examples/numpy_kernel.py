"""One LSTM layer in NumPy, forward and backward.

rnnverify check numpy_kernel:lstm
pytest numpy_kernel.py
"""

import numpy as np
from scipy.special import expit as sigmoid

import rnnverify as rv


@rv.candidate(cells="lstm", layouts="seq_major", max_layers=1, bidirectional=False, weights="torch")
def lstm(case, inputs):
    w, x = inputs.w, inputs.x
    zeros = np.zeros((case.batch, case.network.hidden_size), x.dtype)
    h, c, dh, dc = (zeros if s is None else s[0] for s in (inputs.hx, inputs.cx, inputs.dhy, inputs.dcy))
    alive = np.arange(case.steps)[:, None, None] < np.array(case.sequence_lengths)[:, None]
    bias = w.get("bias_ih_l0", 0) + w.get("bias_hh_l0", 0)

    y, saved = np.zeros(case.shape("y"), x.dtype), []
    for t in range(case.steps):
        i, f, g, o = np.split(x[t] @ w["weight_ih_l0"].T + h @ w["weight_hh_l0"].T + bias, 4, axis=1)
        i, f, g, o = sigmoid(i), sigmoid(f), np.tanh(g), sigmoid(o)
        new_c = f * c + i * g
        saved.append((i, f, g, o, h, c, np.tanh(new_c)))
        y[t] = alive[t] * o * np.tanh(new_c)
        h, c = np.where(alive[t], y[t], h), np.where(alive[t], new_c, c)
    result = {"y": y, "hy": h[None], "cy": c[None]}
    if not case.has_backward:
        return result

    dx, dw = np.zeros(x.shape, x.dtype), {name: np.zeros_like(value) for name, value in w.items()}
    for t in reversed(range(case.steps)):
        i, f, g, o, old_h, old_c, tanh_c = saved[t]
        total_h = dh + inputs.dy[t]
        total_c = dc + total_h * o * (1 - tanh_c**2)
        di, df = total_c * g * i * (1 - i), total_c * old_c * f * (1 - f)
        dg, do = total_c * i * (1 - g**2), total_h * tanh_c * o * (1 - o)
        gates = alive[t] * np.hstack([di, df, dg, do])
        dx[t] = gates @ w["weight_ih_l0"]
        dw["weight_ih_l0"] += gates.T @ x[t]
        dw["weight_hh_l0"] += gates.T @ old_h
        for name in dw.keys() & {"bias_ih_l0", "bias_hh_l0"}:
            dw[name] += gates.sum(axis=0)
        dh, dc = np.where(alive[t], gates @ w["weight_hh_l0"], dh), np.where(alive[t], total_c * f, dc)
    return result | {"dx": dx, "dhx": dh[None], "dcx": dc[None], "dw": dw}


@rv.parametrize("standard", candidate=lstm)
def test_lstm(case):
    rv.assert_correct(lstm, case)
