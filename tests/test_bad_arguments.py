"""The public functions beside the engines refuse what is wrong, or too large, by name."""

import numpy as np
import pytest

import rnnverify as rv
from rnnverify import layouts
from tests.sweep.kernels import right

NET = rv.Network("lstm", input_size=2, hidden_size=3, bias=False)
VAST = rv.Network("lstm", input_size=10**7, hidden_size=10**7, bias=False)
CASE = rv.Case(NET, lengths=(2, 1))
X, W = np.zeros((2, 2, 2), np.float32), np.zeros(NET.weight_size, np.float32)
BATCH = layouts.Batch((1, 2), 2, "seq_major")
ONNX = layouts.to_onnx(NET, W)
MANY = range(1, 30_000)


def to_batch_major(x, **options):
    return layouts.convert(x, [2, 1], "seq_major", "batch_major", **options)


WRONG = {
    "dropout must be finite": lambda: rv.Network("gru", input_size=1, hidden_size=1, dropout=10**400),
    "absent must be a collection": lambda: CASE.replace(absent={"hx": False}),
    "did you mean 'hidden_size'": lambda: CASE.replace(hiden_size=2),
    "name must be one of y": lambda: CASE.shape("output"),
    "needs a number": lambda: rv.Case.parse("tanh-i2-h3-t2-act_affine_1_2_3"),
    "absent must be a collection of names; got 5": lambda: rv.grid("smoke", absent=5),
    "activations must be a list": lambda: rv.grid("smoke", activations=5),
    "got 'strength'": lambda: rv.product(cell="gru", strength=2),
    "skip_input=True with input_size": lambda: rv.product(cell="gru", skip_input=[False, True]),
    "peepholes=True with cell": lambda: rv.covering(2, cell="gru", peepholes=True),
    "no valid case has": lambda: rv.product(cell="gru", cx=False, lengths="ragged", batch=1),
    "axis seed needs .* GiB": lambda: rv.grid("smoke", seed=range(10**12)),
    "cases needs .* GiB": lambda: rv.product(cell="gru", input_size=MANY, hidden_size=MANY, seed=range(99)),
    "30,000 cases needs .* GiB": lambda: rv.product(
        cell="gru", batch=range(2**20 - 30, 2**20), steps=range(2, 1002), lengths=["ragged"]
    ),
    "an array of 360,000 cases": lambda: rv.covering(
        2, cell=["gru", "lstm"], batch=MANY[:600], steps=MANY[:600]
    ),
    "a grid is a name or a list": lambda: rv.fit(None),
    "did you mean 'cells'": lambda: rv.candidate(cell="lstm")(right),
    "accepts must be a function": lambda: rv.candidate(right, accepts=True),
    "name must be text": lambda: rv.candidate(right, name=5),
    "one order for each cell": lambda: rv.candidate(right, gate_order=["ifgo", "iofg"]),
    "got the class dict.*torch_like": lambda: rv.verify(dict, CASE),
    "not module:object": lambda: rv.verify("kernels.right", CASE),
    "inputs must be an rnnverify.Inputs": lambda: rv.onnx_node(CASE, {}),
    "w must be an array; got dict": lambda: rv.cpu.inference(NET, X, ONNX),
    "the batch of x needs .* GiB": lambda: rv.cpu.inference(NET, np.zeros((0, 2**40, 2), np.float32), W),
    "W must have shape": lambda: rv.onnx.lstm(X, **ONNX, hidden_size=2**26),
    "this conversion needs .* GiB": lambda: to_batch_major(np.zeros((2, 2, 999)), steps=2**31 - 1),
    "padding must be a number": lambda: to_batch_major(X, padding=None),
    "padding must be a whole number": lambda: to_batch_major(X.astype(int), padding=np.nan),
    "array must have shape": lambda: BATCH.pack(np.zeros((3, 2, 1))),
    "rows must have shape": lambda: BATCH.unpack(np.zeros((1, 1))),
    "states must have shape": lambda: BATCH.sort_states(np.zeros((1, 3, 1))),
    "network must be .*; got ndarray": lambda: layouts.to_state_dict(W, NET),
    "network must be .*; got Case": lambda: layouts.reserve_size(CASE, 3),
    "batch_size must be from 0": lambda: layouts.state_shapes(NET, -1),
    "state must be a state dict": lambda: layouts.from_state_dict(NET, None),
    "tensors must be a dict": lambda: layouts.from_onnx(NET, [*ONNX.values()]),
    "weight_ih_l0 must have shape": lambda: layouts.from_state_dict(VAST, layouts.to_state_dict(NET, W)),
    "these weights needs .* GiB": lambda: layouts.to_onnx(VAST, np.broadcast_to(W[0], VAST.weight_size)),
    "must hold real numbers": lambda: layouts.weight_layout(NET).set_matrix(
        W.astype(int), 0, 0, np.full((3, 2), 0.5)
    ),
}


@pytest.mark.parametrize("message", WRONG)
def test_the_cause_is_named(message):
    with pytest.raises((ValueError, TypeError), match=message):
        WRONG[message]()


def test_ordinary_spellings_just_work():
    assert rv.fit([str(CASE), CASE]).cases == rv.fit(CASE).cases == [CASE]
    assert rv.product(cell="gru", lengths=np.array([3, 2])) == rv.product(cell="gru", lengths=(3, 2))
    w = np.arange(NET.weight_size, dtype=float)
    assert (
        layouts.reorder_gates(NET, w, "IFOG", "IFGO") == layouts.reorder_gates(NET, w, "ifog", "ifgo")
    ).all()


def test_declaring_more_keeps_what_was_declared():
    narrowed = rv.candidate(rv.candidate(right, name="mine", weights="torch"), cells="gru")
    assert (narrowed.name, narrowed.declaration.declared) == ("mine", {"weights": "torch", "cells": ("gru",)})


def test_outputs_that_go_unchecked_are_said_to_be_left_out():
    kernel = rv.candidate(right, outputs=["y", "hy", "cy", "dx"])
    assert rv.fit([CASE], kernel).left_out == ("output dhx", "output dcx", "output dw")


def test_skip_input_that_the_sizes_rule_out_is_said_to_be_left_out():
    kernel = rv.candidate(right, skip_input=True)
    assert "skip input" not in rv.fit("smoke", kernel).left_out
    assert "skip input" in rv.fit("smoke", kernel, hidden_size=64).left_out


def test_a_built_in_name_can_be_declared_further():
    loose = rv.candidate("cpu", tf32=True, name="loose")
    report = rv.verify(loose, CASE)
    assert (report.status, report.candidate, loose.declaration.arithmetic.tf32) == ("pass", "loose", True)
    assert report.score < rv.verify("cpu", CASE).score / 10
