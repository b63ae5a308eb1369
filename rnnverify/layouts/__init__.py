"""Where things are: sequence layouts, weight offsets, and the slots of the reserve and workspace."""

from rnnverify.layouts.buffers import Reserve, Workspace, reserve_size, workspace_size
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
    "from_state_dict",
    "reserve_size",
    "state_shapes",
    "to_state_dict",
    "weight_layout",
    "workspace_size",
]
