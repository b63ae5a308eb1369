"""Cases to and from the command line of MIOpenDriver's `rnn_seq`."""

import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass

from rnnverify.cases.case import Case
from rnnverify.cases.strings import MAX_BATCH
from rnnverify.cells import CELLS
from rnnverify.layouts import LAYOUTS
from rnnverify.network import Network
from rnnverify.support import checks

COMMANDS = {"rnn_seq": "float32", "rnn_seqfp16": "float16"}
# Long name: (short name, default). None marks a flag that does not change the case.
FLAGS: dict[str, tuple[str, str | None]] = {
    "forw": ("F", "0"),
    "fwdtype": ("c", "0"),
    "mode": ("m", "tanh"),
    "io_layout": ("I", "1"),
    "num_layer": ("l", "1"),
    "batch_size": ("n", "4"),
    "seq_len": ("k", "10"),
    "seq_len_array": ("K", ""),
    "hid_h": ("H", "32"),
    "in_vec": ("W", "32"),
    "bidirection": ("r", "0"),
    "bias": ("b", "0"),
    "inputmode": ("p", "0"),
    "rnnalgo": ("a", "0"),
    "use_dropout": ("U", "0"),
    "dropout": ("P", "0.0"),
    "seed_low": ("L", "0"),
    "seed_high": ("M", "0"),
    "iter": ("i", None),
    "verify": ("V", None),
    "wall": ("w", None),
    "time": ("t", None),
    "datatype": ("f", None),
    "dump_output": ("o", None),
}
_DEFAULTS = {name: default for name, (_, default) in FLAGS.items() if default is not None}
_SPELLINGS = {spelling: name for name, (short, _) in FLAGS.items() for spelling in (f"-{short}", f"--{name}")}
_FORW = {"backward_weights": 0, "forward": 1, "backward_data": 3}
_MAX_LISTED = 4096


@dataclass(frozen=True)
class DriverLine:
    """A line's case, and what was assumed because the line does not say."""

    case: Case
    assumed: tuple[str, ...]


def parse_line(line: str | Sequence[str], command: str = "rnn_seq") -> DriverLine:
    """Read flags, or a whole line with whatever precedes its command's name."""
    words = line.split() if isinstance(line, str) else [word for part in line for word in part.split()]
    words = [word for word in words if word != "\\"]
    if line and not words:  # As from a variable that was never set. No argument at all means the defaults.
        raise ValueError("the line is blank")
    named = [index for index, word in enumerate(words) if word.startswith("rnn_seq")]
    if named:
        pasted = checks.choice("the command", words[named[0]], COMMANDS)
        # A printed line says rnn_seq whatever its type was.
        command, words = pasted if pasted != "rnn_seq" else command, words[named[0] + 1 :]
    given = _read_flags(words)
    case = _case(_DEFAULTS | given, COMMANDS[checks.choice("the command", command, COMMANDS)])
    assumed = {
        "the type: float32 (rnn_seqfp16 selects float16)": case.dtype == "float32",
        "inference mode: training (--fwdtype 1 selects inference)": "fwdtype" not in given,
        "the dropout seed: 0 (--seed_low and --seed_high set it)": case.has_dropout
        and not {"seed_low", "seed_high"} & given.keys(),
        "absent states: all are given and wanted": True,
        "the data: drawn here, in the ranges of MIOpen's tests": True,
    }
    return DriverLine(case, tuple(text for text, applies in assumed.items() if applies))


def _read_flags(words: list[str]) -> dict[str, str]:
    given: dict[str, str] = {}
    pending = words[::-1]
    while pending:
        word, equals, value = pending.pop().partition("=")
        if word not in _SPELLINGS and not word.startswith("--"):
            raise ValueError(f"expected one of MIOpenDriver's flags, such as -H or --hid_h; got {word!r}")
        name = _SPELLINGS.get(word) or checks.choice("a flag", word[2:], FLAGS)
        if not equals and (not pending or pending[-1] in _SPELLINGS):
            raise ValueError(f"{word} needs a value")
        given[name] = value if equals else pending.pop()
        while name == "seq_len_array" and given[name].endswith(",") and pending and pending[-1][0].isdigit():
            given[name] += pending.pop()
    return given


