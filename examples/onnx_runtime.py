"""Check an ONNX runtime: here onnxruntime, in the two ways that serve any other.

python examples/onnx_runtime.py
rnnverify check examples.onnx_runtime:from_session --grid onnx
"""

import sys

import onnxruntime
import onnxruntime.backend

import rnnverify as rv

# A runtime that has an ONNX backend module needs one line.
from_backend = rv.onnx_backend(onnxruntime.backend, layouts="seq_major", convention="onnxruntime")


# Any other takes the node as a model, or as `node.op_type`, `node.attributes` and `node.tensors`.
@rv.candidate(
    layouts="seq_major",
    max_layers=1,
    forward_only=True,
    variants=["reverse", "activations", "clip", "peepholes", "input_forget", "linear_before_reset"],
    convention="onnxruntime",
)
def from_session(case, inputs):
    node = rv.onnx_node(case, inputs)
    model = node.model().SerializeToString()
    session = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
    return node.result(session.run(None, node.feeds()))


if __name__ == "__main__":
    for candidate in (from_backend, from_session):
        reports = list(rv.verify_many(candidate, rv.fit("migraphx", candidate).cases))
        print(f"{candidate.name}: {sum(map(bool, reports))} of {len(reports)} cases passed")
        for report in reports:
            if not report:
                sys.exit(str(report))
