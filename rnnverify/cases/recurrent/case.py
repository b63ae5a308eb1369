"""A case of a recurrence: one computation to check, as a value."""

import contextlib
import math
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

from rnnverify.arithmetic import FORMATS
from rnnverify.cases.axis import AxisTable, plain_words
from rnnverify.cases.common import further_seed
from rnnverify.cases.lengths import write_lengths
from rnnverify.cases.protocol import BaseCase, Changes, sizes_below
from rnnverify.cases.recurrent.axes import OPTIONS, axes_with
from rnnverify.cases.recurrent.data import StepInputs, make_inputs
from rnnverify.cases.recurrent.fields import RecurrentFields
from rnnverify.engine.passes import BACKWARD_DATA, BACKWARD_WEIGHTS, FORWARD
from rnnverify.recurrences.signature import NAME, gradient
from rnnverify.support import checks

PREFIX = "step."


class RecurrentCase(RecurrentFields, BaseCase):
    __doc__ = RecurrentFields.__doc__

    @property
    def axes(self) -> AxisTable:
        return axes_with(tuple(name for name, _ in self.features))

    def values(self) -> Mapping[str, Any]:
        return dict(self.features) | {name: getattr(self, name) for name in OPTIONS}

    def inputs(self) -> StepInputs:
        """The case's data: the same in every process and release."""
        return make_inputs(self)

    def replace(self, **changes: Any) -> "RecurrentCase":
        """With other sizes, it must be given to its candidate again before it has shapes."""
        changes = {
            name if name in self.axes else checks.choice("a field", name, self.axes): v
            for name, v in changes.items()
        }
        features = tuple((name, changes.pop(name, size)) for name, size in self.features)
        if isinstance(changes.get("lengths"), list | tuple):
            changes.setdefault("batch", len(changes["lengths"]))
        binding = self.binding if features == self.features else None
        return replace(self, features=features, binding=binding, **changes)

    def earlier_cases(self) -> Iterator["RecurrentCase"]:
        """Each could be the call that comes first; the one that tells most leads."""
        plain = {"earlier": None, "calls": 1, "data": "normal", "seed": further_seed(self.seed, 7)}
        own = self.sequence_lengths
        changes: dict[str | None, list[Changes]] = {
            "mode": [{"loss": "none" if self.has_backward else "both", "decode": False, "gradient_scale": 1}],
            "batch": [
                {"batch": size, "lengths": self.lengths and (own * 3)[:size]}
                for size in (self.batch + 1, self.batch - 1)
            ],
            # The reverse has the same shapes, also when packed.
            "lengths": [{"lengths": lengths} for lengths in (own[::-1], "ragged", "full") if lengths != own],
        }
        for change in changes.get(self.earlier, [{}]):
            with contextlib.suppress(ValueError):
                yield self.replace(**plain, **change)

    def pass_of(self, name: str) -> str:
        weights = self.binding.signature.weights if self.binding else ()
        if name in map(gradient, weights):
            return BACKWARD_WEIGHTS
        return BACKWARD_DATA if name.startswith(gradient("")) else FORWARD

    def _elements_of(self, role: str) -> int:
        """For one step of one sequence, with the gradients. Without shapes, the sizes must stand for them."""
        if self.binding is None:
            return sum(size for _, size in self.features)
        return sum(
            math.prod(size for _, size in each.axes) for each in self.layouts.values() if each.role == role
        )

    @property
    def elements(self) -> int:
        by_sequence = self.steps * self._elements_of("input") + self._elements_of("state")
        return self.batch * by_sequence + self._elements_of("weight")

    @property
    def step_elements(self) -> int:
        """What one step of the whole batch works on."""
        by_sequence = self._elements_of("input") + self._elements_of("state")
        return (self.batch * by_sequence + self._elements_of("weight")) // 2

    @cached_property
    def cost(self) -> float:
        """From the string alone, so that every process ranks cases alike. A state is about all the sizes."""
        of_a_step = 50e-9 * math.prod(size for _, size in self.features) + 1e-6
        return 0.02 + self.steps * (self.batch * of_a_step + 1.5e-4) * (3 if self.has_backward else 1)

    @property
    def pictured_cells(self) -> int:
        """Enough steps for several chunks."""
        return min(self.steps, 150) * min(math.prod(size for _, size in self.features), 32)

    def ways_to_shrink(self) -> list[Callable[[Any], Iterator[Changes]]]:
        return [
            _without_lengths,
            _fewer_sequences,
            _fewer_steps,
            *(partial(_smaller, name) for name, _ in self.features),
        ]

    def options(self) -> dict[str, str]:
        lengths = self.sequence_lengths
        flags = {"ragged": len(set(lengths)) > 1, "empty sequence": 0 in lengths}
        return super().options() | {name: plain_words(value) for name, value in flags.items()}

    def classes(self) -> set[str]:
        flags = {
            "dtype: a half type": FORMATS[self.dtype].is_narrow,
            "loss: on the last states": self.loss in ("both", "last"),
            "data: with a long memory": self.data in ("long", "resets"),
            "strided: any": bool(self.strided),
            "earlier: any": bool(self.earlier),
        }
        return {text for text, holds in flags.items() if holds}

    def support_rows(self) -> dict[str, tuple[str, ...]]:
        """The default loss is on everything, so it cannot stand for a case with no option."""
        rows = {label: own for label, own in super().support_rows().items() if label != "loss"}
        rows["no initial state"] = rows.pop("no initial")
        return rows | {"loss on the last states": ("loss",) * (self.loss in ("both", "last"))}

    @staticmethod
    def parse(text: str) -> "RecurrentCase":
        """The inverse of `str(case)`."""
        try:
            return _read(text)
        except (TypeError, ValueError) as error:
            raise ValueError(f"case {text[:200]!r}: {error}") from None

    @cached_property
    def _text(self) -> str:
        values = {name: getattr(self, name) for name in OPTIONS}
        values["lengths"] = self.lengths and write_lengths(self.lengths, self.steps, False)
        sizes = "".join(self.axes[name].spell(size) for name, size in self.features)
        return f"{PREFIX}{self.name}{sizes}{OPTIONS.write(values)}"

    def __str__(self) -> str:
        return self._text

    def __repr__(self) -> str:
        return f"RecurrentCase.parse({self._text!r})"


