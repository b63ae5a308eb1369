"""A node of a real ONNX model as cases with the model's own weights."""

import contextlib
from typing import Any, NamedTuple

import numpy as np

from rnnverify.cases.case import Case
from rnnverify.cases.data import Inputs, make_inputs
from rnnverify.cases.lengths import KINDS, make_lengths
from rnnverify.onnx import schema
from rnnverify.onnx.attributes import Layer, read_layer
from rnnverify.onnx.constants import NotConstant
from rnnverify.onnx.models import ModelNode

# The batch and steps that are tried where a model leaves them open: ordinary, streaming and long.
_OPEN_SIZES = ((5, 12), (1, 1), (2, 67))


class Uncheckable(Exception):
    """No case stands for this node."""


class NodeCase(NamedTuple):
    """`own` holds the inputs that the model fixes: w, and any constant state."""

    case: Case
    own: dict[str, np.ndarray]

    def inputs(self) -> Inputs:
        return make_inputs(self.case, **self.own)


def node_cases(node: ModelNode, convention: str, *, batch: int | None, steps: int | None) -> list[NodeCase]:
    """`batch` and `steps` replace the model's sizes, as far as its constant lengths and states allow.

    A damaged file raises `ValueError` or `OSError`; a node that is invalid, or whose weights are not in the
    file, raises `Uncheckable`.
    """
    if node.operator not in schema.OPERATORS:
        raise Uncheckable("only ONNX's own RNN, GRU and LSTM, and DynamicQuantizeLSTM, are known")
    if missing := [role for role in ("X", "W", "R") if role not in node.inputs]:
        raise Uncheckable(f"the node is invalid: it lacks {', '.join(missing)}")
    try:
        tensors = {role: node.constant(role) for role in schema.WEIGHTS if role in node.inputs}
    except NotConstant as reason:
        raise Uncheckable(str(reason)) from None
    for role in node.inputs.keys() & {"sequence_lens", *schema.STATES}:
        with contextlib.suppress(NotConstant):
            tensors[role] = node.constant(role)
    try:
        layer = read_layer(node.operator, node.attributes, tensors, convention)
        fixed = _fixed_sizes(node, layer)
        sizes = (
            (batch or fixed["batch"] or size, steps or fixed["steps"] or length)
            for size, length in _OPEN_SIZES
        )
        found = (_node_case(node, layer, tensors, *each) for each in sizes)
        return list({each.case: each for each in found}.values())
    except (TypeError, ValueError) as error:
        raise Uncheckable(f"the node is invalid: {error}") from None


def _fixed_sizes(node: ModelNode, layer: Layer) -> dict[str, int | None]:
    """None where the model leaves a size open."""
    shape, width = node.scope.shape(node.inputs["X"]) or (None,) * 3, layer.network.input_size
    if len(shape) != 3 or shape[2] not in (None, width):
        raise ValueError(f"X must have three axes, the last of size {width}; got {shape}")
    axes = schema.tensor_shape("X", layer.network, "steps", "batch", layer.layout)
    return dict(zip(axes[:2], shape[:2], strict=True))


def _node_case(
    node: ModelNode, layer: Layer, tensors: dict[str, np.ndarray], batch: int, steps: int
) -> NodeCase:
    network, layout, w = layer
    states = {role: tensors[role] for role in schema.STATES if role in tensors}
    lengths: Any = tensors.get("sequence_lens")
    open_axes = [axis for axis, size in _fixed_sizes(node, layer).items() if size is None]
    if lengths is not None:
        batch, steps = lengths.size, max(steps, int(lengths.max(initial=0)))
    for state in states.values():
        batch = state.size // network.output_width

    present = node.inputs | node.outputs
    case = Case(
        network,
        lengths,
        steps,
        layout,
        str(w.dtype),
        training=False,
        batch=batch,
        absent=[ours for role, ours in (schema.STATES | schema.OUTPUTS).items() if role not in present],
        listed_activations=len(node.attributes.get("activations", ())) or None,
        symbolic=open_axes[0] if len(open_axes) == 1 else bool(open_axes),
    )
    if lengths is None and "sequence_lens" in present:
        case = case.replace(lengths=_varied_lengths(batch, steps))

    own = {"w": w}
    for role, state in states.items():
        needed = schema.tensor_shape(role, network, steps, batch, layout)
        if (state.shape, state.dtype) != (needed, w.dtype):
            raise ValueError(f"{role} must be {w.dtype} of shape {needed}; got {state.dtype} {state.shape}")
        own[schema.STATES[role]] = state.transpose(schema.state_axes(layout)).copy()
    return NodeCase(case, own)


def _varied_lengths(batch: int, steps: int) -> tuple[int, ...]:
    kinds = ("unsorted", "ragged", "short", "full")
    kind = next(kind for kind in kinds if batch >= KINDS[kind][0] and steps >= KINDS[kind][1])
    return make_lengths(kind, batch, steps)
