"""Arrays with the strides that real callers' have."""

import numpy as np

# Plainly wrong if read, yet finite in float16 after a product: a kernel that masks computes 0 * poison.
POISON = 300.0
KINDS = ("sliced", "transposed", "broadcast")


def kind_of_view(strided: bool | str, name: str) -> bool | str:
    """What a value of the axis `strided` means for one input."""
    if isinstance(strided, bool):
        return strided
    kind, _, only = strided.partition("_")
    return kind if only in ("", name) else False


def copy_as(kind: bool | str, array: np.ndarray) -> np.ndarray:
    """An equal array in memory of its own, which is its `base` if it is a view."""
    if not kind:
        return array.copy()
    if kind == "broadcast":
        return _broadcast(array)
    shape = array.shape
    turned = (*shape[1::-1], *shape[2:])
    if kind == "sliced":  # A part of a larger array, which starts at an unaligned address.
        view = np.full([size + 2 for size in shape], POISON, array.dtype)[(slice(1, -1),) * len(shape)]
    elif kind == "transposed":
        view = np.empty(turned, array.dtype).swapaxes(0, min(1, len(shape) - 1))
    else:  # Contiguous along no axis.
        view = np.full((*turned[:-1], 2 * turned[-1] + 1), POISON, array.dtype)[..., 1::2]
        view = view.swapaxes(0, min(1, len(shape) - 1))
    view[...] = array
    return view


def _broadcast(array: np.ndarray) -> np.ndarray:
    """A stride of 0 along each axis where the values allow it. Code that reads on meets poison."""
    if not array.size:
        return array.copy()
    first = array
    for axis in range(array.ndim):
        if (first == (part := first.take([0], axis))).all():
            first = part
    memory = np.full(array.size, POISON, array.dtype)
    held = memory[: first.size].reshape(first.shape)
    held[...] = first
    strides = [
        stride * (size == full)
        for stride, size, full in zip(held.strides, first.shape, array.shape, strict=True)
    ]
    return np.ndarray(array.shape, array.dtype, memory, strides=strides)
