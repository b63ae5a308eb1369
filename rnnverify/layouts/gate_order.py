"""Flat weights whose gates are in another order."""

from typing import Any

import numpy as np

from rnnverify.layouts.weights import weight_layout
from rnnverify.network import Network


def reorder_gates(network: Network, w: Any, source: str, target: str) -> np.ndarray:
    """`w`, whose gates are in the order `source` (such as "ifog"), with its gates in the order `target`."""
    layout, source, target = weight_layout(network), str(source).lower(), str(target).lower()
    for name, order in (("source", source), ("target", target)):
        if sorted(order) != sorted(network.gate_names):
            raise ValueError(f"{name} must order the gates {''.join(network.gate_names)}; got {order!r}")
    w = layout.checked(w)
    layout.require_room(w.dtype)
    result = w.copy()
    for (kind, _), view in layout.views(result).items() if source != target else ():
        if kind not in ("peephole", "projection"):
            view[...] = view[:, [source.index(gate) for gate in target]]
    return result
