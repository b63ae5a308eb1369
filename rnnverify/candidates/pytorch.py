"""PyTorch's recurrent modules, and anything shaped like them, as candidates."""

import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from rnnverify import checks
from rnnverify.candidates.declaration import Declaration
from rnnverify.candidates.protocol import Candidate
from rnnverify.cases.case import Case
from rnnverify.cases.data import Inputs
from rnnverify.dtypes import DTYPES
from rnnverify.network import CELLS

torch = checks.import_extra("torch", "torch")

Factory = Callable[..., Any]
_MODULES = {"relu": torch.nn.RNN, "tanh": torch.nn.RNN, "lstm": torch.nn.LSTM, "gru": torch.nn.GRU}
# What the modules' interface cannot express. Their dropout exists, but does not show its masks.
_NEVER = {"dropout": False, "skip_input": False, "empty_sequences": False, "states_5d": False}


def torch_like(
    factory: Factory | Mapping[str, Factory], *, device: Any = "cpu", name: str | None = None, **declared: Any
) -> Candidate:
    """A candidate from a class or function that is called like `torch.nn.LSTM`, `GRU` or `RNN`.

    It gets the two sizes and only those keywords that differ from PyTorch's defaults, and returns a module
    with PyTorch's parameter names. It is taken for an LSTM unless its base class or `cells` says otherwise;
    a mapping gives a factory for each cell. Other keywords are those of `Declaration`.
    """
    factories = _factories(factory, declared.pop("cells", None))
    fixed = [key for key in ("weights", "gate_order", *_NEVER) if declared.get(key)]
    if fixed:
        raise ValueError(f"torch_like cannot declare {', '.join(fixed)}: use rv.candidate for that")
    accepts = declared.pop("accepts", None) or (lambda case: True)
    declaration = Declaration(
        **{"variants": (), "convention": "standard"} | declared | _NEVER | {"weights": "torch"},
        cells=tuple(factories),
        accepts=lambda case: _torch_accepts(case) and accepts(case),
    )
    if not set(declaration.variants or ()) <= {"proj_size"}:
        raise ValueError(f"torch_like has only the variant proj_size; got {declaration.variants}")
    device = torch.device(device)
    if device.type == "cuda" and not torch.cuda.is_available():
        raise ValueError(f"{name or 'device cuda'} needs a GPU, and torch {torch.__version__} finds none")
    first = next(iter(factories.values()))
    named = first if hasattr(first, "__qualname__") else type(first)
    return Candidate(
        _Runner(factories, device, declaration),
        declaration,
        name or f"{named.__module__}:{named.__qualname__}",
        _detail(device, declaration.tf32),
    )


def cpu() -> Candidate:
    return _stock("torch", "cpu", dtypes=tuple(DTYPES), half_weight_sums=True)


def cuda() -> Candidate:
    return _stock("torch-cuda", "cuda", dtypes=tuple(DTYPES))


def cuda_tf32() -> Candidate:
    return _stock("torch-cuda-tf32", "cuda", dtypes="float32", tf32=True)


def _stock(name: str, device: str, **declared: Any) -> Candidate:
    found = torch_like(_MODULES, device=device, name=name, variants="proj_size", **declared)
    if device == "cpu":
        return found
    library = "MIOpen" if torch.version.hip else "cuDNN"
    number = torch.backends.cudnn.version() or 0
    major, rest = divmod(number, 10**6 if torch.version.hip else 10**4 if number >= 90000 else 10**3)
    minor, patch = divmod(rest, 1000 if torch.version.hip else 100)
    return replace(found, detail=f"{library} {major}.{minor}.{patch}, {found.detail}")


def _factories(factory: Any, cells: Any) -> dict[str, Factory]:
    wanted = Declaration(cells=cells).cells
    if isinstance(factory, Mapping):
        given = {checks.choice("cell", cell, CELLS): make for cell, make in factory.items()}
        factories = {cell: make for cell, make in given.items() if wanted is None or cell in wanted}
    else:
        bases = getattr(factory, "__mro__", ())
        inherited = [cell for cell, module in _MODULES.items() if module in bases]
        factories = dict.fromkeys(wanted or inherited or ["lstm"], factory)
    if not factories or any(not callable(f) or isinstance(f, torch.nn.Module) for f in factories.values()):
        raise TypeError(f"factory must be a class or function that builds a module; got {factory!r}")
    return factories


def _torch_accepts(case: Case) -> bool:
    return case.sequences.rows > 0 and case.network.proj_size < case.network.hidden_size


def _detail(device: Any, tf32: bool) -> str:
    if device.type != "cuda":
        return f"torch {torch.__version__}, {device}"
    return f"torch {torch.__version__}, {torch.cuda.get_device_name(device)}, TF32 {'on' if tf32 else 'off'}"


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
    if array.dtype == DTYPES["bfloat16"]:
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array)


def _on_device(host: Any, device: Any) -> Any:
    if host.is_contiguous():
        return host.to(device)
    # `to` would close the gaps, so the whole span travels.
    span = 1 + sum((size - 1) * stride for size, stride in zip(host.shape, host.stride(), strict=True))
    return host.as_strided((span,), (1,)).to(device).as_strided(host.shape, host.stride())


class _Runner:
    def __init__(self, factories: dict[str, Factory], device: Any, declaration: Declaration) -> None:
        self.factories, self.device, self.declaration = factories, device, declaration
        self.latest = threading.local()

    def __call__(self, case: Case, inputs: Inputs) -> dict[str, Any]:
        if self.device.type != "cuda":
            return self._run(case, inputs)
        with _tf32(self.declaration.tf32):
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
