"""Whether a step is a recurrence of single sequences, and what its output's axes are."""

import torch

from rnnverify.recurrences.definition import BadStep, Recurrence
from rnnverify.recurrences.graph import as_function
from rnnverify.recurrences.signature import OUTPUT, Sizes
from rnnverify.recurrences.tracing import example, traced

# Unlike any default size, so that a batch which is taken for another axis does not fit.
_ROWS = 7


def output_shape(recurrence: Recurrence, sizes: Sizes) -> tuple[int, ...]:
    """Without the batch. Raises `BadStep` if the step does not run at these sizes."""
    return tuple(traced(recurrence, sizes, _ROWS).results[OUTPUT].value.shape[1:])


def require_separate_sequences(recurrence: Recurrence, sizes: Sizes) -> None:
    """Each sequence must get, alone, what it gets in a batch; and again, in a second trace."""
    signature = recurrence.signature
    operands = example(signature, sizes, _ROWS, seed=1)
    for name in signature.states:  # A step may ask whether all states are 0.
        operands[name][0] = 0
    together = _forward(recurrence, sizes, operands)
    for row in (0, _ROWS // 2, _ROWS - 1):
        own = {
            name: values if name in signature.weights else values[row : row + 1]
            for name, values in operands.items()
        }
        for name, alone in _forward(recurrence, sizes, own).items():
            among = together[name][row : row + 1]
            if alone.shape != among.shape or not torch.allclose(alone, among, 1e-9, 1e-12, equal_nan=True):
                raise BadStep(
                    f"the step {signature.name} mixes sequences, or keeps values between calls: "
                    f"a sequence's {name} is not the same alone as in a batch"
                )


def _forward(
    recurrence: Recurrence, sizes: Sizes, operands: dict[str, torch.Tensor]
) -> dict[str, torch.Tensor]:
    trace, names = traced(recurrence, sizes, len(next(iter(operands.values())))), recurrence.signature.results
    function = as_function(trace.nodes, [trace.results[name] for name in names])
    with torch.no_grad():
        return dict(zip(names, function(*map(operands.get, trace.arguments)), strict=True))
