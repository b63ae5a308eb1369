"""The default cases of a recurrence, from its sizes and from what its kernel takes."""

import contextlib
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from random import Random
from typing import Any

from rnnverify.cases.common import EARLIER_CALLS, GRADIENT_SCALES
from rnnverify.cases.covering import covering_rows
from rnnverify.cases.lengths import KINDS
from rnnverify.cases.recurrent.axes import LOSSES, OPTIONS
from rnnverify.cases.recurrent.case import RecurrentCase
from rnnverify.cases.recurrent.data import kinds_of_data
from rnnverify.cases.recurrent.fields import Axes
from rnnverify.cases.views import KINDS as VIEWS
from rnnverify.recurrences.signature import Signature

Row = dict[str, Any]
_STEPS = (1, 2, *(chunk + beside for chunk in (16, 32, 64, 128, 256) for beside in (-1, 0, 1)), 100)
# Several chunks and a partial one, of the common sizes and of all of them; and whole chunks of all.
_SOME_CHUNKS, _ALL_CHUNKS, _WHOLE_CHUNKS = 150, 300, 256
# Past what 16 bits, or the second axis of a CUDA grid, can count.
_THIN = 2**16 + 37
# Sequences that end on, before and after a chunk's edge, and empty ones in each place.
_LENGTH_LISTS = ((64, 1, 65, 128, 31, 256, 17), (0, 5, 0, 0, 70, 0))
# How a sequence is parted: the share of its steps in the first call, and whether the rest is decoded.
_PARTINGS = {None: None, "split": (0.4, False), "halves": (0.5, False), "decode": (0.85, True)}
_RELATED: tuple[Row, ...] = ({}, {"calls": 2}, *({"earlier": kind} for kind in EARLIER_CALLS))
# By `_work`. A dearer case is made thinner; a thin one runs forward only, or not at all.
_DEAR, _DEAREST = 6e6, 1.5e9
_MOST_ELEMENTS = 10**8


