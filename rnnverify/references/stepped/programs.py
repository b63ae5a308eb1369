"""A traced step as two quick functions, forward and backward, which run many copies with a given arithmetic.

Every tensor has a first axis of copies, so that several twins cost the interpreter no more than one.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch

from rnnverify.recurrences.graph import Node, Recorder, ancestors, as_function, leaves, mapped
from rnnverify.recurrences.signature import gradient
from rnnverify.recurrences.structure import Structure
from rnnverify.references.stepped.noise import Noise

aten = torch.ops.aten


class _ViewRecorder(Recorder):
    """Records a chain of views as one."""

    def __init__(self) -> None:
        super().__init__()
        self._bases: dict[int, torch.Tensor] = {}

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if op.is_view or op is aten._unsafe_view.default:
            base, view = self._bases.get(id(args[0]), args[0]), op(*args, **(kwargs or {}))
            if (
                isinstance(view, torch.Tensor)
                and isinstance(self.node_of(base), Node)
                and _starts_alike(base, view)
            ):
                view = self.call(aten.as_strided.default, base, view.shape, view.stride())
                self._bases[id(view)] = base
                if (view.shape, view.stride()) == (base.shape, base.stride()):
                    self.alias(view, base)
                return view
        return self.call(op, *args, **(kwargs or {}))


def _starts_alike(base: torch.Tensor, view: torch.Tensor) -> bool:
    same_values = (view.dtype, view.is_conj(), view.is_neg()) == (base.dtype, base.is_conj(), base.is_neg())
    return same_values and view.data_ptr() == base.data_ptr()


class Exact:
    """Writes one function. A subclass overrides `computed` or `finished`, in plain torch, to give it
    errors."""

    def __init__(self, structure: Structure, copies: int, device: torch.device) -> None:
        self.structure, self.trace, self.copies, self.device = structure, structure.trace, copies, device
        self.values: dict[Node, Any] = {}
        self.recorder, self.noise = _ViewRecorder(), Noise(device, seed=0)

    def function(self, backward: bool) -> Callable[..., list[torch.Tensor]]:
        """It takes a `Noise` and the operands, and for backward the results' gradients too.

        States and weights are contiguous. The others are contiguous, and expanded to the copies.
        """
        trace, signature = self.trace, self.trace.signature
        names = tuple(map(gradient, signature.operands)) if backward else signature.results
        self.recorder.argument(self.noise)
        given = {}
        for name in trace.arguments if backward else signature.operands:
            node = trace.arguments[name]
            values = node.value.detach().to(self.device).expand(self.copies, *node.value.shape)
            is_shared = name in signature.inputs or name == gradient(signature.results[0])
            given[node] = values if is_shared else values.contiguous()
            self.recorder.argument(given[node])
        with torch.no_grad(), self.recorder:
            self.values = {node: self.finished(node, values) for node, values in given.items()}
            results = [self.value(trace.results[name]).contiguous() for name in names]
        return as_function(self.recorder.nodes, mapped(self.recorder.node_of, results))

    def value(self, operand: Any) -> Any:
        """Of a node, which is computed when it is first needed; or of a constant."""
        if not isinstance(operand, Node):
            return self._on_device(operand)
        if operand not in self.values:
            missing = ancestors([operand], lambda node: [p for p in node.parents if p not in self.values])
            for node in (node for node in self.trace.nodes if node in missing and node not in self.values):
                self.values[node] = self.finished(
                    node, self.computed(node, list(mapped(self.value, node.args)))
                )
        return self.values[operand]

    def _on_device(self, constant: Any) -> Any:
        if isinstance(constant, torch.Tensor):
            return constant.detach().to(self.device)
        return self.device if isinstance(constant, torch.device) else constant

    def computed(self, node: Node, operands: Sequence[Any]) -> Any:
        if node.name == "getitem":
            return operands[0][operands[1]]
        templates = list(leaves((node.args, node.kwargs)))
        given = (operands, mapped(self.value, node.kwargs))
        own = [value for value, leaf in zip(leaves(given), templates, strict=True) if isinstance(leaf, Node)]
        # vmap returns only tensors, and some backward operations return None too.
        present = iter(torch.vmap(partial(self._on_one_copy, node))(*own))
        return mapped(lambda part: None if part is None else next(present), node.value)

    def _on_one_copy(self, node: Node, *own: torch.Tensor) -> list[torch.Tensor]:
        remaining = iter(own)
        args, kwargs = mapped(
            lambda leaf: next(remaining) if isinstance(leaf, Node) else self._on_device(leaf),
            (node.args, node.kwargs),
        )
        result = node.op(*args, **kwargs)
        return [
            part
            for part, traced in zip(leaves(result), leaves(node.value), strict=True)
            if traced is not None
        ]

    def finished(self, node: Node, values: Any) -> Any:
        """Of an operation or an argument, as the operations that use them get them."""
        return values
