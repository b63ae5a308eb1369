"""Many cases at once on the general kernel: one upload, then a launch a pass and type, a download a pass."""

from collections.abc import Callable, Iterable, Iterator
from itertools import groupby
from typing import Any

import numpy as np

from rnnverify import xorwow
from rnnverify.cuda.kernels.arguments import ARGUMENTS_RECORD, ARRAYS, INPUTS, OUTPUTS
from rnnverify.cuda.packing import Packer, joined_tables
from rnnverify.cuda.passes import path_name
from rnnverify.cuda.runtime.queues import HostQueue
from rnnverify.engine import HOST
from rnnverify.engine.front import (
    fetch_reserve,
    fetch_workspace,
    load_gradients,
    load_problem,
    state_suffix,
    unload,
)
from rnnverify.engine.passes import BACKWARD_DATA, BACKWARD_WEIGHTS, FORWARD, INFERENCE, PASSES, passes_up_to
from rnnverify.support import checks

Item = tuple[Any, dict[str, Any], str]

_KEYS = {*INPUTS, "lengths", "layout"}
# Cases are split into groups of about this size, which bounds the memory in use.
_GROUP_BYTES = 256 * 2**20
_ALIGNMENT = 8


class LoadedItem:
    """An item that has passed the checks. Its problem is on the host."""

    def __init__(self, item: Item) -> None:
        if not isinstance(item, tuple | list) or len(item) != 3 or not isinstance(item[1], dict):
            found = type(item).__name__
            raise TypeError(f"an item must be (network, dict of arguments, passes); got {found}")
        network, arguments, last = item
        if unknown := arguments.keys() - _KEYS:
            raise ValueError(f"an item's arguments must be among {sorted(_KEYS)}; got {sorted(unknown)}")
        last, get = checks.choice("passes", last, (INFERENCE, *PASSES)), arguments.get
        self.passes = passes_up_to(last)
        self.problem = load_problem(
            HOST,
            network,
            x=get("x"),
            w=get("w"),
            lengths=get("lengths"),
            layout=get("layout") or "seq_major",
            hx=get("hx"),
            cx=get("cx"),
            training=last != INFERENCE,
        )
        if BACKWARD_DATA in self.passes:
            load_gradients(self.problem, get("dy"), get("dhy"), get("dcy"))
        if BACKWARD_WEIGHTS in self.passes:
            self.problem.allocate_backward_weights()
        self._state_suffix = state_suffix(get("hx"), get("cx"))
        self.results: dict[str, Any] = {}

    def collect(self, name: str, path: str) -> None:
        """Adds what the pass has left in the problem to the results."""
        problem, results, suffix = self.problem, self.results, self._state_suffix
        results["path"] = path
        if name == FORWARD:
            outputs = unload(problem, problem.y, problem.hy, problem.cy, 0.0, suffix)
            results["y"], results["hy"], results["cy"] = outputs
            if problem.reserve is not None:
                results["reserve"] = fetch_reserve(problem)
        elif name == BACKWARD_DATA:
            outputs = unload(problem, problem.dx, problem.dhx, problem.dcx, 0.0, suffix)
            results["dx"], results["dhx"], results["dcx"] = outputs
            results["workspace"] = fetch_workspace(problem)
        else:
            results["dw"] = problem.space.vector_out(problem.dw, problem.dtype)


def run_many(
    items: Iterable[Item],
    new_queue: Callable[[], HostQueue],
    run_alone: Callable[[LoadedItem], bool] | None = None,
) -> list[dict[str, Any]]:
    """`run_alone` may take a case off the general kernel's hands, and says whether it did."""
    results = []

    def shared_cases() -> Iterator[LoadedItem]:
        for case in map(LoadedItem, items):
            results.append(case.results)
            if run_alone is None or not run_alone(case):
                yield case

    for group in _groups(shared_cases()):
        with new_queue() as queue:
            _Group(group, queue).run()
    return results


def _groups(cases: Iterable[LoadedItem]) -> Iterator[list[LoadedItem]]:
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


class _Region:
    """A stretch of a group's memory, which is copied in one piece. It learns its address last."""

    def __init__(self) -> None:
        self.address = self.nbytes = 0

    def take(self, nbytes: int) -> tuple["_Region", int]:
        offset = self.nbytes
        self.nbytes += nbytes + -nbytes % _ALIGNMENT
        return self, offset


