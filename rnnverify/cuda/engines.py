"""The engines on a GPU, and the choice between the general and the tuned path."""

from collections.abc import Callable, Iterable
from functools import cache
from importlib import import_module
from typing import Any

from rnnverify.cuda import job, many
from rnnverify.cuda.devices import get_device
from rnnverify.cuda.libraries import Library, library_of
from rnnverify.cuda.passes import GeneralKernels
from rnnverify.engine import Engine, Kernels, Problem

# Multiply-adds up to which one block is done in milliseconds, and so sooner than any kernel is compiled.
_SMALL = 2**23


@cache
def _on_device(name: str) -> Any:
    """A module that can be imported only where CUDA can."""
    return import_module(f"rnnverify.cuda.{name}")


def _space_for(x: Any) -> Any:
    library = library_of(x)
    if library is not None:
        return _on_device("spaces").DeviceSpace(library)
    own_memory = Library(get_device())  # First, since it says what is missing where the import would fail.
    return _on_device("spaces").UploadSpace(own_memory)


def _library(problem: Problem) -> Library:
    return problem.space.library  # type: ignore[attr-defined]


def _is_small(problem: Problem) -> bool:
    return problem.batch.rows * problem.network.weight_size <= _SMALL


def general_kernels(problem: Problem) -> Kernels:
    library = _library(problem)
    return GeneralKernels(library.queue, library.device.where)


def tuned_kernels(problem: Problem, planner: Any = None) -> Kernels:
    """`planner` replaces the choice of strategy; see `plans.Planner`."""
    if problem.batch.rows == 0:  # Only states and zeros are left to write.
        return general_kernels(problem)
    return _on_device("tuned_path").kernels_for(_library(problem).device, problem, planner)


def automatic_kernels(problem: Problem) -> Kernels:
    on_host = type(_library(problem)) is Library
    is_general = (on_host or problem.network.variants) and _is_small(problem)
    return general_kernels(problem) if is_general else tuned_kernels(problem)


def engine_with(kernels_for: Callable[[Problem], Kernels]) -> Engine:
    return Engine("cuda", _space_for, kernels_for)


def _run_if_large(case: many.Loaded) -> bool:
    on_host = case.problem
    if _is_small(on_host):
        return False
    space, problem = _space_for(None), on_host.copy()
    problem.space = space
    arrays = {name: getattr(on_host, name) for name in job.ARRAYS if getattr(on_host, name) is not None}
    space.require("this case", sum(array.nbytes for array in arrays.values()))
    with space.library.queue() as queue:
        for name, array in arrays.items():
            setattr(
                problem,
                name,
                space.upload(array) if name in job.INPUTS else space.empty(array.shape, array.dtype),
            )
            if name not in job.INPUTS:
                queue.poison(getattr(problem, name).address, array.nbytes)
        kernels = tuned_kernels(problem)
        for name, outputs in list(job.OUTPUTS.items())[: case.depth]:
            getattr(kernels, name)(problem)
            for output in arrays.keys() & outputs:
                queue.read(getattr(problem, output).address, arrays[output])
            many.collect(case, name)
    case.result["path"] = kernels.path
    return True


def run_many(items: Iterable[many.Item]) -> list[many.Result]:
    """Runs many cases, the small ones in shared launches.

    An item is (network, arguments, passes). `arguments` is a dict with x, w, lengths, layout, hx, cx, dy, dhy
    and dcy. `passes` is the last one to run: "inference", "forward", "backward_data" or "backward_weights".
    Each result is a dict with the path and, as far as the passes go, y, hy, cy, reserve (as after forward),
    dx, dhx, dcx, workspace (as after backward data) and dw.
    """
    return many.run_many(items, Library(get_device()).queue, _run_if_large)
