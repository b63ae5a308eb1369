"""Twins: the emulator run again with the errors that a correct kernel of some precision may have.

The first really rounds every result. The others add random noise of the same size. In narrow formats every
second one rounds on a shifted grid instead, which shows the errors that repeat from step to step.
"""

import itertools
import math
from collections.abc import Iterator

import numpy as np

from rnnverify.arithmetic import DTYPES, Precision
from rnnverify.cpu import rounding
from rnnverify.engine import Problem
from rnnverify.layouts import weight_layout
from rnnverify.layouts.buffers import row_layout, slot_view, split_reserve
from rnnverify.references.protocol import Tensors
from rnnverify.references.roundings import FUNCTION_ROUNDOFFS, TRUNCATION_ROUNDOFFS, quantized
from rnnverify.references.stock.kinks import take_sides
from rnnverify.references.stock.operands import is_matrix
from rnnverify.references.stock.passes import Passes
from rnnverify.references.stock.tensors import reserve_tensors
from rnnverify.support.compiling import host_entry

_RIPPLE_SHARE, _RIPPLE_FREQUENCY = 0.4, 50.0
# Noise this much smaller than the rounding of results changes no limit.
_NEGLIGIBLE = 1 / 32
# Over fewer rows, the gain covers a sum's drift. A few of its columns show it.
_DRIFTING_ROWS, _DRIFT_COLUMNS = 256, 13
# Waves on tanh and sigmoid go from a near constant to the ripple of a table.
_FREQUENCIES = (0.1, 0.7, 0.3, 6.0)


