import hashlib
import itertools
from random import Random

import numpy as np
import pytest

import rnnverify as rv
from benchmarks.recurrences.chunked import GatedDeltaRule
from rnnverify.cases.parsing import parse_case
from tests.recurrences.kernels import running_sum, summed


@pytest.fixture(scope="module")
def kernel():
    return GatedDeltaRule().candidate(dtypes=("float32", "bfloat16"))


@pytest.fixture(scope="module")
def cases(kernel):
    return rv.fit("standard", kernel).cases


def test_a_string_names_its_case(kernel, cases):
    further = itertools.islice(kernel.declaration.random_cases(Random(0), {}), 100)
    for case in [*cases, *further]:
        parsed = parse_case(str(case))
        assert parsed == case and parsed.cost == case.cost
    assert len(set(map(str, cases))) == len(cases)


def test_the_default_grid_holds_what_kernels_get_wrong(cases):
    for dtype in ("float32", "bfloat16"):
        own = [case for case in cases if case.dtype == dtype]
        edges = {chunk + beside for chunk in (16, 32, 64, 128, 256) for beside in (-1, 0, 1)}
        assert {1, *edges} <= {case.steps for case in own}
        assert min(max(case.steps for case in own), max(case.batch for case in own)) > 2**16
        assert {(case.initial, case.loss) for case in own} >= set(
            itertools.product((True, False), ("both", "output", "last"))
        )
        assert {case.data for case in own} >= {"normal", "long", "strong", "resets"}
        assert {case.packed for case in own if 0 in case.sequence_lengths} == {True, False}
        assert {case.decode for case in own if case.split} == {True, False}
        assert {case.earlier for case in own} >= {"data", "lengths", "mode", "batch"}
        assert {"sliced_q", "transposed_S", "broadcast_d_output"} <= {case.strided for case in own}
    assert len({case.features for case in cases}) == 4


def test_the_summary_says_what_is_left_out():
    kernel = rv.torch_function(summed, running_sum, forward_only=True, axes={"steps": [8, 9]})
    cases, left_out = rv.fit("standard", kernel)
    assert {(case.steps, case.loss, case.lengths) for case in cases} == {(8, "none", None), (9, "none", None)}
    assert {
        "padded sequences",
        "sequences laid end to end",
        "backward passes",
        "more than 65,536 steps",
    } <= set(left_out)
    assert rv.verify(kernel, "step.running_sum.channels_4-b1-t7-loss_none").status == "unsupported"
    assert rv.verify(kernel, "lstm-i2-h2-b1-t2").status == "unsupported"
    assert rv.verify("cpu", cases[0]).status == "unsupported"
    assert rv.fit("onnx", kernel).cases == rv.fit("standard", kernel, cell="lstm").cases == []


def test_data_is_of_its_kind_and_never_changes(cases):
    digest = hashlib.sha256()
    for data in ("normal", "long", "strong", "resets", "biased", "spikes"):
        inputs = cases[0].replace(data=data, steps=40).inputs()
        assert np.allclose(np.square(inputs.k).sum(-1), 1)
        assert (inputs.g <= 0).all() and (inputs.beta >= 0).all() and (inputs.beta <= 1).all()
        assert (inputs.g == -100).any() == (data == "resets")
        digest.update(b"".join(array.tobytes() for array in inputs.arrays().values()))
    assert digest.hexdigest()[:16] == "c901c01ce7c0d94e"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("step.gla.key_4-t5", "a batch and steps"),
        ("step.gla.key-b1-t5", "a name, sizes"),
        ("step.gla.key_4-b1-t5-packed", "need lengths"),
        ("step.gla.key_4-b1-t5-split5", "less than the steps"),
        ("step.gla.key_4-b1-t5-strang", "did you mean 'strong'"),
    ],
)
def test_a_wrong_string(text, message):
    with pytest.raises(ValueError, match=message):
        parse_case(text)
