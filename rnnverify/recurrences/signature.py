"""The names, shapes and kinds of what a step takes, and the names of the arrays that follow from them."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from rnnverify.support import checks

KINDS = ("normal", "unit", "gate", "positive", "log_decay")
OUTPUT = "output"
# Keywords that tell a kernel how long its sequences are.
LENGTHS, OFFSETS = "lengths", "offsets"
NAME = "[A-Za-z_][A-Za-z0-9_]*"
Sizes = Mapping[str, int]


def last(state: str) -> str:
    return f"last_{state}"


def gradient(name: str) -> str:
    return f"d_{name}"


@dataclass(frozen=True)
class Operand:
    """A state, an input or a weight.

    shape: names of sizes and whole numbers, such as "4 heads key", without the batch and the steps.
    kind: how its data is drawn: normal, unit (of length 1 along the last axis), gate (0 to 1), positive,
        or log_decay (at most 0).
    """

    shape: str
    kind: str = "normal"

    def __post_init__(self) -> None:
        checks.instance("a shape", self.shape, str, 'text such as "heads key"')
        self.__dict__["kind"] = checks.choice("an operand's kind", self.kind, KINDS)
        for word in self.shape.split():
            if not re.fullmatch(f"{NAME}|[1-9][0-9]*", word):
                raise ValueError(f"a shape is names and whole numbers from 1; got {word!r} in {self.shape!r}")
            if word in ("batch", "steps"):
                raise ValueError(f"a shape leaves out the batch and the steps; got {self.shape!r}")
        if self.kind == "unit" and not self.axes:
            raise ValueError("a unit operand needs an axis to have length 1 along")

    @property
    def axes(self) -> tuple[str, ...]:
        return tuple(self.shape.split())

    @property
    def size_names(self) -> tuple[str, ...]:
        return tuple(axis for axis in self.axes if not axis.isdecimal())

    def sized(self, sizes: Sizes) -> tuple[int, ...]:
        return tuple(int(axis) if axis.isdecimal() else sizes[axis] for axis in self.axes)


@dataclass(frozen=True, eq=False)
class Signature:
    name: str
    states: Mapping[str, Operand]
    inputs: Mapping[str, Operand]
    weights: Mapping[str, Operand]

    def __post_init__(self) -> None:
        for role in ("states", "inputs", "weights"):
            self.__dict__[role] = _operands(role, getattr(self, role))
        if not self.states or not self.inputs:
            raise ValueError(f"{self.name} needs at least one state and one input")
        given = [*self.states, *self.inputs, *self.weights]
        taken = {OUTPUT, *map(last, self.states)}
        taken |= {*map(gradient, [*taken, *given]), LENGTHS, OFFSETS, "arrays", "replace"}
        for name in given:
            if given.count(name) > 1:
                raise ValueError(f"{self.name} has two operands named {name}")
            if name in taken:
                raise ValueError(f"{self.name} cannot have an operand named {name}, which rnnverify uses")

    @cached_property
    def operands(self) -> dict[str, Operand]:
        return {**self.states, **self.inputs, **self.weights}

    @cached_property
    def size_names(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for operand in self.operands.values() for name in operand.size_names))

    @cached_property
    def results(self) -> tuple[str, ...]:
        """Of the forward pass."""
        return (OUTPUT, *map(last, self.states))

    @cached_property
    def incoming(self) -> tuple[str, ...]:
        """The gradients of the results."""
        return tuple(map(gradient, self.results))


def _operands(role: str, given: Any) -> dict[str, Operand]:
    checks.instance(role, given, Mapping, 'a dict of shapes by name, such as {"h": "hidden"}')
    for name in given:
        if not isinstance(name, str) or not re.fullmatch(NAME, name):
            raise ValueError(f"{role} must have the names of the step's parameters; got {name!r}")
    return {name: value if isinstance(value, Operand) else Operand(value) for name, value in given.items()}
