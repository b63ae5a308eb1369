"""Sessions of onnxruntime that run where they are told to."""

import os
from functools import lru_cache
from typing import Any

from rnnverify.candidates.protocol import Unsupported
from rnnverify.support import checks

_CPU_PROVIDER = "CPUExecutionProvider"
_GPU_PROVIDERS = ("CUDAExecutionProvider", "MIGraphXExecutionProvider", "ROCMExecutionProvider")


def import_onnxruntime() -> Any:
    """It reports each session to its makers, unless this variable is set when it starts."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    return checks.import_extra("onnxruntime", "onnx")


@lru_cache(maxsize=1)  # Calls with the same model share a session, so that state left in it shows.
def session_on(model: bytes, device: str) -> Any:
    """The node runs on this device, or is unsupported."""
    runtime = import_onnxruntime()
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
        if "NOT_IMPLEMENTED" in str(error):
            raise Unsupported(str(error)) from None
        if "fallback" not in str(error).lower():
            raise
        raise Unsupported(f"{provider} does not run this node, or cannot start") from None
    if session.get_providers()[0] != provider:
        raise Unsupported(f"{provider} cannot start, so the node would run on {session.get_providers()[0]}")
    session.disable_fallback()
    return session
