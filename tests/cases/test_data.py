"""Users store cases by name, so a case's data must never change."""

import hashlib

import numpy as np
import pytest

import rnnverify as rv
from rnnverify.cases.data import make_inputs
from tests import golden

PINNED = {
    "lstm-i7-h13-l3-bi-len15.13.10.7.4.1": "d3582a1c99e35c87",
    "gru-i3-h5-l2-f16-batch_major-len2.0.4-saturating-seed7": "82ceee263da8a18c",
    "relu-i4-h4-l2-skip-bf16-packed-len3.1-saturating": "adf8e5d32e2a1e1b",
    "tanh-i2-h3-f64-b2-t3-saturating": "ba6173e4cf7599fb",
    "lstm-i2-h3-proj2-peepholes-f64-len1.2-final-nan_padding": "899fb0477ae2e3fd",
    "lstm-i7-h13-miopen-b2-t3-5d-miopen_data": "723146ae830d4067",
    "lstm-i1-h4-b1-t2-saturating-seed18446744073709551615": "024b011b2aac1ae5",
}


def digest_of(case):
    return hashlib.sha256(b"".join(array.tobytes() for array in case.inputs().arrays().values())).hexdigest()[
        :16
    ]


@pytest.mark.parametrize("text", PINNED)
def test_pinned_data(text):
    assert digest_of(rv.Case.parse(text)) == PINNED[text]


def test_own_weights_leave_the_other_inputs_as_they_were():
    case = rv.Case.parse("gru-i2-h3-len2.1")
    drawn, w = case.inputs(), np.zeros(case.shape("w"), np.float32)
    mixed = make_inputs(case, w=w)
    assert mixed.w is w and all(
        (mixed.arrays()[name] == drawn.arrays()[name]).all() for name in ("x", "hx", "dy")
    )


def test_the_cases_of_the_first_release_keep_their_strings_and_data():
    lines = (golden.DATA / "cases-0.1.0.txt").read_text().splitlines()
    assert len(lines) > 200
    for text, digest in map(str.split, lines):
        case = rv.Case.parse(text)
        assert (str(case), digest_of(case)) == (text, digest)
