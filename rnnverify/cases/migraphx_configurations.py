"""The valid configurations on which AMD MIGraphX's tests (MIT licence) compare its GPU with its CPU.

Each is float32 in layout 0. The source also passes clip=0, which to MIGraphX means no clip.
"""

from typing import NamedTuple


class Configuration(NamedTuple):
    """`inputs` are those after X, W and R, with _ for a placeholder."""

    op_type: str
    steps: int
    batch: int
    direction: str
    activations: str
    inputs: str
    outputs: str
    lengths: tuple[int, ...] | None = None


SIZES = {
    "RNN": {"input_size": 3, "hidden_size": 4},
    "GRU": {"input_size": 8, "hidden_size": 5},
    "LSTM": {"input_size": 8, "hidden_size": 5},
}
_ROWS: tuple[tuple, ...] = (
    ("RNN", 1, 2, "forward", "Tanh Tanh", "B _ initial_h", "Y Y_h"),
    ("RNN", 10, 2, "forward", "Tanh Tanh", "B _ initial_h", "Y Y_h"),
    ("RNN", 10, 2, "forward", "Tanh Tanh", "B sequence_lens initial_h", "Y Y_h", (5, 7)),
    ("RNN", 12, 2, "forward", "Tanh Tanh", "B sequence_lens initial_h", "Y Y_h", (10, 10)),
    ("RNN", 1, 2, "reverse", "Tanh Tanh", "B _ initial_h", "Y"),
    ("RNN", 2, 2, "reverse", "Tanh Tanh", "B _ initial_h", "Y"),
    ("RNN", 1, 2, "reverse", "Tanh Tanh", "", "Y"),
    ("RNN", 5, 2, "reverse", "Tanh Tanh", "B", "Y"),
    ("RNN", 10, 2, "forward", "Tanh Tanh", "B _", "Y_h"),
    ("RNN", 1, 2, "bidirectional", "Tanh Tanh", "B _ initial_h", "Y_h"),
    ("RNN", 10, 2, "bidirectional", "Tanh Tanh", "B _ initial_h", "Y_h"),
    ("RNN", 10, 2, "bidirectional", "Tanh Tanh", "", "Y_h"),
    ("GRU", 3, 2, "forward", "Sigmoid Tanh", "B _ initial_h", "Y_h Y"),
    ("GRU", 3, 2, "forward", "Sigmoid Tanh", "_ _ _", "Y"),
    ("GRU", 3, 3, "forward", "Sigmoid Tanh", "B sequence_lens initial_h", "Y_h Y", (3, 2, 1)),
    ("GRU", 3, 2, "forward", "Sigmoid Tanh", "", "Y"),
    ("GRU", 1, 2, "forward", "Sigmoid Tanh", "", "Y"),
    ("GRU", 1, 2, "forward", "", "", "Y"),
    ("GRU", 1, 2, "forward", "", "", "Y Y_h"),
    ("GRU", 3, 2, "forward", "Sigmoid", "B _ initial_h", "Y"),
    ("GRU", 3, 2, "reverse", "Sigmoid Tanh", "B _ initial_h", "Y_h"),
    ("GRU", 3, 2, "reverse", "Sigmoid Tanh", "", "Y"),
    ("GRU", 3, 2, "bidirectional", "Sigmoid Tanh", "B _ initial_h", "Y Y_h"),
    ("GRU", 3, 3, "bidirectional", "Sigmoid Tanh", "B sequence_lens initial_h", "Y Y_h", (2, 1, 3)),
    ("GRU", 3, 2, "bidirectional", "Sigmoid Tanh", "_ _ _", "Y"),
    ("GRU", 3, 2, "bidirectional", "Sigmoid Tanh", "", "Y"),
    ("GRU", 1, 2, "bidirectional", "Sigmoid Tanh", "", "Y"),
    ("GRU", 1, 2, "bidirectional", "", "", "Y"),
    ("GRU", 3, 2, "bidirectional", "Sigmoid", "B _ initial_h", "Y"),
    ("LSTM", 3, 2, "forward", "Sigmoid Tanh Tanh", "B sequence_lens initial_h initial_c P", "Y_h", (1, 2)),
    ("LSTM", 3, 2, "forward", "Sigmoid Tanh Tanh", "B _ initial_h initial_c P", "Y"),
    ("LSTM", 3, 2, "forward", "Sigmoid Tanh Tanh", "_ _ _ _ _", "Y"),
    ("LSTM", 3, 2, "forward", "Sigmoid Tanh Tanh", "", "Y"),
    ("LSTM", 3, 2, "forward", "Sigmoid Tanh Tanh", "", "Y Y_h"),
    ("LSTM", 3, 2, "forward", "Sigmoid Tanh Tanh", "", "Y Y_h Y_c"),
    ("LSTM", 1, 2, "forward", "Sigmoid Tanh Tanh", "", "Y"),
    ("LSTM", 1, 2, "forward", "", "", "Y"),
    ("LSTM", 3, 2, "forward", "Sigmoid", "B _ initial_h", "Y"),
    ("LSTM", 3, 2, "reverse", "Sigmoid Tanh Tanh", "B _ initial_h initial_c P", "Y_h"),
    ("LSTM", 3, 2, "reverse", "Sigmoid Tanh Tanh", "", "Y"),
    ("LSTM", 3, 2, "reverse", "Sigmoid Tanh Tanh", "", "Y_c"),
    ("LSTM", 3, 2, "bidirectional", "Sigmoid Tanh Tanh", "B _ initial_h initial_c P", "Y_h"),
    ("LSTM", 3, 2, "bidirectional", "Sigmoid Tanh", "B sequence_lens initial_h", "Y", (3, 2)),
    ("LSTM", 3, 2, "bidirectional", "Sigmoid Tanh", "", "Y"),
    ("LSTM", 1, 2, "bidirectional", "Sigmoid Tanh", "", "Y"),
    ("LSTM", 1, 2, "bidirectional", "", "", "Y"),
    ("LSTM", 3, 2, "bidirectional", "Sigmoid", "B sequence_lens initial_h", "Y", (2, 2)),
    ("LSTM", 3, 2, "bidirectional", "Tanh Sigmoid", "B _ initial_h", "Y"),
)
CONFIGURATIONS = tuple(Configuration(*row) for row in _ROWS)
