"""The ways in which a stock cell's case can be made smaller. Each gives changes, the boldest first."""

from collections.abc import Iterator

from rnnverify.cases.fields import CaseFields
from rnnverify.cases.protocol import Changes, sizes_below


def _simpler_network(case: CaseFields) -> Iterator[Changes]:
    network = case.network
    if network.bidirectional and network.activations:
        yield from ({"bidirectional": False, "activations": network.activations_of(d)} for d in (0, 1))
    yield from ({"num_layers": layers} for layers in sizes_below(network.num_layers, 2))
    if case.lengths is not None and case.layout != "packed":
        yield {"lengths": None}


def _fewer_sequences(case: CaseFields) -> Iterator[Changes]:
    if case.lengths is None:
        yield from ({"batch": size} for size in sizes_below(case.batch))
        return
    lengths = tuple(case.lengths)
    ends = sorted({lengths.index(max(lengths)), lengths.index(min(lengths))}) if lengths else []
    for size in sizes_below(case.batch):
        yield from ({"lengths": part} for part in (lengths[:size], lengths[-size:]))
        if size == len(ends):
            yield {"lengths": tuple(lengths[index] for index in ends)}


def _fewer_steps(case: CaseFields) -> Iterator[Changes]:
    for steps in sizes_below(case.steps):
        if case.lengths is None:
            yield {"steps": steps}
            continue
        # A sequence stays shorter than the steps if it was, and never becomes empty.
        yield {
            "steps": steps,
            "lengths": [steps if n == case.steps else min(n, max(steps - 1, 1)) for n in case.lengths],
        }


def _fewer_units(case: CaseFields) -> Iterator[Changes]:
    for size in sizes_below(case.network.hidden_size):
        yield {"hidden_size": size} | ({"input_size": size} if case.network.skip_input else {})
    yield from ({"proj_size": size} for size in sizes_below(case.network.proj_size))


def _fewer_inputs(case: CaseFields) -> Iterator[Changes]:
    yield from ({"input_size": size} for size in sizes_below(case.network.input_size))


WAYS = (_simpler_network, _fewer_sequences, _fewer_steps, _fewer_units, _fewer_inputs)
