"""Gradients on each of Keras's back ends, which Keras itself has no common call for.

Each function gives the outputs, and the gradient of every tensor. `seeds` are those of some outputs.
"""

from collections.abc import Callable
from typing import Any

Tensors = dict[str, Any]
Forward = Callable[[Tensors], Tensors]


def _on_tensorflow(forward: Forward, tensors: Tensors, seeds: Tensors) -> tuple[Tensors, Tensors]:
    import tensorflow as tf

    with tf.GradientTape() as tape:
        tape.watch(tensors)
        outputs = forward(tensors)
    seeded = [outputs[name] for name in seeds]
    return outputs, tape.gradient(seeded, tensors, list(seeds.values()), unconnected_gradients="zero")


def _on_torch(forward: Forward, tensors: Tensors, seeds: Tensors) -> tuple[Tensors, Tensors]:
    import torch

    leaves = [tensor.requires_grad_() for tensor in tensors.values()]
    outputs = forward(tensors)
    seeded = [outputs[name] for name in seeds]
    gradients = torch.autograd.grad(seeded, leaves, list(seeds.values()), materialize_grads=True)
    return outputs, dict(zip(tensors, gradients, strict=True))


def _on_jax(forward: Forward, tensors: Tensors, seeds: Tensors) -> tuple[Tensors, Tensors]:
    import jax

    def both(tensors: Tensors, seeds: Tensors) -> tuple[Tensors, Tensors]:
        outputs, backward = jax.vjp(forward, tensors)
        return outputs, backward(jax.tree.map(jax.numpy.zeros_like, outputs) | seeds)[0]

    # As one program it compiles once, and not once for each operation.
    return jax.jit(both)(tensors, seeds)


# Where several are installed and KERAS_BACKEND is not set, the first is taken.
GRADIENTS = {"tensorflow": _on_tensorflow, "torch": _on_torch, "jax": _on_jax}
