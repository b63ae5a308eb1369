"""The places where implementations knowingly differ, one flag each."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Convention:
    # Without hx, a sequence's first step leaves out the recurrent bias.
    first_bias_needs_hx: bool = False
    # A sequence of length 0 gives zero states and state gradients, not the ones passed in.
    zeroes_empty_states: bool = False
    layers_share_mask: bool = False
    float32_dropout_divisor: bool = False
    clips_gates: bool = True
    # The clip also bounds c on its way into an LSTM's last activation.
    clips_cell: bool = True
    # ThresholdedRelu passes x > alpha, not x >= alpha.
    strict_threshold: bool = False
    default_threshold: float = 1.0


CONVENTIONS = {
    "standard": Convention(),
    "miopen": Convention(
        first_bias_needs_hx=True,
        zeroes_empty_states=True,
        layers_share_mask=True,
        float32_dropout_divisor=True,
    ),
    "onnxruntime": Convention(
        zeroes_empty_states=True, clips_cell=False, strict_threshold=True, default_threshold=0.0
    ),
    "migraphx": Convention(clips_gates=False, clips_cell=False),
}
