"""How a kernel is checked without rnnverify."""

import copy

import torch
from torch.nn.utils.rnn import pack_padded_sequence

import rnnverify as rv


def usual_check(case: rv.Case, device: str, is_large: bool = False) -> None:
    """Build a module, run it on the device and in float64 on the CPU, forward and backward, and compare."""
    torch.backends.cudnn.allow_tf32 = False
    network, dtype = case.network, getattr(torch, case.dtype)
    kind = {"lstm": torch.nn.LSTM, "gru": torch.nn.GRU}.get(network.cell, torch.nn.RNN)
    options = {"nonlinearity": network.cell} if kind is torch.nn.RNN else {}
    module = kind(
        network.input_size,
        network.hidden_size,
        network.num_layers,
        bidirectional=network.bidirectional,
        dtype=dtype,
        **options,
    )
    x = torch.randn(case.steps, case.batch, network.input_size, dtype=dtype)
    expected = _results(copy.deepcopy(module).double(), x.double(), case)
    got = _results(module.to(device), x.to(device), case)
    rtol = atol = 1e-3
    if is_large:  # No fixed tolerance suits sums over thousands of rows, in every type.
        rtol, atol = 0.1, 0.1 * max(float(each.abs().max()) for each in expected)
    torch.testing.assert_close(got, expected, rtol=rtol, atol=atol)


def _results(module: torch.nn.Module, x: torch.Tensor, case: rv.Case) -> list[torch.Tensor]:
    x = x.requires_grad_()
    y, states = module(
        pack_padded_sequence(x, list(case.lengths), enforce_sorted=False) if case.lengths else x
    )
    outputs = [y.data if case.lengths else y, *(states if isinstance(states, tuple) else [states])]
    gradients = torch.autograd.grad(sum(out.sum() for out in outputs), [x, *module.parameters()])
    return [tensor.detach().cpu().double() for tensor in (*outputs, *gradients)]
