"""A recurrence of one's own, and a kernel that takes it in a logarithmic number of passes.

rnnverify check own_recurrence:my_scan
"""

from torch.nn.functional import pad

import rnnverify as rv


@rv.recurrence(states={"h": "channels"}, inputs={"x": "channels", "g": rv.Operand("channels", "log_decay")})
def decay(h, x, g):  # One step, for a batch. It returns the output, then each state.
    h = g.exp() * h + x
    return h, h


def scan(h, x, g):  # Your kernel. x and g are (batch, steps, channels), and h may be None.
    for n in (2**level for level in range((x.shape[1] - 1).bit_length())):
        x, g = x + g.exp() * pad(x, (0, 0, n, -n)), g + pad(g, (0, 0, n, -n))
    y = x if h is None else x + g.exp() * h[:, None]
    return y, y[:, -1]


my_scan = rv.torch_function(scan, decay)
