"""A tanh layer with a common mistake: its reverse direction starts in the padding of shorter sequences.

rnnverify check broken_kernel:rnn
"""

import numpy as np

import rnnverify as rv


@rv.candidate(cells="tanh", layouts="seq_major", max_layers=1, weights="torch", forward_only=True)
def rnn(case, inputs):
    x, w, directions = inputs.x, inputs.w, case.network.directions
    alive = np.arange(case.steps)[:, None, None] < np.array(case.sequence_lengths)[:, None]
    hy = np.zeros(case.shape("hy"), x.dtype) if inputs.hx is None else inputs.hx.copy()
    y = np.zeros((directions, case.steps, *hy.shape[1:]), x.dtype)
    for direction, name in enumerate(("l0", "l0_reverse")[:directions]):
        bias = w.get(f"bias_ih_{name}", 0) + w.get(f"bias_hh_{name}", 0)
        for t in reversed(range(case.steps)) if direction else range(case.steps):
            h = np.tanh(x[t] @ w[f"weight_ih_{name}"].T + hy[direction] @ w[f"weight_hh_{name}"].T + bias)
            y[direction, t] = alive[t] * h
            # The mistake: both directions need np.where(alive[t], h, hy[direction]).
            hy[direction] = h if direction else np.where(alive[t], h, hy[direction])
    return {"y": np.concatenate(y, axis=-1), "hy": hy}
