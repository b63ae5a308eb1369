"""Cases to and from the command lines of MIOpenDriver's `rnn` and `rnn_seq`."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from rnnverify.cases.case import Case
from rnnverify.cases.driver_flags import FLAGS, TYPE_SUFFIXES, Invocation, read_invocation
from rnnverify.cases.lengths import MAX_BATCH
from rnnverify.cells import CELLS
from rnnverify.layouts import LAYOUTS
from rnnverify.network import Network
from rnnverify.support import checks

_FORW = {"backward_weights": 0, "forward": 1, "backward_data": 3}
_MAX_LISTED = 4096
_SEED_FLAGS = ("seed_high", "seed_low")
# The driver reads each half of the seed as a signed 32-bit number, and takes a negative one for 0.
_SEED_HALVES = range(2**31)


@dataclass(frozen=True)
class DriverLine:
    """A line's case, what was assumed because the line does not say, and what the driver would ignore."""

    case: Case
    assumed: tuple[str, ...]
    ignored: tuple[str, ...]


def parse_line(line: str | Sequence[str], command: str = "rnn_seq") -> DriverLine:
    """Read flags, or a whole line with whatever precedes its command's name."""
    flags = read_invocation(line, command)
    case = _case(flags)
    assumed = {
        f"the type: float32 ({flags.family}fp16 selects float16)": case.dtype == "float32",
        "inference mode: training (--fwdtype 1 selects inference)": "fwdtype" not in flags.given,
        "the dropout seed: 0 (--seed_low and --seed_high set it)": case.has_dropout
        and flags.given.keys().isdisjoint(_SEED_FLAGS),
        "absent states: all are given and wanted": True,
        "the data: drawn here, in the ranges of MIOpen's tests": True,
    }
    ignored = [
        f"--{name} {half}: the driver reads a value outside 0 to 2^31 - 1 as 0"
        for name, half in _seed_halves(flags).items()
        if case.has_dropout and half not in _SEED_HALVES
    ]
    if flags.family == "rnn" and len(flags.numbers("batchsize")) > case.steps:
        ignored.append(f"the batch sizes after the first {case.steps}: --seq_len sets the number of steps")
    return DriverLine(case, tuple(text for text, applies in assumed.items() if applies), tuple(ignored))


def _case(flags: Invocation) -> Case:
    forw = flags.number("forw", 0, 7)
    sequences = _rnn_sequences(flags) if flags.family == "rnn" else _rnn_seq_sequences(flags)
    return Case(
        _network(flags),
        **sequences,
        dtype=flags.dtype,
        training=not flags.number("fwdtype", 0, 1),
        # A pass needs those before it.
        passes="forward" if forw == 1 else "backward_data" if forw in (2, 3) else "backward_weights",
        algorithm=flags.number("rnnalgo", 0, 2),
        data="miopen",
    )


def _network(flags: Invocation) -> Network:
    try:
        rate = float(flags.text("dropout"))
    except ValueError:
        raise ValueError(f"--dropout must be a number; got {flags.text('dropout')!r}") from None
    dropping = flags.number("use_dropout", 0, 1)
    high, low = (half if half in _SEED_HALVES else 0 for half in _seed_halves(flags).values())
    return Network(
        checks.choice("--mode", flags.text("mode"), CELLS),
        input_size=flags.number("in_h" if flags.family == "rnn" else "in_vec", 1),
        hidden_size=flags.number("hid_h", 1),
        num_layers=flags.number("num_layer", 1),
        bidirectional=bool(flags.number("bidirection", 0, 1)),
        bias=bool(flags.number("bias", 0, 1)),
        skip_input=bool(flags.number("inputmode", 0, 1)),
        dropout=rate if dropping else 0.0,
        dropout_seed=high << 32 | low if dropping else 0,
        convention="miopen",
    )


def _seed_halves(flags: Invocation) -> dict[str, int]:
    return {name: flags.number(name, -(2**31), 2**32 - 1) for name in _SEED_FLAGS}


def _rnn_sequences(flags: Invocation) -> dict[str, Any]:
    """`rnn` lists how many sequences are alive at each step. The last number holds for the other steps."""
    steps = flags.number("seq_len", 1)
    alive = flags.numbers("batchsize", MAX_BATCH)[:steps]
    if not alive or not alive[0]:
        raise ValueError(f"--batchsize must start with 1 or more; got {flags.text('batchsize')[:40]!r}")
    ended = []
    for step, (before, now) in enumerate(pairwise(alive), start=1):
        if now > before:
            raise ValueError(f"--batchsize must not increase from step to step; got {now} after {before}")
        ended += [step] * (before - now)
    layout = "seq_major" if flags.number("use_padding", 0, 1) else "packed"
    return {"lengths": [steps] * alive[-1] + ended[::-1], "steps": steps, "layout": layout}


def _rnn_seq_sequences(flags: Invocation) -> dict[str, Any]:
    """`rnn_seq` lists each sequence's length. The last number holds for the other sequences."""
    batch, listed = flags.number("batch_size", 1, MAX_BATCH), flags.numbers("seq_len_array")
    if len(listed) > batch:
        raise ValueError(f"--seq_len_array must have at most {batch} lengths, the batch; got {len(listed)}")
    return {
        "lengths": listed + listed[-1:] * (batch - len(listed)) if listed else None,
        "steps": flags.number("seq_len", 1),
        "batch": batch,
        "layout": LAYOUTS[flags.number("io_layout", 1, 3) - 1],
    }


def driver_line(case: Case) -> str | None:
    """The line that runs the same network on the same shapes, with the driver's own data."""
    network = case.network
    high, low = divmod(network.dropout_seed, 2**32)
    listed = list(case.lengths or ())
    while len(listed) > 1 and listed[-1] == listed[-2]:
        listed.pop()
    if (
        case.dtype not in TYPE_SUFFIXES
        or network.variants
        or case.absent
        or (case.has_dropout and network.dropout_states != Network.dropout_states)
        or (case.has_dropout and max(high, low) not in _SEED_HALVES)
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
        values |= {"use_dropout": 1, "dropout": network.dropout, "seed_low": low, "seed_high": high}
    flags = FLAGS["rnn_seq"]
    words = [word for name, value in values.items() if value != "" for word in (f"-{flags[name][0]}", value)]
    return shlex.join(["MIOpenDriver", f"rnn_seq{TYPE_SUFFIXES[case.dtype]}", *map(str, words)])
