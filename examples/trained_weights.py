"""Check a kernel on the weights of a trained model, and on data of your own.

python trained_weights.py
"""

import torch

import rnnverify as rv

# These stand for your kernel, your checkpoint, and 100 steps of 4 of your sequences.
kernel = "torch"
state_dict = torch.nn.LSTM(40, 64, num_layers=2).state_dict()
x = torch.randn(100, 4, 40)

case = rv.Case.parse("lstm-i40-h64-l2-b4-t100-inference-no_hx+cx")
inputs = case.inputs(x=x, w=rv.layouts.from_state_dict(case.network, state_dict))
report = rv.verify(kernel, case, inputs=inputs)

print(report)
raise SystemExit(0 if report else 1)
