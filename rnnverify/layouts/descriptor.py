"""A `Network` as plain numbers, for compiled code: one record and a table of weight offsets."""

import math
from functools import lru_cache

import numpy as np

from rnnverify.activations import PARAMETERS, Activation
from rnnverify.cells.description import CANDIDATE, CELL_OUTPUT, GATE
from rnnverify.layouts.buffers import output_slot, row_layout
from rnnverify.layouts.weights import KINDS, weight_layout
from rnnverify.network import Network
from rnnverify.support import checks

# The steps that the engines have.
_FAMILIES = ("rnn", "lstm", "gru")
RNN, LSTM, GRU = range(len(_FAMILIES))
# In the order of `PARAMETERS`, then the ThresholdedRelu that passes only x > alpha.
(
    SIGMOID,
    TANH,
    RELU,
    AFFINE,
    LEAKY_RELU,
    THRESHOLDED_RELU,
    SCALED_TANH,
    HARD_SIGMOID,
    ELU,
    SOFTSIGN,
    SOFTPLUS,
    STRICT_THRESHOLDED_RELU,
) = range(12)
# The last axis of `weight_offsets`.
INPUT_MATRIX, RECURRENT_MATRIX, INPUT_BIAS, RECURRENT_BIAS, PEEPHOLE, PROJECTION = range(len(KINDS))
ABSENT = -1
ROLES = (GATE, CANDIDATE, CELL_OUTPUT)
MAX_ROLES = len(ROLES)


def _activation_code(network: Network, activation: Activation) -> int:
    code = list(PARAMETERS).index(activation.name)
    return STRICT_THRESHOLDED_RELU if code == THRESHOLDED_RELU and network.rules.strict_threshold else code


def _integers(network: Network) -> dict[str, int]:
    rows, output = row_layout(network), output_slot(network)
    return {
        "cell": _FAMILIES.index(checks.choice("a cell's family", network.kind.family, _FAMILIES)),
        "input_size": network.input_size,
        "hidden_size": network.hidden_size,
        "output_size": network.output_size,
        "layers": network.num_layers,
        "directions": network.directions,
        "gates": network.gates,
        "bias": network.bias,
        "skip_input": network.skip_input,
        "reverse": network.reverse,
        "peepholes": network.peepholes,
        "input_forget": network.input_forget,
        "linear_before_reset": network.linear_before_reset,
        "projected": network.proj_size > 0,
        "first_bias_needs_hx": network.rules.first_bias_needs_hx,
        "zeroes_empty_states": network.rules.zeroes_empty_states,
        "layers_share_mask": network.rules.layers_share_mask,
        "has_dropout": network.dropout > 0 and network.num_layers > 1,
        "dropout_states": network.dropout_states,
        "row_width": rows.width,
        "cell_column": rows.reserve["cell"].column if network.has_cell_state else ABSENT,
        "hidden_column": rows.reserve["hidden"].column,
        "output_plane": output.plane,
        "output_column": output.column,
    }


def _reals(network: Network) -> dict[str, float]:
    rate = np.float32(network.dropout)
    return {
        "dropout_rate": float(rate),
        # 0 when everything is dropped; no element is then divided by it.
        "dropout_divisor": float(1 - rate) if network.rules.float32_dropout_divisor else 1 - network.dropout,
    }


_SAMPLE = Network("tanh", input_size=1, hidden_size=1)
# The last four fields are indexed by direction * MAX_ROLES + role. `clip` is infinite where there is none.
DESCRIPTOR = np.dtype(
    [(name, np.int64) for name in _integers(_SAMPLE)]
    + [(name, np.float64) for name in _reals(_SAMPLE)]
    + [("activation", np.int64, 2 * MAX_ROLES)]
    + [(name, np.float64, 2 * MAX_ROLES) for name in ("alpha", "beta", "clip")],
    align=True,
)


def clip_of(network: Network, role: int) -> float:
    """The bound on the input of the activation in this role."""
    applies = network.rules.clips_cell if role == CELL_OUTPUT else network.rules.clips_gates
    return network.clip if applies and network.clip is not None else math.inf


@lru_cache(maxsize=512)
def describe(network: Network) -> np.ndarray:
    """An array of one `DESCRIPTOR` record."""
    functions = [(0, 0.0, 0.0, math.inf)] * (2 * MAX_ROLES)
    for direction in range(network.directions):
        for role, activation in enumerate(network.activations_of(direction)):
            functions[direction * MAX_ROLES + role] = (
                _activation_code(network, activation),
                activation.alpha or 0.0,
                activation.beta or 0.0,
                clip_of(network, role),
            )
    record = (*_integers(network).values(), *_reals(network).values(), *zip(*functions, strict=True))
    return np.array([record], DESCRIPTOR)


@lru_cache(maxsize=512)
def weight_offsets(network: Network) -> np.ndarray:
    """(layer, direction, kind) -> offset in the weight vector, or ABSENT. Direction 1 follows direction 0."""
    offsets = np.full((network.num_layers, network.directions, len(KINDS)), ABSENT, np.int64)
    for (kind, layer), section in weight_layout(network).sections.items():
        for direction in range(network.directions):
            offsets[layer, direction, KINDS.index(kind)] = section.part(direction).offset
    return offsets