@dataclass(frozen=True)
class Grid:
    """
    size_sets: the first is the usual one.
    only: the values that some axes are kept to.
    taken: the case, with its shapes, if the kernel takes it.
    speed: how many times as quick as one core the reference's device is.
    """

    signature: Signature
    size_sets: list[Axes]
    only: Mapping[str, tuple[Any, ...]]
    taken: Callable[[RecurrentCase], RecurrentCase | None]
    speed: float

    @cached_property
    def _values(self) -> dict[str, tuple[Any, ...]]:
        values = {
            "features": tuple(self.size_sets),
            "steps": _STEPS,
            "batch": (2, 1, 3),
            "lengths": (None, "unsorted", "zero", "short", "full"),
            "packed": (False, True),
            "initial": (True, False),
            "loss": LOSSES,
            "data": kinds_of_data(self.signature),
            "strided": (False, True, *VIEWS),
        }
        return values | {name: own for name, own in self.only.items() if name not in ("dtype", "seed")}

    def smoke(self) -> list[RecurrentCase]:
        return self._cases(self._alone())

    def standard(self) -> list[RecurrentCase]:
        """The most telling first."""
        return self._cases([*self._alone(), *self._crossed(), *self._pairs(), *self._views(), *self._thin()])

    def _cases(self, rows: Iterable[Row]) -> list[RecurrentCase]:
        made = (self._case(row, turn, dtype) for turn, row in enumerate(rows) for dtype in self.only["dtype"])
        cases = dict.fromkeys(case for case in made if case is not None)
        return [case.replace(seed=seed) for case in cases for seed in self.only.get("seed", (0,))]

    def _alone(self) -> Iterator[Row]:
        """Each option with every other at its default, so that a failure has one cause."""
        yield from ({"steps": steps} for steps in (_SOME_CHUNKS, *self._values["steps"]))
        for name in (name for name in self._values if name not in ("steps", "packed")):
            yield from ({name: value} for value in self._values[name])
        yield from _RELATED
        yield from ({"parting": parting} for parting in _PARTINGS)
        yield from ({"gradient_scale": scale} for scale in GRADIENT_SCALES)

    def _crossed(self) -> Iterator[Row]:
        """What a kernel carries between chunks and calls shows only when all of these are right for it."""
        yield from self._product(("data", "initial"), steps=_ALL_CHUNKS, batch=2)
        yield from self._product(("data", "loss"), batch=1)
        yield from self._product(("initial", "loss"), steps=_ALL_CHUNKS, batch=1, data=self._lasting)
        yield from self._product(("initial", "loss"), steps=_WHOLE_CHUNKS, batch=2, data=self._lasting)
        yield from self._product(("initial", "loss", "features"), steps=1)
        yield from self._product(("features", "data"), steps=35)
        for parting in _PARTINGS:
            yield from self._product(("initial",), parting=parting, data=self._lasting)
        for lengths in ("ragged", "unsorted", *_LENGTH_LISTS):
            yield from self._product(("packed", "initial"), lengths=lengths, data=self._lasting)

    @property
    def _lasting(self) -> str:
        """The data with the longest memory."""
        return next((kind for kind in ("long", "biased") if kind in self._values["data"]), "normal")

    def _product(self, names: tuple[str, ...], **fixed: Any) -> Iterator[Row]:
        for values in itertools.product(*(self._values[name] for name in names)):
            yield fixed | dict(zip(names, values, strict=True))

    def _pairs(self) -> Iterator[Row]:
        values = self._values | {"related": _RELATED, "parting": (None, "split", "decode")}
        rules = [
            (
                ("lengths", "packed"),
                lambda lengths, packed: lengths is not None or not packed or "packed" in self.only,
            ),
            (("lengths", "parting"), lambda lengths, parting: lengths is None or parting is None),
            (("loss", "parting"), lambda loss, parting: loss == "none" or parting != "decode"),
        ]
        varied = [name for name in values if len(values[name]) > 1]
        for row in covering_rows(values, varied, 2, [rule for rule in rules if set(rule[0]) <= set(varied)]):
            yield row | row.pop("related")

    def _views(self) -> Iterator[Row]:
        names = (*self.signature.states, *self.signature.inputs, *self.signature.incoming)
        yield from ({"strided": f"{view}_{name}", "steps": 19} for name in names for view in VIEWS)

    def _thin(self) -> Iterator[Row]:
        yield {"batch": 35, "steps": 35}
        for packed in self._values["packed"]:
            yield {"batch": 35, "steps": 35, "lengths": "unsorted", "packed": packed}
        yield {"steps": 1100, "data": self._lasting, "is_thin": True}
        yield {"batch": _THIN, "steps": 2, "is_thin": True}
        yield {"batch": 1, "steps": _THIN, "is_thin": True}

    def random(self, random: Random) -> Iterator[RecurrentCase]:
        """Without end, unless the kernel takes none."""
        misses = 0
        while misses < 1000:
            row = {name: random.choice(values) for name, values in self._values.items()}
            row |= {"steps": round(2 ** random.uniform(0, 9.5)), "batch": random.randint(1, 6)}
            row |= {"parting": random.choice([None, None, *_PARTINGS])} | random.choice([{}, {}, *_RELATED])
            case = self._case(row, random.randrange(1000), random.choice(self.only["dtype"]))
            misses = 0 if case else misses + 1
            if case:
                yield case.replace(seed=random.choice(self.only.get("seed", [random.randrange(2**32)])))

    def _case(self, row: Row, turn: int, dtype: str) -> RecurrentCase | None:
        """`turn` picks among the values that an axis is kept to, where the row's own is not one of them."""
        row = self._valid(row)
        for name, values in self.only.items():
            if name != "seed" and row.get(name, OPTIONS.defaults[name]) not in values:
                row[name] = values[turn % len(values)]
        row |= {"dtype": dtype, "packed": row.get("packed", False) and row.get("lengths") is not None}
        if isinstance(row.get("lengths"), tuple):
            row |= {"batch": len(row["lengths"])} | (
                {} if "steps" in self.only else {"steps": max(row["lengths"])}
            )
        if (parting := _PARTINGS[row.pop("parting", None)]) and "split" not in self.only:
            row["split"] = max(1, int(row["steps"] * parting[0])) if row["steps"] > 1 else 0
        row["decode"] = row.get("decode", False) and bool(row.get("split"))
        if row.pop("is_thin", False):
            return self._thinnest(row)
        case = self._taken(row)
        if case and str(case.strided).partition("_")[2] not in ("", *case.given):
            return None
        return self._thinnest(row) if case and _work(case) > _DEAR * self.speed else case

    def _valid(self, row: Row) -> Row:
        """With what its options need of the others."""
        row = {"features": self.size_sets[0], "batch": 2, "steps": _SOME_CHUNKS, **row}
        if row.get("earlier") == "lengths" and not row.get("lengths"):
            row |= {"lengths": "unsorted", "parting": None}
        if isinstance(row.get("lengths"), str):
            batch, steps = KINDS[row["lengths"]]
            row |= {
                "batch": max(row["batch"], batch + (row["lengths"] == "zero") * 2),
                "steps": max(row["steps"], steps),
            }
        if row.get("parting") == "decode":
            row |= {"loss": "none", "decode": True}
        if row.get("earlier") == "inputs" and not self.signature.weights:
            row["earlier"] = "data"
        return row

    def _taken(self, row: Row) -> RecurrentCase | None:
        with contextlib.suppress(ValueError):
            return self.taken(RecurrentCase(self.signature.name, **row))
        return None

    def _thinnest(self, row: Row) -> RecurrentCase | None:
        for loss in (row.get("loss", "both"), "none"):
            cases = (self._taken(row | {"features": features, "loss": loss}) for features in self.size_sets)
            case = min(filter(None, cases), key=_work, default=None)
            if case and _work(case) <= _DEAREST * self.speed and case.elements <= _MOST_ELEMENTS:
                return case
        return None


def _work(case: RecurrentCase) -> int:
    return case.steps * case.step_elements * (3 if case.has_backward else 1)
