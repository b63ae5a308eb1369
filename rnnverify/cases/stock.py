"""The grids that are fixed lists of parts."""

from typing import Any

from rnnverify.arithmetic import DTYPES
from rnnverify.cases.axes import STATE_FLAGS
from rnnverify.cases.combining import Part
from rnnverify.layouts import LAYOUTS

BOTH = (False, True)
# A covering array gives an axis its first value wherever it is free to, so what checks most comes first.
_ON_FIRST = (True, False)
_CELLS = ("lstm", "gru", "tanh", "relu")
_STRUCTURE = {
    "cell": _CELLS,
    "bidirectional": _ON_FIRST,
    "bias": _ON_FIRST,
    "training": _ON_FIRST,
    "layout": LAYOUTS,
    "dtype": tuple(DTYPES),
}
_OPTIONS = {"skip_input": BOTH, "dropout": (0.0, 0.25), **dict.fromkeys(STATE_FLAGS, _ON_FIRST)}


def smoke() -> list[Part]:
    sizes = {"input_size": (3, 5), "hidden_size": (5, 8), "batch": 4, "steps": 6, "num_layers": (1, 2)}
    return [Part.of(2, (), **_STRUCTURE, **_OPTIONS, **sizes, lengths=[None, "ragged", "unsorted", "zero"])]


def sizes() -> list[Part]:
    """Libraries pick kernels by size class, so hidden size and batch cross all classes, ragged or not."""
    common = {"dtype": tuple(DTYPES), "cell": _CELLS, "bidirectional": _ON_FIRST, "lengths": [None, "ragged"]}

    def part(strength: int, **axes: Any) -> Part:
        return Part.of(strength, (), **common | axes)

    classes = {
        "hidden_size": (1, 2, 8, 13, 16, 24, 31, 32, 33, 40, 48, 64, 65, 80, 96, 128),
        "batch": (1, 2, 7, 8, 16, 17, 24, 32, 33, 48, 64),
        "input_size": (5, 32),
        "steps": (3, 7),
        "num_layers": (1, 2),
    }
    modes = {"training": _ON_FIRST, "layout": LAYOUTS}
    dropouts = {"dropout": (0.1, 0.5, 0.9, 1.0), "dropout_seed": (1, 2**32 + 5, 2**64 - 1)}
    return [
        part(3, **classes),
        # Inference often has kernels of its own.
        part(2, **classes, training=False, layout=LAYOUTS, hx=_ON_FIRST, bias=_ON_FIRST),
        part(
            2, hidden_size=(127, 129, 160, 192, 255, 256, 257), input_size=(9, 64), batch=(3, 8, 40), steps=4
        ),
        part(1, hidden_size=(320, 384, 511, 512, 513), input_size=9, batch=(2, 8), steps=3),
        part(2, input_size=(33, 65, 127, 128, 129, 257, 1025), hidden_size=(8, 19), batch=4, steps=3),
        part(2, batch=(65, 96, 127, 128, 129, 257, 1025), hidden_size=(8, 19), steps=3, **modes),
        part(2, num_layers=(4, 5, 9), hidden_size=(8, 11), batch=4, steps=4, **modes),
        part(
            2, steps=(63, 64, 65, 130, 257), hidden_size=(5, 16), batch=(2, 5), data=("normal", "saturating")
        ),
        part(1, steps=1030, hidden_size=8, batch=2),
        # Some masks have more elements than there are generators, so that each draws again.
        part(2, **dropouts, num_layers=(2, 3), hidden_size=(9, 40), batch=(4, 33), steps=14),
        *(
            part(1, lengths=None, input_size=2, hidden_size=2, batch=batch, steps=steps)
            for batch, steps in ((255, 257), (256, 256), (258, 255), (65537, 1))
        ),
    ]


def large() -> list[Part]:
    shapes = [  # input, hidden, layers, bidirectional, batch, steps, lengths, dropout
        (64, 64, 2, False, 16, 100, None, 0.0),
        (128, 128, 2, True, 32, 100, "ragged", 0.25),
        (256, 256, 1, False, 64, 150, None, 0.0),
        (512, 512, 1, False, 32, 25, None, 0.0),
        (1024, 1024, 1, False, 64, 25, None, 0.0),
        (37, 100, 3, True, 33, 40, "unsorted", 0.0),
        (100, 257, 2, True, 33, 20, "zero", 0.0),
    ]
    names = (
        "input_size",
        "hidden_size",
        "num_layers",
        "bidirectional",
        "batch",
        "steps",
        "lengths",
        "dropout",
    )
    return [Part.of(None, (), cell=_CELLS, **dict(zip(names, shape, strict=True))) for shape in shapes]


def miopen() -> list[Part]:
    """MIOpen's rnn_seq_api and lstm_multi_stream, with the valid combinations that it filters out."""
    common = {"cell": "lstm", "num_layers": 3, "convention": "miopen", "data": "miopen", "states_5d": BOTH}
    common |= {"cx": BOTH, "cy": BOTH}
    seq_api = Part.of(
        None,
        (),
        **common,
        input_size=7,
        hidden_size=13,
        dropout=(0.0, 0.25),
        training=BOTH,
        bidirectional=BOTH,  # MIOpen also lists skip input, which these sizes make invalid.
        algorithm=2,
        layout="batch_major",
        batch=6,
        steps=15,
        lengths=[(1, 15, 14, 15, 14, 1), (1, 0, 3, 4, 2, 0), (1, 2, 3, 4), (4, 3, 2, 1), (4, 4, 4, 4), (1,)],
    )
    multi_stream = Part.of(
        None,
        (),
        **common,
        input_size=(1, 7),
        hidden_size=(13, 1),
        bias=BOTH,
        batch=(1, 6),
        steps=38,
        lengths=[(34, 3, 2, 1), (1, 15, 34, 15, 34, 1), None],
        hx=BOTH,
        hy=BOTH,
    )
    return [seq_api, multi_stream]
