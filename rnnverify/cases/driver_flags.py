"""MIOpenDriver's recurrent commands and their flags, and reading them from a pasted line."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from rnnverify.support import checks

# Long name: (short name, default). None marks a flag that does not change the case.
Flags = dict[str, tuple[str, str | None]]
_SHARED_FLAGS: Flags = {
    "forw": ("F", "0"),
    "fwdtype": ("c", "0"),
    "mode": ("m", "tanh"),
    "num_layer": ("l", "1"),
    "hid_h": ("H", "32"),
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
FLAGS: dict[str, Flags] = {
    "rnn": {
        "batchsize": ("n", "4"),
        "seq_len": ("k", "1"),  # The driver's help says 10, but it takes 1.
        "in_h": ("W", "32"),
        "use_padding": ("q", "0"),  # MIOpen's log and tests print -q, which the driver itself lacks.
        **_SHARED_FLAGS,
    },
    "rnn_seq": {
        "batch_size": ("n", "4"),
        "seq_len": ("k", "10"),
        "seq_len_array": ("K", ""),
        "in_vec": ("W", "32"),
        "io_layout": ("I", "1"),
        **_SHARED_FLAGS,
    },
}
TYPE_SUFFIXES = {"float32": "", "float16": "fp16"}
COMMANDS = {family + suffix: (family, dtype) for family in FLAGS for dtype, suffix in TYPE_SUFFIXES.items()}
_DRIVER = re.compile(r"MIOpenDriver(\.exe)?\W?$", re.IGNORECASE)


class Invocation(NamedTuple):
    """`family` is rnn or rnn_seq. `given` holds the values that the line sets, by the flags' long names."""

    family: str
    dtype: str
    given: dict[str, str]

    def text(self, name: str) -> str:
        return self.given.get(name, FLAGS[self.family][name][1] or "")

    def number(self, name: str, low: int, high: int = 2**31 - 1) -> int:
        return _whole(name, self.text(name), low, high)

    def numbers(self, name: str, high: int = 2**31 - 1) -> list[int]:
        return [_whole(name, text, 0, high) for text in self.text(name).split(",") if text]


def read_invocation(line: str | Sequence[str], command: str) -> Invocation:
    """From flags of `command`, or from a whole line, whose own command says how to read its flags."""
    words = line.split() if isinstance(line, str) else [word for part in line for word in part.split()]
    words = [word for word in words if word != "\\"]
    if line and not words:  # As from a variable that was never set. No argument at all means the defaults.
        raise ValueError("the line is blank")
    family, dtype = COMMANDS[checks.choice("the command", command, COMMANDS)]
    if (place := _place_of_command(words)) is not None:
        family, pasted_dtype = COMMANDS[checks.choice("the line's command", words[place], COMMANDS)]
        # MIOpen's tests print no suffix whatever the type, so only a suffix overrules `command`.
        dtype = pasted_dtype if TYPE_SUFFIXES[pasted_dtype] else dtype
        words = words[place + 1 :]
    return Invocation(family, dtype, _read_flags(words, family))


def _place_of_command(words: list[str]) -> int | None:
    places = [index for index in range(1, len(words)) if _DRIVER.search(words[index - 1])]
    # MIOpen also prints each line to its standard output, without the driver's name.
    places = places or [
        index
        for index, (before, word) in enumerate(zip(["", *words], words, strict=False))
        if word in COMMANDS and before not in ("-m", "--mode")
    ]
    if len(places) > 1:
        raise ValueError(f"give one MIOpenDriver line at a time; got {len(places)}")
    return places[0] if places else None


def _read_flags(words: list[str], family: str) -> dict[str, str]:
    flags = FLAGS[family]
    spellings = {word: name for name, (short, _) in flags.items() for word in (f"-{short}", f"--{name}")}
    given: dict[str, str] = {}
    pending = words[::-1]
    while pending:
        word, equals, value = pending.pop().partition("=")
        if word not in spellings and not word.startswith("--"):
            raise ValueError(f"expected a flag of MIOpenDriver {family}, such as -H or --hid_h; got {word!r}")
        name = spellings.get(word) or checks.choice(f"a flag of {family}", word[2:], flags)
        if not equals and (not pending or pending[-1] in spellings):
            raise ValueError(f"{word} needs a value")
        parts = [value if equals else pending.pop()]
        while parts[-1].endswith(",") and pending and pending[-1][0].isdigit():
            parts.append(pending.pop())
        given[name] = "".join(parts)
    return given


def _whole(name: str, text: str, low: int, high: int) -> int:
    if not re.fullmatch(r"[-+]?\d{1,20}", text):
        raise ValueError(f"--{name} must be a whole number; got {text!r}")
    return checks.integer(f"--{name}", int(text), low, high)
