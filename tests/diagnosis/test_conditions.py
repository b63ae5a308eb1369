"""Groups and support tables of made-up reports, on the cases of the default grid."""

import zlib
from functools import cache
from random import Random

import pytest

import rnnverify as rv
from rnnverify.candidates.results import Mismatch
from rnnverify.report import terminal
from rnnverify.report.known import KnownFailure
from rnnverify.report.run import Run
from rnnverify.report.support import support_tables
from rnnverify.verdict.diagnosis.conditions import traits_of


@cache
def cases():
    return rv.grid("standard", dtype="float32", clip=[None, 0.625], peepholes=[False, True])


def failure(case, explanation="", output="y", score=500.0, name="mine", **more):
    mismatches = (Mismatch(output, "values", "wrong"),)
    return rv.Report(case, "fail", name, mismatches=mismatches, explanation=explanation, score=score, **more)


def run_of(*verdicts, among=None, **about):
    """Each verdict gives a case's report, or None. The first report counts."""

    def report(case):
        found = (verdict(case) for verdict in verdicts)
        return next((each for each in found if each is not None), rv.Report(case, "pass", "mine"))

    return Run(reports=tuple(map(report, among or cases())), **about)


def failing(holds, explanation="", **more):
    return lambda case: failure(case, explanation, **more) if holds(case) else None


def raising(holds, message):
    return lambda case: rv.Report(case, "error", "mine", reason=message(case)) if holds(case) else None


def described(run):
    return {
        group.cause.removeprefix("the forward pass is wrong; cause: "): group.shared for group in run.groups
    }


def ignoring(case):
    deeds = [f"{name} ignored" for name in ("clip", "peepholes") if getattr(case.network, name)]
    is_large = case.cost > 0.008
    return (
        failure(case, "" if is_large else "; ".join(deeds), too_large_to_explain=is_large) if deeds else None
    )


def test_each_deed_is_a_group_that_a_case_with_it_alone_leads():
    run = run_of(ignoring)
    assert described(run) == {"clip ignored": ("clip: yes",), "peepholes ignored": ("peepholes: yes",)}
    assert sum(len(group.reports) for group in run.groups) == run.counts["fail"]
    for group in run.groups:
        assert group.cause.endswith(f"cause: {group.reports[0].explanation}")
        assert len(set(group.worst.case.network.variants)) == 1


def test_a_rare_deed_is_a_group_beside_a_common_one():
    rare = failing(lambda case: case.strided == "sliced_x" and not case.network.variants, "hx ignored")
    assert described(run_of(ignoring, rare))["hx ignored"] == ("strided: sliced_x",)


def test_a_deed_that_is_never_seen_alone_is_still_named():
    run = run_of(
        failing(lambda c: c.network.bias, "always; with bias"), failing(lambda c: True, "always; without")
    )
    assert sorted(deed for cause in described(run) for deed in cause.split("; ")) == [
        "always",
        "with bias",
        "without",
    ]


def test_a_match_on_tiny_cases_alone_is_no_cause():
    def is_wrong(case):
        return case.network.bidirectional

    run = run_of(failing(lambda case: is_wrong(case) and case.steps == 1, "hx ignored"), failing(is_wrong))
    assert described(run) == {"the forward pass is wrong": ("bidirectional: yes",)}
    assert not run.groups[0].reports[0].explanation


def test_unexplained_faults_are_told_apart_by_their_conditions():
    run = run_of(
        failing(lambda case: case.network.peepholes),
        failing(lambda case: case.layout == "batch_major" and case.network.bidirectional),
        failing(lambda case: case.batch > 65535),
    )
    assert [set(group.shared) for group in run.groups] == [
        {"peepholes: yes"},
        {"layout: batch_major", "bidirectional: yes"},
        {"batch: over 65,535"},
    ]


def test_a_fault_that_shows_only_sometimes_is_one_group():
    run = run_of(failing(lambda case: case.network.bidirectional and len(str(case)) % 3 == 0))
    assert [group.shared for group in run.groups] == [("bidirectional: yes",)]


