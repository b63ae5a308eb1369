import dataclasses
import pickle

import numpy as np
import pytest

import rnnverify as rv


def network(cell="lstm", **options):
    return rv.Network(cell, **{"input_size": 3, "hidden_size": 4} | options)


def test_the_defaults_are_torchs():
    net = network()
    assert (net.num_layers, net.bias, net.bidirectional, net.dropout, net.proj_size) == (1, True, False, 0, 0)
    assert (net.convention, net.dropout_seed, net.dropout_states, net.variants) == ("standard", 0, 16384, ())
    assert net.weight_size == 4 * 4 * (3 + 4 + 2)


def test_a_network_is_a_frozen_value():
    net = network("LSTM", hidden_size=np.int64(4), bias=1, activations=["sigmoid", "Tanh", "TANH"])
    assert net == network() == pickle.loads(pickle.dumps(net))
    assert hash(net) == hash(network())
    with pytest.raises(dataclasses.FrozenInstanceError):
        net.bias = False


def test_repr_shows_what_differs_from_the_defaults():
    assert repr(network("gru", dropout=0.5)) == "Network('gru', input_size=3, hidden_size=4, dropout=0.5)"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cell": "ltsm"}, "did you mean 'lstm'"),
        ({"convention": "miopn"}, "did you mean 'miopen'"),
        ({"hidden_size": 0}, "hidden_size"),
        ({"hidden_size": 4.5}, "hidden_size"),
        ({"input_size": True}, "input_size"),
        ({"num_layers": -1}, "num_layers"),
        ({"bias": "no"}, "bias"),
        ({"skip_input": True}, "input_size equal to hidden_size; got 3 and 4"),
        ({"dropout": 1.5}, "dropout must be from 0 to 1"),
        ({"dropout": -0.1}, "dropout must be from 0 to 1"),
        ({"dropout": float("nan")}, "dropout"),
        ({"dropout_seed": 2**64}, "dropout_seed"),
        ({"dropout_states": 0}, "dropout_states"),
        ({"reverse": True, "bidirectional": True}, "reverse"),
        ({"cell": "gru", "proj_size": 2}, "proj_size needs cell 'lstm'"),
        ({"linear_before_reset": False}, "needs cell 'gru'"),
        ({"activations": ["Tanh"]}, "activations must list 3"),
        ({"clip": -1}, "clip"),
    ],
)
def test_a_wrong_field_is_named(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        network(**options)
