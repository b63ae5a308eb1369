"""The planted faults. Each changes the value at one tap of the model.

The first six rows, 35 faults, are grouped by what exposes them. The other rows are kinds of bug that have
been reported against real libraries.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

import rnnverify as rv
from benchmarks.planted.model import Array, Model, Style, Tap, candidate
from rnnverify.arithmetic import DTYPES

BASIC_ROWS = ("signed data", "ragged lengths", "structure", "odd sizes", "saturation", "precision")
Condition = Callable[[rv.Case], bool]


@dataclass(frozen=True)
class Fault:
    """`applies` says whether a case reaches the faulty code under the conditions that the fault needs."""

    name: str
    row: str
    tap: str
    change: Tap
    applies: Condition

    def candidate(self, style: Style = Style()) -> rv.Candidate:  # noqa: B008
        return candidate(self.name, {self.tap: self.change}, style)


FAULTS: dict[str, Fault] = {}


def fault(row: str, tap: str, *conditions: Condition) -> Callable[[Tap], Tap]:
    def register(change: Tap) -> Tap:
        name = change.__name__
        FAULTS[name] = Fault(name, row, tap, change, lambda case: all(holds(case) for holds in conditions))
        return change

    return register


def cell(*cells: str) -> Condition:
    return lambda case: case.network.cell in cells


def backward(case: rv.Case) -> bool:
    return case.has_backward


def padded(case: rv.Case) -> bool:
    return case.sequences.has_padding


def saturating(case: rv.Case) -> bool:
    return case.data == "saturating"


def half(case: rv.Case) -> bool:
    return DTYPES[case.dtype].itemsize == 2


gated = cell("lstm", "gru")


def changed(array: Array, index: Any, value: Any) -> Array:
    array = array.copy()
    array[index] = value
    return array


def first_lane(model: Model) -> bool:
    return model.layer == 0 and model.direction == 0


def with_bits(array: Array, fraction_bits: int, truncate: bool = False) -> Array:
    """float32 values with a shorter fraction."""
    dropped = 23 - fraction_bits
    bits = np.ascontiguousarray(array, np.float32).view(np.uint32) + (0 if truncate else 1 << dropped - 1)
    return (bits >> dropped << dropped).view(np.float32).astype(array.dtype)


def one_type_narrower(array: Array, model: Model) -> Array:
    return with_bits(array, 7 if half(model.case) else 10)


def to_half(array: Array, model: Model) -> Array:
    return array.astype(model.storage if half(model.case) else np.float16).astype(model.real)


@fault("signed data", "reserve.pre_activations", gated)
def gates_swapped(totals: Array, model: Model) -> Array:
    return changed(totals, (slice(None), [0, 1]), totals[:, [1, 0]])


@fault("signed data", "reserve.pre_activations", cell("lstm"))
def forget_bias_plus_one(totals: Array, model: Model) -> Array:
    return changed(totals, (slice(None), 1), totals[:, 1] + 1)


@fault("signed data", "reset term", cell("gru"))
def the_other_gru(term: Array, model: Model) -> Array:
    rows = slice(2 * model.net.hidden_size, None)
    product = (model.reset * model.kept("previous h")) @ model.parameter("recurrent_matrix")[rows].T
    return product + model.parameter("recurrent_bias")[rows]


@fault("signed data", "recurrent bias terms", cell("gru"), backward)
def gru_bias_gradient_without_reset(terms: tuple[Array, Array], model: Model) -> tuple[Array, Array]:
    return terms[0], terms[0]


@fault("signed data", "dcy", cell("lstm"), backward)
def dcy_ignored(dcy: Array, model: Model) -> Array:
    return 0 * dcy


@fault("signed data", "c for forget", cell("lstm"), backward)
def forget_gradient_from_new_c(previous: Array, model: Model) -> Array:
    return model.kept("reserve.cell")


@fault("signed data", "d recurrent_bias", backward)
def bias_gradient_dropped(gradient: Array, model: Model) -> Array:
    return changed(gradient, 0, 0) if first_lane(model) else gradient


@fault("signed data", "h for dw", backward)
def dw_without_initial_state(previous: Array, model: Model) -> Array:
    first = model.lengths - 1 if model.direction else 0
    return changed(previous, (first, np.arange(model.case.batch)), 0)


@fault("signed data", "d recurrent_matrix", backward)
def one_gates_dw_five_percent_off(gradient: Array, model: Model) -> Array:
    return changed(gradient, 0, gradient[0] * 1.05) if first_lane(model) else gradient


@fault("signed data", "lane output")
def one_wrong_element_of_y(y: Array, model: Model) -> Array:
    if model.layer < model.net.num_layers - 1 or model.direction:
        return y
    sequence, unit = model.lengths.argmax(), model.net.hidden_size // 2
    step = model.lengths[sequence] // 2
    return changed(y, (step, sequence, unit), model.tape[model.layer, 0]["previous h", step][sequence, unit])


@fault("signed data", "forward matrix", lambda case: case.network.hidden_size > 1)
def one_wrong_element_of_w(matrix: Array, model: Model) -> Array:
    column = model.net.hidden_size // 2
    return changed(matrix, (-1, column), matrix[-1, column - 1]) if first_lane(model) else matrix


@fault("signed data", "d recurrent_matrix", backward)
def one_wrong_element_of_dw(gradient: Array, model: Model) -> Array:
    units = model.net.hidden_size
    return changed(gradient, (0, units // 2, units // 3), 0) if first_lane(model) else gradient


@fault("ragged lengths", "state moves", padded)
def hy_taken_past_the_end(alive: Array, model: Model) -> Array:
    return alive | (model.direction == 0)


@fault("ragged lengths", "y is written", padded)
def stale_padding_in_y(alive: Array, model: Model) -> Array:
    return alive | True


@fault("ragged lengths", "dhy", backward, lambda case: case.sequences.rows < case.steps * case.batch)
def dhy_at_the_wrong_step(dhy: Array, model: Model) -> Array:
    return dhy if model.direction else dhy * model.alive[-1]


@fault("ragged lengths", "gradient counts", padded, backward)
def padding_of_dy_leaks(alive: Array, model: Model) -> Array:
    return alive | True


@fault("ragged lengths", "state moves", padded, lambda case: case.network.bidirectional)
def reverse_starts_in_the_padding(alive: Array, model: Model) -> Array:
    return alive | (model.direction == 1)


@fault("structure", "dx so far", backward, lambda case: case.network.bidirectional)
def dx_overwritten_by_second_direction(dx: Array, model: Model) -> Array:
    return 0 * dx


@fault("structure", "hx index", lambda case: case.network.num_layers > 1)
def another_layers_hx(index: int, model: Model) -> int:
    return model.direction


@fault("structure", "h into product", lambda case: case.sequences.longest > 2)
def one_stale_h(h: Array, model: Model) -> Array:
    if not first_lane(model) or model.step != model.lengths.max() // 2:
        return h
    index = (model.lengths.argmax(), slice(8))
    return changed(h, index, model.tape[0, 0]["previous h", model.step - 1][index])


@fault("structure", "carried gradient", backward, lambda case: case.steps > 64)
def backpropagation_cut_at_64_steps(gradient: Array, model: Model) -> Array:
    return 0 * gradient if model.step % 64 == 63 else gradient


@fault("odd sizes", "forward matrix", lambda case: case.network.hidden_size % 8 > 0)
def tail_of_forward_product_dropped(matrix: Array, model: Model) -> Array:
    return changed(matrix, (slice(None), -1), 0)


@fault(
    "odd sizes",
    "backward matrix",
    backward,
    lambda case: case.network.hidden_size * case.network.gates % 8 > 0,
)
def tail_of_backward_product_dropped(matrix: Array, model: Model) -> Array:
    return changed(matrix, -1, 0)


@fault("odd sizes", "x for dw", backward, lambda case: case.sequences.rows % 8 > 0)
def last_row_of_dw_dropped(x: Array, model: Model) -> Array:
    batch = model.case.sequences
    return changed(x, (batch.row_steps[-1], batch.row_sequences[-1]), 0)


@fault("saturation", "sigmoid", gated, saturating, lambda case: case.network.bias)
def sigmoid_turns_nan(x: Array, model: Model) -> Array:
    return np.exp(x) / (1 + np.exp(x))


@fault("saturation", "sigmoid", gated, saturating)
def sigmoid_clipped_at_six(x: Array, model: Model) -> Array:
    return 1 / (1 + np.exp(-np.clip(x, -6, 6)))


@fault("saturation", "reserve.cell", cell("lstm"), saturating)
def c_clamped(c: Array, model: Model) -> Array:
    return np.clip(c, -10, 10)


@fault("saturation", "relu", cell("relu"), saturating)
def relu_capped_at_six(h: Array, model: Model) -> Array:
    return np.minimum(h, 6)


@fault("saturation", "relu slope", cell("relu"), saturating, backward)
def relu_passes_gradient_at_zero(slope: Array, model: Model) -> Array:
    return model.kept("reserve.pre_activations")[:, 0] >= 0


@fault("precision", "tanh", cell("tanh", "lstm", "gru"))
def tanh_off_by_1e4(x: Array, model: Model) -> Array:
    return np.tanh(x) + 1e-4 * np.sin(5 * x) * (np.abs(x) < 4)


@fault("precision", "operand", lambda case: case.dtype != "bfloat16")
def narrower_operands(operand: Array, model: Model) -> Array:
    return one_type_narrower(operand, model)


@fault("precision", "product", lambda case: case.network.hidden_size > 1)
def half_accumulator(operands: tuple[Array, Array], model: Model) -> Array:
    left, right = operands
    total = np.zeros((len(left), right.shape[1]), model.real)
    for k in range(len(right)):
        total = to_half(total + left[:, k, None] * right[k], model)
    return total


@fault("precision", "saved gates", gated, backward, lambda case: case.dtype != "bfloat16")
def narrower_saved_gates(gates: Array, model: Model) -> Array:
    return one_type_narrower(gates, model)


@fault("precision", "weight sum", backward, lambda case: case.sequences.longest > 2)
def dw_summed_in_half(factors: tuple[Array, Array], model: Model) -> Array:
    total = np.zeros((factors[0].shape[2], factors[1].shape[2]), model.real)
    for left, right in zip(*factors, strict=True):
        total = to_half(total + to_half(left.T @ right, model), model)
    return total


@fault("precision", "store", half)
def truncating_stores(value: Array, model: Model) -> Array:
    return with_bits(value, 10 if model.case.dtype == "float16" else 7, truncate=True)


@fault("lengths and padding", "lengths", lambda case: not case.sequences.is_sorted)
def lengths_sorted_but_not_the_data(lengths: Array, model: Model) -> Array:
    return np.sort(lengths)[::-1]


@fault("lengths and padding", "lengths", lambda case: 0 in case.sequence_lengths)
def empty_sequence_runs_one_step(lengths: Array, model: Model) -> Array:
    return np.maximum(lengths, 1)


@fault("lengths and padding", "lengths", padded, lambda case: 0 < case.sequences.longest < case.steps)
def longest_sequence_taken_to_fill_the_steps(lengths: Array, model: Model) -> Array:
    return np.where(lengths == lengths.max(), model.case.steps, lengths)


@fault("formula", "recurrent_bias")
def recurrent_bias_ignored(bias: Array, model: Model) -> Array:
    return 0 * bias


@fault("formula", "input_bias", lambda case: case.network.bidirectional)
def reverse_uses_forward_bias(bias: Array, model: Model) -> Array:
    return model.weights["input_bias", model.layer][0].reshape(-1)


@fault("layout and strides", "x", lambda case: case.layout == "batch_major")
def batch_major_read_as_seq_major(x: Array, model: Model) -> Array:
    return x.reshape(x.shape[1], x.shape[0], -1).swapaxes(0, 1)


@fault("layout and strides", "dy", backward, lambda case: case.strided)
def strides_of_dy_ignored(dy: Array, model: Model) -> Array:
    return dy.base.reshape(-1)[1 : 1 + dy.size].reshape(dy.shape)  # type: ignore[union-attr]


@fault("layout and strides", "lane output", lambda case: case.network.bidirectional)
def reverse_output_left_reversed(y: Array, model: Model) -> Array:
    return y[::-1] if model.direction else y


@fault("layout and strides", "dhy", backward, lambda case: case.data == "final")
def backward_skipped_when_dy_is_zero(dhy: Array, model: Model) -> Array:
    return dhy if model.inputs.dy.reshape(-1)[:1].any() else 0 * dhy


@fault("offsets and stale buffers", "recurrent_matrix", lambda case: case.network.num_layers > 2)
def third_layer_reads_the_second_ones_weights(matrix: Array, model: Model) -> Array:
    return model.weights["recurrent_matrix", min(model.layer, 1)][model.direction].reshape(matrix.shape)


@fault("offsets and stale buffers", "absent cx", cell("lstm"))
def absent_cx_not_cleared(c: Array, model: Model) -> Array:
    return model.tape[0, 0]["reserve.cell", 0] if not first_lane(model) else c


@fault("offsets and stale buffers", "result", lambda case: case.has("hx") and case.has("hy"))
def hx_overwritten(result: dict[str, Array], model: Model) -> dict[str, Array]:
    model.inputs.hx[...] = result["hy"]
    return result


@fault("offsets and stale buffers", "result", lambda case: case.has("hy"))
def last_element_of_hy_unwritten(result: dict[str, Array], model: Model) -> dict[str, Array]:
    return result | {"hy": changed(result["hy"], (-1, -1, -1), 0)}


@fault("dropout and determinism", "dropout divisor", lambda case: case.has_dropout)
def dropout_not_scaled(divisor: float, model: Model) -> float:
    return 1.0


@fault("dropout and determinism", "backward mask", backward, lambda case: case.has_dropout)
def backward_draws_another_mask(mask: Array, model: Model) -> Array:
    return np.roll(mask, 1, axis=2)


@fault("dropout and determinism", "result", backward, lambda case: case.calls > 1)
def dw_accumulates_across_calls(result: dict[str, Array], model: Model) -> dict[str, Array]:
    if _last_call and _last_call[0] is model.inputs:
        result["dw"] = result["dw"] + _last_call[1]
    _last_call[:] = model.inputs, result["dw"]
    return result


_last_call: list[Any] = []


@fault("size thresholds", "lane output", lambda case: case.batch * case.steps > 65535)
def rows_past_65535_unwritten(y: Array, model: Model) -> Array:
    return changed(y.reshape(-1, y.shape[2]), slice(65535, None), 0).reshape(y.shape)


@fault(
    "size thresholds", "h into product", lambda case: case.network.hidden_size % 24 == 0 and case.batch > 16
)
def wide_tile_skips_its_last_sequence(h: Array, model: Model) -> Array:
    return changed(h, 15, h[14])


@fault("range", "tanh", cell("tanh", "lstm", "gru"), saturating)
def tanh_overflows(x: Array, model: Model) -> Array:
    return (np.exp(2 * x) - 1) / (np.exp(2 * x) + 1)
