"""This package's own engines as candidates."""

from collections.abc import Sequence
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np

from rnnverify.arithmetic import DTYPES
from rnnverify.candidates.declaration import Declaration
from rnnverify.candidates.protocol import Candidate
from rnnverify.cases.case import Case
from rnnverify.cases.data import Inputs
from rnnverify.cells import STATES
from rnnverify.engine.passes import BACKWARD_WEIGHTS
from rnnverify.network import VARIANTS

_EVERYTHING: dict[str, Any] = {
    "dtypes": tuple(DTYPES),
    "empty_sequences": True,
    "dropout": True,
    "skip_input": True,
    "states_5d": True,
}


def run_engine(engine: Any, case: Case, inputs: Inputs) -> dict[str, Any]:
    """Run a case on anything that has the four passes, such as `rnnverify.cpu`."""
    first = engine.forward if case.training else engine.inference
    run = first(case.network, inputs.x, inputs.w, case.lengths, case.layout, inputs.hx, inputs.cx)
    result = {"y": run.y, "hy": run.hy, "cy": run.cy, "path": run.path}
    if case.training:
        result["reserve"] = np.asarray(run.reserve)
    if case.has_backward:
        grads = engine.backward_data(run, inputs.dy, inputs.dhy, inputs.dcy)
        result |= {
            "dx": grads.dx,
            "dhx": grads.dhx,
            "dcx": grads.dcx,
            "workspace": np.asarray(grads.workspace),
        }
        if case.passes == BACKWARD_WEIGHTS:
            result["dw"] = engine.backward_weights(grads)
    return _in_case_shapes(case, result)


def _in_case_shapes(case: Case, result: dict[str, Any]) -> dict[str, Any]:
    """An engine learns of 5-D states from hx or cx, so with neither it returns three axes."""
    if case.states_5d and not any(case.has(state.initial) for state in STATES):
        for name in {state.final for state in STATES} & set(case.wanted):
            result[name] = result[name][..., None, None]
    return result


def _candidate(
    name: str, engine: Any, detail: str, many: bool, variants: Sequence[str] = VARIANTS
) -> Candidate:
    def run_many(items: Sequence[tuple[Case, Inputs]]) -> list[dict[str, Any]]:
        results = engine.run_many(
            [
                (
                    case.network,
                    vars(inputs) | {"lengths": case.lengths, "layout": case.layout},
                    case.last_pass,
                )
                for case, inputs in items
            ]
        )
        return [_in_case_shapes(case, result) for (case, _), result in zip(items, results, strict=True)]

    declaration = Declaration(variants=variants, **_EVERYTHING)
    if many:  # Even for one case it is quicker: the arrays travel together.
        return Candidate(lambda *item: run_many([item])[0], declaration, name, detail, run_many)
    return Candidate(partial(run_engine, engine), declaration, name, detail)


def cpu() -> Candidate:
    return _candidate("cpu", import_module("rnnverify.cpu"), "the emulators, on the host", many=False)


def cuda_host() -> Candidate:
    engine = import_module("rnnverify.cuda").host
    return _candidate("cuda-host", engine, "the general CUDA kernel compiled for the CPU, no GPU", many=True)


def cuda() -> Candidate:
    engine = import_module("rnnverify.cuda")
    return _candidate("cuda", engine, engine.device_name(), many=True)


def cuda_general() -> Candidate:
    engine = import_module("rnnverify.cuda")
    return _candidate("cuda-general", engine.general, engine.device_name(), many=False)


def cuda_tuned() -> Candidate:
    engine = import_module("rnnverify.cuda")
    return _candidate("cuda-tuned", engine.tuned, engine.device_name(), many=False, variants=())