def _read(text: str) -> RecurrentCase:
    head, *parts = text.strip().removeprefix(PREFIX).split("-")
    name, *sizes = head.split(".")
    values, matches = OPTIONS.read(parts), [re.fullmatch(f"({NAME})_([0-9]+)", size) for size in sizes]
    if (
        not re.fullmatch(r"\w+", name, re.ASCII)
        or not all(matches)
        or not {"batch", "steps"} <= values.keys()
    ):
        raise ValueError("it needs a name, sizes, a batch and steps, as in step.gla.heads_2.key_16-b2-t65")
    return RecurrentCase(name, tuple((match[1], int(match[2])) for match in matches if match), **values)


def _without_lengths(case: RecurrentCase) -> Iterator[Changes]:
    if case.lengths is not None:
        yield {"lengths": None, "packed": False}


def _fewer_sequences(case: RecurrentCase) -> Iterator[Changes]:
    for size in sizes_below(case.batch):
        if case.lengths is None:
            yield {"batch": size}
        else:
            yield from ({"lengths": part} for part in (case.lengths[:size], case.lengths[-size:]))


def _fewer_steps(case: RecurrentCase) -> Iterator[Changes]:
    """A fault of chunks starts just past a power of two."""
    past_chunks = (2**power + 1 for power in range(2, (case.steps - 2).bit_length()))
    for steps in sorted({*sizes_below(case.steps), *past_chunks}):
        lengths = case.lengths and [
            steps if n == case.steps else min(n, max(steps - 1, 1)) for n in case.lengths
        ]
        yield {"steps": steps, "lengths": lengths, "split": min(case.split, steps - 1)}


def _smaller(name: str, case: RecurrentCase) -> Iterator[Changes]:
    """Few sizes, for kernels that compile for each."""
    size = dict(case.features)[name]
    yield from ({name: smaller} for smaller in (1, 2, 4, 16, 33, 65) if smaller < size)