# For each thing that a case has in memory, a region and an offset in it.
_Places = dict[str, tuple[_Region, int]]


def _pack(packer: Packer, places: _Places) -> Any:
    addresses = {name: region.address + offset for name, (region, offset) in places.items()}
    return packer.pack(
        tables=addresses["tables"],
        generators=addresses.get("generators", 0),
        arrays=[addresses.get(field, 0) for field in ARRAYS],
        scratch=addresses["scratch"],
        sums=addresses.get("sums", 0),
    )


class _Group:
    """Its memory holds each case's arguments, all inputs, each pass's outputs, then the scratch memory."""

    def __init__(self, cases: list[LoadedItem], queue: HostQueue) -> None:
        # In this order, the cases of one type that go as far as a pass are neighbours.
        self._cases = sorted(cases, key=lambda case: (case.problem.w.itemsize, -len(case.passes)))
        self._queue = queue
        self._inputs, self._scratch = _Region(), _Region()
        self._outputs = {name: _Region() for name in PASSES}
        self._uploads: list[Any] = []
        self._packers = [Packer(case.problem) for case in self._cases]
        self._places = list(map(self._place, self._cases, self._packers))

    def _upload(self, array: np.ndarray) -> tuple[_Region, int]:
        self._uploads += (array, bytes(-array.nbytes % _ALIGNMENT))
        return self._inputs.take(array.nbytes)

    def _place(self, case: LoadedItem, packer: Packer) -> _Places:
        problem = case.problem
        places = {
            "tables": self._upload(joined_tables(packer.network, packer.batch)),
            "scratch": self._scratch.take(packer.scratch_bytes),
        }
        if streams := packer.sizes.streams:
            places["generators"] = self._upload(xorwow.pool(problem.network.dropout_seed, streams))
        if BACKWARD_DATA in case.passes:
            places["sums"] = self._scratch.take(packer.sum_elements * packer.working.itemsize)
        for field in INPUTS:
            if (array := getattr(problem, field)) is not None:
                places[field] = self._upload(array)
        for name in case.passes:
            for field in OUTPUTS[name]:
                if (array := getattr(problem, field)) is not None:
                    places[field] = self._outputs[name].take(array.nbytes)
        return places

    def run(self) -> None:
        queue, table = self._queue, self._allocate()
        arguments = list(map(_pack, self._packers, self._places))
        upload = b"".join([np.array(arguments, np.int64).tobytes(), *self._uploads])
        queue.write(table, np.frombuffer(upload, np.uint8))
        unwritten = table + len(upload)
        queue.poison(unwritten, self._scratch.address + self._scratch.nbytes - unwritten)
        for name, region in self._outputs.items():
            self._launch(name, table)
            self._collect(name, queue.read(region.address, np.empty(region.nbytes, np.uint8)))

    def _allocate(self) -> int:
        """Gives the regions their addresses, and returns that of the table of arguments."""
        regions = (self._inputs, *self._outputs.values(), self._scratch)
        table_bytes = len(self._cases) * ARGUMENTS_RECORD.itemsize
        nbytes = table_bytes + sum(region.nbytes for region in regions)
        self._queue.require("these cases", nbytes)
        table = self._queue.reserve(nbytes)
        address = table + table_bytes
        for region in regions:
            region.address, address = address, address + region.nbytes
        return table

    def _launch(self, name: str, table: int) -> None:
        for (working, runs), cases in groupby(
            self._cases, lambda case: (case.problem.working_dtype, name in case.passes)
        ):
            count = len(list(cases))
            if runs:
                self._queue.run_general(name, working, table, count)
            table += count * ARGUMENTS_RECORD.itemsize

    def _collect(self, name: str, outputs: np.ndarray) -> None:
        path = path_name("general", self._queue.where)
        for case, places in zip(self._cases, self._places, strict=True):
            if name not in case.passes:
                continue
            for field in places.keys() & OUTPUTS[name]:
                array, (_, offset) = getattr(case.problem, field), places[field]
                setattr(case.problem, field, np.ndarray(array.shape, array.dtype, outputs, offset))
            case.collect(name, path)
