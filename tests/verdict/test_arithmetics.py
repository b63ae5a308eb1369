"""Each declaration admits a correct kernel, is named where it is missing, and excuses no fault."""

from collections import Counter
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import torch

import rnnverify as rv
from benchmarks.planted.arithmetics import ARITHMETICS, fast_functions, int8_product, stepped_tanh
from benchmarks.planted.catalogue import FAULTS
from rnnverify import arithmetic
from rnnverify.arithmetic import FORMATS, Arithmetic


@cache
def cases_of(name):
    cases = rv.fit("standard", ARITHMETICS[name].candidate()).cases
    return [case for case in cases if case.cost < 0.006 and case.steps < 70]


@pytest.mark.parametrize("name", ARITHMETICS)
def test_a_correct_kernel_passes_under_its_declaration(name):
    reports = list(rv.verify_many(ARITHMETICS[name].candidate(), cases_of(name)[::25]))
    assert [str(report) for report in reports if report.status not in ("pass", "inconclusive")] == []
    assert sum(map(bool, reports)) > 0.9 * len(reports)


@pytest.mark.parametrize(
    ("name", "case", "declare"),
    [
        ("TF32", "lstm-i16-h16-b8-t12", "tf32=True"),
        ("bfloat16 products", "gru-i16-h16-b8-t12", 'products="bfloat16"'),
        ("float8 products", "lstm-i16-h16-bf16-b8-t12-inference", 'products="float8"'),
        ("int8, a scale a row", "lstm-i16-h16-b8-t12-inference", 'products="int8"'),
        ("int8, a scale a tensor", "gru-i16-h16-b8-t12-inference", 'products="int8"'),
        ("float16 sums", "lstm-i256-h16-f16-b8-t5-inference", 'sums="float16"'),
        ("a table of tanh", "lstm-i16-h16-b8-t12", "activation_error="),
        ("flushed subnormals", "tanh-i16-h16-f16-b8-t12-large_x-zero_dy", "flushes_subnormals=True"),
        ("dw summed in halves", "gru-i7-h7-bf16-b1-t257", "half_weight_sums=True"),
    ],
)
def test_a_missing_declaration_is_named_with_a_value_that_passes(name, case, declare):
    kernel = ARITHMETICS[name].candidate(declared=False)
    report = rv.verify(kernel, case, shrink=False)
    assert report.status == "fail" and report.declare.startswith(declare), report
    assert f"passes with {report.declare}" in str(report)
    assert rv.verify(rv.candidate(kernel, **eval(f"dict({report.declare})")), case).status == "pass"


def test_states_of_another_type_are_named():
    report = rv.verify(
        ARITHMETICS["float32 states"].candidate(declared=False), "lstm-i3-h4-bf16-b2-t3", shrink=False
    )
    assert 'states="float32"' in str(report)


def test_tf32_in_the_recurrent_product_alone_is_named():
    row = ARITHMETICS["TF32"]
    narrow = row.taps["operand"]
    kernel = replace(row, taps={"h into product": narrow, "forward matrix": narrow}).candidate(declared=False)
    assert rv.verify(kernel, "lstm-i16-h32-b8-t12-inference", shrink=False).declare == "tf32=True"


@pytest.mark.parametrize("name", ["a table of tanh", "bfloat16 products"])
def test_tf32_is_not_blamed_for_other_small_errors(name):
    cases = [case for case in cases_of(name) if case.network.hidden_size > 8 and case.data == "normal"][::20]
    declared = Counter(report.declare for report in rv.verify_many(ARITHMETICS[name].candidate(False), cases))
    assert not declared["tf32=True"] and declared.most_common(1)[0][0].startswith(ARITHMETICS[name].keyword)


