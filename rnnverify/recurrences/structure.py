"""What each operation of a step is for, as far as that decides how a kernel may round it."""

import math
from functools import cached_property
from typing import Any, NamedTuple

import torch

from rnnverify.recurrences.graph import Node, ancestors
from rnnverify.recurrences.signature import gradient, last
from rnnverify.recurrences.tracing import SCALINGS, Trace

# Besides views, these give values of their operands, or 0.
_MOVES = {
    *("_to_copy", "cat", "constant_pad_nd", "flip", "gather", "getitem", "index", "index_select"),
    *("masked_fill", "neg", "repeat", "reshape", "roll", "scatter", "select_backward", "select_scatter"),
    *("slice_backward", "slice_scatter", "stack", "tril", "triu", "where", "new_empty_strided"),
    *("empty_like", "full_like", "new_full", "new_ones", "new_zeros", "ones_like", "zeros_like"),
}
# So do these, but which one they give depends on the values.
_CHOICES = {
    *("abs", "amax", "amin", "clamp", "clamp_max", "clamp_min", "hardtanh", "hardtanh_backward", "max"),
    *("maximum", "min", "minimum", "relu", "sgn", "sign", "threshold_backward"),
}
_ADDITIONS = {"add", "sub", "rsub"}
_SUMS = {"sum", "mean"}
# The positions of the two factors.
_PRODUCTS = dict.fromkeys(("mm", "bmm", "mv", "dot", "convolution"), (0, 1))
_PRODUCTS |= dict.fromkeys(("addmm", "baddbmm"), (1, 2))
_LINEAR = {*_ADDITIONS, *_SUMS, *_PRODUCTS, *SCALINGS, "div"}


class Decay(NamedTuple):
    """A factor by which a state is scaled, or by whose complement to 1 it is."""

    state: str
    factor: Node
    is_complement: bool
    result_gradient: Node
    factor_gradient: Node | None


def is_move(node: Node) -> bool:
    return node.name in _MOVES or getattr(node.op, "is_view", False)


def is_exact(node: Node) -> bool:
    return is_move(node) or node.name in _CHOICES


def origin(node: Node) -> Node:
    """What this is a view or copy of."""
    while is_move(node) and len(node.parents) == 1:
        node = node.parents[0]
    return node


def _distinct(node: Node) -> int:
    """Elements, less those that an expansion repeats."""
    return math.prod(
        size for size, stride in zip(node.value.shape, node.value.stride(), strict=True) if stride
    )


