"""A model's own functions, expanded at each call."""

from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import Any

from rnnverify.onnx.constants import subgraphs
from rnnverify.onnx.stored import one_line, onnx


def inline_functions(model: Any, path: Path) -> Any:
    from onnx.inliner import inline_selected_functions

    _use_one_opset(model)
    _name_overloads_apart(model)
    try:
        # Callers come first, so that each call shows which attributes it really sets.
        for names in _outermost_first(model):
            _fill_in_defaults(model)
            model = inline_selected_functions(model, names)
    except CycleError as error:
        raise ValueError(f"{path} is invalid: function {error.args[1][0][1]!r} calls itself") from None
    except (onnx.checker.ValidationError, RuntimeError) as error:
        raise ValueError(f"the functions of {path} cannot be expanded: {one_line(error)}") from None
    return model


def _use_one_opset(model: Any) -> None:
    """A function may name another opset if its operators mean the same there, yet the inliner skips it."""
    versions = {opset.domain: opset.version for opset in model.opset_import}
    for opset in (opset for function in model.functions for opset in function.opset_import):
        if opset.domain not in versions:
            model.opset_import.append(opset)
        opset.version = versions.setdefault(opset.domain, opset.version)


def _name_overloads_apart(model: Any) -> None:
    """The inliner selects functions by name alone, yet one overload may call another."""
    for graph in (model.graph, *model.functions):
        for node in _all_nodes(graph):
            if node.overload:
                node.op_type, node.overload = f"{node.op_type}:{node.overload}", ""
    for function in model.functions:
        if function.overload:
            function.name, function.overload = f"{function.name}:{function.overload}", ""


def _outermost_first(model: Any) -> Iterator[list[tuple[str, str]]]:
    callers: dict[tuple[str, str], list] = {(f.domain, f.name): [] for f in model.functions}
    for function in model.functions:
        for node in _all_nodes(function):
            callers.get((node.domain, node.op_type), []).append((function.domain, function.name))
    order = TopologicalSorter(callers)
    order.prepare()
    while names := order.get_ready():
        yield list(names)
        order.done(*names)


def _fill_in_defaults(model: Any) -> None:
    """The inliner drops an attribute that a call does not set, even if the function has a default."""
    defaults = {(f.domain, f.name): f.attribute_proto for f in model.functions}
    for node in _all_nodes(model.graph):
        given = {attribute.name for attribute in node.attribute}
        offered = defaults.get((node.domain, node.op_type), ())
        node.attribute.extend(attribute for attribute in offered if attribute.name not in given)


def _all_nodes(graph: Any) -> Iterator[Any]:
    for node in graph.node:
        yield node
        for _, body in subgraphs(node):
            yield from _all_nodes(body)
