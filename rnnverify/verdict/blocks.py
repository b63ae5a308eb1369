"""Tensors are judged in blocks of like values: a gate, or a state, of one direction of one layer.

A block is one entry of a tensor's first axis, and the columns between two edges.
"""

import math
from functools import lru_cache

import numpy as np

from rnnverify.layouts import weight_layout
from rnnverify.layouts.buffers import row_layout
from rnnverify.network import Network
from rnnverify.support.compiling import host_entry


@lru_cache(maxsize=512)
def block_edges(network: Network) -> dict[str, np.ndarray]:
    rows, weights = row_layout(network), weight_layout(network)
    slots = {
        slot.column + index * slot.shape[-1]
        for slot in rows.reserve.values()
        for index in range(math.prod(slot.shape[:-1]))
    }
    gates = [
        edge
        for section in weights.sections.values()
        for edge in range(section.offset, section.offset + section.size, math.prod(section.shape[2:]))
    ]
    edges = {
        ("y", "dropped"): range(0, network.output_width + 1, network.output_size),
        ("hy", "dhx"): [0, network.output_size],
        ("cy", "dcx"): [0, network.hidden_size],
        ("dx",): [0, network.input_size],
        ("dw",): [*gates, weights.size],
        ("reserve", "workspace"): [*sorted(slots), rows.width],
    }
    return {name: np.array(values, np.int64) for names, values in edges.items() for name in names}


def _add_squared_errors(
    actual: np.ndarray, expected: np.ndarray, edges: np.ndarray, sums: np.ndarray, means: np.ndarray
) -> None:
    for outer in range(actual.shape[0]):
        for row in range(actual.shape[1]):
            for block in range(len(edges) - 1):
                total = 0.0
                for column in range(edges[block], edges[block + 1]):
                    square = (actual[outer, row, column] - expected[outer, row, column]) ** 2
                    sums[outer, row, column] += square
                    total += square
                means[outer, block] += total / (actual.shape[1] * (edges[block + 1] - edges[block]))


def add_squared_errors(
    actual: np.ndarray, expected: np.ndarray, edges: np.ndarray, sums: np.ndarray
) -> np.ndarray:
    """Adds each element's squared error to `sums`, and gives each block's mean."""
    means = np.zeros((len(actual), len(edges) - 1))
    host_entry(_add_squared_errors)(actual, expected, edges, sums, means)
    return means
