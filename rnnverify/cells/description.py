"""What there is to know about a cell, apart from its arithmetic, which is in the engines."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from rnnverify.activations import Activation

# An activation's role: ONNX's f, g and h.
GATE, CANDIDATE, CELL_OUTPUT = range(3)


class State(NamedTuple):
    """The names of a state's arrays, and the attribute of a network that gives its width."""

    initial: str
    final: str
    width: str

    @property
    def arrays(self) -> tuple[str, str, str, str]:
        return self.initial, self.final, f"d{self.initial}", f"d{self.final}"


HIDDEN_STATE = State("hx", "hy", "output_size")
CELL_STATE = State("cx", "cy", "hidden_size")


class Columns(NamedTuple):
    """A value for each unit, after the gates in a row of the buffers.

    It has a slot in the reserve's first plane, with its gradient in the workspace, and perhaps another
    slot in the second plane. `role` is that of the activation which reads the first. Where the network's
    attribute `width` is 0, the columns are absent.
    """

    first: str
    second: str | None = None
    role: int | None = None
    width: str = "hidden_size"


class Pin(NamedTuple):
    """A unit whose gate saturating data holds at one end, if there are `least_units`."""

    gate: str
    unit: int
    sign: int
    least_units: int = 3


@dataclass(frozen=True, kw_only=True, eq=False)
class Cell:
    """
    family: which of the engines' steps computes it.
    gates: their letters, in MIOpen's order; `roles` has the role of each one's activation.
    gate_orders: the orders of other libraries.
    variants: the options of a network that no other cell has.
    stages: for each buffer, the gates and slots of a step, each after all that it depends on. A key
        (buffer, variant) takes the place of a buffer's where the network has that variant.
    rewrites_buffers: as in MIOpen, its backward passes overwrite what they read.
    is_bounded: its outputs stay between -1 and 1.
    remembering: how each gate's bias follows the logarithm of the steps for which a unit is to remember.
        A cell with no such gate remembers through its recurrent matrix.
    passing: the sign of each gate's input at which a step forgets its state and puts out about 1.
    """

    name: str
    family: str
    gates: str
    roles: tuple[int, ...]
    activations: tuple[Activation, ...]
    states: tuple[State, ...] = (HIDDEN_STATE,)
    columns: tuple[Columns, ...] = ()
    gate_orders: Mapping[str, str] = field(default_factory=dict)
    variants: tuple[str, ...] = ()
    stages: Mapping[str | tuple[str, str], tuple[str, ...]]
    rewrites_buffers: bool = False
    is_bounded: bool = True
    pins: tuple[Pin, ...] = ()
    remembering: Mapping[str, float] = field(default_factory=dict)
    passing: tuple[int, ...]

    def places_in(self, library: str) -> list[int]:
        """Our gate at each of a library's places."""
        return [self.gates.index(gate) for gate in self.gate_orders.get(library, self.gates)]
