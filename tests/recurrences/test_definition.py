"""A wrong step or declaration gets one clear line, before any case runs."""

import pytest
import torch

import rnnverify as rv
from tests.recurrences.kernels import running_sum, summed


def checked(step, inputs="channels"):
    recurrence = rv.recurrence(states={"h": "channels"}, inputs={"x": inputs})(step)
    return rv.torch_function(lambda h, x: pytest.fail("no case may run"), recurrence)


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (lambda h, x: h + x, r"must return 2 tensors \(the output, then h\); got Tensor"),
        (lambda h, x: (h + x, None), "must return 2 tensors"),
        (
            lambda h, x: (x, (h + x)[:, 1:]),
            r"returns h with the shape \(7, 15\), not \(7, 16\) \(batch channels\)",
        ),
        (lambda h, x: (x.T, h), "must start with the batch"),
        (lambda h, x: (h @ x, h), r"RuntimeError: .* \(at .*test_definition.py:\d+\)"),
        (lambda h, x: (x > 0, h), "not a real floating type"),
        (lambda h, x: (x - x.mean(0), h + x), "mixes sequences.*output"),
        (lambda h, x: (x, h.roll(1, 0) + x), "mixes sequences.*last_h"),
        (lambda h, x: (x, torch.where((h == 0).all(), x, h / 2)), "mixes sequences"),
        (lambda h, x: (x if x.sum() > 0 else -x, h), "use torch.where"),
        (lambda h, x: (x + torch.rand_like(x), h), "draws random numbers"),
        (lambda h, y: (y, h), "is called with the keywords h, x"),
    ],
)
def test_a_wrong_step(step, message):
    with pytest.raises(ValueError, match=message) as raised:
        checked(step)
    assert "\n" not in str(raised.value)


def test_a_misspelt_size_is_named():
    with pytest.raises(ValueError, match="Are channels and chanels the same size"):
        checked(lambda h, x: (h + x, h + x), "chanels")


def test_sizes_that_must_be_equal_can_be_tied():
    recurrence = rv.recurrence(states={"h": "key"}, inputs={"x": "value"})(lambda h, x: (h + x, h + x))
    with pytest.raises(ValueError, match="declare them"):
        rv.torch_function(lambda h, x: summed(h, x), recurrence)
    tied = rv.torch_function(lambda h, x: summed(h, x), recurrence, axes={"key": [8, 24], "value": "key"})
    assert {tuple(dict(case.features).values()) for case in rv.fit("standard", tied).cases} == {
        (8, 8),
        (24, 24),
    }


@pytest.mark.parametrize(
    ("declared", "message"),
    [
        ({"axes": {"chanels": 4}}, "did you mean 'channels'"),
        ({"axes": {"channels": "width"}}, "the size that channels equals"),
        ({"lengths": "packed"}, "padded, offsets"),
        ({"lengths": "offsets"}, "the kernel is called with the keywords total, x, offsets"),
        ({"without": "output"}, "last_total, d_total, d_x"),
        ({"cells": "lstm"}, "a declaration must be one of"),
        ({"device": "gpu"}, "device must be"),
        ({"decode": lambda x: x}, "decode is called with"),
    ],
)
def test_a_wrong_declaration(declared, message):
    with pytest.raises(ValueError, match=message):
        rv.torch_function(summed, running_sum, **declared)


def test_the_arguments_in_the_wrong_order():
    with pytest.raises(TypeError, match=r"a step that rnnverify\.recurrence has decorated"):
        rv.torch_function(running_sum, summed)


@pytest.mark.parametrize(
    ("states", "inputs", "message"),
    [
        ({"h": "batch channels"}, {"x": "channels"}, "leaves out the batch"),
        ({"h": "a,b"}, {"x": "channels"}, "names and whole numbers"),
        ({"h": "channels"}, {"h": "channels"}, "two operands named h"),
        ({"h": "channels"}, {"d_h": "channels"}, "which rnnverify uses"),
        ({}, {"x": "channels"}, "at least one state"),
    ],
)
def test_a_wrong_signature(states, inputs, message):
    with pytest.raises(ValueError, match=message):
        rv.recurrence(states=states, inputs=inputs)(lambda **operands: None)
