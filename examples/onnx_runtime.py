"""Check an ONNX runtime. Here it is onnxruntime, in each of the ways that serve any other.

python onnx_runtime.py
rnnverify check onnx_runtime:from_function
"""

import sys

import onnxruntime
import onnxruntime.backend

import rnnverify as rv


def run(model, feeds):
    session = onnxruntime.InferenceSession(model.SerializeToString(), providers=["CPUExecutionProvider"])
    return session.run(None, feeds)


# A function of a model and its inputs, which returns the outputs in order.
from_function = rv.onnx_backend(run, layouts="seq_major", convention="onnxruntime")

# A module with ONNX's backend interface.
from_backend = rv.onnx_backend(onnxruntime.backend, layouts="seq_major", convention="onnxruntime")


# A function of a case, which may also use `node.op_type`, `node.attributes` and `node.tensors`.
@rv.candidate(
    layouts="seq_major",
    max_layers=1,
    forward_only=True,
    variants=["reverse", "activations", "clip", "peepholes", "input_forget", "linear_before_reset"],
    convention="onnxruntime",
    axes={"symbolic": [False, True]},
)
def from_session(case, inputs):
    node = rv.onnx_node(case, inputs)
    return node.result(run(node.model(), node.feeds()))


if __name__ == "__main__":
    for candidate in (from_function, from_backend, from_session):
        reports = list(rv.verify_many(candidate, rv.fit("migraphx", candidate).cases))
        print(f"{candidate.name}: {sum(map(bool, reports))} of {len(reports)} cases passed")
        for report in reports:
            if not report:
                sys.exit(str(report))
