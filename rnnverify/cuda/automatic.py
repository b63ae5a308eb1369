"""Choosing between the general and the tuned path."""

from collections.abc import Iterable
from typing import Any

from rnnverify.cuda import general, many, tuned
from rnnverify.cuda.kernels.arguments import INPUTS, OUTPUTS
from rnnverify.cuda.packing import arrays_of
from rnnverify.cuda.passes import PassRunner
from rnnverify.cuda.runtime.devices import get_device
from rnnverify.cuda.runtime.libraries import Library
from rnnverify.cuda.runtime.spaces import UploadSpace, space_for
from rnnverify.engine import Engine, Problem

# Multiply-adds up to which one block is done in milliseconds, and so sooner than any kernel is compiled.
_SMALL = 2**23


def _is_small(problem: Problem) -> bool:
    return problem.batch.rows * problem.network.weight_size <= _SMALL


def _kernels_for(problem: Problem) -> PassRunner:
    is_general = (isinstance(problem.space, UploadSpace) or problem.network.variants) and _is_small(problem)
    return general.kernels_for(problem) if is_general else tuned.kernels_for(problem)


_ENGINE = Engine("cuda", space_for, _kernels_for)
inference = _ENGINE.inference
forward = _ENGINE.forward
backward_data = _ENGINE.backward_data
backward_weights = _ENGINE.backward_weights


def _run_if_large(case: many.LoadedItem) -> bool:
    if _is_small(case.problem):
        return False
    space, problem, on_host = UploadSpace(Library(get_device())), case.problem.copy(), arrays_of(case.problem)
    problem.space = space
    space.require("this case", sum(array.nbytes for array in on_host.values()))
    with space.library.queue() as queue:
        for field, array in on_host.items():
            if field in INPUTS:
                setattr(problem, field, space.upload(array))
            else:
                setattr(problem, field, output := space.empty(array.shape, array.dtype))
                queue.poison(output.address, array.nbytes)
        kernels = tuned.kernels_for(problem)
        for name in case.passes:
            kernels.run(name, problem)
            for field in on_host.keys() & OUTPUTS[name]:
                queue.read(getattr(problem, field).address, on_host[field])
            case.collect(name, kernels.path)
    return True


def run_many(items: Iterable[many.Item]) -> list[dict[str, Any]]:
    """Runs many cases, the small ones in shared launches.

    An item is (network, arguments, passes). `arguments` is a dict with x, w, lengths, layout, hx, cx, dy, dhy
    and dcy. `passes` is the last one to run: "inference", "forward", "backward_data" or "backward_weights".
    Each result is a dict with the path and, as far as the passes go, y, hy, cy, reserve (as after forward),
    dx, dhx, dcx, workspace (as after backward data) and dw.
    """
    return many.run_many(items, Library(get_device()).queue, _run_if_large)
