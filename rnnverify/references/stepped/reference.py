"""Exact results and twins for a recurrence's case, from its step."""

import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import torch

from rnnverify.arithmetic import Arithmetic, Format, Precision
from rnnverify.cases.recurrent.case import RecurrentCase
from rnnverify.cases.recurrent.data import StepInputs
from rnnverify.recurrences.definition import BadStep, Recurrence
from rnnverify.recurrences.signature import OUTPUT, Sizes, gradient
from rnnverify.recurrences.structure import Structure
from rnnverify.recurrences.tracing import Trace, traced
from rnnverify.references.protocol import Kinks, Picture, Place, Reading, Reference, Spread, Suspects, Tensors
from rnnverify.references.roundings import Rounding as Narrowing
from rnnverify.references.roundings import roundings
from rnnverify.references.stepped import kinks, places
from rnnverify.references.stepped.floors import floors
from rnnverify.references.stepped.noise import Noise
from rnnverify.references.stepped.programs import Exact
from rnnverify.references.stepped.scan import SEGMENT_STEPS, Function, Problem, Scan, Starts, Unsettled
from rnnverify.references.stepped.tensors import from_scan, problem_of
from rnnverify.references.stepped.twins import Noisy, Rounding

_LONG = 8 * SEGMENT_STEPS
# Below this many values in a step, a run's time is the interpreter's, and more copies cost nothing.
_FREE_ELEMENTS = {"cpu": 2**12, "cuda": 2**23}
# Below this many, launching an operation on a GPU takes longer than doing it on the host.
_LEAST_FOR_A_GPU = 2**12
# The values of a run's results, and of one step's states, over all its copies.
_MOST_ELEMENTS = 2**26

_structure = lru_cache(maxsize=64)(Structure)


@lru_cache(maxsize=256)
def _function(trace: Trace, kind: type[Exact], backward: bool, *arguments: Any) -> Function:
    return kind(_structure(trace), *arguments).function(backward)


