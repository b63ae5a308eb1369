"""Why a candidate fails: another reading of the case, or an arithmetic that it has not declared."""

import numpy as np

from rnnverify.engine.passes import FORWARD
from rnnverify.references.protocol import Reference, Tensors
from rnnverify.verdict.diagnosis.arithmetics import Arithmetics, Explanation, errors_of
from rnnverify.verdict.limits.rules import Rule


def explain(reference: Reference, tensors: Tensors, wrong: set[str], rule: Rule) -> Explanation:
    """A wrong forward pass is matched with readings on its own outputs; anything else, on all of them."""
    case = reference.case
    wrong = wrong.intersection(case.wanted)
    if not wrong or not all(np.isfinite(tensors[name]).all() for name in wrong):
        return Explanation()
    actual = {name: tensors[name] for name in case.wanted if name in tensors}
    passes = set(map(case.pass_of, wrong))
    seen = reference.forward_only() if FORWARD in passes else reference
    outputs = {name: actual[name] for name in seen.case.wanted if name in actual}
    errors = errors_of(outputs, seen)
    for reading in seen.readings():
        reread = reading.reread(outputs)
        is_nearer = np.linalg.norm(errors_of(reread, reading.reference)) < np.linalg.norm(errors) / 2
        if is_nearer and rule.compare(reading.reference, reread).passes:
            return Explanation(reading.text)
    return Arithmetics(reference, actual, seen, outputs).explanation(passes)
