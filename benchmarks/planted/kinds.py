"""Faults that show only at some sizes, after another call, or on the data of real training.

Each kernel is the emulator, as a user would wrap it, with one thing wrong.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

import rnnverify as rv
from benchmarks.planted.model import Array, candidate
from rnnverify.candidates.engines import run_engine

Kernel = Callable[[rv.Case, rv.Inputs], dict[str, Any]]
# Each call makes a kernel that remembers nothing yet.
KINDS: dict[str, Callable[[], rv.Candidate]] = {}
# For those that are wrong under a plain condition, and right otherwise.
WRONG_WHERE: dict[str, Callable[[rv.Case], Any]] = {}


def correct(case: rv.Case, inputs: rv.Inputs) -> dict[str, Array]:
    result = run_engine(rv.cpu, case, inputs)
    return {name: result[name] for name in case.wanted}


def _wrong_where(name: str, holds: Callable[[rv.Case], Any], **declared: Any) -> None:
    def kernel(case: rv.Case, inputs: rv.Inputs) -> dict[str, Array]:
        result = correct(case, inputs)
        return {key: -value for key, value in result.items()} if holds(case) else result

    WRONG_WHERE[name] = holds
    KINDS[name] = lambda: rv.candidate(kernel, name=name, **declared)


_wrong_where(
    "two_directions_over_256_units", lambda c: c.network.hidden_size > 256 and c.network.bidirectional
)
_wrong_where(
    "inference_of_a_gru_from_64_sequences",
    lambda c: c.batch >= 64 and not c.training and c.network.cell == "gru",
)
_wrong_where("no_bias_over_1024_inputs", lambda c: c.network.input_size > 1024 and not c.network.bias)
_wrong_where("over_128_units_and_32_sequences", lambda c: c.network.hidden_size > 128 and c.batch > 32)
_wrong_where("batch_major_over_1024_steps", lambda c: c.steps > 1024 and c.layout == "batch_major")
_wrong_where("over_65535_steps", lambda c: c.steps > 65535)
_wrong_where("over_65535_sequences", lambda c: c.batch > 65535)
_wrong_where("a_declared_projection", lambda c: c.network.proj_size, variants="proj_size")
_wrong_where("a_dropout_rate_of_one", lambda c: c.has_dropout and c.network.dropout == 1, dropout=True)
_wrong_where("only_empty_sequences", lambda c: not any(c.sequence_lengths), empty_sequences=True)


def _kind(**declared: Any) -> Callable[[Any], Any]:
    """The function also gets a dict of its own, to keep things in."""

    def register(function: Any) -> Any:
        def make() -> rv.Candidate:
            kept: dict[Any, Any] = {}
            return rv.candidate(
                lambda case, inputs: function(case, inputs, kept), name=function.__name__, **declared
            )

        KINDS[function.__name__] = make
        return function

    return register


def _shape(case: rv.Case) -> tuple[Any, ...]:
    return case.network, case.dtype, case.layout, case.batch, case.steps


@_kind()
def weights_packed_once_for_an_address(case: rv.Case, inputs: rv.Inputs, kept: dict) -> Any:
    if kept.get("array") is not inputs.w:
        kept.update(array=inputs.w, packed=inputs.w.copy())
    return correct(case, inputs.replace(w=kept["packed"]))


@_kind(layouts="seq_major", padding=None)
def lengths_kept_with_the_plan(case: rv.Case, inputs: rv.Inputs, kept: dict) -> Any:
    return correct(case.replace(lengths=kept.setdefault(_shape(case), case.lengths)), inputs)


@_kind(dropout=True, forward_only=True, axes={"training": [True, False]})
def mode_kept_with_the_plan(case: rv.Case, inputs: rv.Inputs, kept: dict) -> Any:
    return correct(
        case.replace(training=kept.setdefault(_shape(case), case.training), passes="forward"), inputs
    )


@_kind(layouts="batch_major")
def buffer_sized_by_the_first_batch(case: rv.Case, inputs: rv.Inputs, kept: dict) -> Any:
    result = correct(case, inputs)
    if "y" in result:
        result["y"][kept.setdefault(inputs.w.tobytes(), case.batch) :] = 0
    return result


@_kind(dropout=True)
def mask_ignores_the_seed(case: rv.Case, inputs: rv.Inputs, kept: dict) -> Any:
    fixed = case.replace(dropout_seed=3)
    mask = rv.cpu.emulator.dropout_mask(fixed.network, case.sequences.rows) if case.has_dropout else None
    return correct(fixed, inputs) | {"dropout_mask": mask}


@_kind()
def hx_taken_to_be_dense(case: rv.Case, inputs: rv.Inputs, kept: dict) -> Any:
    if inputs.hx is None or 0 not in inputs.hx.strides:
        return correct(case, inputs)
    return correct(case, inputs.replace(hx=inputs.hx.base[: inputs.hx.size].reshape(inputs.hx.shape)))


@_kind()
def x_passes_through_float16(case: rv.Case, inputs: rv.Inputs, kept: dict) -> Any:
    return correct(case, inputs.replace(x=np.clip(inputs.x, -65504, 65504).astype(inputs.x.dtype)))


def _gradients_through(case: rv.Case, inputs: rv.Inputs, change: Callable[[Array], Array]) -> Any:
    arrays = inputs.arrays().items()
    return correct(
        case, inputs.replace(**{name: change(a).astype(a.dtype) for name, a in arrays if name[0] == "d"})
    )


@_kind()
def tiny_gradients_flushed(case: rv.Case, inputs: rv.Inputs, kept: dict) -> Any:
    return _gradients_through(case, inputs, lambda array: np.where(np.abs(array) < 6e-8, 0 * array, array))


@_kind()
def gradients_clipped_at_10000(case: rv.Case, inputs: rv.Inputs, kept: dict) -> Any:
    return _gradients_through(case, inputs, lambda array: np.clip(array, -1e4, 1e4))


@_kind(layouts="seq_major")
def steps_of_zeros_skipped(case: rv.Case, inputs: rv.Inputs, kept: dict) -> Any:
    result = correct(case, inputs)
    if "y" in result:
        result["y"][~inputs.x.any(axis=(1, 2))] = 0
    return result


@_kind(layouts="batch_major")
def neighbour_masked_by_a_product(case: rv.Case, inputs: rv.Inputs, kept: dict) -> Any:
    return correct(case, inputs.replace(x=inputs.x + inputs.x.dtype.type(0) * np.roll(inputs.x, 1, axis=0)))


def _tapped(name: str, tap: str, change: Any, **declared: Any) -> None:
    KINDS[name] = lambda: rv.candidate(candidate(name, {tap: change}), **declared)


_tapped(
    "c_clamped_at_50",
    "reserve.cell",
    lambda c, _: np.clip(c, -50, 50),
    cells="lstm",
    outputs="y",
    axes={"hx": False, "cx": False},
)
_tapped("relu_capped_at_100", "relu", lambda h, _: np.minimum(h, 100), cells="relu")
_tapped("gradient_cut_at_step_200", "carried gradient", lambda g, model: g * (model.step != 200), cells="gru")
_tapped(
    "gates_clamped_below_one",
    "sigmoid",
    lambda x, _: np.minimum(1 / (1 + np.exp(-x)), 0.98),
    cells="gru",
    forward_only=True,
)
