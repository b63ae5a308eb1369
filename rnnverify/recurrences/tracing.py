"""One step and its gradients as a graph of float64 operations, for given sizes and rows."""

import traceback
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

import torch

from rnnverify.recurrences.definition import BadStep, Recurrence
from rnnverify.recurrences.graph import Node, Recorder, ancestors, leaves, mapped
from rnnverify.recurrences.signature import OUTPUT, Signature, Sizes, gradient, last
from rnnverify.recurrences.writes import without_writes

aten = torch.ops.aten
# The operations that scale one operand by another.
SCALINGS = ("mul", "addcmul", "lerp")
_WIDEST = {False: torch.float64, True: torch.complex128}


@dataclass(frozen=True, eq=False)
class Trace:
    """
    arguments: the operands, and the gradients of the results.
    results: the results, and the gradients of the operands.
    gradients_at: for each scaling and subtraction, the gradient of its result and those of its operands.
    """

    signature: Signature
    nodes: list[Node]
    arguments: dict[str, Node]
    results: dict[str, Node]
    gradients_at: dict[Node, tuple[Node, tuple[Node | None, ...]]]


class _StepRecorder(Recorder):
    """Whatever type and device the step asks for, it gets float64 on the host."""

    records_all = True

    def __init__(self) -> None:
        super().__init__()
        self.gradients_at: dict[Node, tuple[Node, tuple[Node | None, ...]]] = {}
        self._unwatched: Node | None = None

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        self._watch()
        args, kwargs = mapped(_widened, (args, kwargs or {}))
        if torch.Tag.nondeterministic_seeded in op.tags:
            raise BadStep(f"it draws random numbers ({op})")
        if _depends_on_values(op, args):
            used = ancestors(node for node in map(self.node_of, leaves(args)) if isinstance(node, Node))
            if any(node.op is None for node in used):
                raise BadStep("it branches on its data, or takes a shape from it: use torch.where")
        result = self.call(
            aten.lift_fresh_copy.default if op is aten.lift_fresh.default else op, *args, **kwargs
        )
        self._unwatched = (
            self.nodes[-1] if self.nodes[-1].name.removesuffix("_") in (*SCALINGS, "sub") else None
        )
        return result

    def _watch(self) -> None:
        """Autograd has had its say on a result only when the next operation comes."""
        if (node := self._unwatched) and node.value.grad_fn is not None and not node.value._is_view():
            node.value.grad_fn.register_hook(partial(self._note, node))
        self._unwatched = None

    def _note(self, node: Node, of_operands: tuple[Any, ...], of_result: tuple[Any, ...]) -> None:
        self.gradients_at[node] = mapped(self.node_of, (of_result[0], of_operands))


def _widened(value: Any) -> Any:
    if isinstance(value, torch.Tensor):
        return value.to("cpu", _widened(value.dtype))
    if isinstance(value, torch.dtype) and (value.is_floating_point or value.is_complex):
        return _WIDEST[value.is_complex]
    return torch.device("cpu") if isinstance(value, torch.device) else value


def _depends_on_values(op: Any, args: tuple[Any, ...]) -> bool:
    if op is aten.index.Tensor:
        return any(index is not None and index.dtype == torch.bool for index in args[1])
    return torch.Tag.data_dependent_output in op.tags or torch.Tag.dynamic_output_shape in op.tags


@contextmanager
def _in_float64() -> Iterator[None]:
    default = torch.get_default_dtype()
    torch.set_default_dtype(torch.float64)
    try:
        with torch.inference_mode(False), torch.enable_grad(), torch.device("cpu"):
            yield
    finally:
        torch.set_default_dtype(default)


def example(signature: Signature, sizes: Sizes, rows: int, seed: int = 0) -> dict[str, Any]:
    """Operands of the right shapes and signs."""
    generator, operands = torch.Generator().manual_seed(seed), {}
    for name, operand in signature.operands.items():
        shape = (*(() if name in signature.weights else (rows,)), *operand.sized(sizes))
        values = torch.rand(shape, generator=generator, dtype=torch.float64, device="cpu")
        operands[name] = {"log_decay": -values, "gate": values, "positive": values}.get(
            operand.kind, values - 0.5
        )
    return operands


