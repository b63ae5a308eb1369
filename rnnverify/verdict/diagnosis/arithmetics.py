"""Which declaration of its arithmetic a failing candidate would pass under."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from rnnverify.arithmetic import DTYPES, FORMATS, Format
from rnnverify.engine.passes import BACKWARD_WEIGHTS, FORWARD
from rnnverify.references.protocol import Reference, Tensors
from rnnverify.verdict.limits.comparison import Comparison
from rnnverify.verdict.limits.limits import Limits
from rnnverify.verdict.limits.rules import Rule

# Errors resemble those of rounded operands if these make up this share of them (a cosine), at about their own
# size. Chance is ruled out if they are nearly all, or if the columns, each counted once, agree by so many
# standard deviations.
_LEAST_COSINE, _SLOPES, _SURE_COSINE, _SURE_DEVIATIONS = 0.2, (0.6, 1.5), 0.9, 3.0
# Fewer values fit almost any explanation.
_LEAST_VALUES = 48
# An error that is in fewer values than this is a fault of its own, whatever a declaration would excuse.
_LEAST_WRONG_VALUES = 8
_COMPARED_TWINS = 12
# A format explains no rms error over this many of its roundoffs.
_MOST_ROUNDOFFS = 30
_ACTIVATION_ERRORS = (1e-5, 2e-5, 5e-5, 1e-4, 2e-4, 5e-4, 1e-3, 2e-3, 5e-3)
_WORDS = {
    "relu_passes_zero": "a relu with slope 1 at exactly 0",
    "half_weight_sums": "dw summed in the half type",
    "flushes_subnormals": "subnormal numbers taken for 0",
    "tf32": "TF32 products, or float16 ones",
    "products": "products of {} operands",
    "sums": "products summed in {}",
    "states": "states kept in {}",
    "activation_error": "a fast tanh or sigmoid",
}


class Explanation(NamedTuple):
    text: str = ""
    declare: str = ""


def declaring(keyword: str, value: Any) -> Explanation:
    shown = (
        f'"{value}"'
        if isinstance(value, str)
        else f"{value:.0e}".replace("e-0", "e-")
        if isinstance(value, float)
        else value
    )
    return Explanation(
        f"{_WORDS[keyword].format(value)}: passes with {keyword}={shown}", f"{keyword}={shown}"
    )


def errors_of(actual: Tensors, reference: Reference) -> np.ndarray:
    return np.concatenate([(tensor - reference.exact[name]).reshape(-1) for name, tensor in actual.items()])


class Arithmetics:
    """`seen` and `outputs` are the reference and the tensors of the first wrong pass."""

    def __init__(self, reference: Reference, actual: Tensors, seen: Reference, outputs: Tensors) -> None:
        self._reference, self._actual, self._seen, self._outputs = reference, actual, seen, outputs
        self._errors = errors_of(outputs, seen)
        starts = np.cumsum([0, *(tensor.shape[0] * tensor.shape[2] for tensor in outputs.values())])
        columns = (
            np.arange(start, end).reshape(len(tensor), 1, -1)
            for start, end, tensor in zip(starts, starts[1:], outputs.values(), strict=False)
        )
        self._columns = np.concatenate(
            [
                np.broadcast_to(each, tensor.shape).reshape(-1)
                for each, tensor in zip(columns, outputs.values(), strict=True)
            ]
        )
        self._size = np.linalg.norm(np.concatenate([seen.exact[name].reshape(-1) for name in outputs]))

    def explanation(self, wrong_passes: set[str]) -> Explanation:
        """One that leaves a mark of its own comes first. Otherwise the likeliest, if there is enough to
        tell."""
        for keyword, value in self._marked(wrong_passes):
            if self._compare(keyword, value).passes:
                return declaring(keyword, value)
        precision = self._reference.precision
        # Rounding hides an error of the forward pass only in a narrow type.
        may_be_forward = FORWARD in wrong_passes or precision.results.is_narrow
        squares = np.square(self._errors)
        is_spread = squares.sum() ** 2 >= _LEAST_WRONG_VALUES * (squares @ squares)
        if len(squares) < _LEAST_VALUES or not may_be_forward or not is_spread:
            return Explanation()
        fitting = [(keyword, value, found) for keyword, value, found in self._unmarked() if found.passes]
        best = min(fitting, key=lambda item: self._surprise(item[2]), default=None)
        return Explanation() if best is None else declaring(*best[:2])

    def _compare(self, keyword: str, value: Any) -> Comparison:
        changed = replace(self._reference.arithmetic, **{keyword: value})
        return Rule().compare(self._reference.under(changed), self._actual)

    def _may_explain(self, row: Format, present: Format) -> bool:
        is_small_enough = np.linalg.norm(self._errors) < _MOST_ROUNDOFFS * row.roundoff * self._size
        return row.fraction_bits < present.fraction_bits and bool(is_small_enough)

    def _marked(self, wrong_passes: set[str]) -> Iterator[tuple[str, Any]]:
        precision = self._reference.precision
        declared = precision.declared
        if FORWARD not in wrong_passes and self._reference.watched and not declared.relu_passes_zero:
            yield "relu_passes_zero", True
        if (
            wrong_passes == {BACKWARD_WEIGHTS}
            and precision.results.is_narrow
            and not declared.half_weight_sums
        ):
            yield "half_weight_sums", True
        yield from (declared for declared, is_sure in self._products if is_sure)

    @cached_property
    def _products(self) -> list[tuple[tuple[str, Any], bool]]:
        """The declarations of products whose errors these resemble, best first, and whether chance is ruled
        out."""
        precision, found = self._reference.precision, {}
        for row in (row for row in FORMATS.values() if self._may_explain(row, precision.operands)):
            if resemblances := list(self._resemblances(row)):
                is_tf32 = row.name == "tf32" and not precision.declared.products
                found[("tf32", True) if is_tf32 else ("products", row.name)] = max(resemblances)
        if ("tf32", True) in found and self._compare("tf32", True).passes:  # They differ only in their range.
            found.pop(("products", "float16"), None)
        return [
            (declared, found[declared][0]) for declared in sorted(found, key=found.__getitem__, reverse=True)
        ]

    def _resemblances(self, operands: Format) -> Iterator[tuple[bool, float]]:
        """(whether chance is ruled out, the cosine)"""
        errors = self._errors
        for rounded in self._seen.with_rounded_operands(operands):
            effect = errors - errors_of(self._outputs, rounded)
            slope = effect @ errors / (effect @ effect)
            cosine = slope * np.linalg.norm(effect) / np.linalg.norm(errors)
            if _SLOPES[0] < slope < _SLOPES[1] and cosine > _LEAST_COSINE:
                agreement = np.bincount(self._columns, effect * errors)
                is_plain = cosine > _SURE_COSINE and len(errors) >= _LEAST_VALUES
                yield is_plain or agreement.sum() > _SURE_DEVIATIONS * np.linalg.norm(agreement), cosine

    def _unmarked(self) -> Iterator[tuple[str, Any, Comparison]]:
        precision = self._reference.precision
        yield from (
            (*declared, self._compare(*declared)) for declared, is_sure in self._products if not is_sure
        )
        if precision.results.has_subnormals and not precision.declared.flushes_subnormals:
            yield "flushes_subnormals", True, self._compare("flushes_subnormals", True)
        for row in (FORMATS[name] for name in DTYPES):
            # Sums in a type narrower than that of their operands are not a thing that kernels do.
            if self._may_explain(row, precision.sums) and row in (
                precision.operands,
                precision.operands.working,
            ):
                yield "sums", row.name, self._compare("sums", row.name)
            if self._may_explain(row, precision.states) and self._has_outputs_in(row):
                yield "states", row.name, self._compare("states", row.name)
        rms = np.linalg.norm(self._errors) / np.sqrt(len(self._errors))
        values = [value for value in _ACTIVATION_ERRORS if value > precision.declared.activation_error]
        if values and rms < _MOST_ROUNDOFFS * values[-1] * self._size / np.sqrt(len(self._errors)):
            yield from self._least_activation_error(values)

    def _has_outputs_in(self, row: Format) -> bool:
        return any(
            tensor.size > 2 and (row.nearest(tensor) == tensor).all() for tensor in self._outputs.values()
        )

    def _least_activation_error(self, values: list[float]) -> Iterator[tuple[str, Any, Comparison]]:
        if not (found := self._compare("activation_error", values[-1])).passes:
            return
        low, high = -1, len(values) - 1
        while high - low > 1:
            middle = (low + high) // 2
            tried = self._compare("activation_error", values[middle])
            if tried.passes:
                high, found = middle, tried
            else:
                low = middle
        # One more than this case needs, so that it holds on other data too.
        yield "activation_error", values[min(high + 1, len(values) - 1)], found

    def _surprise(self, comparison: Comparison) -> float:
        """Minus the log-likelihood of the errors, if they were spread like the twins', at any scale."""
        limits: Any = comparison.limits
        twins = Limits(limits.expected, limits.precision, self._seen.edges)
        for twin in islice(self._seen.under(limits.precision.declared).twins(), _COMPARED_TWINS):
            twins.add_twin(twin, list(self._outputs))
        variance = np.concatenate([twins.variance(name).reshape(-1) for name in self._outputs])
        variance += limits.precision.least**2
        return float(np.log(variance).mean() + np.log(np.mean(np.square(self._errors) / variance)))
