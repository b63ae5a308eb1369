"""Candidates from kernels of a recurrence. torch is loaded only when one is made."""

from collections.abc import Callable
from typing import Any

from rnnverify.candidates.protocol import Candidate, Function, name_of
from rnnverify.candidates.recurrent.parts import InParts
from rnnverify.recurrences.definition import Recurrence, require_keywords
from rnnverify.support import checks


def torch_function(
    kernel: Callable[..., Any],
    recurrence: Recurrence,
    *,
    decode: Callable[..., Any] | None = None,
    name: str | None = None,
    **declared: Any,
) -> Candidate:
    """A candidate from a function of torch tensors that runs a recurrence over whole sequences.

    It gets the step's parameters as keywords: inputs as (batch, steps, ...), and states as (batch, ...) or
    None. It returns the output and then each last state. Gradients come from autograd. `decode` is a form
    for one step, which is called like the step itself. Other keywords are those of `RecurrentDeclaration`.
    """
    declaration = _declaration(recurrence, decode is not None, declared)
    from rnnverify.candidates.recurrent.torch_call import TorchCall, single_step
    from rnnverify.candidates.torch_devices import detail_of

    signature, device, tf32 = recurrence.signature, declaration.device, declaration.arithmetic.tf32
    require_keywords("the kernel", kernel, (*signature.operands, *declaration.extents))
    whole = single = TorchCall(kernel, device, declaration.extents, tf32)
    if decode is not None:
        require_keywords("decode", decode, tuple(signature.operands))
        single = TorchCall(single_step(decode, tuple(signature.inputs)), device, (), tf32)
    parts = InParts(whole, single, whole.related)
    name = name_of(kernel) if name is None else checks.instance("name", name, str, "text")
    return Candidate(parts, declaration, name, detail_of(device, tf32), run_related=parts.related)


def array_function(function: Function, name: str, recurrence: Recurrence, **declared: Any) -> Candidate:
    """What `rv.candidate` makes of a function of (case, inputs), if it is given a recurrence."""
    return Candidate(InParts(function, function), _declaration(recurrence, False, declared), name)


def _declaration(recurrence: Any, decodes: bool, declared: dict[str, Any]) -> Any:
    checks.import_extra("torch", "torch")
    from rnnverify.candidates.recurrent.declaration import RecurrentDeclaration

    return RecurrentDeclaration(recurrence=recurrence, decodes=decodes).updated(**declared)