@lru_cache(maxsize=64)
def _traced(recurrence: Recurrence, sizes: tuple[tuple[str, int], ...], rows: int) -> Trace:
    signature = recurrence.signature
    try:
        with _in_float64():
            return _record(recurrence, example(signature, dict(sizes), rows))
    except Exception as error:
        given = ", ".join(f"{name}={size}" for name, size in (("batch", rows), *sizes))
        raise BadStep(f"the step {signature.name} is wrong at {given}: {_in_one_line(error)}") from None


def traced(recurrence: Recurrence, sizes: Sizes, rows: int) -> Trace:
    """Raises `BadStep`."""
    return _traced(recurrence, tuple(sizes.items()), rows)


def _in_one_line(error: Exception) -> str:
    text = (str(error).strip().splitlines() or [""])[0]
    if isinstance(error, BadStep):
        return text
    folders = (torch.__path__[0], __file__.removesuffix("tracing.py"))
    own = [
        frame for frame in traceback.extract_tb(error.__traceback__) if not frame.filename.startswith(folders)
    ]
    return f"{type(error).__name__}: {text}" + (f" (at {own[-1].filename}:{own[-1].lineno})" if own else "")


def _record(recurrence: Recurrence, operands: dict[str, Any]) -> Trace:
    recorder, signature = _StepRecorder(), recurrence.signature
    # The step may write to its operands, which autograd does not allow of leaves.
    own = {name: values.requires_grad_().clone() for name, values in operands.items()}
    arguments = {name: recorder.argument(values) for name, values in own.items()}
    with recorder:
        zero = next(iter(own.values())).new_zeros(())  # With it, every result depends on an argument.
        results = _named(signature, recurrence.step(**own), operands)
        results = {
            name: value.clone() if value.requires_grad else value + zero for name, value in results.items()
        }
    incoming = {gradient(name): torch.ones(value.shape) for name, value in results.items()}
    arguments |= {name: recorder.argument(values) for name, values in incoming.items()}
    with recorder:
        ends = [name for name, value in results.items() if value.requires_grad]
        sources, given = list(operands.values()), [incoming[gradient(name)] for name in ends]
        gradients = torch.autograd.grad([results[name] for name in ends], sources, given, allow_unused=True)
        for name, values in zip(operands, gradients, strict=True):
            results[gradient(name)] = (
                zero.new_zeros(operands[name].shape) if values is None else values.clone()
            )
    kept = (arguments, mapped(recorder.node_of, results), list(recorder.gradients_at.items()))
    nodes, (arguments, results, gradients_at) = without_writes(
        recorder.nodes, [*operands.values(), *incoming.values()], kept
    )
    return Trace(
        signature,
        nodes,
        arguments,
        results,
        {node: rest for node, rest in gradients_at if isinstance(node, Node)},
    )


def _named(signature: Signature, returned: Any, operands: Mapping[str, Any]) -> dict[str, Any]:
    values = list(returned) if isinstance(returned, tuple | list) else [returned]
    if len(values) != len(signature.results) or not all(isinstance(value, torch.Tensor) for value in values):
        got = ", ".join(type(value).__name__ for value in values)
        wanted = f"the output, then {', '.join(signature.states)}"
        raise BadStep(f"it must return {len(signature.results)} tensors ({wanted}); got {got or 'none'}")
    results = dict(zip(signature.results, values, strict=True))
    for name, operand in signature.states.items():
        shape, axes = tuple(operands[name].shape), " ".join(("batch", *operand.axes))
        if (own := tuple(results[last(name)].shape)) != shape:
            raise BadStep(f"it returns {name} with the shape {own}, not {shape} ({axes})")
    if results[OUTPUT].shape[:1] != shape[:1] or not results[OUTPUT].numel():
        raise BadStep(
            f"its output has the shape {tuple(results[OUTPUT].shape)}, which must start with the batch"
        )
    for name, value in results.items():
        if not value.is_floating_point():
            raise BadStep(f"its {name} is {value.dtype}, not a real floating type")
    return results
