"""The axes of a stock cell's case, whose strings look like `lstm-i7-h40-l2-bi-f16-batch_major-len6.3.1`."""

from collections.abc import Collection, Mapping
from dataclasses import MISSING
from numbers import Integral
from typing import Any

from rnnverify import network
from rnnverify.activations import Activation
from rnnverify.cases import common
from rnnverify.cases.axis import (
    Axis,
    AxisTable,
    Prefixed,
    flag,
    one_of,
    optional,
    read_real,
    whole,
    write_real,
)
from rnnverify.cases.lengths import KINDS, MAX_BATCH, read_lengths
from rnnverify.cells import STATES
from rnnverify.conventions import CONVENTIONS
from rnnverify.engine.passes import BACKWARD_WEIGHTS, PASSES
from rnnverify.layouts.sequences import LAYOUTS, checked_lengths
from rnnverify.support import checks

INPUTS = ("x", "w", *(state.initial for state in STATES), "dy", *(f"d{state.final}" for state in STATES))
DATA = ("normal", "saturating", "final", "long_memory", "swing", "large_x", "zero_frames", "nan", "miopen")
_MAY_BE_ABSENT = ("hx", "cx", "y", "hy", "cy", "dhy", "dcy", "dhx", "dcx")


def _of_network(name: str, spelling: Any, **more: Any) -> Axis:
    """The network says what is valid. For a flag, `spelling` is the word of what is not the default."""
    default = network.DEFAULTS.get(name, MISSING)
    spelling = {not default: spelling} if isinstance(spelling, str) else spelling
    rules = tuple(rule for rule in network.RULES if rule[0][0] == name)
    return Axis(name, network.check_of(name), spelling, default, rules=rules, **more)


def _as_words(values: Collection[str]) -> dict[Any, str]:
    return {value: value for value in values}


def _write_activations(activations: tuple[Activation, ...]) -> str:
    return "+".join(
        "_".join([one.name.lower(), *(write_real(v) for v in (one.alpha, one.beta) if v is not None)])
        for one in activations
    )


def _read_activations(text: str) -> tuple[Activation, ...]:
    items = (item.split("_", 2) for item in text.split("+"))
    return tuple(Activation(kind, *map(read_real, parameters)) for kind, *parameters in items)


def _checked_absent(name: str, value: Any) -> tuple[str, ...]:
    value = () if value is None else value
    if not isinstance(value, Collection) or isinstance(value, Mapping):
        raise TypeError(f"{name} must be a collection of names; got {value!r}")
    names = {
        checks.choice(name, item, _MAY_BE_ABSENT) for item in ([value] if isinstance(value, str) else value)
    }
    return tuple(item for item in _MAY_BE_ABSENT if item in names - {f"d{other}" for other in names})


def _checked_lengths(name: str, value: Any) -> Any:
    """In a grid, lengths may also be the name of a kind."""
    if isinstance(value, str):
        return None if (kind := checks.choice(name, value, ("none", *KINDS))) == "none" else kind
    return None if value is None else checked_lengths(value)


def _lengths_fit_batch(lengths: Any, batch: int | None) -> bool:
    if batch is None or lengths is None:
        return True
    return batch >= KINDS[lengths][0] if isinstance(lengths, str) else len(lengths) <= batch


def _lengths_fit_steps(lengths: Any, steps: int | None) -> bool:
    if steps is None or lengths is None:
        return True
    return steps >= (KINDS[lengths][1] if isinstance(lengths, str) else max(lengths, default=0))


def _lengths_fit_layout(lengths: Any, layout: str) -> bool:
    if layout != "packed" or lengths is None:
        return True
    return (
        lengths != "unsorted" if isinstance(lengths, str) else list(lengths) == sorted(lengths, reverse=True)
    )


def _checked_symbolic(name: str, value: Any) -> bool | str:
    return (
        checks.choice(name, value, ("batch", "steps")) if isinstance(value, str) else checks.flag(name, value)
    )


