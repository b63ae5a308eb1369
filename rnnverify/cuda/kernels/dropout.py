"""Drawing the masks from xorwow states, and applying them in both passes."""

import numpy as np

from rnnverify.cuda.kernels.halves import stored
from rnnverify.cuda.kernels.indexing import dropout_start, dropped_address, layer_output, output_width
from rnnverify.cuda.kernels.phases import Context, elementwise, values
from rnnverify.cuda.kernels.primitives import Real, convert, descriptor_at, device, pointer, split
from rnnverify.xorwow import COUNTER_STEP

_BYTE, _WORD = np.uint8(0), np.uint32(0)
_WORD_BITS = 0xFFFFFFFF
_STATE_WORDS = 6
_SPACING = np.float32(2.0**-32)


@elementwise
def draw_masks(context: Context, stream: int, layer: int, step: int) -> None:
    """One state's elements: `stream`, then every `dropout_states`-th after it."""
    args = context.args
    state = pointer(args.generators + stream * _STATE_WORDS * 4, _WORD)
    x0, x1, x2 = np.int64(state[0]), np.int64(state[1]), np.int64(state[2])
    x3, x4, counter = np.int64(state[3]), np.int64(state[4]), np.int64(state[5])
    mask, rate = pointer(args.mask, _BYTE), np.float32(descriptor_at(args.descriptor).dropout_rate)
    total = dropout_start(args, args.layers - 1)
    drawn = dropout_start(args, 1) if args.layers_share_mask else total
    element = stream
    while element < drawn:
        mixed = x0 ^ x0 >> 2
        x0, x1, x2, x3, x4 = x1, x2, x3, x4, (x4 ^ x4 << 4 ^ mixed ^ mixed << 1) & _WORD_BITS
        counter += COUNTER_STEP
        uniform = np.float32(np.uint32((x4 + counter) & _WORD_BITS)) * _SPACING + _SPACING
        place = element
        while place < total:
            mask[place] = 1 if uniform > rate else 0
            place += drawn
        element += args.streams


@device
def _dropped(context: Context, value: Real, index: int, layer: int) -> Real:
    args = context.args
    if pointer(args.mask, _BYTE)[dropout_start(args, layer) + index]:
        return value / convert(descriptor_at(args.descriptor).dropout_divisor, value)
    return context.zero


@elementwise
def drop_outputs(context: Context, index: int, layer: int, step: int) -> None:
    args = context.args
    row, column = split(index, output_width(args))
    outputs = layer_output(args, layer)
    value = _dropped(
        context, values(context, outputs.address)[row * outputs.row_stride + column], index, layer
    )
    values(context, dropped_address(args, layer))[index] = stored(value, args.storage)


@elementwise
def drop_gradients(context: Context, index: int, layer: int, step: int) -> None:
    gradients = values(context, context.args.spare)
    gradients[index] = _dropped(context, gradients[index], index, layer)
