import pytest

import rnnverify as rv
from benchmarks.planted.catalogue import FAULTS
from benchmarks.planted.model import Style, candidate
from rnnverify.verdict.diagnosis.grouping import group_failures
from rnnverify.verdict.diagnosis.shrinking import MAX_CALLS
from rnnverify.verdict.limits.rules import Rule
from rnnverify.verdict.verify import shrunk


def small_cases(**narrowing):
    return [case for case in rv.grid("standard", **narrowing) if case.cost < 0.003][::6]


@pytest.mark.parametrize(
    ("name", "case", "smallest"),
    [
        ("forget_bias_plus_one", "lstm-i21-h40-l3-bi-drop0.25-len9.4.7.1-strided", "lstm-i1-h1-b1-t1"),
        ("dx_overwritten_by_second_direction", "gru-i7-h16-l2-bi-b8-t12", "gru-i1-h1-bi-b1-t1"),
        ("reverse_starts_in_the_padding", "tanh-i7-h16-l2-bi-f16-len9.4.7.1", "tanh-i1-h1-bi-f16-t2-len1"),
        ("wide_tile_skips_its_last_sequence", "gru-i7-h48-l2-b33-t7", "gru-i1-h24-b17-t1"),
        ("backpropagation_cut_at_64_steps", "tanh-i7-h5-b2-t130", "tanh-i1-h1-b1-t65"),
    ],
)
def test_a_failure_shrinks_in_few_calls(name, case, smallest):
    fault, calls = FAULTS[name], []
    wrong, right = fault.candidate(), candidate("clean")

    def kernel(case, inputs):
        calls.append(case)
        return (wrong if fault.applies(case) else right)(case, inputs)

    report = rv.verify(kernel, case, shrink=False)
    calls.clear()
    report = shrunk(rv.candidate(kernel), report, Rule())
    assert len(calls) <= MAX_CALLS
    assert str(report.smallest) == smallest
    assert rv.verify(kernel, report.smallest, shrink=False).status == "fail"
    assert f"--case {smallest}" in str(report)


def test_the_report_gives_a_driver_line_where_there_is_one():
    port = rv.candidate(FAULTS["forget_bias_plus_one"].candidate(), name="a port of MIOpen")
    report = rv.verify(port, "lstm-i3-h4-len3.2")
    assert "MIOpenDriver rnn_seq" in str(report)


@pytest.mark.parametrize(
    ("name", "shared"),
    [
        ("dx_overwritten_by_second_direction", {"bidirectional: yes", "mode: training"}),
        ("the_other_gru", {"cell: gru"}),
        ("hy_taken_past_the_end", set()),
        ("dropout_not_scaled", {"dropout: yes"}),
    ],
)
def test_one_cause_is_one_group_with_the_options_that_it_needs(name, shared):
    cases = small_cases(dtype=["float32", "bfloat16"], layout=["seq_major", "batch_major"])
    reports = list(rv.verify_many(FAULTS[name].candidate(), cases))
    (group,) = group_failures(reports)
    assert len(group.reports) == sum(report.status == "fail" for report in reports) > 20
    assert shared <= set(group.shared)
    assert len(group.shared) <= len(shared) + 2


def test_two_causes_are_two_groups():
    faults = {"gru": FAULTS["the_other_gru"], "lstm": FAULTS["forget_gradient_from_new_c"]}
    cases = small_cases(dtype="float32", cell=list(faults))
    reports = [rv.verify(faults[case.network.cell].candidate(), case, shrink=False) for case in cases]
    assert sorted(group.cause.split(";")[0] for group in group_failures(reports)) == [
        "the backward data pass is wrong",
        "the forward pass is wrong",
    ]


def test_a_few_forward_failures_are_not_lost_among_many_backward_ones():
    def kernel_for(case):
        rare = case.network.hidden_size == 16 and case.batch == 8
        return FAULTS["gates_swapped" if rare else "forget_gradient_from_new_c"].candidate()

    cases = small_cases(dtype="float32", cell="lstm", training=True)
    backward, forward = group_failures([rv.verify(kernel_for(case), case, shrink=False) for case in cases])
    assert "forward pass" in forward.cause and len(forward.reports) < len(backward.reports) / 4


def test_one_explanation_is_one_group_whatever_pass_shows_it():
    kernel = FAULTS["relu_passes_gradient_at_zero"].candidate(Style("everything"))
    reports = list(rv.verify_many(kernel, ["relu-i3-h5-b2-t6-saturating", "relu-i5-h8-bi-bf16-b64-t3"]))
    assert [report.place.pass_name for report in reports] == ["backward_weights", "backward_data"]
    assert len(group_failures(reports)) == 1
