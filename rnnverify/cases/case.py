"""A case of a stock cell: one computation to check, as a value."""

import contextlib
import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import cached_property, lru_cache
from typing import Any

from rnnverify.arithmetic import FORMATS
from rnnverify.cases import shrinking
from rnnverify.cases.axes import AXES, STATE_FLAGS
from rnnverify.cases.axis import AxisTable, plain_words
from rnnverify.cases.common import further_seed
from rnnverify.cases.data import Inputs, make_inputs
from rnnverify.cases.fields import NETWORK_FIELDS, CaseFields
from rnnverify.cases.lengths import KINDS, MAX_BATCH, make_lengths, write_lengths
from rnnverify.cases.protocol import BaseCase, Changes
from rnnverify.cells import CELLS, cells_with
from rnnverify.conventions import CONVENTIONS
from rnnverify.engine.passes import PASS_OF
from rnnverify.layouts import workspace_size
from rnnverify.network import VARIANTS, Network
from rnnverify.support import checks

# Cases that share one network object find its cached tables without comparing fields.
_shared_network: Any = lru_cache(maxsize=4096, typed=True)(Network)


class Case(CaseFields, BaseCase):
    __doc__ = CaseFields.__doc__

    @property
    def axes(self) -> AxisTable:
        return AXES

    def values(self) -> Mapping[str, Any]:
        return {name: getattr(self.network if name in NETWORK_FIELDS else self, name) for name in AXES}

    def inputs(self, **own: Any) -> Inputs:
        """The case's data, which is the same in every process and release. `own` arrays replace theirs."""
        return make_inputs(self, **own)

    def replace(self, **changes: Any) -> "Case":
        """A copy with other values for fields of the case or of its network."""
        changes = {checks.choice("a field", name, ("network", *AXES)): v for name, v in changes.items()}
        if len(changes) == 1 and "seed" in changes:
            return self._reseeded(AXES["seed"].check("seed", changes["seed"]))
        of_network = {name: changes.pop(name) for name in NETWORK_FIELDS if name in changes}
        if of_network:
            changes["network"] = replace(self.network, **of_network)
        if changes.get("lengths") is not None:
            changes.setdefault("batch", None)
        return replace(self, **changes)

    def _reseeded(self, seed: int) -> "Case":
        """Large grids are mostly seeds, on which no other field depends. The seed ends the string."""
        case = object.__new__(Case)
        text = self._text.removesuffix(AXES.write({"seed": self.seed})) + AXES.write({"seed": seed})
        case.__dict__.update(self.__dict__, seed=seed, _text=text)
        return case

    def under(self, convention: str) -> "Case":
        """The same case, to be judged by another convention."""
        if convention == self.network.convention:
            return self
        clip = self.network.clip or None  # Only one convention accepts 0, and ignores it.
        return self.replace(convention=convention, clip=clip, listed_activations=None)

    def earlier_cases(self, batches: tuple[int, ...] = (3, 8)) -> Iterator["Case"]:
        """Each could be the call that comes first; the one that tells most leads."""
        plain = {
            "earlier": None,
            "calls": 1,
            "data": "normal",
            "zeros": None,
            "seed": further_seed(self.seed, 7),
        }
        for changes in self._earlier_changes(batches):
            with contextlib.suppress(ValueError):
                yield self.replace(**plain, **changes)

    def _earlier_changes(self, batches: tuple[int, ...]) -> Iterator[Changes]:
        own = self.sequence_lengths
        if self.earlier == "mode":
            yield {"training": not self.training}
            yield {"training": not self.training, "passes": "forward"}
        elif self.earlier == "batch":
            for size in (size for size in batches if size != self.batch):
                lengths = self.lengths and sorted((own * size)[:size], reverse=True)
                yield {"batch": size, "lengths": lengths}
        elif self.earlier == "lengths":
            if self.layout == "packed" and len(own) > 2 and own[1] > own[-1] + 1:  # As many rows as before.
                yield {"lengths": sorted((own[0], own[1] - 1, *own[2:-1], own[-1] + 1), reverse=True)}
            for kind in ("full", "ragged", "short"):
                fits = self.batch >= KINDS[kind][0] and self.steps >= KINDS[kind][1]
                if fits and (lengths := list(make_lengths(kind, self.batch, self.steps))) != list(own):
                    yield {"lengths": lengths}
        else:
            yield {}

    def pass_of(self, name: str) -> str:
        return PASS_OF.get(name, "forward")

    @cached_property
    def _rows(self) -> int:
        return self.batch * self.steps if self.lengths is None else sum(self.lengths)

    @property
    def elements(self) -> int:
        network = self.network
        stored_rows = self._rows if self.layout == "packed" else self.batch * self.steps
        return (
            (3 * workspace_size(network, self._rows) if self.training else 0)
            + network.weight_size
            + stored_rows * (network.input_size + network.output_width)
            + sum(map(math.prod, network.state_shapes(self.batch)))
        )

    @cached_property
    def cost(self) -> float:
        return cost_of({**self.values(), "batch": self._rows / max(self.steps, 1)})

    def ways_to_shrink(self) -> list[Callable[[Any], Iterator[Changes]]]:
        return list(shrinking.WAYS)

    def options(self) -> dict[str, str]:
        network, lengths = self.network, self.sequence_lengths
        flags = {
            "dropout": self.has_dropout,
            "ragged": len(set(lengths)) > 1,
            "padding": self.sequences.has_padding,
            "unsorted": not self.sequences.is_sorted,
            "empty sequence": 0 in lengths,
            **{name: self.has(name) for name in STATE_FLAGS if self._exists(name)},
        }
        options = {
            name: text
            for name, text in super().options().items()
            if name not in VARIANTS or network.cell in cells_with(name)
        }
        mode = {"mode": "training" if self.training else "inference"}
        return options | mode | {name: plain_words(value) for name, value in flags.items()}

    def classes(self) -> set[str]:
        is_gated = self.network.gates > 1
        alike = sorted(name for name, cell in CELLS.items() if (len(cell.gates) > 1) == is_gated)
        flags = {
            "dtype: a half type": FORMATS[self.dtype].is_narrow,
            "strided: any": bool(self.strided),
            "earlier: any": bool(self.earlier),
            "final states: any": any(self.has(state.final) for state in self.network.kind.states),
        }
        flags |= {"y: no": not self.has("y"), f"lengths: {'none' if self.lengths is None else 'given'}": True}
        flags |= {f"{name}: yes": True for name in self._activation_classes()}
        return {f"cell: {' or '.join(alike)}", *(text for text, holds in flags.items() if holds)}

    def _activation_classes(self) -> list[str]:
        network = self.network
        others = [each.name for each in network.activations or () if each not in network.kind.activations]  # type: ignore[union-attr]
        differ = network.bidirectional and network.activations_of(0) != network.activations_of(1)
        return [
            *(f"activation {name}" for name in dict.fromkeys(others)),
            *["activations by direction"] * differ,
        ]

    def support_rows(self) -> dict[str, tuple[str, ...]]:
        lengths, activations = ("lengths", "padding", "ragged", "unsorted"), self._activation_classes()
        dropped = (*CONVENTIONS, *lengths, *STATE_FLAGS, "mode")
        return {
            "training": ("mode",) * self.training,
            "inference": ("mode",) * (not self.training),
            "several layers": ("num_layers",) * (self.network.num_layers > 1),
            "lengths": lengths * (sum(self.sequence_lengths) < self.batch * self.steps),
            **{label: names for label, names in super().support_rows().items() if label not in dropped},
            "activations": ("activations", *activations) * bool(self.network.activations),
            # On other data, one function can pass for another.
            **{name: (name,) * (self.data == "normal" and not self.zeros) for name in activations},
            **{
                f"no {name}": (name,) * (not self.has(name))
                for name in ("y", *STATE_FLAGS)
                if self._exists(name)
            },
            **{f"given {name}": (name,) * self.has(name) for name, *_ in self.network.kind.states},
        }

    def direction_name(self, direction: int) -> str:
        if not (self.network.bidirectional or self.network.reverse):
            return ""
        return "reverse" if self.network.runs_in_reverse(direction) else "forward"

    @staticmethod
    def from_fields(values: Mapping[str, Any]) -> "Case":
        """A case from the fields of a case and of its network, side by side."""
        own: dict[str, Any] = {name: tuple(v) if type(v) is list else v for name, v in values.items()}
        return Case(_shared_network(**{name: own.pop(name) for name in NETWORK_FIELDS if name in own}), **own)

    @staticmethod
    def parse(text: str) -> "Case":
        """The inverse of `str(case)`."""
        checks.instance("a case string", text, str, "text")
        try:
            return Case.from_fields(_read(text))
        except (TypeError, ValueError) as error:
            raise ValueError(f"case {text[:200]!r}: {error}") from None

    @cached_property
    def _text(self) -> str:
        values = dict(self.values())
        if (lengths := values["lengths"]) is not None:
            values["lengths"] = text = write_lengths(lengths, self.steps, self.layout == "packed")
            if not text.startswith("_"):  # What listed lengths imply is left out.
                values |= {
                    "batch": None,
                    "steps": None if self.steps == max(lengths, default=0) else self.steps,
                }
        return values.pop("cell") + AXES.write(values)

    def __str__(self) -> str:
        return self._text

    def __repr__(self) -> str:
        return f"Case.parse({self._text!r})"


