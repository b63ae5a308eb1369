"""Keras's SimpleRNN, GRU and LSTM as a candidate, on any back end that has gradients."""

import os
import sys
import warnings
from collections.abc import Callable
from importlib.util import find_spec
from typing import Any

import numpy as np

from rnnverify.candidates.declaration import Declaration
from rnnverify.candidates.keras_gradients import GRADIENTS, Tensors
from rnnverify.candidates.protocol import Candidate
from rnnverify.cases.case import Case
from rnnverify.cases.data import Inputs
from rnnverify.network import Network
from rnnverify.support import checks

_CLASSES = {"relu": "SimpleRNN", "tanh": "SimpleRNN", "gru": "GRU", "lstm": "LSTM"}
_SIDES = ("_l0", "_l0_reverse")


def keras() -> Candidate:
    """One layer, with its weights in the form of a state dict. Lengths become a mask."""
    library = _import_keras()
    backend = checks.choice("Keras's back end", library.config.backend(), GRADIENTS)
    # It is about the mask that a next layer would get, and it comes once for each layer that is made.
    warnings.filterwarnings("ignore", "Layer .* was passed an input with a mask attached")
    declaration = Declaration(
        layouts="batch_major",
        max_layers=1,
        empty_sequences=True,
        dropout=False,
        skip_input=False,
        states_5d=False,
        variants=("reverse", "linear_before_reset"),
        convention="standard",
        weights="torch",
    )

    def run(case: Case, inputs: Inputs) -> dict[str, Any]:
        given = {name: inputs.arrays()[name] for name in case.given if name != "w" and name[0] != "d"}
        tensors = {
            name: library.ops.convert_to_tensor(array.copy()) for name, array in (given | inputs.w).items()
        }
        forward = _forward(library, case)
        if not case.has_backward:
            return {name: library.ops.convert_to_numpy(value) for name, value in forward(tensors).items()}
        seeds = {
            name[1:]: library.ops.convert_to_tensor(getattr(inputs, name).copy())
            for name in case.given
            if name[0] == "d"
        }
        outputs, gradients = (
            {name: library.ops.convert_to_numpy(value) for name, value in part.items()}
            for part in GRADIENTS[backend](forward, tensors, seeds)
        )
        return (
            outputs
            | {f"d{name}": gradients[name] for name in given}
            | {"dw": {name: gradients[name] for name in inputs.w}}
        )

    return Candidate(
        run, declaration, "keras", f"{library.__version__} on {backend} {sys.modules[backend].__version__}"
    )


def _import_keras() -> Any:
    """Keras's own default is tensorflow, whether or not that is installed."""
    if find_spec("keras") and "keras" not in sys.modules and not os.environ.get("KERAS_BACKEND"):
        installed = [name for name in GRADIENTS if find_spec(name)]
        if not installed:
            raise checks.MissingExtra(
                f"Keras needs one of {', '.join(GRADIENTS)}: install rnnverify[keras,torch]"
            )
        os.environ["KERAS_BACKEND"] = installed[0]
    return checks.import_extra("keras", "keras")


def _forward(library: Any, case: Case) -> Callable[[Tensors], Tensors]:
    network, ops, states = case.network, library.ops, case.network.kind.states
    layer = _layer(library, network)
    layer.build(case.shape("x"))
    others = [variable.value for variable in layer.non_trainable_variables]
    mask = None if case.lengths is None else ops.convert_to_tensor(~case.sequences.padding)
    zeros = ops.convert_to_tensor(np.zeros((network.directions, case.batch, network.hidden_size), np.float32))

    def forward(tensors: Tensors) -> Tensors:
        sides = range(network.directions)
        weights = [each for side in sides for each in _weights(ops, network, tensors, _SIDES[side])]
        initial = [tensors.get(state.initial, zeros)[side] for side in sides for state in states]
        (y, *finals), _ = layer.stateless_call(
            weights,
            others,
            tensors["x"],
            initial_state=initial if any(state.initial in tensors for state in states) else None,
            mask=mask,
            training=case.training,
        )
        # A layer that goes backwards gives its steps in the order in which it computed them.
        outputs = {"y": ops.flip(y, axis=1) if network.reverse else y}
        return outputs | {state.final: ops.stack(finals[n :: len(states)]) for n, state in enumerate(states)}

    return forward


def _layer(library: Any, network: Network) -> Any:
    name = _CLASSES[network.cell]
    own: dict[str, dict[str, Any]] = {
        "SimpleRNN": {"activation": network.cell},
        "GRU": {"reset_after": network.linear_before_reset},
    }
    layer = getattr(library.layers, name)(
        network.hidden_size,
        use_bias=network.bias,
        go_backwards=network.reverse,
        return_sequences=True,
        return_state=True,
        zero_output_for_mask=True,
        # The weights are replaced, and the default initializers are slow.
        kernel_initializer="zeros",
        recurrent_initializer="zeros",
        dtype="float32",
        **own.get(name, {}),
    )
    return library.layers.Bidirectional(layer, dtype="float32") if network.bidirectional else layer


def _weights(ops: Any, network: Network, tensors: Tensors, side: str) -> list[Any]:
    """Keras has PyTorch's order of gates, except that its GRU starts with z. Only a GRU that resets after
    the product keeps two biases."""
    is_gru = _CLASSES[network.cell] == "GRU"

    def ordered(name: str) -> Any:
        gates = ops.split(tensors[name + side], network.gates)
        return ops.concatenate([gates[1], gates[0], gates[2]] if is_gru else gates)

    matrices = [ops.transpose(ordered(name)) for name in ("weight_ih", "weight_hh")]
    if not network.bias:
        return matrices
    biases = [ordered(name) for name in ("bias_ih", "bias_hh")]
    return [*matrices, ops.stack(biases) if is_gru and network.linear_before_reset else biases[0] + biases[1]]