class Twins:
    """`sides` is the forward pass whose side of each kink the twins take, if there are kinks."""

    def __init__(self, passes: Passes, precision: Precision, sides: Problem | None) -> None:
        self._passes, self._case, self._precision, self._sides = passes, passes.case, precision, sides
        self._random = np.random.Generator(np.random.PCG64(0))
        self._scale = 1.0

    def __iter__(self) -> Iterator[Tensors]:
        return map(self._twin, itertools.count())

    def _twin(self, index: int) -> Tensors:
        passes, arithmetic = self._passes, self._arithmetic(index)
        # Inference takes a layer's input in windows, but one scale may be that of the whole.
        keep = self._sides is not None or bool(self._precision.operands.levels)
        forward = passes.forward(arithmetic, self._disturb_operands, keep)
        computed = {}
        if self._sides is not None:
            computed = reserve_tensors(self._case, forward.reserve.copy())
            take_sides(forward, self._sides)
        tensors = passes.finish(forward, arithmetic, self._disturb_terms) | computed
        if "dw" in tensors:  # Terms of one sign lose in proportion to their sum.
            tensors["dw"] = self._noisy(
                tensors["dw"], self._weight_sum_noise(stalls=True) + self._drift(tensors["workspace"])
            )
        return tensors

    def _arithmetic(self, index: int) -> np.ndarray:
        precision, arithmetic = self._precision, rounding.exact()
        record, results, states = arithmetic[0], precision.results, precision.states
        outputs = min(results, states, key=lambda row: row.fraction_bits)
        self._scale = record["grid_scale"] = self._random.uniform(0.8, 1.25) if index else 1.0
        for kind, row in {rounding.RESULT: results, rounding.OUTPUT: outputs, rounding.STATE: states}.items():
            if (index == 0 and row.fraction_bits < 50) or (index % 2 == 0 and row.is_narrow):
                rounding.round_to(arithmetic, kind, row)
            else:
                record["relative_noise"][kind], record["noise_floor"][kind] = precision.noise(row), row.least
        if precision.operands.levels:
            record["operand_levels"] = precision.operands.levels
        elif not precision.operands.holds_results:
            rounding.round_to(arithmetic, rounding.OPERAND, precision.operands)
        if precision.declared.flushes_subnormals:
            record["flushed_below"] = results.smallest_normal
        noise = record["function_noise"] = FUNCTION_ROUNDOFFS * precision.noise(precision.storage.working)
        height, frequency = precision.declared.activation_error, _FREQUENCIES[index % len(_FREQUENCIES)]
        if (
            not height and not results.is_narrow
        ):  # An instruction, too, is off by the same for the same input.
            height, frequency = noise * _RIPPLE_SHARE, _RIPPLE_FREQUENCY
        record["function_error"] = height, frequency * self._scale, self._random.random()
        record["every_result"], record["random"] = True, self._random.integers(2**63)
        return arithmetic

    def _noisy(self, values: np.ndarray, size: float) -> np.ndarray:
        if size < _NEGLIGIBLE * self._precision.roundoff:
            return values
        noisy = np.empty(values.shape)
        host_entry(rounding.add_relative_noise)(
            values.ravel(), size, self._random.integers(2**63), noisy.ravel()
        )
        return noisy

    def _disturb_operands(self, problem: Problem) -> None:
        """Noise in a product's operands stands for its sum's error, which cancellation does not shrink."""
        network, precision = problem.network, self._precision
        operands, shared = precision.operands, problem.w
        terms = max(network.input_size, network.output_width)
        if self._case.has_backward or not precision.sums.is_narrow:
            terms = max(terms, network.gates * network.hidden_size)
        size = precision.noise(precision.sums) * math.sqrt(terms) / 2
        if operands is not precision.storage and operands.holds_results:
            size = math.hypot(size, precision.noise(operands))
        problem.x, problem.w = self._noisy(problem.x, size), self._noisy(problem.w, size)
        problem.w = problem.w.copy() if problem.w is shared else problem.w
        for (kind, _), view in weight_layout(network).views(problem.w).items():
            if "bias" in kind:  # Kernels add the two biases beforehand, and round the sum once for all steps.
                view[...] = self._noisy(view, precision.roundoff)
            elif is_matrix(view) and not operands.holds_results:
                view[...] = quantized(view, operands, (1, 2, 3), self._scale)
            elif is_matrix(view) and operands.is_truncated:
                view *= 1 - TRUNCATION_ROUNDOFFS * operands.roundoff
        if precision.declared.flushes_subnormals:
            least = precision.results.smallest_normal
            problem.x, problem.w = (
                np.where(np.abs(values) < least, 0, values) for values in (problem.x, problem.w)
            )

    def _disturb_terms(self, problem: Problem) -> None:
        """The terms of dw's sums."""
        network, precision = problem.network, self._precision
        size = self._weight_sum_noise() + (
            0 if precision.operands.holds_results else 2 * precision.noise(precision.operands)
        )
        problem.workspace = self._noisy(problem.workspace, size)
        if network.rewrites_buffers:  # Some of them are in the reserve.
            plane = split_reserve(network, problem.batch.rows, problem.reserve)[0][1]
            terms = slot_view(plane, row_layout(network).reserve["recurrent_term"])
            terms[...] = self._noisy(terms, size)

    def _drift(self, terms: np.ndarray) -> float:
        """Equal terms, as the gradient of a sum gives, round the same way each time. So this really adds."""
        if terms.shape[1] < _DRIFTING_ROWS:
            return 0.0
        sample = terms[:, :, :: terms.shape[2] // _DRIFT_COLUMNS + 1]
        errors = np.cumsum(sample, axis=1, dtype=DTYPES[self._precision.storage.working.name])[:, -1]
        errors = errors - sample.sum(axis=1, dtype=np.longdouble)
        return float(np.nan_to_num(np.abs(errors) / np.abs(sample).sum(axis=1)).max())

    def _weight_sum_noise(self, stalls: bool = False) -> float:
        """A narrow sum `stalls` once like terms are too small to move it, and then loses a share of them
        all."""
        precision, sequences = self._precision, self._case.sequences

        def summed(roundoff: float, count: int, walk: float) -> float:
            return min(1.0, roundoff * max(walk, count / 4 if stalls else 0))

        noise = precision.noise(precision.sums) * math.sqrt(sequences.rows) / 2
        if precision.sums.is_narrow:
            noise = summed(precision.noise(precision.sums), sequences.rows, math.sqrt(sequences.rows) / 2)
        # Autocast keeps one narrow copy of each weight, whose gradient is summed over the steps as it is.
        is_cast = precision.declared.products and precision.results is not precision.storage
        if (precision.declared.half_weight_sums or is_cast) and precision.results.is_narrow:
            noise += summed(precision.roundoff, sequences.longest, math.sqrt(sequences.longest / 2))
        return noise
