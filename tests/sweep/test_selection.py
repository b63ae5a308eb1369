import pytest

import rnnverify as rv
from rnnverify.sweep.selection import Selection
from rnnverify.sweep.shards import Shard


def chosen(grid="smoke", narrowing=(), **options):
    empty = dict.fromkeys(("grids", "cases", "cells", "dtypes", "seeds"), ())
    return Selection.parse(**empty | options).fitted(grid, None, **dict(narrowing)).cases


def test_all_types_are_run_though_undeclared():
    assert {case.dtype for case in chosen()} == {"float32"}
    assert len({case.dtype for case in chosen(dtypes=["all"])}) == 4


def test_options_narrow_what_a_test_asks_for_and_never_widen_it():
    assert {c.network.cell for c in chosen(narrowing={"cell": ["gru", "tanh"]}, cells=["lstm,GRU"])} == {
        "gru"
    }
    assert chosen(narrowing={"cell": "gru"}, cells=["lstm"]) == []
    assert chosen(narrowing={"cell": "gru"}, cases=["lstm-i1-h2-t3"]) == []
    assert chosen(narrowing={"cell": "lstm"}, cases=["lstm-i1-h2-t3"]) == [rv.Case.parse("lstm-i1-h2-t3")]


def test_each_seed_gets_every_case_and_repeats_are_dropped():
    plain = chosen()
    assert chosen(grids=["smoke", "smoke"]) == plain
    assert chosen(seeds=["7", "9"]) == [case.replace(seed=seed) for seed in (7, 9) for case in plain]


def test_a_chosen_grid_leaves_a_list_of_cases_alone():
    own = rv.product(cell=["lstm", "gru"])
    assert chosen(own, grids=["smoke"], cells=["gru"]) == own[1:]


@pytest.mark.parametrize("total", [2, 3, 11])
def test_shards_hold_each_item_once_in_any_order(total):
    items = list("qwertyuiop")
    parts = [Shard(number, total).of(items[:: (-1) ** number]) for number in range(1, total + 1)]
    assert sorted(item for part in parts for item in part) == sorted(items)
