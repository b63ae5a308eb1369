"""ONNX runtimes as candidates."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from rnnverify.arithmetic import DTYPES
from rnnverify.candidates.declaration import Declaration
from rnnverify.candidates.onnx_nodes import ANY_NODE, onnx_node
from rnnverify.candidates.protocol import Candidate, Unsupported, name_of
from rnnverify.cases.case import Case
from rnnverify.cases.data import Inputs
from rnnverify.support import checks

# A function of a ModelProto and its feeds that returns the outputs in order.
Runtime = Callable[[Any, dict[str, np.ndarray]], Sequence[Any]]
_CPU_PROVIDER = "CPUExecutionProvider"
_GPU_PROVIDERS = ("CUDAExecutionProvider", "MIGraphXExecutionProvider", "ROCMExecutionProvider")


def onnx_backend(
    module: Any,
    *,
    device: str = "CPU",
    constant_weights: bool = True,
    name: str | None = None,
    **declared: Any,
) -> Candidate:
    """A candidate from a function of a model and its feeds, or from anything with the
    `prepare(model, device).run(inputs)` of `onnx.backend.base`.

    It is taken to support every ONNX option, in float32, by the standard convention; `declared` changes
    that (see `Declaration`).
    """
    declaration = Declaration(**ANY_NODE | declared)
    if callable(getattr(module, "prepare", None)):
        name = name or getattr(module, "__name__", type(module).__name__)
        return Candidate(
            _on_nodes(_through(module, device), declaration, constant_weights), declaration, name, device
        )
    if not callable(module) or isinstance(module, type):
        raise TypeError(
            f"module must be an ONNX backend, which has a function prepare, or a function of (model, feeds); "
            f"got {module!r}"
        )
    if device != "CPU":
        raise ValueError(f"device is for a backend module, since a function chooses its own; got {device!r}")
    return Candidate(_on_nodes(module, declaration, constant_weights), declaration, name or name_of(module))


def _on_nodes(
    runtime: Runtime, declaration: Declaration, constant_weights: bool
) -> Callable[[Case, Inputs], Any]:
    def run(case: Case, inputs: Inputs) -> dict[str, np.ndarray]:
        node = onnx_node(case, inputs)
        result = node.result(runtime(node.model(constant_weights), node.feeds(constant_weights)))
        # A node's states have the type of X, whatever the runtime keeps them in.
        as_declared = {
            name: DTYPES[declaration.type_of(case, name)]
            for name, a in result.items()
            if a.dtype == inputs.x.dtype
        }
        return result | {name: result[name].astype(dtype, copy=False) for name, dtype in as_declared.items()}

    return run


def _through(backend: Any, device: str) -> Runtime:
    def run(model: Any, feeds: dict[str, np.ndarray]) -> Sequence[Any]:
        if hasattr(backend, "supports_device") and backend.supports_device(device) is False:
            raise Unsupported(f"the backend has no device {device}")
        # onnxruntime's backend ignores the device: it takes whichever of its providers will run.
        is_onnxruntime = str(getattr(backend.prepare, "__module__", "")).startswith("onnxruntime.")
        prepared = backend.prepare(
            _session(model.SerializeToString(), device) if is_onnxruntime else model, device
        )
        return prepared.run(list(feeds.values()))

    return run


def onnxruntime() -> Candidate:
    """onnxruntime's CPU kernels, on one thread."""
    version = checks.import_extra("onnxruntime", "onnx").__version__
    checks.import_extra("onnx", "onnx")
    declared = {"dtypes": ("float32", "float16"), "layouts": "seq_major", "convention": "onnxruntime"}
    declaration = Declaration(**ANY_NODE | declared)
    on_nodes = _on_nodes(
        lambda model, feeds: _session(model.SerializeToString(), "CPU").run(None, feeds), declaration, True
    )

    def run(case: Case, inputs: Inputs) -> Any:
        if reason := declaration.capabilities.refusal(case):
            raise Unsupported(f"onnxruntime's CPU kernels do not take {reason}")
        return on_nodes(case, inputs)

    return Candidate(run, declaration, "onnxruntime", f"{version}, CPU")


@lru_cache(maxsize=1)  # Calls with the same model share a session, so that state left in it shows.
def _session(model: bytes, device: str) -> Any:
    """The node runs on this device, or is unsupported."""
    runtime = checks.import_extra("onnxruntime", "onnx")
    kind, _, index = device.upper().partition(":")
    known = {"CPU": (_CPU_PROVIDER,), "CUDA": _GPU_PROVIDERS[:1], "GPU": _GPU_PROVIDERS}.get(kind, ())
    provider = next((name for name in known if name in runtime.get_available_providers()), None)
    if provider is None:
        raise Unsupported(f"this onnxruntime has no provider for device {device}")
    options = runtime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 4  # Errors are raised as well as logged.
    options.add_session_config_entry("session.disable_cpu_ep_fallback", str(int(provider != _CPU_PROVIDER)))
    try:
        session = runtime.InferenceSession(
            model, options, providers=[(provider, {"device_id": index} if index else {})]
        )
    except Exception as error:
        if "fallback" not in str(error).lower():
            raise
        raise Unsupported(f"{provider} does not run this node, or cannot start") from None
    if session.get_providers()[0] != provider:
        raise Unsupported(f"{provider} cannot start, so the node would run on {session.get_providers()[0]}")
    session.disable_fallback()
    return session
