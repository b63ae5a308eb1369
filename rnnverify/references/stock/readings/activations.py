"""Other activations than the case's."""

from collections.abc import Iterable, Iterator

from rnnverify.activations import PARAMETERS, Activation
from rnnverify.cases.case import Case
from rnnverify.cases.data import Inputs
from rnnverify.cells import CELLS
from rnnverify.references.stock.readings.other_case import OtherCase

_SUBSTITUTES = {
    "Tanh": Activation("Tanh"),
    "Sigmoid": Activation("Sigmoid"),
    "Relu": Activation("Relu"),
    "Softsign": Activation("Softsign"),
    "a hard sigmoid of slope 0.2": Activation("HardSigmoid", 0.2, 0.5),
    "a hard sigmoid of slope 1/6": Activation("HardSigmoid", 1 / 6, 0.5),
    "the identity": Activation("Affine", 1, 0),
}
_ROLES = ("gates", "candidate", "output")


def ignored(case: Case, inputs: Inputs) -> Iterator[OtherCase]:
    network = case.network
    if network.bidirectional:  # Where the two readings agree, this one claims less.
        text = "the first direction's activations are used in both directions"
        yield from _with(case, inputs, text, network.activations_of(0))
    # Where one operator serves several cells, its default is another cell's.
    for cell in (cell for cell in CELLS.values() if cell.family == network.kind.family):
        replacing = f"{network.kind.activations[0].name} computed as {cell.activations[0].name}"
        yield from _with(
            case, inputs, "activations ignored" if network.activations else replacing, cell.activations
        )


def replaced(case: Case, inputs: Inputs) -> Iterator[OtherCase]:
    own, roles = _of(case), len(case.network.kind.activations)
    defaults = [each if None in PARAMETERS[each.name].values() else Activation(each.name) for each in own]
    yield from _with(case, inputs, "the activations' alphas and betas ignored", defaults)
    for function in dict.fromkeys(own):
        places = [place for place, each in enumerate(own) if each == function]
        used_in = sorted({place % roles for place in places})
        choices = {"": places}
        for role in used_in if len(used_in) > 1 else ():
            choices[f" in the {_ROLES[role]}"] = [place for place in places if place % roles == role]
        for where, chosen in choices.items():
            for words, other in _SUBSTITUTES.items():
                changed = [other if place in chosen else each for place, each in enumerate(own)]
                yield from _with(case, inputs, f"{function.name} computed as {words}{where}", changed)


def _of(case: Case) -> list[Activation]:
    return [each for side in range(case.network.directions) for each in case.network.activations_of(side)]


def _with(case: Case, inputs: Inputs, text: str, *lists: Iterable[Activation]) -> Iterator[OtherCase]:
    others = (case.replace(activations=tuple(functions)) for functions in lists)
    return (OtherCase(text, other, inputs) for other in others if other.network != case.network)