class Structure:
    def __init__(self, trace: Trace) -> None:
        self.trace = trace
        self._children: dict[Node, list[Node]] = {node: [] for node in trace.nodes}
        for node in trace.nodes:
            for parent in node.parents:
                self._children[parent].append(node)

    def _descendants(self, nodes: list[Node]) -> set[Node]:
        return ancestors(nodes, self._children.__getitem__)

    @cached_property
    def unchanging(self) -> set[Node]:
        """What depends on weights alone, and so has the same error at every step."""
        weights = self.trace.signature.weights
        others = [node for name, node in self.trace.arguments.items() if name not in weights]
        return set(self.trace.nodes) - self._descendants(others)

    def factors(self, node: Node) -> tuple[int, ...]:
        """The operands that tensor cores could take, however the step spells the product."""
        if node.name == "mul" and len(node.parents) == 2 and node.parents[0] is not node.parents[1]:
            is_outer = max(map(_distinct, node.parents)) < node.value.numel()
            if is_outer or any(child.name in _SUMS for child in self._children[node]):
                return (0, 1)
        return _PRODUCTS.get(node.name, ())

    @cached_property
    def multiplied(self) -> list[str]:
        """The inputs and weights that are factors of a product, as they are or scaled."""
        factors = [node.args[place] for node in self.trace.nodes for place in self.factors(node)]
        sources = ancestors(
            (factor for factor in factors if isinstance(factor, Node)),
            lambda node: node.parents if is_move(node) or node.name in ("mul", *_ADDITIONS) else (),
        )
        signature = self.trace.signature
        return [
            name for name in (*signature.inputs, *signature.weights) if self.trace.arguments[name] in sources
        ]

    def terms(self, node: Node) -> int:
        """How many go into each sum of an operation that is not elementwise."""
        if node.name in _PRODUCTS and isinstance(factor := node.args[_PRODUCTS[node.name][0]], Node):
            return int(factor.value.shape[-1])
        first = node.parents[0].value
        if node.name in _SUMS:
            return int(first.numel() // node.value.numel())
        return int(first.shape[-1]) if first.ndim else 1

    def _carrying(self, start: Node, end: Node) -> set[Node]:
        """The operations that take a value from start to end by scaling it and adding to it."""

        def carriers(node: Node) -> list[Node]:
            passing = (*_ADDITIONS, *SCALINGS, "div")
            return [child for child in self._children[node] if is_exact(child) or child.name in passing]

        return ancestors([start], carriers) & ancestors([end])

    def _path(self, state: str) -> set[Node]:
        return self._carrying(self.trace.arguments[state], self.trace.results[last(state)])

    @cached_property
    def kept(self) -> set[Node]:
        """What a kernel computes in the type of its states."""
        trace, kept = self.trace, {origin(decay.factor) for decay in self.decays}
        for state in trace.signature.states:
            kept |= self._path(state)
            kept |= self._carrying(trace.arguments[gradient(last(state))], trace.results[gradient(state)])
        return kept

    @cached_property
    def _loops(self) -> dict[str, set[Node]]:
        """For each state, the operations through which it comes back to itself, over any number of steps."""
        trace = self.trace
        fed_by = {trace.arguments[name]: trace.results[last(name)] for name in trace.signature.states}
        feeds = {new: [old for old in fed_by if fed_by[old] is new] for new in fed_by.values()}

        def loop(state: Node) -> set[Node]:
            before = ancestors([state], lambda node: [fed_by[node]] if node in fed_by else node.parents)
            after = ancestors([state], lambda node: [*self._children.get(node, ()), *feeds.get(node, ())])
            return {node for node in before & after if node.op is not None and not is_move(node)}

        return {name: loop(trace.arguments[name]) for name in trace.signature.states}

    @cached_property
    def linear_states(self) -> list[str]:
        """Those that never pass through a function and come back. A kernel can take them in chunks."""
        return [name for name, loop in self._loops.items() if all(node.name in _LINEAR for node in loop)]

    @cached_property
    def mixes_a_linear_state(self) -> bool:
        """Whether a state's values are summed into one another, as the delta rule's are."""
        return any(
            node.name in (*_PRODUCTS, *_SUMS) for name in self.linear_states for node in self._loops[name]
        )

    @cached_property
    def stabilizer_gradients(self) -> set[Node | None]:
        """What flows to m from each x - m, where m is a maximum. Together they about cancel, and kernels drop
        them."""

        def is_maximum(node: Any) -> bool:
            sources = (
                ancestors([node], lambda each: each.parents if is_move(each) else ())
                if isinstance(node, Node)
                else ()
            )
            return any(each.name in ("maximum", "max", "amax") for each in sources)

        found = self.trace.gradients_at.items()
        return {
            of_operands[1]
            for node, (_, of_operands) in found
            if node.name == "sub" and is_maximum(node.args[1])
        }

    @cached_property
    def decays(self) -> list[Decay]:
        """Of the linear states. Kernels take their logarithms, and running sums of those."""
        decays = []
        for state in self.linear_states:
            path, start = self._path(state), self.trace.arguments[state]
            later = self._descendants([start])
            for node in (node for node in self.trace.gradients_at if node in path and node.name in SCALINGS):
                place = _place_of_factor(node, path)
                factor = None if place is None else node.args[place]
                is_whole = node.value.shape == start.value.shape and not node.value.is_complex()
                if place is not None and is_whole and isinstance(factor, Node) and factor not in later:
                    of_result, of_operands = self.trace.gradients_at[node]
                    decays.append(
                        Decay(state, factor, _takes_away(node, path), of_result, of_operands[place])
                    )
        return decays


def _place_of_factor(node: Node, path: set[Node]) -> int | None:
    carried = [isinstance(operand, Node) and operand in path for operand in node.args]
    if node.name == "lerp":
        return 2
    first, second = len(carried) - 2, len(carried) - 1
    return second if carried[first] else first if carried[second] else None


def _takes_away(node: Node, path: set[Node]) -> bool:
    """As in h + z * (x - h)."""
    if node.name == "lerp":
        return node.args[0] in path
    return any(parent in path and parent.name == "sub" and parent.args[1] in path for parent in node.parents)


def is_elementwise(node: Node) -> bool:
    return node.has(torch.Tag.pointwise) or node.name.startswith(("log_sigmoid", "softplus", "hard", "leaky"))
