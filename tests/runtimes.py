"""ONNX runtimes on this package's own operators, into which a test can put faults."""

from types import SimpleNamespace

import onnx

import rnnverify as rv


def on_our_operators(model, feeds, *faults):
    """A fault may change the node's attributes and tensors, and may return a function of its outputs."""
    (proto,) = model.graph.node
    node = SimpleNamespace(
        model=model,
        op_type=proto.op_type,
        attributes={a.name: onnx.helper.get_attribute_value(a) for a in proto.attribute},
        tensors={each.name: onnx.numpy_helper.to_array(each) for each in model.graph.initializer} | feeds,
    )
    changes = [fault(node) for fault in faults]
    outputs = getattr(rv.onnx, node.op_type.lower())(**node.tensors, **node.attributes)
    for change in filter(callable, changes):
        outputs = change(*outputs)
    return [output for output, name in zip(outputs, proto.output, strict=False) if name]


def faulty_runtime(*faults, **declared):
    return rv.onnx_backend(lambda model, feeds: on_our_operators(model, feeds, *faults), **declared)


def is_symbolic(model):
    return any(not axis.dim_value for axis in model.graph.input[0].type.tensor_type.shape.dim)
