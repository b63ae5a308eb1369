"""tract, OpenCV and MNN as candidates. Each needs only its own package, and onnx.

pip install tract opencv-python-headless MNN
rnnverify check other_runtimes:tract
"""

import tempfile
from pathlib import Path

import numpy as np

import rnnverify as rv


@rv.onnx_backend
def tract(model, feeds):
    import tract

    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "node.onnx")).write_bytes(model.SerializeToString())
        runnable = tract.onnx().load(path).into_model().into_runnable()
    return [each.to_numpy().copy() for each in runnable.run([array.copy() for array in feeds.values()])]


@rv.onnx_backend
def opencv(model, feeds):
    import cv2

    net = cv2.dnn.readNetFromONNX(np.frombuffer(model.SerializeToString(), np.uint8))
    for name, array in feeds.items():
        net.setInput(array.copy(), name)
    return net.forward([output.name for output in model.graph.output])


@rv.onnx_backend
def mnn(model, feeds):
    # _tools is the converter itself. The command mnnconvert also reports each use to its makers.
    import _tools, MNN.expr as F, MNN.nn  # noqa: E401, I001

    with tempfile.TemporaryDirectory() as at:
        Path(at, "in.onnx").write_bytes(model.SerializeToString())
        _tools.mnnconvert(["", "-f", "ONNX", "--modelFile", f"{at}/in.onnx", "--MNNModel", f"{at}/out.mnn"])
        net = MNN.nn.load_module_from_file(f"{at}/out.mnn", list(feeds), [o.name for o in model.graph.output])
    xs = [F.const(a.copy(), a.shape, F.NCHW, F.int if a.dtype == "i" else F.float) for a in feeds.values()]
    return [np.array(output.read()) for output in net.forward(xs)]
