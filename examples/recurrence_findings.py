"""What rnnverify found in fla-core and flashrnn, shown with torch alone. It needs a GPU and both libraries.

Each line gives the result for an input that fails, then for a neighbour.
"""

import torch
from fla.ops.delta_rule import fused_recurrent_delta_rule
from fla.ops.hgrn import chunk_hgrn
from flashrnn import flashrnn


def outcome(function, *arguments):
    torch.manual_seed(0)
    try:
        return function(*arguments)
    except Exception as error:
        return f"{type(error).__name__}: {str(error).strip().splitlines()[-1]}"


def gradient_of_state(is_contiguous):
    q, k, v = torch.randn(3, 2, 3, 2, 16) / 4
    state = torch.randn(2, 2, 16, 16)
    state = (state if is_contiguous else state.mT).requires_grad_()
    output, _ = fused_recurrent_delta_rule(q, k, v, torch.rand(2, 3, 2), initial_state=state)
    output.sum().backward()
    return None if state.grad is None else f"of norm {state.grad.norm():.2f}"


def hgrn_runs(batch):
    x = torch.randn(batch, 2, 4)
    return chunk_hgrn(x, -x.abs())[0].isfinite().all().item()


def flashrnn_output(cell, gate, value, dtype=torch.float32):
    x, R, b = (torch.zeros(shape, dtype=dtype) for shape in ((16, 1, 4, 2, 32), (4, 2, 32, 32), (4, 2, 32)))
    x[:, :, "ifzo".index(gate)] = value
    name = str(dtype).removeprefix("torch.")
    h = flashrnn(x.requires_grad_(), R, b, function=cell, backend="triton_fused", dtype=name)[0][0]
    h.sum().backward()
    return f"{h.mean():.3f}"


torch.set_default_device("cuda")
print(f"torch {torch.__version__}, {torch.cuda.get_device_name()}")
for title, function, failing, neighbour in (
    (
        "fused_recurrent_delta_rule, gradient of a state that is contiguous",
        gradient_of_state,
        [False],
        [True],
    ),
    ("chunk_hgrn runs at a batch", hgrn_runs, [65536], [65535]),
    ("flashrnn, h", flashrnn_output, ["lstm", "z", -45], ["lstm", "z", -44]),
    ("flashrnn, h", flashrnn_output, ["slstm", "z", -45], ["slstm", "z", -44]),
    ("flashrnn, h", flashrnn_output, ["slstm", "i", -90], ["slstm", "i", -88]),
    ("flashrnn, h", flashrnn_output, ["lstm", "z", 1, torch.bfloat16], ["lstm", "z", 1]),
):
    print(title, *(f"{each}: {outcome(function, *each)};" for each in (failing, neighbour)))