def test_neither_chance_nor_a_stand_in_is_blamed():
    one = next(case for case in cases() if case.steps == 65540)
    assert run_of(failing(lambda case: case == one)).groups[0].shared == ()
    few = [case for case in cases() if case.has("cx")][::45][:10]
    assert run_of(failing(few.__contains__)).groups[0].shared == ("cell: lstm",)


def test_a_few_strays_do_not_hide_a_condition():
    def is_wrong(case):
        return case.network.bidirectional and case.network.gates == 1 and case.network.hidden_size % 32 == 0

    real = [case for case in cases() if case.has_backward and is_wrong(case)]
    strays = [case for case in cases() if case.has_backward and not case.network.bidirectional][::40][
        : len(real) // 5
    ]
    group = run_of(failing((real + strays).__contains__, output="dx")).groups[0]
    assert "bidirectional: yes" in group.condition and {report.case for report in group.reports} >= set(real)


def declaring(holds, declare, **more):
    return failing(holds, f"some arithmetic: passes with {declare}", declare=declare, **more)


def by_chance(one_in):
    return lambda case: zlib.crc32(f"{one_in} {case}".encode()) % one_in == 0


def test_a_declaration_takes_its_strays_and_names_its_largest_value():
    """A third of the cases pass, so no condition tells where it is needed."""
    run = run_of(
        lambda case: rv.Report(case, "pass", "mine") if by_chance(3)(case) else None,
        failing(lambda case: case.network.bidirectional and case.batch > 64, score=1e6),
        failing(lambda case: case.cost > 0.008, too_large_to_explain=True),
        declaring(lambda case: case.network.hidden_size == 1, 'sums="float16"'),
        declaring(by_chance(17), "tf32=True"),
        failing(by_chance(19)),
        declaring(by_chance(23), "activation_error=1e-3"),
        declaring(lambda case: True, "activation_error=5e-4"),
    )
    rounding, gross = run.groups
    assert "activation_error=1e-3" in rounding.cause and "5e-4" not in terminal.failures(run)
    assert "matches   some arithmetic: passes with activation_error=1e-3" in terminal.failures(run)
    assert gross.cause == "the forward pass is wrong" and {r.score for r in gross.reports} == {1e6}


def test_faults_of_a_librarys_fast_paths_stand_out_beside_a_common_one():
    def is_fast(case):
        return case.dtype == "float16" and case.batch % 8 == 0 and case.lengths is None

    def has_kink(case):
        is_likely = case.data == "saturating" or by_chance(9)(case)
        return case.network.cell == "relu" and case.has_backward and is_likely

    def in_reverse(case):
        is_plain = case.network.gates == 1 and case.network.bidirectional
        return is_fast(case) and is_plain and case.has_backward and case.network.hidden_size % 32 == 0

    run = run_of(
        failing(lambda c: is_fast(c) and c.network.gates > 1 and c.network.hidden_size in (40, 48)),
        failing(in_reverse, output="dx"),
        failing(lambda case: has_kink(case) and case.cost > 0.008, output="dx", too_large_to_explain=True),
        declaring(has_kink, "relu_passes_zero=True", output="dx"),
        among=rv.grid("standard", dtype=["float16", "bfloat16"]),
    )
    kink, *others = run.groups
    forward, backward = sorted(others, key=lambda group: "backward" in group.cause)
    assert "relu_passes_zero" in kink.cause and "cell: relu" in kink.condition
    assert {"hidden_size: 40 to 48", "dtype: float16", "cell: gru or lstm"} <= set(forward.shared)
    assert {"hidden_size: a multiple of 32", "dtype: float16", "bidirectional: yes"} <= set(backward.shared)


def test_errors_are_grouped_by_their_cause_and_come_after_wrong_results():
    def wrapped(cause):
        def message(case):
            shapes = ", ".join(f"input {name} of {list(case.shape(name))}" for name in case.given)
            start = f"RuntimeError: in pass 7 of /tmp/a{case.batch}x.onnx, on {case.network.cell}"
            return f"{start} {shapes} {'and ' * 30}{cause}"

        return message

    run = run_of(
        raising(lambda case: case.network.clip, wrapped("clip is not supported")),
        raising(lambda case: case.network.peepholes, wrapped("index 3 is out of range")),
        failing(lambda case: case.steps > 65535),
    )
    causes = [group.cause for group in run.groups]
    assert len(causes) == 3 and causes[0] == "the forward pass is wrong"
    assert causes[1].endswith("clip is not supported") and causes[2].endswith("index 3 is out of range")


