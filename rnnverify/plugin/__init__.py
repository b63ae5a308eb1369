"""The pytest plugin. Every pytest run loads it, so what is heavy is imported only once a test uses it."""

from typing import Any

import pytest

from rnnverify.plugin.marks import MARKER
from rnnverify.report.defaults import MAX_INCONCLUSIVE, MAX_UNSUPPORTED, TIMEOUT


def pytest_addoption(parser: pytest.Parser) -> None:
    add = parser.getgroup("rnnverify").addoption

    def repeatable(name: str, metavar: str, help: str) -> None:
        add(name, metavar=metavar, action="append", default=[], help=f"{help} May be repeated.")

    repeatable("--rnn-grid", "NAME", "Use this grid wherever rv.parametrize names one.")
    repeatable("--rnn-case", "CASE", "Run this case, not the grids.")
    repeatable("--rnn-cell", "CELL", "Only relu, tanh, lstm or gru.")
    repeatable("--rnn-dtype", "TYPE", "float64, float32, float16, bfloat16 or all.")
    repeatable("--rnn-seed", "N", "Draw the data from this seed.")
    repeatable("--rnn-set", "AXIS=VALUES", "Only these values of an axis, such as hidden_size=128,256.")
    add("--rnn-shard", metavar="I/N", default="1/1", help="Only part I of N of the cases.")
    add("--rnn-known-failures", metavar="FILE", help="Lines of: CASE [CANDIDATE]  # reason")
    add(
        "--rnn-max-inconclusive",
        metavar="SHARE",
        type=float,
        default=MAX_INCONCLUSIVE,
        help=f"The share of the cases that may be inconclusive (default: {MAX_INCONCLUSIVE}).",
    )
    add(
        "--rnn-max-unsupported",
        metavar="SHARE",
        type=float,
        default=MAX_UNSUPPORTED,
        help=f"The share of a candidate's cases that it may refuse at run time (default: {MAX_UNSUPPORTED}).",
    )
    add(
        "--rnn-timeout",
        metavar="SECONDS",
        type=float,
        default=TIMEOUT,
        help=f"Under xdist, for one call of a candidate; 0 for none (default: {TIMEOUT:g}).",
    )
    add(
        "--rnn-whole-machine",
        action="store_true",
        help="Under xdist, do not divide the cores and GPUs among the workers.",
    )
    add("--rnn-json", metavar="FILE", help="Write every result as JSON.")
    add("--rnn-html", metavar="FILE", help="Write a self-contained page.")


def pytest_configure(config: pytest.Config) -> None:
    from rnnverify.plugin.checking import Checking
    from rnnverify.plugin.settings import Settings
    from rnnverify.plugin.summary import Summary

    config.addinivalue_line("markers", f"{MARKER}: a test of rv.parametrize")
    checking = Checking(Settings(config))
    config.pluginmanager.register(checking, "rnnverify-checking")
    if not hasattr(config, "workerinput"):
        config.pluginmanager.register(Summary(checking), "rnnverify-summary")


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_setupnodes(config: pytest.Config, specs: Any) -> None:
    if not config.option.rnn_whole_machine:
        from rnnverify.support.machine import assign_shares

        assign_shares(specs)
