"""What a kernel of the stock cells says about itself: its capabilities, its interface and its arithmetic."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import fields
from random import Random
from typing import Any

import numpy as np

from rnnverify.arithmetic import Arithmetic, stored_as
from rnnverify.candidates import masks, scoping
from rnnverify.candidates.base import BaseDeclaration, Call, Fitted
from rnnverify.candidates.capabilities import Capabilities, has_value
from rnnverify.candidates.interface import Interface
from rnnverify.candidates.results import Mismatch, Result, checked_arrays
from rnnverify.cases.axes import GRID_AXES
from rnnverify.cases.axis import Axis
from rnnverify.cases.case import Case
from rnnverify.cases.combining import axis_values
from rnnverify.cases.data import Inputs
from rnnverify.cases.fields import OUTPUTS
from rnnverify.cases.standard import random_cases
from rnnverify.cells import STATE_OF
from rnnverify.references.stock.reference import StockReference
from rnnverify.references.stock.tensors import rows_of
from rnnverify.support import checks

_PARTS = (Capabilities, Interface, Arithmetic)
KEYWORDS = {field.name: part for part in _PARTS for field in fields(part)}
# A kernel's own mask is drawn again with another seed in cases up to this cost.
_MOST_RESEEDED_COST = 0.02


class Declaration(BaseDeclaration):
    """It takes the fields of its three parts, side by side. `declared` holds those that were given,
    checked."""

    capabilities: Capabilities
    interface: Interface

    def __init__(self, **declared: Any) -> None:
        declared = {checks.choice("a declaration", name, KEYWORDS): value for name, value in declared.items()}
        implied: dict[str, Any] = (
            {"max_layers": 1, "skip_input": False} if str(declared.get("weights")).lower() == "onnx" else {}
        )
        parts: dict[type, Any] = {
            part: part(
                **{name: value for name, value in (declared | implied).items() if KEYWORDS[name] is part}
            )
            for part in _PARTS
        }
        self.capabilities, self.interface, self.arithmetic = parts.values()
        self.declared = {name: getattr(parts[KEYWORDS[name]], name) for name in declared}

    def updated(self, **declared: Any) -> "Declaration":
        if isinstance(declared.get("axes"), Mapping):
            declared["axes"] = {**self.capabilities.axes, **declared["axes"]}
        return type(self)(**self.declared | declared)

    def stated(self) -> dict[str, Any]:
        """What is declared, is not the default, and can be written down."""
        plain = ((name, value) for name, value in self.declared.items() if name not in ("accepts", "axes"))
        return {name: value for name, value in plain if value != getattr(KEYWORDS[name], name)}

    def refusal(self, case: Any) -> str | None:
        if not isinstance(case, Case):
            return "recurrences other than the stock cells"
        if reason := self.capabilities.refusal(case):
            return reason
        if case.earlier and self._earlier_case(case) is None:
            return scoping.lacks_earlier(case.earlier)
        return None

    def applied_to(self, case: Any) -> Any:
        convention = self.interface.convention
        return case.under(convention) if convention and isinstance(case, Case) else case

    def unchecked(self, cases: Iterable[Any]) -> tuple[str, ...]:
        outputs = self.capabilities.outputs
        wanted = set() if outputs is None else {name for case in cases for name in case.wanted}
        return tuple(f"output {name}" for name in OUTPUTS if name in wanted - set(outputs or ()))

    def axis(self, name: str) -> Axis:
        return GRID_AXES[checks.choice("axis", name, GRID_AXES)]

    def axis_values(self, axis: str, given: Any) -> tuple[Any, ...]:
        return axis_values(axis, given)

    def has_value(self, case: Any, axis: str, value: Any) -> bool:
        return isinstance(case, Case) and has_value(case, axis, value)

    def fitted(self, grid: str, narrowing: Mapping[str, tuple[Any, ...]]) -> Fitted:
        return scoping.fitted(self, self.capabilities, grid, narrowing)

    def random_cases(self, random: Random, narrowing: Mapping[str, tuple[Any, ...]]) -> Iterator[Case]:
        return map(
            self.applied_to, random_cases(scoping.scope_of(self, self.capabilities, narrowing), random)
        )

    def type_of(self, case: Case, name: str) -> str:
        """Of an input or output."""
        return self.arithmetic.states or case.dtype if name in STATE_OF else case.dtype

    def checked_inputs(self, case: Case, inputs: Any) -> Inputs:
        checks.instance("inputs", inputs, Inputs, "an rnnverify.Inputs")
        types = {name: self.type_of(case, name) for name in case.given}
        return Inputs(**checked_arrays(case, inputs.arrays(), types))

    def prepared(self, case: Case, inputs: Inputs) -> Inputs:
        arrays, changed = inputs.arrays(), {}
        for name in arrays.keys() & STATE_OF.keys() if self.arithmetic.states else ():
            changed[name] = stored_as(arrays[name], self.type_of(case, name))
        # A loss never reads undefined padding. And one scale for all of x would be set by the padding.
        cleared = {
            "dy": self.interface.padding is None,
            "x": self.arithmetic.precision(case.dtype).operands.levels,
        }
        for name in (name for name, clears in cleared.items() if clears and name in arrays):
            if case.sequences.has_padding:
                changed[name] = arrays[name].copy()
                changed[name][case.sequences.padding] = 0
        return inputs.replace(**changed) if changed else inputs

    def _earlier_case(self, case: Case) -> Case | None:
        batches = self.capabilities.axes.get("batch")
        options = case.earlier_cases(batches) if batches else case.earlier_cases()
        declared = {
            axis: getattr(case, axis)
            for axis in ("earlier", "calls", "data", "zeros")
            if axis in self.capabilities.axes
        }
        return next(
            (
                other
                for other in options
                if not self.capabilities.refusal(other.replace(**declared) if declared else other)
            ),
            None,
        )

    def earlier_call(self, call: Call) -> Call:
        other: Any = self._earlier_case(call.case)
        inputs = other.inputs() if call.case.earlier == "data" else other.inputs(w=call.inputs.w)
        return Call(other, self.prepared(other, inputs))

    def handed(self, case: Case, inputs: Inputs) -> Inputs:
        return self.interface.handed(case, inputs)

    def read(self, call: Call, returned: Mapping[str, Any]) -> Result:
        case, spared = call.case, _sequences_with_nan(call)
        types = {name: self.type_of(case, name) for name in self.capabilities.owed(case)}
        if not types:
            raise ValueError(f"the declared outputs must include one of {', '.join(case.wanted)}")
        result = self.interface.read(case, returned, types, spared)
        if spared is not None:
            result.tensors.pop("dw", None)  # It sums over all the sequences.
            if (
                "y" in result.tensors
                and not np.isnan(result.tensors["y"][0, rows_of(case, "y", spared)]).any()
            ):
                result.notes.append("a NaN in x is swallowed: y has none")
        return result

    def reference(self, call: Call, result: Result) -> StockReference:
        case, inputs = call
        if (spared := _sequences_with_nan(call)) is not None:
            inputs = inputs.replace(x=np.where(np.isnan(inputs.x), inputs.x.dtype.type(0), inputs.x))
        reference = StockReference(
            case,
            inputs,
            self.arithmetic,
            result.masks.get("dropout_mask"),
            padded_y=result.padded.get("y"),
            spared=spared,
        )
        if (stored := result.masks.get("reserve's mask")) is not None and reference.passes.mask is not None:
            result.faults += masks.stored_mask_faults(stored, reference.passes.mask)
        result.tensors = reference.with_spared_right(result.tensors)
        return reference

    def further_call(self, call: Call, result: Result) -> Call | None:
        case = call.case
        if "dropout_mask" not in result.masks or case.cost > _MOST_RESEEDED_COST:
            return None
        other = case.replace(dropout_seed=case.network.dropout_seed ^ 1)
        return None if self.refusal(other) else Call(other, call.inputs)

    def faults_between(self, case: Case, result: Result, further: Result) -> list[Mismatch]:
        if "dropout_mask" not in further.masks:
            return []
        return masks.seed_faults(
            result.masks["dropout_mask"], further.masks["dropout_mask"], case.network.dropout
        )


def _sequences_with_nan(call: Call) -> np.ndarray | None:
    """Nothing is asked of their results, as long as the NaN stays in them."""
    if call.case.data != "nan":
        return None
    sequences = call.case.sequences
    marked = np.zeros(sequences.size, bool)
    marked[sequences.row_sequences[np.isnan(sequences.pack(call.inputs.x)).any(axis=1)]] = True
    return marked if marked.any() and not marked[sequences.row_sequences].all() else None
