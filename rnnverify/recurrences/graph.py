"""A record of the operations that some torch code runs, and a function that runs them again.

Running the record is several times as quick as running the code under autograd and a dispatch mode.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from operator import getitem
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode

# torch's own function of each of these names takes the operator's arguments, and parses them sooner.
_QUICK = {
    *("add", "addcmul", "as_strided", "bmm", "div", "exp"),
    *("mul", "neg", "sigmoid", "sub", "tanh", "where"),
}


@dataclass(eq=False)
class Node:
    """One operation, or an argument of the whole if it has no `op`. `value` is what it gave when recorded."""

    op: Any
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    value: Any = field(repr=False)

    @cached_property
    def name(self) -> str:
        """Without the overload, such as "mul"."""
        return getattr(self.op, "__name__", "").partition(".")[0]

    @cached_property
    def parents(self) -> list["Node"]:
        return [leaf for leaf in leaves((self.args, self.kwargs)) if isinstance(leaf, Node)]

    def has(self, tag: Any) -> bool:
        return tag in getattr(self.op, "tags", ())


def leaves(tree: Any) -> Iterator[Any]:
    if isinstance(tree, list | tuple | dict):
        for branch in tree.values() if isinstance(tree, dict) else tree:
            yield from leaves(branch)
    else:
        yield tree


def mapped(function: Callable[[Any], Any], tree: Any) -> Any:
    if isinstance(tree, dict):
        return {name: mapped(function, branch) for name, branch in tree.items()}
    if isinstance(tree, list | tuple):
        return (list if isinstance(tree, list) else tuple)(mapped(function, branch) for branch in tree)
    return function(tree)


def ancestors(nodes: Iterable[Node], follows: Callable[[Node], Iterable[Node]] | None = None) -> set[Node]:
    """These nodes too."""
    found, waiting = set(), list(nodes)
    while waiting:
        if (node := waiting.pop()) not in found:
            found.add(node)
            waiting += follows(node) if follows else node.parents
    return found


class Recorder(TorchDispatchMode):
    """Unless it records all, it leaves out what depends on no argument, which becomes a constant."""

    records_all = False

    def __init__(self) -> None:
        super().__init__()
        self.nodes: list[Node] = []
        self._by_id: dict[int, Node] = {}
        self._aliases: list[Any] = []  # An id names an object only while it lives.
        self._is_paused = False

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        """Or torch would import its compiler, which takes each worker several seconds."""
        return False

    def argument(self, value: Any) -> Node:
        return self._add(None, (), {}, value)

    def node_of(self, value: Any) -> Any:
        """A constant stands for itself."""
        return self._by_id.get(id(value), value)

    def alias(self, value: Any, other: Any) -> None:
        if id(other) in self._by_id:
            self._by_id[id(value)] = self._by_id[id(other)]
            self._aliases.append(value)

    def call(self, function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        """Record a function as one operation."""
        was_paused, self._is_paused = self._is_paused, True
        try:
            result = function(*args, **kwargs)
        finally:
            self._is_paused = was_paused
        args, kwargs = mapped(self.node_of, (args, kwargs))
        if not was_paused and (
            self.records_all or any(isinstance(leaf, Node) for leaf in leaves((args, kwargs)))
        ):
            node = self._add(function, args, kwargs, result)
            for index, part in enumerate(result if isinstance(result, list | tuple) else ()):
                self._add(getitem, (node, index), {}, part)
        return result

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return self.call(op, *args, **(kwargs or {}))

    def _add(self, op: Any, args: tuple[Any, ...], kwargs: dict[str, Any], value: Any) -> Node:
        self.nodes.append(Node(op, args, kwargs, value))
        if op is None or isinstance(value, torch.Tensor):
            self._by_id[id(value)] = self.nodes[-1]
        return self.nodes[-1]


def as_function(nodes: Sequence[Node], results: Sequence[Any]) -> Callable[..., list[Any]]:
    """A function of the recorded arguments, which must have the same shapes and strides."""
    needed = ancestors(result for result in results if isinstance(result, Node))
    names = {node: f"v{index}" for index, node in enumerate(nodes)}
    constants: dict[str, Any] = {}

    def text(value: Any) -> str:
        if isinstance(value, Node):
            return names[value]
        if isinstance(value, list | tuple) and any(isinstance(leaf, Node) for leaf in leaves(value)):
            return f"[{', '.join(map(text, value))}]"
        constants[name := f"c{len(constants)}"] = value
        return name

    lines = [f"def run({', '.join(names[node] for node in nodes if node.op is None)}):"]
    for node in (node for node in nodes if node in needed and node.op is not None):
        arguments = [*map(text, node.args), *(f"{key}={text(value)}" for key, value in node.kwargs.items())]
        function = getattr(torch, node.name) if node.name in _QUICK else node.op
        lines.append(f"    {names[node]} = {text(function)}({', '.join(arguments)})")
    lines.append(f"    return [{', '.join(map(text, results))}]")
    exec("\n".join(lines), constants)
    return constants["run"]
