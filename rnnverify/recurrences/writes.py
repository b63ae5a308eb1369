"""A record that writes to no tensor in place, from one that may. Steps do, and so do autograd's formulas."""

from collections.abc import Sequence
from typing import Any

import torch

from rnnverify.recurrences.graph import Node, Recorder, leaves, mapped

aten = torch.ops.aten
# A later run has other strides, and vmap has no rule for fill.
_STAND_INS = {
    aten.view.default: aten.reshape.default,
    aten._unsafe_view.default: aten.reshape.default,
    aten.fill.Scalar: aten.full_like.default,
}


class _StridelessRecorder(Recorder):
    """Records only what values are, and nothing of where they are in memory."""

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if op in (aten.as_strided.default, aten.as_strided_scatter.default):
            return self._by_indices(op is aten.as_strided.default, *args)
        if op is aten.log_sigmoid_backward.default:  # Its third operand has another shape on each device.
            return self.call(
                aten.mul.Tensor,
                args[0],
                self.call(aten.sigmoid.default, self.call(aten.neg.default, args[1])),
            )
        if op is aten.slice_scatter.default:
            return self.call(op, *_within_bounds(*args))
        if op in (aten.copy.default, aten.fill.Tensor):
            source = self.call(aten.to.dtype, args[1], args[0].dtype, copy=True)
            values = self.call(aten.expand.default, source, args[0].shape)
        elif op is aten.clone.default:
            values = args[0]
        else:
            return self.call(_STAND_INS.get(op, op), *args, **(kwargs or {}))
        self.alias(result := op(*args, **(kwargs or {})), values)
        return result

    def _by_indices(self, is_read: bool, *args: Any) -> torch.Tensor:
        """Autograd reaches a part of a tensor that was written to by its strides."""
        whole = args[0]
        places = torch.zeros(whole.untyped_storage().nbytes() // whole.itemsize, dtype=torch.int64)
        places = places.as_strided(whole.shape, whole.stride(), whole.storage_offset())
        index = places.copy_(torch.arange(whole.numel()).view(whole.shape)).as_strided(*args[2 - is_read :])
        flat = self.call(aten.reshape.default, whole, [-1])
        if is_read:
            return self.call(aten.index.Tensor, flat, [index])
        values = self.call(aten.reshape.default, args[1], [-1])
        return self.call(
            aten.reshape.default, self.call(aten.scatter.src, flat, 0, index.flatten(), values), whole.shape
        )


def _within_bounds(
    whole: torch.Tensor, part: torch.Tensor, axis: int = 0, start: Any = None, end: Any = None, step: int = 1
) -> tuple[Any, ...]:
    """vmap's slice_scatter takes neither an open end nor one that is counted from the back."""
    return whole, part, axis, *slice(start, end, step).indices(whole.shape[axis])


def without_writes(
    nodes: Sequence[Node], arguments: Sequence[torch.Tensor], kept: Any
) -> tuple[list[Node], Any]:
    """The new nodes, and `kept`, a tree of old ones, with each replaced by what it has become."""
    recorder, wanted = _StridelessRecorder(), set(leaves(kept))
    arguments = [values.detach() for values in arguments]
    given = [node for node in nodes if node.op is None]
    became: dict[Node, Any] = dict(zip(given, map(recorder.argument, arguments), strict=True))

    def run(*own: torch.Tensor) -> dict[Node, torch.Tensor]:
        values, copies = dict(zip(given, map(torch.clone, own), strict=True)), {}
        for node in (node for node in nodes if node.op is not None):
            args, kwargs = mapped(
                lambda leaf: values[leaf] if isinstance(leaf, Node) else leaf, (node.args, node.kwargs)
            )
            values[node] = node.op(*args, **kwargs)
            if node in wanted:
                copies[node] = values[node].clone()
        return copies

    with torch.no_grad(), recorder:
        copies = torch.func.functionalize(run)(*arguments)
    became |= {node: recorder.node_of(copy) for node, copy in copies.items()}
    return recorder.nodes, mapped(lambda node: became.get(node), kept)
