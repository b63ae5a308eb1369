"""From a decision to a report: what is wrong, where it starts, and what it looks like."""

from dataclasses import replace

import numpy as np

from rnnverify.cases.case import Case
from rnnverify.layouts.buffers import output_slot, row_layout, slot_view
from rnnverify.verdict.comparison import MAX_SCORE, Excess
from rnnverify.verdict.coordinates import place_of
from rnnverify.verdict.decision import Decision, Examiner
from rnnverify.verdict.explaining import explain
from rnnverify.verdict.findings import HeatMap, Mismatch, Report
from rnnverify.verdict.locating import locate
from rnnverify.verdict.trial import Trial
from rnnverify.verdict.wording import coordinates

_HEAT_CELLS = 32
_HEAT_LAYERS = 8


def report_on(examiner: Examiner, case: Case, decision: Decision) -> Report:
    candidate, trial = examiner.candidate, decision.trial
    common = (case, decision.status, candidate.name, candidate.detail)
    if trial is None:
        return Report(*common, reason=decision.reason, rule=str(examiner.rule))
    excesses, tensors = trial.comparison.excesses, trial.result.tensors
    mismatches = mismatches_of(trial) + decision.extra
    wrong = {mismatch.output for mismatch in mismatches}
    report = Report(
        *common,
        trial.result.path,
        decision.reason,
        mismatches,
        agree=tuple(name for name in tensors if name not in wrong and not trial.comparison.doubt),
        score=min(float(trial.comparison.score), MAX_SCORE),
        rule=str(examiner.rule),
    )
    if not excesses:
        return report
    with np.errstate(all="ignore"):
        explanation = (
            explain(trial, candidate.declaration, examiner.rule) if decision.status == "fail" else ""
        )
    place, heat_maps = locate(case, trial.comparison, set(tensors)), _heat_maps(case, excesses)
    return replace(report, place=place, explanation=explanation, heat_maps=heat_maps)


def mismatches_of(trial: Trial) -> tuple[Mismatch, ...]:
    return (*trial.faults, *(_mismatch(trial.case, *item) for item in trial.comparison.excesses.items()))


def _mismatch(case: Case, name: str, excess: Excess) -> Mismatch:
    def where(flat_index: np.intp) -> str:
        return coordinates(
            case, place_of(case, name, tuple(map(int, np.unravel_index(flat_index, excess.actual.shape))))
        )

    size, broken = excess.actual.size, ~np.isfinite(excess.actual)
    if broken.any():
        message = (
            f"{broken.sum()} of {size} values are NaN or infinite; the first at {where(broken.argmax())}"
        )
        return Mismatch(name, "not finite", message)
    worst, over = excess.scores.argmax(), int((excess.scores > 1).sum())
    error, limit = abs(excess.actual.flat[worst] - excess.expected.flat[worst]), excess.limits.flat[worst]
    if over:
        message = (
            f"{over} of {size} values over the limit; worst {error:.2g} against {limit:.2g} at {where(worst)}"
        )
    else:
        message = f"rms error {excess.blocks.max():.2g} times the limit; worst {error:.2g} at {where(worst)}"
    return Mismatch(name, "values", message)


def _heat_maps(case: Case, excesses: dict[str, Excess]) -> tuple[HeatMap, ...]:
    network, maps = case.network, []
    layers = range(min(network.num_layers, _HEAT_LAYERS))
    sources: list[tuple[str, int, np.ndarray]] = []  # Scores by (packed row, direction, unit).
    if "reserve" in excesses:
        slot, scores = output_slot(network), excesses["reserve"].scores
        sources += [
            ("h", layer, slot_view(scores[slot.plane * network.num_layers + layer], slot)) for layer in layers
        ]
    elif "y" in excesses:
        scores = excesses["y"].scores[0].reshape(-1, network.directions, network.output_size)
        sources.append(("y", network.num_layers - 1, scores))
    if "workspace" in excesses:
        slot, scores = row_layout(network).workspace["gates"], excesses["workspace"].scores
        sources += [("gate gradients", layer, slot_view(scores[layer], slot).max(axis=2)) for layer in layers]
    elif "dx" in excesses:
        maps.append(_heat_map(case, "dx", 0, None, excesses["dx"].scores[0]))
    directions = range(network.directions)
    return (
        *(
            _heat_map(case, name, layer, d, scores[:, d])
            for name, layer, scores in sources
            for d in directions
        ),
        *maps,
    )


def _heat_map(case: Case, name: str, layer: int, direction: int | None, scores: np.ndarray) -> HeatMap:
    batch = case.sequences
    steps, units = -(-batch.longest // _HEAT_CELLS), -(-scores.shape[1] // _HEAT_CELLS)
    cells = np.maximum.reduceat(scores, batch.step_starts[:-1:steps], axis=0)
    cells = np.maximum.reduceat(cells, np.arange(0, scores.shape[1], units), axis=1)
    rounded = tuple(tuple(float(f"{score:.2g}") for score in row) for row in cells.tolist())
    return HeatMap(name, layer, direction, steps, units, rounded)
