"""What a kernel of a recurrence says about itself."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from random import Random
from typing import Any

import numpy as np

from rnnverify.arithmetic import Arithmetic, dtype_name, stored_as
from rnnverify.candidates.base import BaseDeclaration, Call, Fitted
from rnnverify.candidates.capabilities import FEATURES, NOT_ACCEPTED, other_values, several
from rnnverify.candidates.recurrent import binding
from rnnverify.candidates.recurrent.parts import parts_of
from rnnverify.candidates.recurrent.reading import read_result
from rnnverify.candidates.results import Result, checked_arrays
from rnnverify.candidates.torch_devices import checked_device
from rnnverify.cases.axes import GRID_AXES
from rnnverify.cases.axis import Axis, AxisTable
from rnnverify.cases.grids import GRIDS
from rnnverify.cases.lengths import kind_of
from rnnverify.cases.recurrent.axes import OPTIONS, axes_with
from rnnverify.cases.recurrent.case import RecurrentCase
from rnnverify.cases.recurrent.data import StepInputs, extents_of
from rnnverify.cases.recurrent.fields import Axes
from rnnverify.cases.recurrent.grids import Grid
from rnnverify.cases.views import copy_as, kind_of_view
from rnnverify.recurrences.definition import BadStep, Recurrence
from rnnverify.recurrences.signature import LENGTHS, OFFSETS, OUTPUT, gradient, last
from rnnverify.references.stepped.reference import SteppedReference
from rnnverify.support import checks

# Each with the keyword that tells a kernel the lengths.
LENGTH_FORMS = {"padded": LENGTHS, "offsets": OFFSETS}
_ARITHMETIC = tuple(each.name for each in fields(Arithmetic))
_GPU_SPEED = 100.0
# Triton compiles and tunes for minutes whenever a size, a type or an option is new.
_GPU_PATIENCE = 10.0
Narrowing = Mapping[str, tuple[Any, ...]]


@dataclass(frozen=True, kw_only=True, eq=False)
class RecurrentDeclaration(BaseDeclaration):
    """
    device: where the kernel's tensors are, and the reference is computed.
    lengths: the forms in which it takes sequences of different lengths: "padded", "offsets" or both.
    without: results that it does not give, such as "last_h", or "d_m" for an operand that has no gradient.
    padding: what the padding of its output and of its inputs' gradients holds; None if undefined.
    axes: the only values that some axes may have. A size may instead name another, which it equals.
    accepts: any further condition on a case.
    decodes: it has a function of its own for single steps.
    """

    recurrence: Recurrence
    arithmetic: Arithmetic = field(default_factory=Arithmetic)
    device: Any = "cpu"
    dtypes: Collection[str] = ("float32",)
    lengths: Collection[str] = ()
    empty_sequences: bool = True
    without: Collection[str] = ()
    forward_only: bool = False
    padding: float | None = 0.0
    axes: Mapping[str, Any] = field(default_factory=dict)
    accepts: Callable[[RecurrentCase], bool] | None = None
    decodes: bool = False

    def __post_init__(self) -> None:
        values = self.__dict__
        checks.instance(
            "recurrence", self.recurrence, Recurrence, "a step that rnnverify.recurrence has decorated"
        )
        if self.accepts is not None and not callable(self.accepts):
            raise TypeError(f"accepts must be a function of a case; got {self.accepts!r}")
        values["device"] = checked_device(self.device)
        values["dtypes"] = tuple(map(dtype_name, several(self.dtypes)))
        values["lengths"] = tuple(
            checks.choice("lengths", form, LENGTH_FORMS) for form in several(self.lengths or ())
        )
        for name in ("empty_sequences", "forward_only"):
            values[name] = checks.flag(name, values[name])
        signature = self.recurrence.signature
        optional = (*map(last, signature.states), *map(gradient, signature.operands))
        values["without"] = tuple(checks.choice("without", name, optional) for name in several(self.without))
        if self.padding is not None:
            values["padding"] = checks.real("padding", self.padding)
        declared = checks.instance("axes", self.axes, Mapping, "a dict of values by axis")
        values["axes"] = {
            self._axis(name): self._declared(self._axis(name), given) for name, given in declared.items()
        }
        for name, other in self._ties.items():
            if other in self._ties:
                raise ValueError(f"{name} is tied to {other}, which must not be tied itself")

    def checked(self) -> "RecurrentDeclaration":
        """Raises `BadStep` unless the step is right at the sizes that will run."""
        binding.require_sound(self.recurrence, self._size_sets({})[0])
        return self

    def updated(self, **declared: Any) -> "RecurrentDeclaration":
        own = [each.name for each in fields(self) if each.name not in ("recurrence", "arithmetic", "decodes")]
        declared = {
            checks.choice("a declaration", name, (*own, *_ARITHMETIC)): v for name, v in declared.items()
        }
        arithmetic = replace(
            self.arithmetic, **{name: declared.pop(name) for name in _ARITHMETIC if name in declared}
        )
        if isinstance(declared.get("axes"), Mapping):
            declared["axes"] = {**self.axes, **declared["axes"]}
        return replace(self, arithmetic=arithmetic, **declared).checked()

    @property
    def patience(self) -> float:
        return 1.0 if self.device.type == "cpu" else _GPU_PATIENCE

    @property
    def extents(self) -> tuple[str, ...]:
        return tuple(LENGTH_FORMS[form] for form in self.lengths)

    @cached_property
    def _table(self) -> AxisTable:
        return axes_with(self.recurrence.signature.size_names)

    def _axis(self, name: Any) -> str:
        return checks.choice(f"a size or axis of {self.recurrence.signature.name}", name, self._table)

    def _declared(self, axis: str, given: Any) -> tuple[Any, ...] | str:
        if isinstance(given, str) and axis not in OPTIONS:
            return checks.choice(f"the size that {axis} equals", given, self.recurrence.signature.size_names)
        return self.axis_values(axis, given)

    @cached_property
    def _gives_last_states(self) -> bool:
        return set(self.without).isdisjoint(self.recurrence.signature.results)

    @cached_property
    def _carries_gradients(self) -> bool:
        has_last = "both" in self.axes.get("loss", ["both"])
        return has_last and set(self.without).isdisjoint(map(gradient, self.recurrence.signature.states))

    @property
    def _ties(self) -> dict[str, str]:
        return {name: other for name, other in self.axes.items() if isinstance(other, str)}

    def axis(self, name: str) -> Axis:
        """A run may choose among the stock cells too. Then it has no case of a recurrence."""
        return (
            GRID_AXES[name] if name == "cell" and name not in self._table else self._table[self._axis(name)]
        )

    def axis_values(self, axis: str, given: Any) -> tuple[Any, ...]:
        return self.axis(axis).values(given)

    def has_value(self, case: Any, axis: str, value: Any) -> bool:
        own = case.values().get(self.axis(axis).name)
        return own == value or bool(axis == "lengths" and own and kind_of(own, case.steps) == value)

    def completed(self, case: Any) -> Any:
        if self._mismatch(case) is None and case.binding is not (
            own := binding.binding(self.recurrence, case.features)
        ):
            return replace(case, binding=own)
        return case

    applied_to = completed

    def _mismatch(self, case: Any) -> str | None:
        """Why this is no case of the recurrence."""
        signature = self.recurrence.signature
        if not isinstance(case, RecurrentCase) or case.name != signature.name:
            return f"cases of anything but {signature.name}"
        if tuple(name for name, _ in case.features) != signature.size_names:
            return f"cases whose sizes are not {', '.join(signature.size_names)}"
        try:
            binding.binding(self.recurrence, case.features)
        except BadStep as error:
            return f"these sizes: {error}"
        return None

    def refusal(self, case: Any) -> str | None:
        if reason := self._mismatch(case):
            return reason
        case = self.applied_to(case)
        calls = (
            [part for part, is_single in parts_of(case) if not (is_single and self.decodes)]
            if case.split
            else []
        )
        reasons = (self._excluded(case), *(self._excluded(part, ("steps", "initial")) for part in calls))
        return next(filter(None, reasons), None)

    def _excluded(self, case: RecurrentCase, axes: Collection[str] | None = None) -> str | None:
        for name, given in self.axes.items():
            allowed = (case.values()[given],) if isinstance(given, str) else given
            if (
                name in (axes or self.axes)
                and name != "seed"
                and not any(self.has_value(case, name, value) for value in allowed)
            ):
                return other_values(name, (given,) if isinstance(given, str) else given)
        form = "offsets" if case.packed else "padded"
        reasons = {
            case.dtype: case.dtype not in self.dtypes,
            _LEFT_OUT[form]: case.lengths is not None and form not in self.lengths,
            _LEFT_OUT["empty_sequences"]: 0 in case.sequence_lengths and not self.empty_sequences,
            _LEFT_OUT["backward"]: case.has_backward and self.forward_only,
            "gradients through a split": case.split > 0 and case.has_backward and not self._carries_gradients,
            "a use of the last states": not self._gives_last_states
            and (case.loss in ("both", "last") or case.split > 0),
            NOT_ACCEPTED: self.accepts is not None and not self.accepts(case),
        }
        return next((text for text, applies in reasons.items() if applies), None)

    def _size_sets(self, narrowing: Narrowing) -> list[Axes]:
        declared = {name: given for name, given in {**self.axes, **narrowing}.items() if name not in OPTIONS}
        return binding.size_sets(self.recurrence, declared)

    def _grid(self, narrowing: Narrowing) -> Grid:
        narrowing = {self._axis(name): values for name, values in narrowing.items()}
        losses = ("none",) if self.forward_only else ("output", "none")
        implied = {
            "dtype": (tuple(self.dtypes), True),
            "lengths": ((None,), not self.lengths),
            "packed": (("offsets" in self.lengths,), len(self.lengths) < 2),
            "loss": (losses, self.forward_only or not self._gives_last_states),
            "split": ((0,), not self._gives_last_states or self.axes.get("initial") == (False,)),
        }
        only = {name: values for name, (values, applies) in implied.items() if applies}
        only |= {name: values for name, values in {**self.axes, **narrowing}.items() if name in OPTIONS}
        speed = 1.0 if self.device.type == "cpu" else _GPU_SPEED
        return Grid(self.recurrence.signature, self._size_sets(narrowing), only, self._taken, speed)

    def _taken(self, case: RecurrentCase) -> RecurrentCase | None:
        is_held = self.arithmetic.precision(case.dtype).holds(case.gradient_scale)
        # Products of spikes overflow inside a kernel of a narrow range, though no result does.
        fits = case.data != "spikes" or self.arithmetic.precision(case.dtype).holds(2.0**16)
        return self.applied_to(case) if is_held and fits and not self.refusal(case) else None

    def fitted(self, grid: str, narrowing: Narrowing) -> Fitted:
        if checks.choice("grid", grid, GRIDS) not in ("smoke", "standard"):
            return Fitted([], (f"the grid {grid}, which is for the stock cells",))
        if any(self.axis(name).name not in self._table for name in narrowing):
            return Fitted([], ("the stock cells",))
        cases = getattr(self._grid(narrowing), grid)()
        absent = {
            **{form: form not in self.lengths for form in LENGTH_FORMS},
            "empty_sequences": bool(self.lengths) and not self.empty_sequences,
            "backward": self.forward_only,
            **{axis: all(case.values()[axis] <= 2**16 for case in cases) for axis in ("steps", "batch")},
        }
        return Fitted(cases, tuple(_LEFT_OUT[name] for name, is_absent in absent.items() if is_absent))

    def unchecked(self, cases: Iterable[Any]) -> tuple[str, ...]:
        return tuple(f"output {name}" for name in self.without)

    def random_cases(self, random: Random, narrowing: Narrowing) -> Iterator[RecurrentCase]:
        return self._grid(narrowing).random(random)

    def _types(self, case: RecurrentCase, names: Iterable[str]) -> dict[str, str]:
        states = self.arithmetic.states or case.dtype
        return {name: states if case.layouts[name].role == "state" else case.dtype for name in names}

    def checked_inputs(self, case: RecurrentCase, inputs: Any) -> StepInputs:
        checks.instance("inputs", inputs, StepInputs, "those of case.inputs(), with arrays replaced")
        extents = extents_of(case)
        for name, own in extents.items():
            if not np.array_equal(inputs.arrays().get(name, ()), own):
                raise ValueError(f"inputs.{name} must be the case's own: give the case other lengths instead")
        arrays = {name: array for name, array in inputs.arrays().items() if name not in extents}
        return inputs.replace(**checked_arrays(case, arrays, self._types(case, case.given)), **extents)

    def prepared(self, case: RecurrentCase, inputs: StepInputs) -> StepInputs:
        types = self._types(case, case.given)
        arrays = {name: stored_as(getattr(inputs, name), dtype) for name, dtype in types.items()}
        if self.padding is None and not case.packed and (name := gradient(OUTPUT)) in arrays:
            arrays[name] = arrays[name].copy()
            arrays[name][~case.active] = 0  # A loss never reads undefined padding.
        return inputs.replace(**arrays)

    def earlier_call(self, call: Call) -> Call:
        case = next((other for other in call.case.earlier_cases() if not self.refusal(other)), None)
        case = case or next(call.case.replace(earlier="data").earlier_cases())
        kept = {
            name: getattr(call.inputs, name) for name in case.signature.weights if call.case.earlier != "data"
        }
        return Call(case, self.prepared(case, case.inputs()).replace(**kept))

    def handed(self, case: RecurrentCase, inputs: StepInputs) -> StepInputs:
        views = {
            name: kind_of_view(case.strided, name)
            for name in case.given
            if case.layouts[name].role != "weight"
        }
        return inputs.replace(
            **{name: copy_as(views.get(name, False), array) for name, array in inputs.arrays().items()}
        )

    def read(self, call: Call, returned: Mapping[str, Any]) -> Result:
        types = self._types(call.case, (name for name in call.case.wanted if name not in self.without))
        return read_result(call.case, types, returned, self.padding)

    def reference(self, call: Call, result: Result) -> SteppedReference:
        return SteppedReference(self.recurrence, call.case, call.inputs, self.arithmetic, self.device)


_LEFT_OUT = {
    "padded": "padded sequences",
    "offsets": "sequences laid end to end",
    "empty_sequences": FEATURES["empty_sequences"],
    "backward": "backward passes",
    "steps": "more than 65,536 steps",
    "batch": "more than 65,536 sequences",
}
