"""Correct kernels pass, and a wrong one is located, explained and shrunk."""

import numpy as np
import pytest
import torch

import rnnverify as rv
from benchmarks.recurrences import chunked, faults
from benchmarks.recurrences.power import CORRECT
from rnnverify import recurrences
from tests.recurrences import kernels
from tests.recurrences.kernels import case_of, loop, running_sum, summed


@pytest.mark.parametrize("kernel", CORRECT)
def test_another_algorithm_passes(kernel):
    candidate = kernel(chunk=16).candidate()
    cases = [case for case in rv.fit("standard", candidate).cases if case.cost < 0.05]
    assert [
        str(report) for report in rv.verify_many(candidate, cases[:: len(cases) // 5]) if not report
    ] == []


@pytest.mark.parametrize("options", ["t64-f16-loss_last", "t129-bf16"])
def test_a_chunked_delta_rule_keeps_errors_that_its_step_writes_over(options):
    case = f"step.gated_delta_rule.heads_1.key_4.value_4-b2-{options}-long"
    rv.assert_correct(chunked.GatedDeltaRule().candidate(), case)


@pytest.mark.parametrize("dtype", ["f64", "f32", "f16", "bf16"])
def test_a_plain_loop_passes_in_its_own_type(dtype):
    candidate = rv.torch_function(loop(kernels.lstm), kernels.lstm, dtypes=dtype, half_weight_sums=True)
    rv.assert_correct(candidate, case_of(candidate, f"b2-t20-{dtype}"))


def test_a_sum_over_65536_steps_has_room_for_its_errors_and_no_more():
    def in_float32(total, x):
        output = torch.from_numpy(np.cumsum(x.numpy(), 1, np.float32))
        return output, output[:, -1]

    case = "step.running_sum.channels_4-b1-t65573-no_initial-loss_none"
    rv.assert_correct(rv.torch_function(in_float32, running_sum), case)
    leaking = rv.torch_function(lambda total, x: in_float32(total, x + 1e-5), running_sum)
    assert rv.verify(leaking, case, shrink=False).status == "fail"


KINKS = {
    "relu": (torch.relu, lambda x: x * (x >= 0)),
    "clamp": (lambda x: x.clamp(min=0), lambda x: x * (x > 0)),
    "maximum": (lambda x: torch.maximum(x, 0 * x), lambda x: x * (x > 0)),
    "abs": (torch.abs, lambda x: torch.where(x < 0, -x, x)),
    "amax": (lambda x: torch.stack([x, 0 * x], -1).amax(-1), lambda x: x * (x > 0)),
    "max": (lambda x: torch.stack([x, 0 * x], -1).max(-1).values, lambda x: x * (x > 0)),
}


@pytest.mark.parametrize("name", KINKS)
def test_either_side_of_a_kink_is_right_but_only_at_the_kink(name):
    def bent(function, shift=0.0):
        step = lambda h, x: (function(h + x + shift), h / 2)  # noqa: E731
        return rv.recurrence(states={"h": "channels"}, inputs={"x": "channels"})(step)

    def status(distance, shift):
        candidate = rv.torch_function(loop(bent(KINKS[name][1], shift)), bent(KINKS[name][0]))
        case = rv.fit("smoke", candidate, steps=3).cases[0]
        inputs = case.inputs()
        inputs.h[0, :3], inputs.x[0, 0, :3] = 0.0, distance
        return rv.verify(candidate, case, inputs=inputs).status

    assert status(0.0, 0.0) in ("pass", "inconclusive")
    assert status(1e-3, -2e-3) == "fail"


def test_a_value_that_rounds_across_a_kink_is_no_fault():
    @rv.recurrence(states={"h": "channels"}, inputs={"x": "channels"})
    def thirds(h, x):
        return (h / 3 - x).relu(), h

    candidate = rv.torch_function(loop(thirds), thirds)
    case = rv.fit("smoke", candidate, steps=65).cases[0]
    inputs = case.inputs()
    inputs.x[:, 7] = inputs.h / np.float32(3)
    assert (inputs.h.astype(float) / 3 > inputs.x[:, 7]).any()
    assert rv.verify(candidate, case, inputs=inputs).status in ("pass", "inconclusive")


def test_a_kernel_may_take_its_stabilizer_for_a_constant():
    def kernel(h, c, n, m, x, R, b):
        i, _, z, o = (x[:, 0] + b + 0 * R.sum()).unbind(1)
        n = (i - i.detach()).exp()
        c = n * z.tanh()
        h = o.sigmoid() * c / n
        return h[:, None], h, c, n, i

    candidate = rv.torch_function(kernel, recurrences.slstm, dtypes="bfloat16")
    rv.assert_correct(candidate, case_of(candidate, "b8-t1-bf16-no_initial-loss_output"))


def test_a_lost_state_is_traced_to_its_chunk_and_shrunk():
    candidate = faults.StateLostBetweenChunks().candidate()
    report = rv.verify(candidate, "step.grouped_attention.heads_2.key_4.value_4.groups_1-b2-t100-long")
    assert (report.place.pass_name, report.place.step, report.place.slot) == ("forward", 64, "output")
    assert (
        "step 64, sequence 0, heads 0, value 0 (as far as output shows): the first step of a chunk of 64"
        in str(report)
    )
    assert str(report.smallest) == "step.grouped_attention.heads_1.key_1.value_1.groups_1-b1-t65"
    scores = np.array(report.heat_maps[0].scores)
    assert scores[:16].max() < 1 < scores[16].max() and report.heat_maps[0].axes == ("heads", "value")


def test_a_lost_gradient_is_traced_from_the_end():
    candidate = faults.NoGradientBetweenChunks().candidate()
    report = rv.verify(candidate, case_of(candidate, "b1-t100-long"), shrink=False)
    assert (report.place.step, report.place.remark) == (63, "the last step of a chunk of 64")
    assert {"output", "last_S"} <= set(report.agree)


def test_one_wrong_value_is_placed_by_its_named_axes():
    class OneValue(chunked.GatedLinearAttention):
        def stored(self, output):
            output[0, 12, 3, 5] += 0.01
            return output

    candidate = OneValue().candidate()
    place = rv.verify(candidate, case_of(candidate, "b3-t9-len9.0.6-packed"), shrink=False).place
    assert (place.sequence, place.step, place.axes) == (2, 3, (("heads", 3), ("value", 5)))


class Scaled(chunked.GatedLinearAttention):
    def stored(self, output):
        return output / 8**0.5


class NoInitialState(chunked.GatedLinearAttention):
    def initial(self, state, shape):
        return 0 * state


class BfloatProducts(chunked.GatedLinearAttention):
    def operand(self, x):
        return x.bfloat16().float()


@pytest.mark.parametrize(
    ("kernel", "explanation"),
    [
        (Scaled, "1 / sqrt(key)"),
        (NoInitialState, "initial states that are ignored"),
        (faults.LastStateHasNoGradient, "gradients of the last states that are ignored"),
        (BfloatProducts, 'passes with products="bfloat16"'),
    ],
)
def test_a_known_mistake_is_named(kernel, explanation):
    candidate = kernel().candidate()
    assert explanation in rv.verify(candidate, case_of(candidate, "b2-t9"), shrink=False).explanation


@pytest.mark.parametrize(
    ("kernel", "options", "text"),
    [
        (lambda total, x: summed(total, x)[0], "", 'without="last_total"'),
        (lambda total, x: (summed(total, x)[0], summed(total, x)[1].float()), "-bf16", 'states="float32"'),
        (lambda total, x: tuple(y.detach() for y in summed(total, x)), "", "declare forward_only=True"),
        (lambda total, x: summed(total, x.data.mul_(2) / 2), "-loss_none", "changed this input"),
        (lambda total, x: (summed(total, x)[0].mT, total), "", "has shape (2, 4, 5), not (2, 5, 4)"),
        (lambda total, x, lengths=None: summed(total, x), "-len5.2", "values in the padding are not 0"),
    ],
)
def test_what_is_wrong_whatever_the_limits(kernel, options, text):
    candidate = rv.torch_function(
        kernel, running_sum, dtypes=("float32", "bfloat16"), lengths="padded" if "len" in options else ()
    )
    report = rv.verify(candidate, case_of(candidate, f"b2-t5{options}"), shrink=False)
    assert report.status in ("fail", "error") and text in str(report)


@pytest.mark.parametrize(("scale", "status"), [(1, "pass"), (0.999, "fail")])
def test_a_decoding_form_continues_from_the_kernels_state(scale, status):
    def decode(total, x):
        total.mul_(scale).add_(x)
        return total, total

    candidate = rv.torch_function(summed, running_sum, decode=decode)
    report = rv.verify(candidate, case_of(candidate, "b2-t9-loss_none-split6-decode"), shrink=False)
    assert report.status == status
    assert report or report.place.remark == "the first step of the second call"


@pytest.mark.parametrize("forgets", [False, True])
def test_a_function_of_arrays_can_be_the_kernel(forgets):
    @rv.candidate(recurrence=running_sum)
    def kernel(case, inputs):
        output = inputs.x.cumsum(1) + (0 if inputs.total is None else inputs.total[:, None])
        incoming = np.zeros_like(output) if inputs.d_output is None else inputs.d_output.copy()
        if inputs.d_last_total is not None and not forgets:
            incoming[:, -1] += inputs.d_last_total
        d_x = incoming[:, ::-1].cumsum(1)[:, ::-1]
        return {"output": output, "last_total": output[:, -1], "d_x": d_x, "d_total": d_x[:, 0]}

    cases = rv.fit("smoke", kernel, steps=9, channels=4).cases
    failed = {report.case for report in rv.verify_many(kernel, cases) if not report}
    assert failed == {case for case in cases if forgets and case.loss in ("both", "last")}


def test_a_callers_inputs_must_fit_the_case():
    candidate = rv.torch_function(summed, running_sum)
    case = rv.fit("smoke", candidate).cases[0]
    with pytest.raises(ValueError, match=r"inputs\.x must have shape"):
        rv.verify(candidate, case, inputs=case.inputs().replace(x=np.zeros(3, np.float32)))
