"""Many cases at once on the general kernel: one upload, then a launch a pass and type, a download a pass."""

from collections.abc import Callable, Iterable, Iterator
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from rnnverify import xorwow
from rnnverify.cuda import job
from rnnverify.cuda.passes import path_name
from rnnverify.cuda.queues import HostQueue
from rnnverify.engine import HOST, Problem
from rnnverify.engine.front import (
    fetch_reserve,
    fetch_workspace,
    load_gradients,
    load_problem,
    state_suffix,
    unload,
)
from rnnverify.support import checks

Item = tuple[Any, dict[str, Any], str]
Result = dict[str, Any]

# How many of the kernels' passes each choice runs.
_DEPTHS = {"inference": 1, "forward": 1, "backward_data": 2, "backward_weights": 3}
_ARGUMENTS = {"x", "w", "lengths", "layout", "hx", "cx", "dy", "dhy", "dcy"}
# Cases are split into groups of about this size, which bounds the memory in use.
_GROUP_BYTES = 256 * 2**20
_ALIGNMENT = 8
_ABSENT = -1
# A group's memory is these regions in turn. Each field of a job lies in one of them.
_REGIONS = ((*job.TABLES, *job.INPUTS), *job.OUTPUTS.values(), job.SCRATCH)
_REGION_OF_FIELD = [region for region, names in enumerate(_REGIONS) for _ in names]


class Loaded(NamedTuple):
    """An item that has passed the checks. Its problem is on the host."""

    problem: Problem
    depth: int
    state_suffix: tuple[int, ...]
    result: Result


def load(item: Item) -> Loaded:
    if not isinstance(item, tuple | list) or len(item) != 3 or not isinstance(item[1], dict):
        raise TypeError(f"an item must be (network, dict of arguments, passes); got {type(item).__name__}")
    network, arguments, passes = item
    if not _ARGUMENTS.issuperset(arguments):
        unknown = sorted(set(arguments) - _ARGUMENTS)
        raise ValueError(f"an item's arguments must be among {sorted(_ARGUMENTS)}; got {unknown}")
    passes, get = checks.choice("passes", passes, _DEPTHS), arguments.get
    forward = (get("x"), get("w"), get("lengths"), get("layout") or "seq_major", get("hx"), get("cx"))
    problem = load_problem(HOST, network, *forward, passes != "inference")
    if _DEPTHS[passes] > 1:
        load_gradients(problem, get("dy"), get("dhy"), get("dcy"))
    if _DEPTHS[passes] > 2:
        problem.allocate_backward_weights()
    return Loaded(problem, _DEPTHS[passes], state_suffix(get("hx"), get("cx")), {})


def collect(case: Loaded, name: str) -> None:
    """Adds what the pass has left in the case's problem to its result."""
    problem, result = case.problem, case.result
    if name == "forward":
        results = unload(problem, problem.y, problem.hy, problem.cy, 0.0, case.state_suffix)
        result["y"], result["hy"], result["cy"] = results
        if problem.reserve is not None:
            result["reserve"] = fetch_reserve(problem)
    elif name == "backward_data":
        results = unload(problem, problem.dx, problem.dhx, problem.dcx, 0.0, case.state_suffix)
        result["dx"], result["dhx"], result["dcx"] = results
        result["workspace"] = fetch_workspace(problem)
    else:
        result["dw"] = problem.space.vector_out(problem.dw, problem.dtype)


def run_many(
    items: Iterable[Item],
    new_queue: Callable[[], HostQueue],
    run_alone: Callable[[Loaded], bool] | None = None,
) -> list[Result]:
    """`run_alone` may take a case off the general kernel's hands, and says whether it did."""
    results = []

    def shared_cases() -> Iterator[Loaded]:
        for case in map(load, items):
            results.append(case.result)
            if run_alone is None or not run_alone(case):
                yield case

    for group in _groups(shared_cases()):
        with new_queue() as queue:
            _Group(group, queue).run()
    return results


