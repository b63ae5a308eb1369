"""What a candidate says about itself."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, fields
from functools import lru_cache
from typing import Any

from rnnverify.arithmetic import dtype_name
from rnnverify.cases.axes import AXIS_DEFAULTS
from rnnverify.cases.case import OUTPUTS, Case
from rnnverify.cells import CELLS
from rnnverify.conventions import CONVENTIONS
from rnnverify.layouts import LAYOUTS
from rnnverify.network import VARIANTS, Network
from rnnverify.support import checks

WEIGHT_FORMS = ("flat", "torch", "onnx")


@dataclass(frozen=True, kw_only=True, eq=False)
class Declaration:
    """None means undeclared. Grids then keep to what an ordinary kernel does (see `ORDINARY`), but a case
    handed to `verify` is run.

    variants: the names in `network.VARIANTS` that it supports.
    ragged: whether it takes sequences shorter than the steps.
    outputs: the only outputs that it returns.
    accepts: any further condition on a case.
    weights: how it takes w and returns dw: "flat", "torch" (a state dict) or "onnx" (W, R, B and P by name).
    gate_order: the order of the gates in flat weights, such as "ifgo"; or one order for each cell.
    padding: the marker in the padding of its y and dx; None if undefined.
    tf32: its float32 products may use TF32.
    half_weight_sums: in the half types, it sums dw over the steps in that type.
    relu_passes_zero: its relu has slope 1 at exactly 0, as cuDNN's has. PyTorch's on the CPU has 0.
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
    accepts: Callable[[Case], bool] | None = None
    convention: str | None = None
    weights: str = "flat"
    gate_order: Collection[str] = ()
    padding: float | None = 0.0
    tf32: bool = False
    half_weight_sums: bool = False
    relu_passes_zero: bool = False

    def __new__(cls, **declared: Any) -> "Declaration":
        for name in declared:
            checks.choice("a declaration", name, [field.name for field in fields(cls)])
        return super().__new__(cls)

    def __post_init__(self) -> None:
        values = self.__dict__
        if self.accepts is not None and not callable(self.accepts):
            raise TypeError(f"accepts must be a function of a case; got {self.accepts!r}")
        options = {"cells": CELLS, "layouts": LAYOUTS, "variants": VARIANTS, "outputs": OUTPUTS}
        for name, known in options.items():
            if values[name] is not None:
                values[name] = tuple(checks.choice(name, item, known) for item in _several(values[name]))
        for name in (*_FEATURES, "forward_only", "tf32", "half_weight_sums", "relu_passes_zero"):
            if values[name] is not None:
                values[name] = checks.flag(name, values[name])
        if self.dtypes is not None:
            values["dtypes"] = tuple(map(dtype_name, _several(self.dtypes)))
        if self.max_layers is not None:
            checks.integer("max_layers", self.max_layers, 1)
        if self.convention is not None:
            values["convention"] = checks.choice("convention", self.convention, CONVENTIONS)
        if self.padding is not None:
            values["padding"] = checks.real("padding", self.padding)
        if self.outputs is not None and not any(name.startswith("d") for name in self.outputs):
            values["forward_only"] = True
        values["weights"] = checks.choice("weights", self.weights, WEIGHT_FORMS)
        values["gate_order"] = tuple(str(order).lower() for order in _several(self.gate_order))
        for order in self.gate_order:
            if (
                sorted(order) not in map(sorted, (cell.gates for cell in CELLS.values()))
                or self.weights != "flat"
            ):
                raise ValueError(f"gate_order must reorder 'ifog' or 'zrn', for flat weights; got {order!r}")
        if len(set(map(len, self.gate_order))) < len(set(self.gate_order)):
            raise ValueError(f"gate_order must give one order for each cell; got {self.gate_order}")
        if self.weights == "onnx":
            values.update(max_layers=1, skip_input=False)

    def excludes(self, axis: str, value: Any) -> str | None:
        """Why this value of a grid's axis is outside the declaration, if it is."""
        listed = {"cell": self.cells, "dtype": self.dtypes, "layout": self.layouts}.get(axis)
        if listed is not None and value not in listed:
            return str(value)
        if axis == "num_layers" and value > (self.max_layers or value):
            return "more layers"
        if axis in _FLAG_AXES and value:
            return _FEATURES[axis] if getattr(self, axis) is False else None
        if axis in VARIANTS and self.variants is not None and value != AXIS_DEFAULTS[axis]:
            return None if axis in self.variants else axis
        if axis == "lengths" and value is not None:
            has_empty = value in ("zero", "empty") if isinstance(value, str) else 0 in value
            if has_empty and self.empty_sequences is False:
                return _FEATURES["empty_sequences"]
            if self.ragged is False and isinstance(value, str) and value != "full":
                return _FEATURES["ragged"]
        return None

    def refusal(self, case: Case) -> str | None:
        """Why the case is outside the declaration, if it is."""
        if reason := _excluded_option(self, case.network, case.dtype, case.layout, case.states_5d):
            return reason
        if reason := self.excludes("lengths", case.lengths):
            return reason
        if self.ragged is False and case.sequences.rows < case.batch * case.steps:
            return _FEATURES["ragged"]
        if self.forward_only and case.has_backward:
            return "backward passes"
        if self.outputs is not None and not self.owed(case):
            return "cases that want none of its outputs"
        if self.accepts is not None and not self.accepts(case):
            return "cases that it does not accept"
        return None

    def applied_to(self, case: Case) -> Case:
        """The case under the declared convention, if there is one."""
        return case.under(self.convention or case.network.convention)

    def gate_orders(self, network: Network) -> tuple[str, str]:
        """Our order of the network's gates, and the candidate's."""
        ours = "".join(network.gate_names)
        return ours, next((order for order in self.gate_order if sorted(order) == sorted(ours)), ours)

    def owed(self, case: Case) -> tuple[str, ...]:
        """The outputs that the candidate must return."""
        return tuple(name for name in case.wanted if self.outputs is None or name in self.outputs)

    def unchecked_outputs(self, cases: Iterable[Case]) -> tuple[str, ...]:
        """In words, for a summary: what these cases want and the candidate does not return."""
        wanted = set() if self.outputs is None else {name for case in cases for name in case.wanted}
        return tuple(f"output {name}" for name in OUTPUTS if name in wanted - set(self.outputs or ()))


@lru_cache(maxsize=4096)
def _excluded_option(
    declaration: Declaration, network: Network, dtype: str, layout: str, states_5d: bool
) -> str | None:
    values = network.__dict__ | {"dtype": dtype, "layout": layout, "states_5d": states_5d}
    return next(filter(None, (declaration.excludes(axis, values.get(axis)) for axis in DECLARED_AXES)), None)


def _several(value: Any) -> Collection[Any]:
    return value if isinstance(value, Collection) and not isinstance(value, str) else [value]


_FEATURES = {
    "bidirectional": "two directions",
    "ragged": "ragged batches",
    "empty_sequences": "empty sequences",
    "dropout": "dropout",
    "skip_input": "skip input",
    "states_5d": "5-D states",
}
_FLAG_AXES = ("bidirectional", "dropout", "skip_input", "states_5d")
DECLARED_AXES = ("cell", "dtype", "layout", "num_layers", *_FLAG_AXES, "lengths", *VARIANTS)
ORDINARY: dict[str, Any] = {
    "dtypes": ("float32",),
    "empty_sequences": False,
    "dropout": False,
    "skip_input": False,
    "states_5d": False,
    "variants": (),
}
