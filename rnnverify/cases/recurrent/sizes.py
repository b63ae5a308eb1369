"""A few sets of a recurrence's sizes. They are few because Triton compiles a kernel for each."""

import itertools
import math
from collections.abc import Iterator, Mapping

from rnnverify.recurrences.signature import Signature

Sizes = dict[str, int]
# For some sizes, their values, or the name of another size that they equal.
Declared = Mapping[str, tuple[int, ...] | str]
# The values of an operand: of a state or an input for one sequence, and of a weight.
_MOST_VALUES, _MOST_WEIGHTS = 40_000, 300_000
# For each class, its values for counts such as heads, where there is one and where there are several; then
# choices of values for the other sizes. The second choice of the ragged class is for steps that take pairs.
_CLASSES: dict[str, tuple[tuple[int, ...], tuple[int, ...], list[tuple[int, ...]]]] = {
    "aligned": ((2,), (4, 2), [(16, 32, 8, 24)]),
    "ragged": ((3,), (6, 2), [(19, 13, 5, 11), (20, 12, 6, 10)]),
    "tiny": ((1,), (1,), [(4,)]),
    "wide": ((2,), (2, 1), [(size + 8, size + 4, 6, 10) for size in (1024, 256, 128, 32)]),
}


def _counts(signature: Signature) -> list[str]:
    """Sizes that come before another in an input, as heads do."""
    leading = {name for operand in signature.inputs.values() for name in operand.size_names[:-1]}
    return [name for name in signature.size_names if name in leading]


def _is_small(signature: Signature, sizes: Sizes) -> bool:
    return all(
        math.prod(operand.sized(sizes)) <= (_MOST_WEIGHTS if name in signature.weights else _MOST_VALUES)
        for name, operand in signature.operands.items()
    )


def _choices(signature: Signature, size_class: str, own: Sizes, ties: Mapping[str, str]) -> list[Sizes]:
    """The first on which the step runs is to be used. It may need one count to divide another."""
    alone, several, options = _CLASSES[size_class]
    counts = _counts(signature)
    others = [name for name in signature.size_names if name not in counts]
    values = list(itertools.islice(itertools.cycle(alone if len(counts) == 1 else several), len(counts)))
    choices = []
    for option, order in itertools.product(options, dict.fromkeys(itertools.permutations(values))):
        sizes = dict(zip(counts, order, strict=True)) | dict(zip(others, itertools.cycle(option))) | own
        choices.append({name: sizes[ties.get(name, name)] for name in signature.size_names})
    return [sizes for sizes in choices if _is_small(signature, sizes)] or choices[-1:]


def size_choices(signature: Signature, declared: Declared) -> Iterator[list[Sizes]]:
    """For each set of sizes, the choices for it. Every combination of the declared values is in a set."""
    ties = {name: value for name, value in declared.items() if isinstance(value, str)}
    listed = {name: value for name, value in declared.items() if not isinstance(value, str)}
    own = [dict(zip(listed, values, strict=True)) for values in itertools.product(*listed.values())]
    for index in range(max(len(own), len(_CLASSES))):
        yield _choices(signature, list(_CLASSES)[index % len(_CLASSES)], own[index % len(own)], ties)