def _is_used(value: Any) -> str:
    return "yes" if value else "no"


# The cell, type, layout and convention never shrink: a candidate that declares nothing may know no others.
AXES = AxisTable(
    _of_network("cell", {}, shrinks=False),
    _of_network("input_size", Prefixed("i"), is_size=True, shrinks=False),
    _of_network("hidden_size", Prefixed("h"), is_size=True, shrinks=False),
    _of_network("proj_size", Prefixed("proj"), words=_is_used),
    _of_network("num_layers", Prefixed("l"), is_size=True),
    _of_network("bidirectional", "bi"),
    _of_network("reverse", "reverse"),
    _of_network("bias", "nobias", shrinks=False),
    _of_network("skip_input", "skip"),
    _of_network("dropout", Prefixed("drop", read_real, write_real), words=_is_used),
    _of_network("dropout_seed", Prefixed("dropseed"), words=None),
    _of_network("dropout_states", Prefixed("dropstates"), words=None, shrinks=False),
    _of_network("peepholes", "peepholes"),
    _of_network("input_forget", "input_forget"),
    _of_network("linear_before_reset", "reset_first"),
    _of_network("clip", Prefixed("clip", read_real, write_real), words=_is_used),
    _of_network(
        "activations",
        Prefixed("act_", _read_activations, _write_activations),
        words=_is_used,
        item=str | Activation,
    ),
    _of_network("convention", _as_words(CONVENTIONS), shrinks=False),
    Axis("listed_activations", optional(whole(0, 12)), Prefixed("listed"), None, words=None),
    Axis("placeholders", whole(0, 5), Prefixed("placeholders"), 0, words=None),
    Axis(
        "symbolic",
        _checked_symbolic,
        {True: "symbolic", "batch": "symbolic_batch", "steps": "symbolic_steps"},
        False,
        words=_is_used,
    ),
    common.DTYPE,
    Axis("layout", one_of(LAYOUTS), _as_words(LAYOUTS), "seq_major", shrinks=False),
    Axis("batch", optional(whole(0, MAX_BATCH)), Prefixed("b"), None, is_size=True, shrinks=False),
    Axis("steps", optional(whole(0)), Prefixed("t"), None, is_size=True, shrinks=False),
    Axis(
        "lengths",
        _checked_lengths,
        Prefixed("len", read_lengths),
        None,
        words=None,
        shrinks=False,
        item=Integral,
        rules=(
            (("lengths", "batch"), _lengths_fit_batch),
            (("lengths", "steps"), _lengths_fit_steps),
            (("lengths", "layout"), _lengths_fit_layout),
        ),
    ),
    flag("training", "inference", True, words=None, shrinks=False),
    Axis("passes", one_of(PASSES), _as_words(list(PASSES)[:-1]), BACKWARD_WEIGHTS, words=None, shrinks=False),
    Axis(
        "absent",
        _checked_absent,
        Prefixed("no_", lambda text: tuple(text.split("+")), "+".join),
        (),
        words=None,
        item=str,
    ),
    flag("states_5d", "5d"),
    Axis("algorithm", whole(0, 2), Prefixed("algo"), 0, words=None),
    Axis("data", one_of(DATA), _as_words(DATA[1:]) | {"miopen": "miopen_data"}, "normal"),
    Axis("zeros", optional(one_of(INPUTS)), {name: f"zero_{name}" for name in INPUTS}, None),
    common.GRADIENT_SCALE,
    common.strided_axis(name for name in INPUTS if name != "w"),
    flag("nan_padding", "nan_padding"),
    common.CALLS,
    common.EARLIER,
    common.SEED,
)
# Grids have an axis for each state, which is True when the state and its gradient take part.
STATE_FLAGS = (*(state.initial for state in STATES), *(state.final for state in STATES))
GRID_AXES = AxisTable(*AXES.values(), *(flag(name, f"without_{name}", True) for name in STATE_FLAGS))
