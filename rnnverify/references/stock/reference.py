"""The emulator behind the protocol of references."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from rnnverify.arithmetic import Arithmetic, Format
from rnnverify.cases.case import Case
from rnnverify.cases.data import Inputs
from rnnverify.engine import Problem
from rnnverify.engine.passes import FORWARD
from rnnverify.layouts.buffers import join_reserve, output_slot, row_layout, slot_view
from rnnverify.references.protocol import Kinks, Picture, Place, Reading, Reference, Spread, Suspects, Tensors
from rnnverify.references.stock import coordinates, kinks, locating, readings
from rnnverify.references.stock.operands import rounded_inputs
from rnnverify.references.stock.passes import Passes
from rnnverify.references.stock.readings.cell_bound import likely_bounds
from rnnverify.references.stock.readings.other_case import OtherCase
from rnnverify.references.stock.tensors import block_edges, from_tensor, rows_of, to_tensor
from rnnverify.references.stock.twins import Twins

_PICTURED_LAYERS = 8


@dataclass(frozen=True, eq=False)
class StockReference(Reference):
    """`mask` replaces the dropout mask of the network's seed, and `sides` the forward pass.

    The rest serve readings. `cell_bound` clips c, unless it is 0. `padded_y` is the candidate's y if its
    padding holds more than a marker, and `spared` marks the sequences of which nothing is asked.
    """

    case: Case
    inputs: Inputs
    arithmetic: Arithmetic = Arithmetic()  # noqa: RUF009
    mask: np.ndarray | None = None
    sides: Problem | None = None
    cell_bound: float = 0.0
    padded_y: np.ndarray | None = None
    spared: np.ndarray | None = None

    @cached_property
    def passes(self) -> Passes:
        return Passes(self.case, self.inputs, self.mask, self.cell_bound)

    @cached_property
    def watched(self) -> tuple[str, ...]:
        found = kinks.kinks_of(self.case.network)
        return ("reserve",) if any(kink.jumps or self.case.has_backward for kink in found) else ()

    @cached_property
    def forward(self) -> Problem:
        if self.sides is not None:
            return self.sides
        forward = self.passes.forward(keep=bool(self.watched))
        if self.arithmetic.relu_passes_zero and self.case.has_backward:
            kinks.pass_zeros(forward)
        return forward

    @cached_property
    def exact(self) -> Tensors:
        return self.passes.finish(self.forward)

    def twins(self) -> Iterator[Tensors]:
        yield from Twins(self.passes, self.precision, self.forward if self.watched else None)

    def edges(self, name: str) -> np.ndarray:
        return block_edges(self.case.network)[name]

    def under(self, arithmetic: Arithmetic) -> "StockReference":
        return replace(self, arithmetic=arithmetic, sides=None)

    def forward_only(self) -> "StockReference":
        case = self.case.replace(passes=FORWARD)
        return replace(
            self,
            case=case,
            inputs=Inputs(**{name: getattr(self.inputs, name) for name in case.given}),
            sides=None,
        )

    def kinks(self, spread: Spread) -> Kinks | None:
        if not self.watched:
            return None
        near = kinks.NearKinks(
            self.passes,
            self.forward,
            self.exact,
            spread,
            self.arithmetic.relu_passes_zero,
            lambda forward: replace(self, sides=forward),
        )
        return near if near.count else None

    def place_of(self, name: str, index: tuple[int, ...]) -> Place:
        return coordinates.place_of(self.case, name, index)

    def first_place(self, suspects: Suspects) -> Place:
        return locating.locate(self.case, self.exact, suspects)

    def omissions(self) -> Iterator[Reading]:
        return map(self._reading, readings.omissions(self.case, self.inputs, self.padded_y))

    def readings(self) -> Iterator[Reading]:
        return map(self._reading, readings.mistakes(self.case, self.inputs))

    def readings_fitted_to(self, actual: Tensors) -> Iterator[Reading]:
        if self.case.network.has_cell_state and not (self.case.has_backward or self.cell_bound):
            for bound in likely_bounds(actual, lambda bound: replace(self, cell_bound=bound).exact):
                yield self._reading(
                    OtherCase(f"c clipped at {bound:g}", self.case, self.inputs), cell_bound=bound
                )

    def _reading(self, other: OtherCase, **changes: Any) -> Reading:
        if other.case.sequences.rows != self.case.sequences.rows:
            changes |= {"mask": None, "padded_y": None}
        if other.case.batch != self.case.batch:
            changes["spared"] = None
        reference = replace(self, case=other.case, inputs=other.inputs, sides=None, **changes)
        return Reading(other.text, reference, partial(self._reread, other, reference), other.judges_padding)

    def _reread(self, other: OtherCase, reference: "StockReference", tensors: Tensors) -> Tensors:
        if other.reread is not dict:
            arrays = other.reread(
                {name: from_tensor(self.case, name, each) for name, each in tensors.items()}
            )
            tensors = {name: to_tensor(other.case, name, array) for name, array in arrays.items()}
        return reference.with_spared_right(tensors)

    def with_spared_right(self, tensors: Tensors) -> Tensors:
        """With exact values in the sequences of which nothing is asked."""
        if self.spared is None:
            return tensors
        return {
            name: np.where(rows_of(self.case, name, self.spared)[:, None], self.exact[name], tensor)
            for name, tensor in tensors.items()
        }

    def with_rounded_operands(self, operands: Format) -> Iterator[Reference]:
        return (
            replace(self, inputs=inputs, sides=None)
            for inputs in rounded_inputs(self.case, self.inputs, operands)
        )

    def pictures(self, scores: Tensors) -> list[Picture]:
        network, starts = self.case.network, self.case.sequences.step_starts[:-1]
        layers = range(min(network.num_layers, _PICTURED_LAYERS))
        sources: list[tuple[str, int, np.ndarray]] = []  # Scores by (packed row, direction, unit).
        if "reserve" in scores:
            slot = output_slot(network)
            sources += [
                ("h", n, slot_view(scores["reserve"][slot.plane * network.num_layers + n], slot))
                for n in layers
            ]
        elif "y" in scores:
            sources.append(
                (
                    "y",
                    network.num_layers - 1,
                    scores["y"][0].reshape(-1, network.directions, network.output_size),
                )
            )
        if "workspace" in scores:
            slot = row_layout(network).workspace["gates"]
            sources += [
                ("gate gradients", n, slot_view(scores["workspace"][n], slot).max(axis=2)) for n in layers
            ]
        by_row: list[tuple[str, int, int | None, np.ndarray]] = [
            (name, layer, direction, rows[:, direction])
            for name, layer, rows in sources
            for direction in range(network.directions)
        ]
        if "dx" in scores and "workspace" not in scores:
            by_row.append(("dx", 0, None, scores["dx"][0]))
        return [
            Picture(name, layer, direction, np.maximum.reduceat(rows, starts))
            for name, layer, direction, rows in by_row
        ]


def expected(case: Case, inputs: Inputs, buffers: bool = False) -> dict[str, Any]:
    """The float64 outputs that the case wants, in its shapes. `buffers` adds reserve and workspace."""
    reference = StockReference(case, inputs)
    result = {name: from_tensor(case, name, reference.exact[name]) for name in case.wanted}
    if buffers and case.training:
        result["reserve"] = join_reserve(
            reference.forward.reserve, reference.forward.mask, np.dtype(np.float64)
        )
    if buffers and case.has_backward:
        result["workspace"] = reference.exact["workspace"].reshape(-1)
    return result
