"""What rnnverify found in torch with cuDNN, shown with torch alone. It needs a GPU.

Each line gives the rms error against float64 on the CPU: for a shape that fails, then for a neighbour.
"""

import copy

import torch


def error(module, dtype, batch, steps, backward):
    """Of y, or of the gradient of x."""
    torch.manual_seed(0)
    module.reset_parameters()
    x = torch.randn(steps, batch, module.input_size).to(dtype)
    dy = torch.randn(steps, batch, module.hidden_size * (1 + module.bidirectional)).to(dtype)
    results = []
    for place in (("cuda", dtype), ("cpu", torch.float64)):
        given = x.to(*place).requires_grad_()
        y, _ = copy.deepcopy(module).to(dtype).to(*place)(given)
        result = torch.autograd.grad(y, given, dy.to(*place))[0] if backward else y.detach()
        results.append(result.cpu().double())
    return ((results[0] - results[1]).norm() / results[1].norm()).item()


def slope_at_zero(device):
    module = torch.nn.RNN(1, 1, nonlinearity="relu", bias=False, device=device)
    torch.nn.init.ones_(module.weight_ih_l0)
    x = torch.zeros(1, 1, 1, device=device, requires_grad=True)
    return torch.autograd.grad(module(x)[0].sum(), x)[0].item()


LSTM, GRU, RNN = torch.nn.LSTM, torch.nn.GRU, torch.nn.RNN
print(f"torch {torch.__version__}, cuDNN {torch.backends.cudnn.version()}, {torch.cuda.get_device_name()}")
for name, kind, sizes, options, dtype, backward in (
    ("LSTM, y", LSTM, (40, 32), {}, torch.float16, False),
    ("GRU, y", GRU, (40, 32), {}, torch.float16, False),
    ("bidirectional RNN, dx", RNN, (32, 33), {"bidirectional": True}, torch.float16, True),
    ("GRU, dx", GRU, (257, 256), {}, torch.bfloat16, True),
):
    errors = [
        f"{error(kind(8, size, **options), dtype, 8, 4, backward):.2%} at {size} units" for size in sizes
    ]
    print(f"{name}, {dtype}: {', '.join(errors)}")
print(f"relu's slope at 0: {slope_at_zero('cuda')} on the GPU, {slope_at_zero('cpu')} on the CPU")
