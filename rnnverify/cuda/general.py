"""The general path: one block runs a whole pass, and nothing is compiled for a shape."""

from collections.abc import Callable

import numpy as np

from rnnverify.cuda.packing import Packer
from rnnverify.cuda.passes import PassRunner, path_name
from rnnverify.cuda.runtime.queues import HostQueue
from rnnverify.cuda.runtime.spaces import library_of, space_for
from rnnverify.engine import Engine, Problem


class GeneralKernels(PassRunner):
    def __init__(self, new_queue: Callable[[], HostQueue], where: str) -> None:
        self._new_queue, self.path = new_queue, path_name("general", where)

    def run(self, name: str, problem: Problem) -> None:
        with self._new_queue() as queue:
            args = np.array(Packer(problem).pack_on(queue, name, problem), np.int64)
            table = queue.reserve(args.nbytes)
            queue.write(table, args)
            queue.run_general(name, problem.working_dtype, table, 1)


def kernels_for(problem: Problem) -> PassRunner:
    library = library_of(problem)
    return GeneralKernels(library.queue, library.device.where)


_ENGINE = Engine("cuda", space_for, kernels_for)
inference = _ENGINE.inference
forward = _ENGINE.forward
backward_data = _ENGINE.backward_data
backward_weights = _ENGINE.backward_weights