@pytest.mark.parametrize(
    ("name", "faults"),
    [
        ("a table of tanh", fast_functions(lambda x: np.where(abs(x) > 2, np.sign(x), stepped_tanh(x)))),
        ("a rational tanh", fast_functions(stepped_tanh)),
        ("int8, a scale a row", {"product": int8_product(1, 0, np.floor)}),
        ("float16 products", ARITHMETICS["bfloat16 products"].taps),
        ("bfloat16 products", ARITHMETICS["float8 products"].taps),
        (
            "flushed subnormals",
            {"store": lambda values, _: np.where(abs(values) < 2.0**-9, 0, values).astype(np.float16)},
        ),
        *((name, {"recurrent_bias": FAULTS["recurrent_bias_ignored"].change}) for name in ARITHMETICS),
    ],
)
def test_a_declaration_excuses_no_more_than_it_names(name, faults):
    reports = rv.verify_many(ARITHMETICS[name].candidate(faults=faults), cases_of(name))
    assert any(report.status == "fail" for report in reports)


class Autocast(torch.nn.LSTM):
    def forward(self, x, states=None):
        # oneDNN has an LSTM in bfloat16 only for some processors.
        with torch.autocast("cpu", torch.bfloat16), torch.backends.mkldnn.flags(enabled=False):
            y, (h, c) = super().forward(x, states)
        return y.float(), (h.float(), c.float())


def dynamic_int8(case, inputs):
    network = case.network
    module = torch.nn.LSTM(
        network.input_size,
        network.hidden_size,
        network.num_layers,
        network.bias,
        bidirectional=network.bidirectional,
    )
    module.load_state_dict({name: torch.from_numpy(array) for name, array in inputs.w.items()})
    module = torch.ao.quantization.quantize_dynamic(torch.nn.Sequential(module), {torch.nn.LSTM})[0]
    y, (h, c) = module(torch.tensor(inputs.x), (torch.tensor(inputs.hx), torch.tensor(inputs.cx)))
    return {"y": y, "hy": h, "cy": c}


PLAIN = {"layouts": "seq_major", "axes": {"lengths": None, "hx": True, "cx": True, "bias": True}}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("kernel", "products"),
    [
        (rv.torch_like(Autocast, **PLAIN), "bfloat16"),
        (rv.candidate(dynamic_int8, cells="lstm", weights="torch", forward_only=True, **PLAIN), "int8"),
    ],
)
def test_torchs_own_narrow_products_pass_when_declared(kernel, products):
    declared = rv.candidate(kernel, products=products)
    cases = [case for case in rv.fit("standard", declared).cases if case.cost < 0.01][::20]
    # Here a scale for all of x, a gate rounded to 1 and a sum of dw over the steps are at their worst.
    cases += (
        ["lstm-i7-h21-b3-t1025-inference-swing"]
        if products == "int8"
        else ["lstm-i7-h21-b3-t1025-swing-seed1"]
    )
    assert {report.status for report in rv.verify_many(declared, cases)} <= {"pass", "inconclusive"}
    assert (
        rv.verify(kernel, "lstm-i16-h32-b8-t12-inference", shrink=False).declare == f'products="{products}"'
    )


def test_a_new_format_is_one_row(monkeypatch):
    monkeypatch.setitem(FORMATS, "six_bits", arithmetic.Format("six_bits", 5, 2.0**-126, 3e38, 1.6))
    row = replace(
        ARITHMETICS["TF32"],
        keyword="products",
        value="six_bits",
        taps={"operand": lambda a, _: FORMATS["six_bits"].nearest(a.astype(float)).astype(a.dtype)},
    )
    assert rv.verify(row.candidate(), "gru-i16-h16-b8-t12").status == "pass"
    assert (
        rv.verify(row.candidate(declared=False), "gru-i16-h16-b8-t12", shrink=False).declare
        == 'products="six_bits"'
    )


@pytest.mark.parametrize(
    "declared", [{"products": "int4"}, {"sums": "int8"}, {"activation_error": 0.5}, {"states": 3}]
)
def test_a_declaration_that_means_nothing_is_refused(declared):
    with pytest.raises((ValueError, TypeError), match=next(iter(declared))):
        Arithmetic(**declared)
