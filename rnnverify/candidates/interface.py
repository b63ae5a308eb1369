"""The form in which a kernel of the stock cells takes its inputs and returns its results."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from rnnverify import layouts
from rnnverify.candidates.capabilities import several
from rnnverify.candidates.masks import own_mask_faults
from rnnverify.candidates.results import Mismatch, Result
from rnnverify.cases.case import Case
from rnnverify.cases.data import Inputs
from rnnverify.cases.views import copy_as, kind_of_view
from rnnverify.cells import CELLS, STATE_OF
from rnnverify.conventions import CONVENTIONS
from rnnverify.layouts.buffers import dropout_shape, plane_shape, reserve_values
from rnnverify.network import Network
from rnnverify.references.stock.tensors import reserve_tensors, to_tensor
from rnnverify.support import checks
from rnnverify.support.arrays import to_numpy

_WEIGHT_FORMS = {"flat": None, "torch": layouts.to_state_dict, "onnx": layouts.to_onnx}


@dataclass(frozen=True, kw_only=True)
class Interface:
    """
    convention: whose reading it follows where libraries differ; None for that of the case.
    weights: how it takes w and returns dw: "flat", "torch" (a state dict) or "onnx" (W, R, B and P by name).
    gate_order: the order of the gates in flat weights, such as "ifgo"; or one order for each cell.
    padding: the marker in the padding of its y and dx; None if undefined.
    """

    convention: str | None = None
    weights: str = "flat"
    gate_order: Collection[str] = ()
    padding: float | None = 0.0

    def __post_init__(self) -> None:
        values = self.__dict__
        if self.convention is not None:
            values["convention"] = checks.choice("convention", self.convention, CONVENTIONS)
        if self.padding is not None:
            values["padding"] = checks.real("padding", self.padding)
        values["weights"] = checks.choice("weights", self.weights, _WEIGHT_FORMS)
        values["gate_order"] = tuple(str(order).lower() for order in several(self.gate_order))
        ours = [cell.gates for cell in CELLS.values() if len(cell.gates) > 1]
        for order in self.gate_order:
            if sorted(order) not in (sorted(cell.gates) for cell in CELLS.values()) or self.weights != "flat":
                raise ValueError(
                    f"gate_order must reorder {' or '.join(map(repr, ours))}, for flat weights; got {order!r}"
                )
        if len(set(map(frozenset, self.gate_order))) < len(set(self.gate_order)):
            raise ValueError(f"gate_order must give one order for each cell; got {self.gate_order}")

    def gate_orders(self, network: Network) -> tuple[str, str]:
        """Our order of the network's gates, and the candidate's."""
        ours = network.kind.gates
        return ours, next((order for order in self.gate_order if sorted(order) == sorted(ours)), ours)

    def handed(self, case: Case, inputs: Inputs) -> Inputs:
        network, convert = case.network, _WEIGHT_FORMS[self.weights]
        w = (
            convert(network, inputs.w)
            if convert
            else layouts.reorder_gates(network, inputs.w, *self.gate_orders(network))
        )
        others = ((name, array) for name, array in inputs.arrays().items() if name != "w")
        return Inputs(
            w=w, **{name: copy_as(kind_of_view(case.strided, name), array) for name, array in others}
        )

    def read(
        self, case: Case, returned: Mapping[str, Any], types: Mapping[str, str], spared: np.ndarray | None
    ) -> Result:
        """`types` has that of each output that is owed. The padding of the `spared` sequences may hold
        anything."""
        result = Result(path=str(returned.get("path") or ""))
        for name, dtype in types.items():
            if (array := self._output(case, name, returned.get(name), dtype, result)) is None:
                continue
            if name in ("y", "dx") and case.sequences.has_padding:
                faults = (
                    [] if self.padding is None else _padding_faults(case, name, array, self.padding, spared)
                )
                result.faults += faults
                if faults or self.padding is None:
                    result.padded[name] = array.copy()
            result.tensors[name] = to_tensor(case, name, array)
        _read_buffers(case, returned, result)
        if case.has_dropout and returned.get("dropout_mask") is not None:
            _read_own_mask(case, to_numpy("dropout_mask", returned["dropout_mask"]), result)
        return result

    def _output(self, case: Case, name: str, value: Any, dtype: str, result: Result) -> np.ndarray | None:
        if name == "dw" and isinstance(value, Mapping):
            try:
                value = (layouts.from_onnx if "W" in value else layouts.from_state_dict)(case.network, value)
            except (TypeError, ValueError) as error:
                result.faults.append(Mismatch(name, "shape", str(error)))
                return None
        array = result.checked(name, value, case.shape(name), dtype, name in STATE_OF)
        if name == "dw" and self.gate_order and array is not None:
            return layouts.reorder_gates(case.network, array, *self.gate_orders(case.network)[::-1])
        return array


def _read_buffers(case: Case, returned: Mapping[str, Any], result: Result) -> None:
    network, rows = case.network, case.sequences.rows
    if case.training and returned.get("reserve") is not None:
        shape = (layouts.reserve_size(network, rows, case.dtype),)
        if (array := result.checked("reserve", returned["reserve"], shape, case.dtype)) is not None:
            values = reserve_values(network, rows)
            result.tensors |= reserve_tensors(case, array[:values].astype(np.float64))
            if case.has_dropout:
                result.masks["reserve's mask"] = array[values:].copy().view(np.uint8)
    if case.has_backward and returned.get("workspace") is not None:
        shape = (layouts.workspace_size(network, rows),)
        if (array := result.checked("workspace", returned["workspace"], shape, case.dtype)) is not None:
            result.tensors["workspace"] = array.astype(np.float64).reshape(plane_shape(network, rows))


def _padding_faults(
    case: Case, name: str, array: np.ndarray, marker: float, spared: np.ndarray | None
) -> list[Mismatch]:
    padding = case.sequences.padding
    if spared is not None:
        padding = padding & ~(spared if case.layout == "seq_major" else spared[:, None])
    if not (array[padding] != array.dtype.type(marker)).any():
        return []
    dirty = (array != array.dtype.type(marker)) & padding[..., None]
    first = tuple(np.argwhere(dirty)[0])
    step, sequence = first[:2] if case.layout == "seq_major" else first[1::-1]
    message = (
        f"{dirty.sum()} values in the padding are not {marker:g}; "
        f"the first is {float(array[first]):.3g} at sequence {sequence}, step {step}"
    )
    return [Mismatch(name, "padding", message)]


def _read_own_mask(case: Case, mask: np.ndarray, result: Result) -> None:
    network = case.network
    shape = dropout_shape(network, case.sequences.rows)
    if mask.shape != shape:
        result.faults.append(Mismatch("dropout_mask", "shape", f"has shape {mask.shape}, not {shape}"))
    elif not ((mask == 0) | (mask == 1)).all():
        result.faults.append(Mismatch("dropout_mask", "mask", "holds values other than 0 and 1"))
    else:
        result.masks["dropout_mask"] = own = (mask == 1).astype(np.uint8)
        result.faults += own_mask_faults(own, network.dropout, network.rules.layers_share_mask)
