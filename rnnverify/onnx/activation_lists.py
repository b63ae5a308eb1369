"""The attributes activations, activation_alpha and activation_beta, to and from `Activation`s."""

from collections.abc import Mapping, Sequence
from typing import Any

from rnnverify.activations import PARAMETERS, Activation
from rnnverify.cells import CELLS
from rnnverify.conventions import Convention
from rnnverify.support import checks

_PARAMETER_NAMES = ("alpha", "beta")


def read_activations(
    attributes: Mapping[str, Any], cell: str, directions: int, convention: str
) -> list[Activation]:
    """Every direction's activations in turn. Only the functions that take a parameter consume one."""
    supplies = {name: iter(attributes.get(f"activation_{name}", ())) for name in _PARAMETER_NAMES}
    names = attributes.get("activations")
    if not names:
        return list(CELLS[cell].activations * directions)
    names = [checks.choice("activations", name, PARAMETERS) for name in names]
    complete = _expanded if convention == "migraphx" else _exact
    return [
        Activation(name, **{parameter: next(supplies[parameter], None) for parameter in PARAMETERS[name]})
        for name in complete(names, cell, directions)
    ]


def _exact(names: list[str], cell: str, directions: int) -> list[str]:
    roles = len(CELLS[cell].activations)
    # RNN's schema has two entries as its default, whatever the direction.
    if len(names) != roles * directions and (roles, len(names)) != (1, 2):
        raise ValueError(
            f"activations must list {roles * directions} functions, {roles} for each direction; got "
            f"{len(names)} (only convention='migraphx' expands or cuts the list)"
        )
    return names[: roles * directions]


def _expanded(names: list[str], cell: str, directions: int) -> list[str]:
    """MIGraphX's rule."""
    roles = len(CELLS[cell].activations)
    if len(names) <= roles:
        return (names + names[-1:] * roles)[:roles] * directions
    filler = names[0] if cell == "gru" else names[-1]
    return (names + [filler] * roles)[: roles * directions]


def write_activations(
    activations: Sequence[Activation], rules: Convention, listed: int | None = None
) -> dict[str, list[Any]]:
    """The attributes that name `listed` of the activations, repeating the last if there are too few.

    Trailing parameters that equal their defaults are left out, so that a runtime's defaults get used.
    """
    names = [activation.name for activation in activations]
    attributes: dict[str, list[Any]] = {
        "activations": names if listed is None else (names + names[-1:] * listed)[:listed]
    }
    for parameter in _PARAMETER_NAMES:
        takers = [activation for activation in activations if parameter in PARAMETERS[activation.name]]
        while takers and _is_default(takers[-1], parameter, rules):
            takers.pop()
        attributes[f"activation_{parameter}"] = [getattr(taker, parameter) for taker in takers]
    return {name: values for name, values in attributes.items() if values}


def _is_default(activation: Activation, parameter: str, rules: Convention) -> bool:
    if PARAMETERS[activation.name][parameter] is None:
        return False
    default = Activation(activation.name).with_defaults(rules)
    return getattr(activation, parameter) == getattr(default, parameter)