def _groups(cases: Iterable[Loaded]) -> Iterator[list[Loaded]]:
    group, nbytes = [], 0
    for case in cases:
        group.append(case)
        problem = case.problem
        nbytes += 2 * sum(
            a.nbytes for a in (problem.x, problem.w, problem.y, problem.reserve) if a is not None
        )
        if nbytes >= _GROUP_BYTES:
            yield group
            group, nbytes = [], 0
    if group:
        yield group


class _Group:
    def __init__(self, cases: list[Loaded], queue: HostQueue) -> None:
        # In this order, the cases of one type that go as far as a pass are neighbours.
        self._cases = sorted(cases, key=lambda case: (case.problem.w.itemsize, -case.depth))
        self._queue = queue
        self._sizes = [0] * len(_REGIONS)
        self._uploads: list[Any] = []
        self._offsets = [self._place(case.problem) for case in self._cases]

    def _take(self, region: int, nbytes: int) -> int:
        offset = self._sizes[region]
        self._sizes[region] += nbytes + -nbytes % _ALIGNMENT
        return offset

    def _place(self, problem: Problem) -> list[int]:
        """The offset of each of the job's arrays in its region."""
        network, streams = problem.network, job.streams(problem)
        given = [
            *job.fixed_tables(network, problem.batch),
            xorwow.pool(network.dropout_seed, streams) if streams else None,
            *[getattr(problem, name) for name in job.INPUTS],
        ]
        offsets = [_ABSENT if array is None else self._take(0, array.nbytes) for array in given]
        for array in given:
            if array is not None:
                self._uploads += (array, bytes(-array.nbytes % _ALIGNMENT))
        for region, names in enumerate(job.OUTPUTS.values(), 1):
            arrays = [getattr(problem, name) for name in names]
            offsets += [_ABSENT if array is None else self._take(region, array.nbytes) for array in arrays]
        return offsets + [self._take(-1, size * problem.w.itemsize) for size in job.scratch_sizes(problem)]

    def run(self) -> None:
        queue = self._queue
        table_bytes = len(self._cases) * job.JOB_RECORD.itemsize
        queue.require("these cases", table_bytes + sum(self._sizes))
        table = queue.reserve(table_bytes + sum(self._sizes))
        *starts, end = np.cumsum([table + table_bytes, *self._sizes]).tolist()
        offsets = np.array(self._offsets)
        addresses = np.where(offsets == _ABSENT, 0, offsets + np.take(starts, _REGION_OF_FIELD))
        jobs = np.hstack([[job.numbers(case.problem) for case in self._cases], addresses])
        queue.write(table, np.frombuffer(b"".join([jobs.tobytes(), *self._uploads]), np.uint8))
        queue.poison(starts[1], end - starts[1])
        for depth, name in enumerate(job.OUTPUTS, 1):
            self._launch(name, depth, table)
            self._collect(name, depth, queue.read(starts[depth], np.empty(self._sizes[depth], np.uint8)))

    def _launch(self, name: str, depth: int, table: int) -> None:
        for (working, runs), cases in groupby(
            self._cases, lambda case: (case.problem.w.dtype, case.depth >= depth)
        ):
            count = len(list(cases))
            if runs:
                self._queue.run_general(name, working, table, count)
            table += count * job.JOB_RECORD.itemsize

    def _collect(self, name: str, depth: int, region: np.ndarray) -> None:
        first_field, path = _REGION_OF_FIELD.index(depth), path_name("general", self._queue.where)
        for case, offsets in zip(self._cases, self._offsets, strict=True):
            if case.depth < depth:
                continue
            for field, offset in zip(job.OUTPUTS[name], offsets[first_field:], strict=False):
                if offset != _ABSENT:
                    array = getattr(case.problem, field)
                    setattr(case.problem, field, np.ndarray(array.shape, array.dtype, region, offset))
            collect(case, name)
            case.result["path"] = path