def test_two_kernels_never_share_a_group():
    reports = [failure(case, "clip ignored", name=name) for case in cases()[:9] for name in ("one", "two")]
    run = Run(reports=tuple(reports))
    assert [{report.candidate for report in group.reports} for group in run.groups] == [{"one"}, {"two"}]
    assert [table.candidate for table in support_tables(run)] == ["one", "two"]


def test_a_group_shows_its_worst_case_and_every_group_is_on_the_terminal():
    large = max(cases(), key=lambda case: case.cost)
    shown = terminal.failures(
        run_of(failing(large.__eq__, score=54321.0), failing(lambda case: True, score=1.1))
    )
    assert f"worst: 54,321 times the limit, in {large}" in shown
    words = [letter * 3 for letter in "abcdefghijklmnopqrst"]
    run = run_of(raising(lambda case: True, lambda case: f"KeyError: {words[len(str(case)) % len(words)]}"))
    assert all(f"KeyError: {word}" in terminal.failures(run) for word in words)


@pytest.mark.parametrize("known", [(), (KnownFailure("*", "*", "reported"),)], ids=["new", "known"])
def test_the_support_table_blames_only_the_option_at_fault(known):
    run = run_of(
        lambda case: rv.Report(case, "unsupported", "mine") if case.layout == "packed" else None,
        raising(lambda case: case.network.skip_input, lambda case: "ValueError: no"),
        failing(lambda case: case.network.clip and case.network.cell == "gru", "clip ignored"),
        failing(lambda case: case.network.hidden_size > 512 and case.network.cell == "tanh"),
        known=known,
    )
    (table,) = support_tables(run)
    found = {(label, cell): entry.support for label, row in table.rows.items() for cell, entry in row.items()}
    assert {key for key in found if found[key] == "silently wrong"} == {
        ("clip", "gru"),
        ("some sizes", "tanh"),
    }
    assert set(table.rows_that_are("refused")) == {"packed", "skip_input"}
    assert "float16" in table.rows_that_are("not run") and "bidirectional" in table.rows_that_are("right")
    assert table.rows["peepholes"].keys() == {"lstm"}
    row = next(line for line in terminal.summary(run).splitlines() if line.startswith("| clip"))
    assert [text.split(" [")[0].strip() for text in row.split("|")[2:-1]] == [
        "silently wrong",
        *["right"] * 3,
    ]


def test_an_option_that_fails_only_with_another_is_wrong_in_part():
    run = run_of(failing(lambda case: case.network.clip and case.layout == "packed"))
    (table,) = support_tables(run)
    assert {str(table.rows[label]["gru"]) for label in ("clip", "packed")} == {"silently wrong in part [1]"}


def test_an_option_that_only_met_a_fault_of_sizes_is_not_called_wrong():
    among = [case for case in cases() if case.steps > 64 or not case.network.skip_input]
    (table,) = support_tables(run_of(failing(lambda case: case.steps > 64), among=among))
    assert "skip_input" in table.rows_that_are("inconclusive")


@pytest.mark.parametrize("seed", range(6))
def test_every_failure_is_in_exactly_one_group(seed):
    random, among = Random(seed), cases()[seed::6]

    def verdicts():
        trait = random.choice(sorted(traits_of(random.choice(among))))
        more = {"output": random.choice(["y", "dx"]), "score": 10 ** random.uniform(0, 6)}
        text = random.choice(["", "one", "two", "one; two", "tf32=True", "activation_error=1e-3"])

        def holds(case):
            return trait in traits_of(case) and not by_chance(5)(case)

        large = failing(lambda case: case.cost > 0.008 and holds(case), too_large_to_explain=True, **more)
        return large, (declaring if "=" in text else failing)(holds, text, **more)

    run = run_of(*(each for _ in range(5) for each in verdicts()), among=among)
    grouped = [str(report.case) for group in run.groups for report in group.reports]
    assert sorted(grouped) == sorted(str(report.case) for report in run.reports if not report)
    assert terminal.failures(run) and terminal.summary(run)