@dataclass(eq=False)
class SteppedReference(Reference):
    recurrence: Recurrence
    case: RecurrentCase
    inputs: StepInputs
    arithmetic: Arithmetic
    kernel_device: torch.device
    _starts: dict[str, Starts] = field(default_factory=dict, init=False)

    @cached_property
    def device(self) -> torch.device:
        segments = self.case.steps // SEGMENT_STEPS if self.case.steps > _LONG else 1
        is_worth_it = segments * self.case.step_elements >= _LEAST_FOR_A_GPU
        return self.kernel_device if is_worth_it else torch.device("cpu")

    @cached_property
    def _solved(self) -> tuple[Problem, Tensors]:
        whole = problem_of(self.case, self.inputs, self.device)
        if self.case.steps > _LONG:
            try:
                return (cut := whole.in_segments()), next(self._run(cut, Exact, 1, 0))
            except Unsettled:
                self._starts.clear()
        return whole, next(self._run(whole, Exact, 1, 0))

    @property
    def exact(self) -> Tensors:
        return self._solved[1]

    def _trace(self, problem: Problem) -> Trace:
        return traced(self.recurrence, dict(self.case.features), problem.active.shape[1])

    def _run(self, problem: Problem, kind: Any, copies: int, seed: int) -> Iterator[Tensors]:
        case, trace = self.case, self._trace(problem)
        arguments = (copies, self.device, *([] if kind is Exact else [self.precision]))
        forward = _function(trace, kind, False, *arguments)
        backward = _function(trace, kind, True, *arguments) if case.has_backward else None
        with torch.inference_mode():
            scan = Scan(problem, copies, Noise(self.device, seed, problem.segments), self._starts)
            results = dict(zip(case.signature.results, scan.forward(forward), strict=True))
            if backward is not None:
                sum_noise = 0.0 if kind is Exact else _weight_sum_noise(case, self.precision)
                gradients = scan.backward(forward, backward, sum_noise)
                results |= zip(map(gradient, case.signature.operands), gradients, strict=True)
        arrays = {name: results[name].cpu().numpy() for name in case.wanted}
        return (
            {name: from_scan(case, name, array[copy]) for name, array in arrays.items()}
            for copy in range(copies)
        )

    def twins(self) -> Iterator[Tensors]:
        problem = self._solved[0]
        yield from self._run(problem, Rounding, 1, 0)
        of_a_step = problem.segments * self.case.step_elements
        counts = (7,) if 7 * of_a_step <= _FREE_ELEMENTS.get(self.device.type, 0) else (2, 5)
        most = max(2, _MOST_ELEMENTS // max(self.case.elements, 16 * of_a_step))
        least = floors(self.case, self.inputs, self.exact, self.precision, _structure(self._trace(problem)))
        for seed, count in enumerate(itertools.chain(counts, itertools.repeat(counts[-1])), 1):
            for twin in self._run(problem, Noisy, min(count, most), seed):
                yield {name: np.add(tensor, least[name], out=tensor) for name, tensor in twin.items()}

    def kinks(self, spread: Spread) -> Kinks | None:
        return self if kinks.has_kinks(self._trace(self._solved[0])) else None

    def on_the_sides_of(self, actual: Tensors, wrong: set[str]) -> None:
        """A kernel's results do not show which side it took of a value inside a step."""

    def equally_right(self) -> Iterator[Tensors]:
        copies = self._run(self._solved[0], kinks.OtherSides, kinks.SIDES + kinks.TWINS, 0)
        return itertools.islice(copies, kinks.SIDES)

    def edges(self, name: str) -> np.ndarray:
        """An axis whose size is a number, such as that of the gates, parts unlike values."""
        axes = self.case.layouts[name].axes
        parts = math.prod(
            size for _, size in itertools.takewhile(lambda axis: axis[0].isdecimal(), axes[:-1])
        )
        return np.linspace(0, math.prod(size for _, size in axes), parts + 1).astype(np.int64)

    def under(self, arithmetic: Arithmetic) -> "SteppedReference":
        other = replace(self, arithmetic=arithmetic)
        other.__dict__.update(_solved=self._solved, _starts=self._starts)
        return other

    def forward_only(self) -> "SteppedReference":
        return replace(self, case=self.case.replace(loss="none", gradient_scale=1))

    def place_of(self, name: str, index: tuple[int, ...]) -> Place:
        return places.place_of(self.case, name, index)

    def first_place(self, suspects: Suspects) -> Place:
        return places.first_place(self.case, suspects.marks)

    def pictures(self, scores: Tensors) -> list[Picture]:
        return places.pictures(self.case, scores)

    def with_rounded_operands(self, operands: Format) -> Iterator[Reference]:
        structure = _structure(self._trace(self._solved[0]))
        names = [name for name in structure.multiplied if getattr(self.inputs, name) is not None]
        for rounding, chosen in itertools.product(
            roundings(operands), [names, *([name] for name in names)] if names else ()
        ):
            arrays = {name: _rounded(rounding, getattr(self.inputs, name)) for name in chosen}
            yield replace(self, inputs=self.inputs.replace(**arrays))

    def omissions(self) -> Iterator[Reading]:
        signature, given = self.case.signature, self.inputs.arrays()
        for what, names in (
            ("initial states", signature.states),
            ("gradients of the last states", signature.incoming[1:]),
        ):
            if zeros := {name: np.zeros_like(given[name]) for name in names if name in self.case.given}:
                yield Reading(f"{what} that are ignored", replace(self, inputs=self.inputs.replace(**zeros)))

    def readings(self) -> Iterator[Reading]:
        for name, size in (feature for feature in self.case.features if feature[1] > 1):
            yield Reading(
                f"an output that is scaled by 1 / sqrt({name})", self, _output_times(math.sqrt(size))
            )


def _rounded(rounding: Narrowing, array: np.ndarray) -> np.ndarray:
    return rounding(np.array(array, np.float64, ndmin=3)).reshape(array.shape)


def _output_times(factor: float) -> Callable[[Tensors], Tensors]:
    return lambda tensors: {name: own * factor if name == OUTPUT else own for name, own in tensors.items()}


def _weight_sum_noise(case: RecurrentCase, precision: Precision) -> float:
    noise = precision.noise(precision.sums) * math.sqrt(case.rows) / 2
    if precision.declared.half_weight_sums and precision.storage.is_narrow:
        noise += precision.roundoff * math.sqrt(case.steps / 2)
    return noise


def require_twins(recurrence: Recurrence, sizes: Sizes) -> None:
    """Raises `BadStep` if the step has an operation that cannot be run for many copies at once."""
    trace = traced(recurrence, sizes, 2)
    try:
        _function(trace, Exact, False, 1, torch.device("cpu"))
        _function(trace, Exact, True, 1, torch.device("cpu"))
    except RuntimeError as error:
        raise BadStep(
            f"the step {recurrence.signature.name} cannot run under torch.vmap: {str(error).splitlines()[0]}"
        ) from None
