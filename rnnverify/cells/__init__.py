"""The stock cells, a file each."""

from rnnverify.cells.description import Cell, State
from rnnverify.cells.gru import GRU
from rnnverify.cells.lstm import LSTM
from rnnverify.cells.rnn import RELU, TANH

# MIOpen's numbers are these places.
CELLS: dict[str, Cell] = {cell.name: cell for cell in (RELU, TANH, LSTM, GRU)}
STATES: tuple[State, ...] = tuple(dict.fromkeys(state for cell in CELLS.values() for state in cell.states))
# The state that each array, or its gradient, belongs to.
STATE_OF = {name: state for state in STATES for name in state.arrays}


def cells_with(variant: str) -> list[str]:
    return [name for name, cell in CELLS.items() if variant in cell.variants] or list(CELLS)
