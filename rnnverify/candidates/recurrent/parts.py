"""A split case as calls of a kernel on its parts, with the states carried from each to the next."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from rnnverify.candidates.base import Call
from rnnverify.cases.recurrent.case import RecurrentCase
from rnnverify.cases.recurrent.data import StepInputs
from rnnverify.cases.views import copy_as, kind_of_view
from rnnverify.recurrences.signature import gradient, last
from rnnverify.support.arrays import to_numpy

Function = Callable[[RecurrentCase, StepInputs], Mapping[str, Any]]
Arrays = dict[str, np.ndarray]


def parts_of(case: RecurrentCase) -> list[tuple[RecurrentCase, bool]]:
    """The case of each call, and whether it is a single step of decoding."""
    whole = case.replace(split=0, decode=False, gradient_scale=1)
    rest = case.steps - case.split
    later = whole.replace(steps=1 if case.decode else rest, initial=True), case.decode
    first = whole.replace(steps=case.split, loss="both" if case.loss == "output" else case.loss)
    return [(first, False), *[later] * (rest if case.decode else 1)]


@dataclass(frozen=True)
class InParts:
    """The kernel never sees a split. `decode` takes the single steps of a decoding case."""

    whole: Function
    decode: Function
    whole_related: Callable[[Call, Call], Mapping[str, Any]] | None = None

    def related(self, earlier: Call, call: Call) -> Mapping[str, Any]:
        if self.whole_related and not call.case.split:
            return self.whole_related(earlier, call)
        self(*earlier)
        return self(*call)

    def __call__(self, case: RecurrentCase, inputs: StepInputs) -> Mapping[str, Any]:
        if not case.split:
            return self.whole(case, inputs)
        states, parts = case.signature.states, parts_of(case)
        results, start, carried = [], 0, inputs
        for part, is_single in parts:
            function = self.decode if is_single else self.whole
            results.append(_called(function, part if start else part.replace(loss="none"), carried, start))
            carried = inputs.replace(**{name: results[-1][last(name)] for name in states})
            start += part.steps
        if case.has_backward:  # The first part runs again, now that its last states have gradients.
            incoming = {gradient(last(name)): results[1][gradient(name)] for name in states}
            results[0] = _called(self.whole, parts[0][0], inputs.replace(**incoming), 0)
        given = (name for name in case.wanted if all(name in result for result in results))
        return {name: _joined(case, name, [result[name] for result in results]) for name in given}


def _called(function: Function, part: RecurrentCase, inputs: StepInputs, start: int) -> Arrays:
    own = dict.fromkeys(inputs.__dict__)
    for name in part.given:
        role, array = part.layouts[name].role, getattr(inputs, name)
        array = array[:, start : start + part.steps] if role == "input" else array
        own[name] = copy_as(role != "weight" and kind_of_view(part.strided, name), array)
    returned = function(part, StepInputs(**own))
    if missing := [name for name in part.signature.results if returned.get(name) is None]:
        raise ValueError(f"the kernel did not return {', '.join(missing)}")
    return {
        name: to_numpy(name, returned[name]).copy() for name in part.wanted if returned.get(name) is not None
    }


def _joined(case: RecurrentCase, name: str, parts: list[np.ndarray]) -> np.ndarray:
    role = case.layouts[name].role
    if role == "input":
        return np.concatenate(parts, 1)
    if role == "weight":
        return np.asarray(sum(part.astype(np.float64) for part in parts)).astype(parts[0].dtype)
    return parts[-1] if name in case.signature.results else parts[0]