def _read(text: str) -> dict[str, Any]:
    cell, *parts = text.strip().lower().split("-")
    values: dict[str, Any] = AXES.read(parts) | {"cell": cell}
    if "input_size" not in values or "hidden_size" not in values:
        raise ValueError("it needs the input and hidden sizes, as in lstm-i7-h13-len6.3.1")
    if isinstance(values.get("lengths"), str):
        if values.get("batch", MAX_BATCH + 1) > MAX_BATCH or "steps" not in values:
            raise ValueError(
                f"a kind of lengths needs steps and a batch up to {MAX_BATCH}, as in b32-t10-len_ragged"
            )
        packed = values.get("layout") == "packed"
        values["lengths"] = make_lengths(values["lengths"], values["batch"], values["steps"], packed)
    return values


def cost_of(values: Mapping[str, Any]) -> float:
    """`BaseCase.cost`, from the values of the axes. Steps count extra, as many kernels pay for each."""
    units, layers, directions = values["hidden_size"], values["num_layers"], 1 + values["bidirectional"]
    width = directions * len(CELLS[values["cell"]].gates) * units
    weights = width * (values["input_size"] + units + (layers - 1) * (directions + 1) * units)
    steps, rows = values["steps"], values["steps"] * values["batch"]
    one_pass = (
        weights * (15e-9 + 1e-10 * rows + 2e-10 * steps)
        + rows * (layers * width + values["input_size"]) * 25e-9
        + steps * layers * directions * 2e-6
    )
    calls = values["calls"] + bool(values["earlier"])
    return 0.002 + one_pass * (3 if values["training"] else 1) * (2 + calls) / 3
