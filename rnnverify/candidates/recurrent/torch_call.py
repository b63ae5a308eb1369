"""Running a recurrence's case on a function of torch tensors, the way that its users call it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch

from rnnverify.candidates.base import Call
from rnnverify.candidates.torch_devices import host_tensor, on_device, tf32
from rnnverify.cases.recurrent.case import RecurrentCase
from rnnverify.cases.recurrent.data import StepInputs
from rnnverify.recurrences.signature import LENGTHS, OFFSETS, gradient
from rnnverify.support.arrays import to_numpy

Tensors = dict[str, Any]


@dataclass(frozen=True)
class TorchCall:
    """`extents` are the keywords for lengths that the kernel gets in every call, if only as None."""

    kernel: Callable[..., Any]
    device: torch.device
    extents: tuple[str, ...]
    allows_tf32: bool

    def __call__(self, case: RecurrentCase, inputs: StepInputs) -> Tensors:
        with tf32(self.allows_tf32 and self.device.type == "cuda"):
            given = self._tensors(inputs)
            return self._finished(case, inputs, given, self._forward(case, given))

    def related(self, earlier: Call, call: Call) -> Tensors:
        """The earlier call comes first, and again between this one's forward and backward passes."""
        with tf32(self.allows_tf32 and self.device.type == "cuda"):
            first, given = self._tensors(earlier.inputs), self._tensors(call.inputs)
            weights = {name: first[name].clone() for name in call.case.signature.weights}
            self._backward(earlier.case, first | weights, self._forward(earlier.case, first | weights))
            with torch.no_grad():  # As an optimizer changes them.
                given |= {name: weight.copy_(given[name]) for name, weight in weights.items()}
            results = self._forward(call.case, given)
            self._forward(earlier.case, first)
            return self._finished(call.case, call.inputs, given, results)

    def _tensors(self, inputs: StepInputs) -> Tensors:
        return {
            name: on_device(host_tensor(array), self.device).detach()
            for name, array in inputs.arrays().items()
        }

    def _forward(self, case: RecurrentCase, given: Tensors) -> Tensors:
        signature = case.signature
        for name in signature.operands.keys() & given.keys():
            given[name].requires_grad_(case.has_backward)
        extents = {*self.extents, *given.keys() & {LENGTHS, OFFSETS}}
        with torch.set_grad_enabled(case.has_backward):
            returned = self.kernel(**{name: given.get(name) for name in (*signature.operands, *extents)})
        values = list(returned) if isinstance(returned, tuple | list) else [returned]
        if len(values) not in (1, len(signature.results)) or not all(
            isinstance(v, torch.Tensor | None) for v in values
        ):
            got = ", ".join(type(value).__name__ for value in values)
            raise TypeError(
                f"a kernel must return the output, then {', '.join(signature.states)}, as tensors; got {got}"
            )
        return {
            name: value for name, value in zip(signature.results, values, strict=False) if value is not None
        }

    def _backward(self, case: RecurrentCase, given: Tensors, results: Tensors) -> Tensors:
        """A result of the wrong shape is a failure already, and has no gradients."""
        if not case.has_backward or any(value.shape != case.shape(name) for name, value in results.items()):
            return {}
        if not any(value.requires_grad for value in results.values()):
            raise TypeError("the kernel's results have no gradients: declare forward_only=True")
        sources = {gradient(name): given[name] for name in case.signature.operands if name in given}
        ends = [name for name, value in results.items() if gradient(name) in given and value.requires_grad]
        if not ends:
            return {name: torch.zeros_like(source) for name, source in sources.items()}
        incoming = [given[gradient(name)] for name in ends]
        gradients = torch.autograd.grad(
            [results[name] for name in ends], list(sources.values()), incoming, materialize_grads=True
        )
        return dict(zip(sources, gradients, strict=True))

    def _finished(self, case: RecurrentCase, inputs: StepInputs, given: Tensors, results: Tensors) -> Tensors:
        results = results | self._backward(case, given, results)
        # What the kernel did to its copies of the inputs must show in the caller's arrays.
        for name, array in inputs.arrays().items():
            host, now = host_tensor(array), given[name].detach().cpu()
            if not torch.equal(host, now):
                array[...] = to_numpy(name, now)
        return results


def single_step(decode: Callable[..., Any], inputs: tuple[str, ...]) -> Callable[..., Any]:
    """A kernel of one step, from a function that takes and gives no axis of steps."""

    def kernel(**operands: Any) -> tuple[Any, ...]:
        output, *states = decode(**operands | {name: operands[name][:, 0] for name in inputs})
        return output[:, None], *states

    return kernel
