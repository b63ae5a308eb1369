"""Launching a resident kernel as a plan says."""

from typing import Any

from rnnverify.cuda.packing import Packer, aligned
from rnnverify.cuda.runtime.devices import Launch
from rnnverify.cuda.tuned import entries
from rnnverify.cuda.tuned.plans import Plan
from rnnverify.cuda.tuned.resident import Assignment, Fixed
from rnnverify.cuda.tuned.tiles import CLUSTER, MAILBOX, shared_elements, vector_length, workers
from rnnverify.layouts.descriptor import describe


class ResidentLaunch:
    """The packed weights and the mailbox take `scratch_bytes`, after the packer's own scratch memory."""

    def __init__(self, packer: Packer, plan: Plan, training: bool) -> None:
        sizes, tiling = packer.sizes, plan.tiling
        self._plan, self._packing_kernel = plan, entries.packing(packer.working)
        fixed = Fixed._make(getattr(sizes, field) for field in Fixed._fields)
        gate_function = describe(packer.network)["activation"].item(0)
        self.kernel = entries.resident(fixed, gate_function, training, tiling, packer.working)
        self._shape = Launch(
            blocks=tiling.members * sizes.directions * plan.teams,
            threads=tiling.threads,
            shared_bytes=shared_elements(tiling) * sizes.itemsize,
            together=tiling.exchange == MAILBOX,
            cluster=tiling.members if tiling.exchange == CLUSTER else 1,
        )

        self._chunks = sizes.layers * sizes.directions * tiling.members * tiling.chunks * workers(tiling)
        weight_bytes = aligned(self._chunks * tiling.rows * 4 * sizes.itemsize)
        places = sizes.directions * sizes.longest * sizes.batch if tiling.exchange == MAILBOX else 0
        self._mailbox_bytes = places * vector_length(tiling) * sizes.itemsize
        self._weights_start, self._mailbox_start = packer.scratch_bytes, packer.scratch_bytes + weight_bytes
        self.scratch_bytes = weight_bytes + aligned(self._mailbox_bytes)

    def pack_weights(self, queue: Any, args: Any) -> None:
        """Those of every layer."""
        packed = args.products + self._weights_start
        queue.launch_over(self._chunks, self._packing_kernel, args, self._plan.tiling, packed, self._chunks)

    def run_layer(self, layer: int, queue: Any, args: Any) -> None:
        packed, mailbox = args.products + self._weights_start, args.products + self._mailbox_start
        queue.poison(mailbox, self._mailbox_bytes)
        queue.launch(self._shape, self.kernel, args, Assignment(layer, self._plan.teams, packed, mailbox))
