"""Running a case on a PyTorch module, the way that its users call it."""

import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch

from rnnverify.arithmetic import storage_name
from rnnverify.candidates.declaration import Declaration
from rnnverify.cases.case import Case
from rnnverify.cases.data import Inputs


@contextmanager
def _tf32(allowed: bool) -> Iterator[None]:
    cudnn, matmul = torch.backends.cudnn.allow_tf32, torch.get_float32_matmul_precision()
    torch.backends.cudnn.allow_tf32 = allowed
    torch.set_float32_matmul_precision("high" if allowed else "highest")
    try:
        yield
    finally:
        torch.backends.cudnn.allow_tf32 = cudnn
        torch.set_float32_matmul_precision(matmul)


def _host_tensor(array: np.ndarray) -> Any:
    """A tensor on the array's own memory, with its strides."""
    if not array.flags.writeable or min(array.strides) < 0:
        array = array.copy()
    if storage_name(array.dtype) == "bfloat16":
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array)


def _on_device(host: Any, device: Any) -> Any:
    if host.is_contiguous():
        return host.to(device)
    # `to` would close the gaps, so the whole span travels.
    span = 1 + sum((size - 1) * stride for size, stride in zip(host.shape, host.stride(), strict=True))
    return host.as_strided((span,), (1,)).to(device).as_strided(host.shape, host.stride())


class ModuleCall:
    def __init__(
        self, factories: dict[str, Callable[..., Any]], device: Any, declaration: Declaration
    ) -> None:
        self.factories, self.device, self.declaration = factories, device, declaration
        self.latest = threading.local()

    def __call__(self, case: Case, inputs: Inputs) -> dict[str, Any]:
        if self.device.type != "cuda":
            return self._run(case, inputs)
        with _tf32(self.declaration.tf32), warnings.catch_warnings():
            # torch never flattens bfloat16 weights, and says so at every call.
            warnings.filterwarnings("ignore", "RNN module weights are not part of single contiguous chunk")
            return self._run(case, inputs)

    def _run(self, case: Case, inputs: Inputs) -> dict[str, Any]:
        module = self._module(case)
        arrays = inputs.arrays()
        weights = {name: _host_tensor(array) for name, array in arrays.pop("w").items()}
        module.load_state_dict(weights)
        parameters = dict(module.named_parameters())
        hosts = {name: _host_tensor(array) for name, array in arrays.items()}
        given = {name: _on_device(host, self.device).detach() for name, host in hosts.items()}

        sources = {f"d{name}": given[name] for name in ("x", "hx", "cx") if name in given}
        if "dw" in case.wanted:
            sources |= parameters
        for tensor in sources.values() if case.training else ():
            tensor.requires_grad_()
        with torch.set_grad_enabled(case.training):
            result = self._forward(case, module, given)
        if case.has_backward:
            ends = [name for name in result if f"d{name}" in given]
            if case.data == "final" and len(ends) > 1 and not case.sequences.pack(inputs.dy).any():
                ends.remove("y")  # A loss on the final states leaves y out of the graph.
            gradients = torch.autograd.grad(
                [result[name] for name in ends],
                list(sources.values()),
                [given[f"d{name}"] for name in ends],
                materialize_grads=True,
            )
            result |= zip(sources, gradients, strict=True)
            if "dw" in case.wanted:
                result["dw"] = {name: result.pop(name) for name in parameters}

        # What the module did to its copies of the inputs must show in the caller's arrays.
        copies = parameters | (given if self.device.type != "cpu" else {})
        for name, host in (weights | hosts).items():
            if name in copies:
                host.copy_(copies[name].detach())
        return {name: result[name] for name in case.wanted if name in result}

    def _module(self, case: Case) -> Any:
        """Repeated calls of one case share a module; otherwise nothing carries over."""
        if case.calls > 1 and getattr(self.latest, "case", None) is case:
            return self.latest.module
        network = case.network
        options = {
            "num_layers": (network.num_layers, 1),
            "bias": (network.bias, True),
            "batch_first": (case.layout == "batch_major", False),
            "bidirectional": (network.bidirectional, False),
            "proj_size": (network.proj_size, 0),
            "nonlinearity": ("relu" if network.cell == "relu" else "tanh", "tanh"),
        }
        keywords = {name: value for name, (value, default) in options.items() if value != default}
        with torch.random.fork_rng(devices=[]):  # Initial weights must not move the user's generator.
            module = self.factories[network.cell](network.input_size, network.hidden_size, **keywords)
        module = module.to(self.device, getattr(torch, case.dtype)).train(case.training)
        if case.calls > 1:
            self.latest.case, self.latest.module = case, module
        return module

    def _forward(self, case: Case, module: Any, given: dict[str, Any]) -> dict[str, Any]:
        rnn, x, sequences = torch.nn.utils.rnn, given["x"], case.sequences
        states = [given.get(name) for name in ("hx", "cx")[: 1 + case.network.has_cell_state]]
        if any(state is not None for state in states):  # An LSTM takes both states or neither.
            states = [
                x.new_zeros(case.shape(name)) if state is None else state
                for name, state in zip(("hx", "cx"), states, strict=False)
            ]
            if self.device.type == "cuda":  # torch refuses others for cuDNN.
                states = list(map(torch.Tensor.contiguous, states))
            initial = [tuple(states) if case.network.has_cell_state else states[0]]
        else:
            initial = []

        if case.layout == "packed":
            batch_sizes = torch.from_numpy(np.diff(sequences.step_starts))
            packed, final = module(rnn.PackedSequence(x, batch_sizes), *initial)
            y = packed.data
        elif case.lengths is None or self.declaration.ragged is False:
            y, final = module(x, *initial)
        else:
            batch_first = case.layout == "batch_major"
            packed = rnn.pack_padded_sequence(x, list(case.lengths), batch_first, sequences.is_sorted)
            packed, final = module(packed, *initial)
            y, _ = rnn.pad_packed_sequence(packed, batch_first, total_length=case.steps)
        if case.network.has_cell_state:
            return {"y": y, "hy": final[0], "cy": final[1]}
        return {"y": y, "hy": final}
