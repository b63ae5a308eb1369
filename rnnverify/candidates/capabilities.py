"""Which cases a kernel of the stock cells takes."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from rnnverify.arithmetic import dtype_name
from rnnverify.cases.axes import STATE_FLAGS
from rnnverify.cases.case import Case
from rnnverify.cases.combining import AXIS_DEFAULTS
from rnnverify.cases.fields import OUTPUTS
from rnnverify.cases.grids import checked_axes
from rnnverify.cases.lengths import KINDS, kind_of, make_lengths
from rnnverify.cells import CELLS, STATE_OF
from rnnverify.layouts import LAYOUTS
from rnnverify.network import VARIANTS, Network
from rnnverify.support import checks

# Each is True, False or undeclared.
FEATURES = {
    "bidirectional": "two directions",
    "ragged": "ragged batches",
    "empty_sequences": "empty sequences",
    "dropout": "dropout",
    "skip_input": "skip input",
    "states_5d": "5-D states",
}
_LISTS = {"cell": "cells", "dtype": "dtypes", "layout": "layouts"}
_FLAG_AXES = ("bidirectional", "dropout", "skip_input", "states_5d")
NOT_ACCEPTED = "cases that it does not accept"


@dataclass(frozen=True, kw_only=True, eq=False)
class Capabilities:
    """None means undeclared. Grids then keep to what an ordinary kernel does, but a case handed to `verify`
    is run.

    variants: the names in `network.VARIANTS` that it supports.
    ragged: whether it takes sequences shorter than the steps.
    outputs: the only outputs that it returns.
    axes: the only values that it takes of these axes. Grids use them in place of their own.
    accepts: any further condition on a case.
    """

    cells: Collection[str] | None = None
    dtypes: Collection[str] | None = None
    layouts: Collection[str] | None = None
    max_layers: int | None = None
    bidirectional: bool | None = None
    ragged: bool | None = None
    empty_sequences: bool | None = None
    dropout: bool | None = None
    skip_input: bool | None = None
    states_5d: bool | None = None
    variants: Collection[str] | None = None
    forward_only: bool = False
    outputs: Collection[str] | None = None
    axes: Mapping[str, Any] = field(default_factory=dict)
    accepts: Callable[[Case], bool] | None = None

    def __post_init__(self) -> None:
        values = self.__dict__
        if self.accepts is not None and not callable(self.accepts):
            raise TypeError(f"accepts must be a function of a case; got {self.accepts!r}")
        options = {"cells": CELLS, "layouts": LAYOUTS, "variants": VARIANTS, "outputs": OUTPUTS}
        for name, known in options.items():
            if values[name] is not None:
                values[name] = tuple(checks.choice(name, item, known) for item in several(values[name]))
        for name in (*FEATURES, "forward_only"):
            if values[name] is not None:
                values[name] = checks.flag(name, values[name])
        if self.dtypes is not None:
            values["dtypes"] = tuple(map(dtype_name, several(self.dtypes)))
        if self.max_layers is not None:
            checks.integer("max_layers", self.max_layers, 1)
        if self.outputs is not None and not any(name.startswith("d") for name in self.outputs):
            values["forward_only"] = True
        values["axes"] = checked_axes(checks.instance("axes", self.axes, Mapping, "a dict of values by axis"))

    def excludes(self, axis: str, value: Any) -> str | None:
        """Why this value of a grid's axis is outside the declaration, if it is."""
        if axis in self.axes and value not in self.axes[axis]:
            return other_values(axis, self.axes[axis])
        return self._lacks(axis, value)

    def _lacks(self, axis: str, value: Any) -> str | None:
        if axis in _LISTS and (listed := getattr(self, _LISTS[axis])) is not None and value not in listed:
            return str(value)
        if axis == "num_layers" and value > (self.max_layers or value):
            return "more layers"
        if axis in _FLAG_AXES and value:
            return FEATURES[axis] if getattr(self, axis) is False else None
        if axis in VARIANTS and self.variants is not None and value != AXIS_DEFAULTS[axis]:
            return None if axis in self.variants or axis in self.axes else axis
        if axis == "lengths" and value is not None:
            has_empty = value in ("zero", "empty") if isinstance(value, str) else 0 in value
            if has_empty and self.empty_sequences is False:
                return FEATURES["empty_sequences"]
            if self.ragged is False and isinstance(value, str) and value != "full":
                return FEATURES["ragged"]
        return None

    def refusal(self, case: Case) -> str | None:
        """Why the case is outside the declaration, if it is."""
        if reason := _lacked_option(self, case.network, case.dtype, case.layout, case.states_5d):
            return reason
        if reason := self._lacks("lengths", case.lengths):
            return reason
        if self.ragged is False and sum(case.sequence_lengths) < case.batch * case.steps:
            return FEATURES["ragged"]
        if self.forward_only and case.has_backward:
            return "backward passes"
        if self.outputs is not None and not self.owed(case):
            return "cases that want none of its outputs"
        for axis, values in self.axes.items():
            if axis != "seed" and not any(has_value(case, axis, value) for value in values):
                return other_values(axis, values)
        return None if self.accepts is None or self.accepts(case) else NOT_ACCEPTED

    def owed(self, case: Case) -> tuple[str, ...]:
        """The outputs that the candidate must return."""
        return tuple(name for name in case.wanted if self.outputs is None or name in self.outputs)


@lru_cache(maxsize=4096)
def _lacked_option(
    capabilities: Capabilities, network: Network, dtype: str, layout: str, states_5d: bool
) -> str | None:
    values = network.__dict__ | {"dtype": dtype, "layout": layout, "states_5d": states_5d}
    axes = (*_LISTS, "num_layers", *_FLAG_AXES, *VARIANTS)
    return next(filter(None, (capabilities._lacks(axis, values[axis]) for axis in axes)), None)


def has_value(case: Case, axis: str, value: Any) -> bool:
    """Whether a grid with this one value of an axis could hold the case."""
    if axis in STATE_FLAGS:
        return STATE_OF[axis] not in case.network.kind.states or case.has(axis) == value
    if axis == "lengths":
        return _has_lengths(case, value)
    if axis in ("activations", "absent", "passes"):  # A case holds these in a form of its own.
        try:
            return case.replace(**{axis: value}) == case
        except ValueError:
            return False
    return case.values()[axis] == value


def _has_lengths(case: Case, value: Any) -> bool:
    lengths = case.sequence_lengths
    if value is None:  # Packed rows always come with their lengths.
        return case.lengths is None or (case.layout == "packed" and kind_of(lengths, case.steps) == "full")
    if case.lengths is None or not isinstance(value, str):
        return case.lengths is not None and lengths == value + (0,) * (case.batch - len(value))
    fits = case.batch >= KINDS[value][0] and case.steps >= KINDS[value][1]
    return kind_of(lengths, case.steps) == value or (
        fits and lengths == make_lengths(value, case.batch, case.steps, case.layout == "packed")
    )


def other_values(axis: str, values: tuple[Any, ...]) -> str:
    return f"{axis} other than {' or '.join(map(_short, values)):.80}"


def _short(value: Any) -> str:
    return (
        "+".join(str(getattr(item, "name", item)) for item in value) or "none"
        if isinstance(value, tuple)
        else str(value)
    )


def several(value: Any) -> Collection[Any]:
    return value if isinstance(value, Collection) and not isinstance(value, str) else [value]
