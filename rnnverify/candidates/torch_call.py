"""Running a case on a PyTorch module, the way that its users call it."""

import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

import numpy as np
import torch

from rnnverify.candidates.base import Call
from rnnverify.candidates.declaration import Declaration
from rnnverify.candidates.torch_devices import host_tensor, memory_of, on_device, tf32
from rnnverify.candidates.torch_dropout import mask_of
from rnnverify.cases.case import Case
from rnnverify.cases.data import Inputs


@contextmanager
def _seeded(device: Any, case: Case) -> Iterator[None]:
    """Dropout follows the case's seed. Neither it nor initial weights move the user's generators."""
    gpus = [device] if device.type == "cuda" and case.network.dropout else []
    with torch.random.fork_rng(devices=gpus):
        torch.default_generator.manual_seed(case.network.dropout_seed)
        for gpu in gpus:
            with torch.cuda.device(gpu):
                torch.cuda.manual_seed(case.network.dropout_seed)
        yield


class _Started(NamedTuple):
    """A forward pass whose backward pass is still to come."""

    call: Call
    hosts: dict[str, Any]
    given: dict[str, Any]
    result: dict[str, Any]


class ModuleCall:
    def __init__(
        self, factories: dict[str, Callable[..., Any]], device: Any, declaration: Declaration
    ) -> None:
        self.factories, self.device, self.declaration = factories, device, declaration
        self.latest = threading.local()

    def __call__(self, case: Case, inputs: Inputs) -> dict[str, Any]:
        return self.related(None, Call(case, inputs))

    def related(self, earlier: Call | None, call: Call) -> dict[str, Any]:
        with ExitStack() as settings:
            if self.device.type == "cuda":
                settings.enter_context(tf32(self.declaration.arithmetic.tf32))
                settings.enter_context(warnings.catch_warnings())
                # torch never flattens bfloat16 weights, and says so at every call.
                warnings.filterwarnings(
                    "ignore", "RNN module weights are not part of single contiguous chunk"
                )
            result = self._run(earlier, call)
            if call.case.has_dropout:
                result["dropout_mask"] = mask_of(self._run, earlier, call)
        return result

    def _run(self, earlier: Call | None, call: Call) -> dict[str, Any]:
        """One module makes all the calls, as in a training loop."""
        case = call.case
        with _seeded(self.device, case):
            module = self._module(case)
            if earlier is not None:
                self._load(module, earlier.inputs)
                before = self._start(module, earlier)
                if case.earlier == "data":
                    self._finish(module, before)
            # After an earlier call, this changes the weights in place, as an optimizer does.
            weights = self._load(module, call.inputs, changes=earlier is None or case.earlier == "data")
            started = self._start(module, call)
            if earlier is not None and case.earlier != "data":
                self._start(module, earlier)  # The first results, and what backward needs, must survive it.
            result = self._finish(module, started)
        # What the module did to its copies of the inputs must show in the caller's arrays.
        copies = dict(module.named_parameters()) | (started.given if self.device.type != "cpu" else {})
        for name, host in (weights | started.hosts).items():
            if name in copies:
                memory_of(host).copy_(
                    memory_of(copies[name].detach())
                    if name in started.hosts
                    else copies[name].detach().reshape(-1)
                )
        return result

    def _load(self, module: Any, inputs: Inputs, changes: bool = True) -> dict[str, Any]:
        weights = {name: host_tensor(array) for name, array in inputs.w.items()}
        if changes:
            module.load_state_dict(weights)
        return weights

    def _start(self, module: Any, call: Call) -> _Started:
        case = call.case
        hosts = {name: host_tensor(array) for name, array in call.inputs.arrays().items() if name != "w"}
        given = {name: on_device(host, self.device).detach() for name, host in hosts.items()}
        for name in given if case.training else ():
            given[name].requires_grad_(not name.startswith("d"))
        module.train(case.training)
        with torch.set_grad_enabled(case.training):
            return _Started(call, hosts, given, self._forward(case, module, given))

    def _finish(self, module: Any, started: _Started) -> dict[str, Any]:
        (case, inputs), _, given, result = started
        module.train(case.training)
        if case.has_backward:
            parameters = dict(module.named_parameters()) if "dw" in case.wanted else {}
            sources = {
                f"d{name}": tensor for name, tensor in given.items() if tensor.requires_grad
            } | parameters
            ends = [name for name in result if f"d{name}" in given]
            if case.data == "final" and len(ends) > 1 and not case.sequences.pack(inputs.dy).any():
                ends.remove("y")  # A loss on the final states leaves y out of the graph.
            gradients = torch.autograd.grad(
                [result[name] for name in ends],
                list(sources.values()),
                [given[f"d{name}"] for name in ends],
                materialize_grads=True,
            )
            result = result | dict(zip(sources, gradients, strict=True))
            result["dw"] = {name: result.pop(name) for name in parameters}
        return {name: result[name] for name in case.wanted if name in result}

    def _module(self, case: Case) -> Any:
        """Repeated calls of one case share a module, unless it must draw the same masks anew."""
        is_shared = case.calls > 1 and not case.has_dropout
        if is_shared and getattr(self.latest, "case", None) is case:
            return self.latest.module
        network = case.network
        options = {
            "num_layers": (network.num_layers, 1),
            "bias": (network.bias, True),
            "batch_first": (case.layout == "batch_major", False),
            "dropout": (network.dropout if network.num_layers > 1 else 0.0, 0.0),
            "bidirectional": (network.bidirectional, False),
            "proj_size": (network.proj_size, 0),
            "nonlinearity": ("relu" if network.cell == "relu" else "tanh", "tanh"),
        }
        keywords = {name: value for name, (value, default) in options.items() if value != default}
        module = self.factories[network.cell](network.input_size, network.hidden_size, **keywords)
        module = module.to(self.device, getattr(torch, case.dtype)).requires_grad_()
        if is_shared:
            self.latest.case, self.latest.module = case, module
        return module

    def _forward(self, case: Case, module: Any, given: dict[str, Any]) -> dict[str, Any]:
        rnn, x, sequences = torch.nn.utils.rnn, given["x"], case.sequences
        states, initial = case.network.kind.states, []
        if known := [given[state.initial] for state in states if state.initial in given]:
            # An LSTM takes both states or neither.
            tensors = [
                given[s.initial] if s.initial in given else known[0].new_zeros(case.shape(s.initial))
                for s in states
            ]
            if self.device.type == "cuda":  # torch refuses others for cuDNN.
                tensors = list(map(torch.Tensor.contiguous, tensors))
            initial = [tuple(tensors) if len(states) > 1 else tensors[0]]

        if case.layout == "packed":
            batch_sizes = torch.from_numpy(np.diff(sequences.step_starts))
            packed, final = module(rnn.PackedSequence(x, batch_sizes), *initial)
            y = packed.data
        elif case.lengths is None or self.declaration.capabilities.ragged is False:
            y, final = module(x, *initial)
        else:
            batch_first = case.layout == "batch_major"
            packed = rnn.pack_padded_sequence(x, list(case.lengths), batch_first, sequences.is_sorted)
            packed, final = module(packed, *initial)
            y, _ = rnn.pad_packed_sequence(packed, batch_first, total_length=case.steps)
        finals = final if len(states) > 1 else [final]
        return {"y": y} | {state.final: finals[index] for index, state in enumerate(states)}
