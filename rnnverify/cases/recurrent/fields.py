"""The fields of a recurrence's case, and the arrays that follow from them."""

from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from rnnverify.arithmetic import FORMATS
from rnnverify.cases.lengths import make_lengths
from rnnverify.cases.recurrent.axes import OPTIONS, axes_with
from rnnverify.recurrences.signature import OUTPUT, Signature, gradient, last

Axes = tuple[tuple[str, int], ...]


class Binding(NamedTuple):
    """What a case's string does not say. `output` is the name and size of each axis of a step's output."""

    signature: Signature
    output: Axes


class Layout(NamedTuple):
    """role: "input" for what has steps, "state" or "weight". `axes` follow the batch and the steps."""

    role: str
    axes: Axes


@dataclass(frozen=True, repr=False)
class RecurrentFields:
    """
    name, features: the recurrence's name, and the value of each of its sizes.
    lengths: one for each sequence, or None for none given. `packed` lays the sequences end to end.
    initial: whether initial states are given. If not, they are 0.
    loss: whether the output, the last states, both or none have gradients coming in.
    split: the kernel is called for this many steps, and with their last states for the rest.
    decode: the rest goes one step at a time.
    """

    name: str
    features: Axes
    batch: int
    steps: int
    _: KW_ONLY
    lengths: tuple[int, ...] | None = None
    packed: bool = False
    dtype: str = "float32"
    initial: bool = True
    loss: str = "both"
    data: str = "normal"
    gradient_scale: float = 1.0
    split: int = 0
    decode: bool = False
    strided: bool | str = False
    calls: int = 1
    earlier: str | None = None
    seed: int = 0
    binding: Binding | None = field(default=None, compare=False)

    def __post_init__(self) -> None:
        values, axes = self.__dict__, axes_with(tuple(name for name, _ in self.features))
        values["features"] = tuple((name, axes[name].check(name, size)) for name, size in self.features)
        for name in values.keys() - {"name", "features", "binding"}:
            # A field with no axis would be missing from the case's string. It stops here, with a KeyError.
            values[name] = OPTIONS[name].check(name, values[name])
        if isinstance(values["lengths"], str):
            values["lengths"] = make_lengths(values["lengths"], self.batch, self.steps)
        if broken := next((text for text, holds in self._needs().items() if not holds), None):
            raise ValueError(broken)

    def _needs(self) -> dict[str, bool]:
        lengths = self.lengths
        return {
            "lengths must be one for each sequence": lengths is None or len(lengths) == self.batch,
            "the longest sequence must be from 1 to the steps": lengths is None
            or 0 < max(lengths, default=0) <= self.steps,
            "packed sequences need lengths": lengths is not None or not self.packed,
            "split must be less than the steps": self.split < self.steps,
            "a split case has no lengths": lengths is None or not self.split,
            "decode needs a split, and the loss none": not self.decode
            or (self.split > 0 and self.loss == "none"),
            "a scale of gradients needs a loss": self.gradient_scale == 1 or self.loss != "none",
            "the type does not hold gradients of that scale": FORMATS[self.dtype].holds(self.gradient_scale),
        }

    @property
    def has_backward(self) -> bool:
        return self.loss != "none"

    @property
    def sequence_lengths(self) -> tuple[int, ...]:
        """The lengths, also where none are given."""
        return (self.steps,) * self.batch if self.lengths is None else self.lengths

    @cached_property
    def active(self) -> np.ndarray:
        """By (sequence, step): whether the sequence has that step."""
        return np.arange(self.steps) < np.array(self.sequence_lengths)[:, None]

    @property
    def rows(self) -> int:
        return self.batch * self.steps if self.lengths is None else sum(self.lengths)

    @property
    def bound(self) -> Binding:
        if self.binding is None:
            raise ValueError(f"case {self} has no shapes until it is given to a candidate for {self.name}")
        return self.binding

    @property
    def signature(self) -> Signature:
        return self.bound.signature

    @cached_property
    def layouts(self) -> dict[str, Layout]:
        """Of every operand and result, and their gradients."""
        signature, sizes = self.signature, dict(self.features)
        layouts = {OUTPUT: Layout("input", self.bound.output)}
        for name, operand in signature.operands.items():
            role = "state" if name in signature.states else "input" if name in signature.inputs else "weight"
            layouts[name] = Layout(role, tuple(zip(operand.axes, operand.sized(sizes), strict=True)))
        layouts |= {last(name): layouts[name] for name in signature.states}
        return layouts | {gradient(name): layout for name, layout in layouts.items()}

    def shape(self, name: str) -> tuple[int, ...]:
        role, axes = self.layouts[name]
        steps = (1, self.rows) if self.packed else (self.batch, self.steps)
        return (*{"input": steps, "state": (self.batch,), "weight": ()}[role], *(size for _, size in axes))

    @cached_property
    def _operands(self) -> tuple[str, ...]:
        return tuple(
            name for name in self.signature.operands if self.initial or name not in self.signature.states
        )

    @cached_property
    def given(self) -> tuple[str, ...]:
        """The arrays of numbers that a candidate gets."""
        output, *states = self.signature.results
        in_loss = {"both": [output, *states], "output": [output], "last": states, "none": []}[self.loss]
        return (*self._operands, *map(gradient, in_loss))

    @cached_property
    def wanted(self) -> tuple[str, ...]:
        """The outputs that a candidate must return."""
        return (*self.signature.results, *map(gradient, self._operands if self.has_backward else ()))
