"""Recurrences that are given as one step in torch. The ready-made ones are attributes of this package."""

from importlib import import_module
from typing import Any

READY_MADE = (
    "layer_norm_lstm",
    "slstm",
    "mlstm",
    "diagonal_scan",
    "hgrn",
    "min_gru",
    "selective_scan",
    "gated_linear_attention",
    "gated_delta_rule",
)


def __getattr__(name: str) -> Any:
    if name not in READY_MADE:
        raise AttributeError(f"there is no ready-made recurrence {name!r}; there are {', '.join(READY_MADE)}")
    from rnnverify.support.checks import import_extra

    import_extra("torch", "torch")
    return getattr(import_module("rnnverify.recurrences.ready"), name)