def _whole(name: str, text: str, low: int, high: int = 2**31 - 1) -> int:
    if not re.fullmatch(r"[-+]?\d{1,20}", text):
        raise ValueError(f"--{name} must be a whole number; got {text!r}")
    return checks.integer(f"--{name}", int(text), low, high)


def _case(flags: dict[str, str], dtype: str) -> Case:
    def number(name: str, low: int, high: int = 2**31 - 1) -> int:
        return _whole(name, flags[name], low, high)

    try:
        rate = float(flags["dropout"])
    except ValueError:
        raise ValueError(f"--dropout must be a number; got {flags['dropout']!r}") from None
    dropping = number("use_dropout", 0, 1)
    low, high = (number(name, 0, 2**32 - 1) for name in ("seed_low", "seed_high"))
    network = Network(
        checks.choice("--mode", flags["mode"], CELLS),
        input_size=number("in_vec", 1),
        hidden_size=number("hid_h", 1),
        num_layers=number("num_layer", 1),
        bidirectional=bool(number("bidirection", 0, 1)),
        bias=bool(number("bias", 0, 1)),
        skip_input=bool(number("inputmode", 0, 1)),
        dropout=rate if dropping else 0.0,
        dropout_seed=high << 32 | low if dropping else 0,
        convention="miopen",
    )
    batch = number("batch_size", 1, MAX_BATCH)
    listed = [_whole("seq_len_array", text, 0) for text in flags["seq_len_array"].split(",") if text]
    if len(listed) > batch:
        raise ValueError(f"--seq_len_array must have at most {batch} lengths, the batch; got {len(listed)}")
    forw = number("forw", 0, 7)
    return Case(
        network,
        lengths=listed + listed[-1:] * (batch - len(listed)) if listed else None,
        steps=number("seq_len", 1),
        batch=batch,
        layout=LAYOUTS[number("io_layout", 1, 3) - 1],
        dtype=dtype,
        training=not number("fwdtype", 0, 1),
        # A pass needs those before it.
        passes="forward" if forw == 1 else "backward_data" if forw in (2, 3) else "backward_weights",
        algorithm=number("rnnalgo", 0, 2),
        data="miopen",
    )


def driver_line(case: Case) -> str | None:
    """The line that runs the same network on the same shapes, with the driver's own data."""
    network = case.network
    commands = {dtype: command for command, dtype in COMMANDS.items()}
    listed = list(case.lengths or ())
    while len(listed) > 1 and listed[-1] == listed[-2]:
        listed.pop()
    if (
        case.dtype not in commands
        or network.variants
        or case.absent
        or (case.has_dropout and network.dropout_states != Network.dropout_states)
        or 0 in (case.batch, case.steps)
        or len(listed) > _MAX_LISTED
    ):
        return None
    values = {
        "forw": _FORW[case.passes] if case.training else 1,
        "fwdtype": int(not case.training),
        "mode": network.cell,
        "io_layout": LAYOUTS.index(case.layout) + 1,
        "num_layer": network.num_layers,
        "batch_size": case.batch,
        "seq_len": case.steps,
        "seq_len_array": ",".join(map(str, listed)),
        "hid_h": network.hidden_size,
        "in_vec": network.input_size,
        "bidirection": int(network.bidirectional),
        "bias": int(network.bias),
        "inputmode": int(network.skip_input),
        "rnnalgo": case.algorithm,
    }
    if network.dropout:
        high, low = divmod(network.dropout_seed, 2**32)
        values |= {"use_dropout": 1, "dropout": network.dropout, "seed_low": low, "seed_high": high}
    words = [word for name, value in values.items() if value != "" for word in (f"-{FLAGS[name][0]}", value)]
    return shlex.join(["MIOpenDriver", commands[case.dtype], *map(str, words)])
