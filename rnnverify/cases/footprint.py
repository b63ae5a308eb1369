"""How much memory it takes to check a case."""

import math

from rnnverify.cases.case import Case
from rnnverify.layouts import state_shapes, workspace_size
from rnnverify.support import memory

# The candidate's results, the reference, a twin and the twins' errors, all in float64.
_BYTES_PER_ELEMENT = 7 * 8


def elements(case: Case) -> int:
    """In a case's inputs, outputs and buffers."""
    network = case.network
    rows = case.batch * case.steps if case.lengths is None else sum(case.lengths)
    stored_rows = rows if case.layout == "packed" else case.batch * case.steps
    return (
        (3 * workspace_size(network, rows) if case.training else 0)
        + network.weight_size
        + stored_rows * (network.input_size + network.output_width)
        + sum(map(math.prod, state_shapes(network, case.batch)))
    )


def require_room(case: Case) -> None:
    memory.require_host(f"checking {case!s:.200}", _BYTES_PER_ELEMENT * elements(case))
