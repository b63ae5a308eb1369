"""What a correct kernel may lose to rounding in each type, and the twins that imitate it.

A twin is the reference run again with its arithmetic disturbed. The first twin really rounds every result,
which shows errors that repeat from step to step. The others add random noise of the same size.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rnnverify.arithmetic import DTYPES, FORMATS
from rnnverify.cases.case import Case
from rnnverify.cpu import rounding
from rnnverify.engine import Problem
from rnnverify.layouts import weight_layout
from rnnverify.layouts.buffers import row_layout, slot_view
from rnnverify.verdict.reference import Hook, Reference, Tensors, split_reserve


@dataclass(frozen=True)
class Precision:
    """
    storage, fraction_bits: the range and the precision of stored results.
    sums: the unit roundoff of sums and of exp.
    gain: how many times the twins' error a correct kernel may have. Wide types can afford room for fast
        approximations of exp and tanh; in narrow ones, rounding hides those anyway.
    """

    storage: str
    fraction_bits: int
    sums: float
    gain: float
    rounds_operands: bool = False

    @property
    def roundoff(self) -> float:
        return 2.0 ** -(self.fraction_bits + 1)

    @cached_property
    def least(self) -> float:
        """The error near 0. Only float16 is expected to keep its subnormal numbers."""
        normal = FORMATS[self.storage].smallest_normal
        return normal * self.roundoff if self.storage == "float16" else max(normal, 1e-150)

    @cached_property
    def largest(self) -> float:
        return FORMATS[self.storage].largest


PRECISIONS = {
    # Two bits short, so that noise survives being added in float64, and covers the reference's own error.
    "float64": Precision("float64", 50, 2.0**-51, 16),
    "float32": Precision("float32", 23, 2.0**-24, 16),
    "tf32": Precision("float32", 10, 2.0**-24, 2.5, rounds_operands=True),
    "float16": Precision("float16", 10, 2.0**-24, 1.6),
    "bfloat16": Precision("bfloat16", 7, 2.0**-24, 1.6),
}


# The absolute error of tanh and sigmoid. With float32's gain it admits a GPU's tanh instruction, which
# cuDNN uses and which is up to 8e-6 off.
_FUNCTION_ROUNDOFFS = 12


class Twins:
    """The twins of one case, always the same ones in the same order."""

    def __init__(self, reference: Reference, precision: Precision, half_weight_sums: bool) -> None:
        self._reference, self._precision = reference, precision
        self._count = 0
        self._weight_sum_noise = _weight_sum_noise(reference.case, precision, half_weight_sums)

    @cached_property
    def _random(self) -> np.random.Generator:
        return np.random.Generator(np.random.PCG64(0))

    def next(self, after_forward: Hook | None = None, keep: bool = False) -> Tensors:
        arithmetic = self._arithmetic()
        forward = self._reference.forward(arithmetic, self._disturb_operands, keep)
        if after_forward is None:
            tensors = self._reference.finish(forward, arithmetic, self._disturb_terms)
        else:
            computed = forward.reserve.copy()
            after_forward(forward)
            tensors = self._reference.finish(forward, arithmetic, self._disturb_terms)
            tensors |= split_reserve(self._reference.case, computed)
        if "dw" in tensors:  # Terms of one sign lose in proportion to their sum.
            tensors["dw"] = self._noisy(tensors["dw"], self._weight_sum_noise)
        return tensors

    def _arithmetic(self) -> np.ndarray:
        precision = self._precision
        self._count += 1
        if self._count == 1 and precision.storage != "float64":
            arithmetic = rounding.exact()
            for kind in rounding.KINDS[:3]:
                rounding.round_to(
                    arithmetic, kind, FORMATS["tf32" if precision.rounds_operands else precision.storage]
                )
        else:
            arithmetic = rounding.exact()
            arithmetic["relative_noise"], arithmetic["noise_floor"] = precision.roundoff, precision.least
        arithmetic["every_result"], arithmetic["function_noise"] = True, _FUNCTION_ROUNDOFFS * precision.sums
        arithmetic["random"] = self._random.integers(2**63)
        return arithmetic

    def _noisy(self, values: np.ndarray, size: float) -> np.ndarray:
        factors = self._random.uniform(1 - size, 1 + size, values.shape)
        return np.multiply(values, factors, out=factors)

    def _disturb_operands(self, problem: Problem) -> None:
        """Noise in a product's operands stands for its sum's error, which cancellation does not shrink."""
        network, precision = problem.network, self._precision
        terms = max(network.input_size, network.output_width, network.gates * network.hidden_size)
        size = precision.roundoff if precision.rounds_operands else precision.sums * math.sqrt(terms) / 2
        problem.x, problem.w = self._noisy(problem.x, size), self._noisy(problem.w, size)
        if network.bias:  # Kernels add the two biases beforehand, and round the sum once for all steps.
            sections = weight_layout(network).sections
            last = sections["recurrent_bias", network.num_layers - 1]
            biases = problem.w[sections["input_bias", 0].offset : last.offset + last.size]
            biases[...] = self._noisy(biases, precision.roundoff)

    def _disturb_terms(self, problem: Problem) -> None:
        problem.workspace = self._noisy(problem.workspace, self._weight_sum_noise)
        if problem.network.cell == "gru":
            plane = split_reserve(self._reference.case, problem.reserve)["reserve"][
                problem.network.num_layers :
            ]
            terms = slot_view(plane, row_layout(problem.network).reserve["recurrent_term"])
            terms[...] = self._noisy(terms, self._weight_sum_noise)


def _weight_sum_noise(case: Case, precision: Precision, half_weight_sums: bool) -> float:
    noise = precision.sums * math.sqrt(case.sequences.rows) / 2
    if half_weight_sums and DTYPES[case.dtype].itemsize == 2:
        noise += precision.roundoff * math.sqrt(case.sequences.longest / 2)
    return noise
