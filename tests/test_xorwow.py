import json

import numba
import numpy as np
import pytest

import rnnverify as rv
from rnnverify import xorwow
from rnnverify.cpu.dropout import draw, uniform
from rnnverify.cpu.emulator import dropout_mask
from tests import golden

ROCRAND = json.loads((golden.DATA / "xorwow.json").read_text())


@numba.njit
def draws(state, count):
    raw = np.empty(count, np.uint32)
    for index in range(count):
        raw[index] = draw(state)
    return raw


@numba.njit
def uniforms(raw):
    return [uniform(value) for value in raw]


def two_layers(width, **options):
    return rv.Network("tanh", **{"input_size": 1, "hidden_size": width, "num_layers": 2} | options)


@pytest.mark.parametrize(
    "stream", ROCRAND["streams"], ids=lambda s: f"{s['seed']}-{s['subsequence']}-{s['offset']}"
)
def test_streams_are_rocrands(stream):
    state = xorwow.state(stream["seed"], stream["subsequence"], stream["offset"])
    assert state.tolist() == [*stream["x"], stream["d"]]
    raw = draws(state, 8)
    assert raw.tolist() == stream["raw"]
    assert uniforms(raw) == stream["uniform"]


def test_uniform_rounds_like_rocrand():
    edges = ROCRAND["uniform_edges"]
    assert uniforms(np.array([edge["raw"] for edge in edges], np.uint32)) == [
        edge["uniform"] for edge in edges
    ]


@pytest.mark.parametrize("known", ROCRAND["masks"], ids=lambda known: f"seed{known['seed']}")
def test_masks_are_rocrands(known):
    network = two_layers(
        known["cols"],
        dropout=known["dropout"],
        dropout_seed=known["seed"],
        dropout_states=known["dropout_states"],
    )
    assert "".join(map(str, dropout_mask(network, known["rows"]).ravel())) == known["bits"]


def test_an_offset_is_that_many_draws():
    state = xorwow.state(7, 3)
    draws(state, 1001)
    assert state.tolist() == xorwow.state(7, 3, 1001).tolist()


def test_the_pool_holds_one_subsequence_each():
    pool = xorwow.pool(2**40 + 5, 16384)
    for index in (0, 1, 2, 255, 256, 16383):
        assert pool[index].tolist() == xorwow.state(2**40 + 5, index).tolist()


@pytest.mark.parametrize("convention", ["standard", "miopen"])
@pytest.mark.parametrize("states", [1, 7, 16384])
def test_element_e_takes_draw_e_div_s_of_state_e_mod_s(convention, states):
    network = two_layers(
        5, num_layers=4, dropout=0.3, dropout_seed=9, dropout_states=states, convention=convention
    )
    index = np.arange(3 * 4 * 5) if convention == "standard" else np.tile(np.arange(4 * 5), 3)
    raw = np.concatenate([draws(xorwow.state(9, e % states, e // states), 1) for e in index])
    kept = np.array(uniforms(raw), np.float32) > np.float32(0.3)
    for _ in range(2):  # The shared pool must not move on.
        np.testing.assert_array_equal(dropout_mask(network, 4), kept.reshape(3, 4, 5))


def test_rate_one_keeps_nothing():
    assert not dropout_mask(two_layers(64, dropout=1.0), 64).any()
