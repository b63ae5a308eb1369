"""The sizes at which a step runs, and the axes of its output there."""

import contextlib
import difflib
from functools import lru_cache

from rnnverify.cases.recurrent.fields import Axes, Binding
from rnnverify.cases.recurrent.sizes import Declared, Sizes, size_choices
from rnnverify.recurrences.definition import BadStep, Recurrence
from rnnverify.recurrences.probing import output_shape, require_separate_sequences
from rnnverify.references.stepped.reference import require_twins


def size_sets(recurrence: Recurrence, declared: Declared) -> list[Axes]:
    """Raises `BadStep` if the step is wrong at any."""
    found = (
        _first_that_runs(recurrence, choices) for choices in size_choices(recurrence.signature, declared)
    )
    return list(dict.fromkeys(tuple(sizes.items()) for sizes in found))


def require_sound(recurrence: Recurrence, features: Axes) -> None:
    require_separate_sequences(recurrence, dict(features))
    require_twins(recurrence, dict(features))


def _first_that_runs(recurrence: Recurrence, choices: list[Sizes]) -> Sizes:
    errors = []
    for sizes in choices:
        try:
            output_shape(recurrence, sizes)
        except BadStep as error:
            errors.append(error)
        else:
            return sizes
    raise BadStep(f"{errors[0]}{_hint(recurrence, choices[0])}")


def _hint(recurrence: Recurrence, sizes: Sizes) -> str:
    """What is wrong may be the signature or the sizes, not the step."""
    uses = [name for operand in recurrence.signature.operands.values() for name in operand.size_names]
    for name in (name for name in sizes if uses.count(name) == 1):
        for nearest in difflib.get_close_matches(name, sizes.keys() - {name}, n=1, cutoff=0.75):
            return f". Are {name} and {nearest} the same size?"
    with contextlib.suppress(BadStep):
        output_shape(recurrence, dict.fromkeys(sizes, 16))
        return '. If it needs certain sizes, or equal ones, declare them: axes={"key": 16, "value": "key"}'
    return ""


@lru_cache(maxsize=1024)
def binding(recurrence: Recurrence, features: Axes) -> Binding:
    """Raises `BadStep`."""
    shape = output_shape(recurrence, dict(features))
    names = _output_names(recurrence)
    if len(names) != len(shape):
        names = _names_of(shape, dict(features))
    return Binding(recurrence.signature, tuple(zip(names, shape, strict=True)))


@lru_cache(maxsize=64)
def _output_names(recurrence: Recurrence) -> tuple[str, ...]:
    """From sizes that differ, if the step runs on such."""
    with contextlib.suppress(BadStep):
        sizes = _first_that_runs(recurrence, next(size_choices(recurrence.signature, {})))
        return _names_of(output_shape(recurrence, sizes), sizes)
    return ()


def _names_of(shape: tuple[int, ...], sizes: Sizes) -> tuple[str, ...]:
    matches = ([name for name in sizes if sizes[name] == size] for size in shape)
    return tuple(
        names[0] if len(names) == 1 else "unit" if len(shape) == 1 else f"axis{axis}"
        for axis, names in enumerate(matches)
    )
