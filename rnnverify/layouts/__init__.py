"""Where things are: sequence layouts, weight offsets, and the slots of the reserve and workspace."""

from rnnverify.layouts.buffers import Reserve, Workspace, reserve_size, workspace_size
from rnnverify.layouts.gate_order import reorder_gates
from rnnverify.layouts.onnx_weights import from_onnx, to_onnx
from rnnverify.layouts.sequences import LAYOUTS, Batch, convert, state_shapes
from rnnverify.layouts.state_dict import from_state_dict, to_state_dict
from rnnverify.layouts.weights import Parameter, WeightLayout, weight_layout

__all__ = [
    "LAYOUTS",
    "Batch",
    "Parameter",
    "Reserve",
    "WeightLayout",
    "Workspace",
    "convert",
    "from_onnx",
    "from_state_dict",
    "reorder_gates",
    "reserve_size",
    "state_shapes",
    "to_onnx",
    "to_state_dict",
    "weight_layout",
    "workspace_size",
]
