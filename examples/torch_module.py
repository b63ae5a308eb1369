"""A GRU layer written in torch, with the interface of `torch.nn.GRU`. Autograd gives its gradients.

rnnverify check torch_module:gru
"""

import torch

import rnnverify as rv


class MyGRU(torch.nn.Module):
    def __init__(self, input_size, hidden_size, bias=True):
        super().__init__()
        self.weight_ih_l0 = torch.nn.Parameter(torch.zeros(3 * hidden_size, input_size))
        self.weight_hh_l0 = torch.nn.Parameter(torch.zeros(3 * hidden_size, hidden_size))
        self.bias_ih_l0 = torch.nn.Parameter(torch.zeros(3 * hidden_size)) if bias else None
        self.bias_hh_l0 = torch.nn.Parameter(torch.zeros(3 * hidden_size)) if bias else None

    def forward(self, x, hx=None):
        h = x.new_zeros(x.shape[1], self.weight_hh_l0.shape[1]) if hx is None else hx[0]
        outputs = []
        for from_input in torch.nn.functional.linear(x, self.weight_ih_l0, self.bias_ih_l0):
            a_r, a_z, a_n = from_input.chunk(3, dim=1)
            q_r, q_z, q_n = torch.nn.functional.linear(h, self.weight_hh_l0, self.bias_hh_l0).chunk(3, dim=1)
            r, z = torch.sigmoid(a_r + q_r), torch.sigmoid(a_z + q_z)
            h = (1 - z) * torch.tanh(a_n + r * q_n) + z * h
            outputs.append(h)
        return torch.stack(outputs), h[None]


gru = rv.torch_like(MyGRU, cells="gru", layouts="seq_major", max_layers=1, bidirectional=False, ragged=False)
