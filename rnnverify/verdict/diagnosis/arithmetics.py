"""Which declaration of its arithmetic a failing candidate would pass under."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from rnnverify.arithmetic import DTYPES, FORMATS, Format
from rnnverify.engine.passes import BACKWARD_WEIGHTS, FORWARD
from rnnverify.references.protocol import Reference, Tensors
from rnnverify.verdict.limits.comparison import Comparison
from rnnverify.verdict.limits.limits import ELEMENT_DEVIATIONS
from rnnverify.verdict.limits.rules import Rule

# Errors resemble those of rounded operands if these make up this share of them (a cosine), at about their own
# size, and so many values show it that chance is ruled out.
_LEAST_COSINE, _SLOPES, _LEAST_EVIDENCE = 0.2, (0.6, 1.5), 16
# A format explains no rms error over this many of its roundoffs.
_MOST_ROUNDOFFS = 30
_ACTIVATION_ERRORS = (1e-5, 2e-5, 5e-5, 1e-4, 2e-4, 5e-4, 1e-3, 2e-3, 5e-3)
# A suggested value leaves room, so that it holds on other data too.
_ROOMY_SCORE = 0.6
_WORDS = {
    "relu_passes_zero": "a relu with slope 1 at exactly 0",
    "half_weight_sums": "dw summed in the half type",
    "flushes_subnormals": "subnormal numbers taken for 0",
    "tf32": "TF32 products",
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
        self._size = np.linalg.norm(np.concatenate([seen.exact[name].reshape(-1) for name in outputs]))

    def explanation(self, wrong_passes: set[str]) -> Explanation:
        """One that leaves a mark of its own comes first. Of the others, the one whose errors are most
        alike."""
        for keyword, value in self._marked(wrong_passes):
            if self._compare(keyword, value).passes:
                return declaring(keyword, value)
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
        if precision.results.has_subnormals and not declared.flushes_subnormals:
            yield "flushes_subnormals", True
        for row in FORMATS.values():
            if self._may_explain(row, precision.operands) and self._resembles(row):
                yield (
                    ("tf32", True) if row.name == "tf32" and not declared.products else ("products", row.name)
                )

    def _resembles(self, operands: Format) -> bool:
        errors = self._errors
        for rounded in self._seen.with_rounded_operands(operands):
            effect = errors - errors_of(self._outputs, rounded)
            slope = effect @ errors / (effect @ effect)
            cosine = slope * np.linalg.norm(effect) / np.linalg.norm(errors)
            if (
                _SLOPES[0] < slope < _SLOPES[1]
                and cosine > _LEAST_COSINE
                and cosine**2 * len(errors) > _LEAST_EVIDENCE * (1 - cosine**2)
            ):
                return True
        return False

    def _unmarked(self) -> Iterator[tuple[str, Any, Comparison]]:
        precision = self._reference.precision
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
            if tried.passes and tried.score <= _ROOMY_SCORE:
                high, found = middle, tried
            else:
                low = middle
        yield "activation_error", values[high], found

    def _surprise(self, comparison: Comparison) -> float:
        """Minus the log-likelihood of the errors, if the twins' were like them."""
        limits: Any = comparison.limits
        deviations = np.concatenate([limits.element_limits(name).reshape(-1) for name in self._outputs])
        deviations /= ELEMENT_DEVIATIONS * limits.precision.gain
        return float(np.sum(np.log(deviations) + np.square(self._errors / deviations) / 2))
