"""The ONNX runtimes that are ready-made candidates."""

import sys
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np

from rnnverify.candidates.onnx_backends import onnx_backend
from rnnverify.candidates.onnx_sessions import import_onnxruntime, session_on
from rnnverify.candidates.protocol import Candidate
from rnnverify.support import checks

Feeds = dict[str, np.ndarray]
# Left to itself, OpenVINO computes a float32 model in bfloat16 on the processors that have it.
_OPENVINO_SETTINGS = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": 1}


def onnxruntime() -> Candidate:
    """onnxruntime's CPU kernels, on one thread."""
    version = import_onnxruntime().__version__
    checks.import_extra("onnx", "onnx")

    def run(model: Any, feeds: Feeds) -> Any:
        return session_on(model.SerializeToString(), "CPU").run(None, feeds)

    found = onnx_backend(
        run, name="onnxruntime", dtypes=("float32", "float16"), layouts="seq_major", convention="onnxruntime"
    )

    def labelled(case: Any, inputs: Any) -> dict[str, Any]:
        """A pass in float16 says little about float16 arithmetic."""
        note = {"path": "a float32 node between casts"} if case.dtype == "float16" else {}
        return dict(found(case, inputs)) | note

    return replace(found, function=labelled, detail=f"{version}, CPU")


def onnx_reference() -> Candidate:
    """The NumPy evaluator in the onnx package."""
    version = checks.import_extra("onnx", "onnx-reference").__version__
    from onnx.reference import ReferenceEvaluator

    def run(model: Any, feeds: Feeds) -> Any:
        with np.errstate(all="ignore"):
            return ReferenceEvaluator(model).run(None, feeds)

    return replace(onnx_backend(run, name="onnx-reference"), detail=f"onnx {version}")


def openvino() -> Candidate:
    """OpenVINO's CPU plugin, on one thread."""
    library = import_openvino()
    checks.import_extra("onnx", "openvino")
    core = library.Core()

    @lru_cache(maxsize=1)  # Calls with the same model share a request, so that state left in it shows.
    def compiled(model: bytes) -> Any:
        return core.compile_model(core.read_model(model, b""), "CPU", _OPENVINO_SETTINGS)

    def run(model: Any, feeds: Feeds) -> Any:
        return compiled(model.SerializeToString())(feeds).to_tuple()

    version = library.__version__.partition("-")[0]
    return replace(
        onnx_backend(run, name="openvino", convention="onnxruntime"), detail=f"{version}, CPU, float32 inside"
    )


def import_openvino() -> Any:
    """Importing OpenVINO reports the import to its makers, unless it finds no package to do that with."""
    telemetry = "openvino_telemetry"
    before = sys.modules.get(telemetry)
    sys.modules[telemetry] = None  # type: ignore[assignment]
    try:
        return checks.import_extra("openvino", "openvino")
    finally:
        del sys.modules[telemetry]
        if before is not None:
            sys.modules[telemetry] = before
