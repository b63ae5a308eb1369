"""ONNX runtimes as candidates."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from rnnverify.arithmetic import DTYPES
from rnnverify.candidates.declaration import Declaration
from rnnverify.candidates.onnx_nodes import ANY_NODE, onnx_node
from rnnverify.candidates.onnx_sessions import session_on
from rnnverify.candidates.protocol import Candidate, Unsupported, name_of
from rnnverify.cases.case import Case
from rnnverify.cases.data import Inputs

# A function of a ModelProto and its feeds that returns the outputs in order.
Runtime = Callable[[Any, dict[str, np.ndarray]], Sequence[Any]]
# Runtimes take other paths for a model whose sizes are open, and most real models leave them open.
_AXES = {"symbolic": (False, True, "batch", "steps")}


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
    declaration = Declaration(**ANY_NODE, axes=_AXES).updated(**declared)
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
    def run(case: Case, inputs: Inputs) -> dict[str, Any]:
        node = onnx_node(case, inputs)
        try:
            result = node.result(runtime(node.model(constant_weights), node.feeds(constant_weights)))
        except NotImplementedError as error:
            raise Unsupported(str(error) or "the runtime raised NotImplementedError") from None
        # A node's states have the type of X, whatever the runtime keeps them in.
        as_declared = {
            name: DTYPES[declaration.type_of(case, name)]
            for name, a in result.items()
            if isinstance(a, np.ndarray) and a.dtype == inputs.x.dtype
        }
        return result | {name: result[name].astype(dtype, copy=False) for name, dtype in as_declared.items()}

    return run


def _through(backend: Any, device: str) -> Runtime:
    def run(model: Any, feeds: dict[str, np.ndarray]) -> Sequence[Any]:
        if hasattr(backend, "supports_device") and backend.supports_device(device) is False:
            raise Unsupported(f"the backend has no device {device}")
        if hasattr(backend, "is_compatible") and backend.is_compatible(model, device) is False:
            raise Unsupported("the backend says that it is not compatible with this node")
        return backend.prepare(model, device).run(list(feeds.values()))

    def run_onnxruntime(model: Any, feeds: dict[str, np.ndarray]) -> Sequence[Any]:
        """Its backend takes whichever provider will run, and in a GPU build denies that it has a CPU."""
        return backend.prepare(session_on(model.SerializeToString(), device), device).run(
            list(feeds.values())
        )

    is_onnxruntime = str(getattr(backend.prepare, "__module__", "")).startswith("onnxruntime.")
    return run_onnxruntime if is_onnxruntime else run
