"""What rnnverify found in fla-core and flashrnn, shown with torch alone. It needs both libraries.

Each line gives the result for an input that fails, then for a neighbour. With no GPU, set TRITON_INTERPRET=1.
"""

import torch
import triton
from fla.ops.delta_rule import fused_recurrent_delta_rule
from flashrnn import flashrnn


def gradient_of_state(layout):
    torch.manual_seed(0)
    q, k, v = torch.randn(3, 2, 3, 2, 16) / 4
    state = torch.randn(2, 2, 16, 16)
    state = (state.mT if layout == "transposed" else state).requires_grad_()
    output, _ = fused_recurrent_delta_rule(q, k, v, torch.rand(2, 3, 2), initial_state=state)
    output.sum().backward()
    return None if state.grad is None else f"of norm {state.grad.norm():.2f}"


def first_output(cell, gate, value):
    x, R, b = torch.zeros(16, 1, 4, 2, 32), torch.zeros(4, 2, 32, 32), torch.zeros(4, 2, 32)
    x[:, :, "ifzo".index(gate)] = value
    return f"{flashrnn(x, R, b, function=cell, backend='triton_fused', dtype='float32')[0][0].mean():.3f}"


torch.set_default_device("cuda" if torch.cuda.is_available() else "cpu")
print(f"torch {torch.__version__}, Triton {triton.__version__}, {torch.get_default_device()}")
for title, function, fixed, values in (
    ("delta rule, the initial state's gradient", gradient_of_state, (), ("transposed", "contiguous")),
    ("FlashRNN's LSTM, h by cell input", first_output, ("lstm", "z"), (-45, -44)),
    ("FlashRNN's sLSTM, h by cell input", first_output, ("slstm", "z"), (-45, -44)),
    ("FlashRNN's sLSTM, h by input gate", first_output, ("slstm", "i"), (-90, -88)),
):
    try:
        print(f"{title}:", "; ".join(f"{value}: {function(*fixed, value)}" for value in values))
    except Exception as error:  # The two libraries do not work with the same releases of Triton.
        print(f"{title}: {error!r}")
