from types import SimpleNamespace

import numpy as np
import pytest

import rnnverify as rv
from rnnverify.candidates.lookup import as_candidate

onnx = pytest.importorskip("onnx")
onnxruntime = pytest.importorskip("onnxruntime")

from tests.runtimes import on_our_operators  # noqa: E402


def backend_on_our_operators(tamper=lambda attributes: attributes, convention="standard"):
    """An ONNX backend that knows a case only by its model."""

    def prepare(model, device):
        onnx.checker.check_model(model, full_check=True)
        (node,) = model.graph.node
        attributes = tamper({a.name: onnx.helper.get_attribute_value(a) for a in node.attribute})
        stored = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in model.graph.initializer}

        def run(inputs):
            tensors = stored | dict(zip((value.name for value in model.graph.input), inputs, strict=True))
            operator = getattr(rv.onnx, node.op_type.lower())
            outputs = operator(*map(tensors.get, node.input), convention=convention, **attributes)
            return [output for output, name in zip(outputs, node.output, strict=False) if name]

        return SimpleNamespace(run=run)

    return SimpleNamespace(prepare=prepare)


def not_passed(candidate, cases):
    assert cases
    return [str(report) for report in rv.verify_many(candidate, cases) if not report]


@pytest.mark.parametrize("grid", ["standard", "onnx", "migraphx"])
def test_onnxruntime_passes(grid):
    cases = [case for case in rv.fit(grid, "onnxruntime").cases if case.cost < 0.01]
    others = not_passed("onnxruntime", cases)
    # Over a thousand steps, one network of `standard` with peepholes is chaotic.
    assert [text for text in others if not text.startswith("INCONCLUSIVE")] == []
    assert len(others) <= (1 if grid == "standard" else 0)


@pytest.mark.parametrize("dtype", ["f32", "f16"])
def test_the_report_says_where_onnxruntime_casts_the_node(dtype, tmp_path):
    case = rv.Case.parse(f"gru-i2-h3-b2-t3-inference-{dtype}")
    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath = str(tmp_path / "as_run.onnx")
    onnxruntime.InferenceSession(rv.onnx_node(case, case.inputs()).model().SerializeToString(), options)
    is_cast = any(node.op_type == "Cast" for node in onnx.load(tmp_path / "as_run.onnx").graph.node)
    assert ("between casts" in rv.verify("onnxruntime", case).path) == is_cast == (dtype == "f16")


def test_onnxruntime_names_its_version():
    assert onnxruntime.__version__ in as_candidate("onnxruntime").detail


@pytest.mark.parametrize(
    "part", ["inference-f64", "inference-bf16", "inference-batch_major", "inference-l2", "bi"]
)
def test_what_onnxruntime_cannot_run_is_unsupported(part):
    assert rv.verify("onnxruntime", f"lstm-i2-h3-len2.1-{part}").status == "unsupported"


def test_onnxruntime_is_judged_as_plain_onnxruntime_behaves():
    """Its Softplus overflows at 89, in the releases that we know."""
    case = rv.Case.parse("tanh-i1-h3-act_softplus-onnxruntime-b1-t1-inference-saturating")
    node = rv.onnx_node(case, case.inputs())
    y, _ = onnxruntime.InferenceSession(node.model().SerializeToString()).run(None, node.feeds())
    assert rv.verify("onnxruntime", case).status == ("pass" if np.isfinite(y).all() else "fail")


@pytest.mark.parametrize("constant_weights", [True, False])
def test_a_right_backend_passes_in_every_type_and_layout(constant_weights):
    backend = backend_on_our_operators()
    candidate = rv.onnx_backend(
        backend, dtypes=["f64", "f32", "f16", "bf16"], constant_weights=constant_weights
    )
    cases = rv.fit("onnx", candidate).cases[constant_weights::7]
    assert len({(case.dtype, case.layout) for case in cases}) == 8
    assert not not_passed(candidate, cases)


@pytest.mark.parametrize(
    "ignored", ["clip", "input_forget", "linear_before_reset", "activations", "activation_alpha"]
)
def test_a_backend_that_ignores_an_attribute_fails_wherever_it_is_set(ignored):
    candidate = rv.onnx_backend(
        backend_on_our_operators(lambda given: {k: v for k, v in given.items() if k != ignored})
    )
    cases = rv.fit("onnx", candidate).cases[::5]
    statuses = set()
    for case, report in zip(cases, rv.verify_many(candidate, cases), strict=True):
        assert bool(report) == (ignored not in rv.onnx_node(case, case.inputs()).attributes), report
        statuses.add(report.status)
    assert {"pass", "fail"} <= statuses


def test_short_lists_reach_only_a_backend_that_declares_migraphx():
    strict, expanding = backend_on_our_operators(), backend_on_our_operators(convention="migraphx")
    for backend, convention in ((strict, "standard"), (expanding, "migraphx")):
        assert not not_passed(rv.onnx_backend(backend, convention=convention), rv.grid("migraphx"))
    refusals = not_passed(rv.onnx_backend(strict, convention="migraphx"), rv.grid("migraphx"))
    assert refusals
    assert all("activations must list" in text for text in refusals)


def test_a_node_leaves_out_what_the_case_does():
    case = rv.Case.parse(
        "lstm-i2-h3-nobias-act_elu_0.5+hardsigmoid+leakyrelu-b2-t4-inference-no_hx+y+cy-placeholders1"
    )
    node = rv.onnx_node(case, case.inputs())
    assert (node.inputs, node.outputs) == (("X", "W", "R", "", "", "", "initial_c", ""), ("", "Y_h"))
    assert node.attributes == {
        "hidden_size": 3,
        "activations": ["Elu", "HardSigmoid", "LeakyRelu"],
        "activation_alpha": [0.5],
    }
    assert node.result({"Y_h": np.ones((1, 2, 3)), "Y_c": None}).keys() == {"hy"}


@pytest.mark.parametrize(
    ("change", "kind"),
    [
        (lambda y, hy: (y[:, 0], hy), "shape"),
        (lambda y, hy: (y, hy[0]), "shape"),
        (lambda y, hy: y, "missing"),
    ],
)
def test_outputs_of_the_wrong_shape_fail(change, kind):
    runtime = rv.onnx_backend(lambda model, feeds: change(*on_our_operators(model, feeds)))
    report = rv.verify(runtime, "gru-i2-h3-b2-t4-inference", shrink=False)
    assert (report.status, {mismatch.kind for mismatch in report.mismatches}) == ("fail", {kind})


@pytest.mark.parametrize(
    ("part", "message"),
    [
        ("proj2", "proj_size"),
        ("packed", "packed"),
        ("placeholders2", "no room"),
        ("listed1-migraphx", "cannot stand for"),
        ("listed2", "must list 3"),
        ("clip0.1-f64", "float64's precision"),
    ],
)
def test_cases_that_no_node_can_express(part, message):
    case = rv.Case.parse(f"lstm-i2-h3-len2.1-inference-{part}")
    with pytest.raises(rv.Unsupported, match=message):
        rv.onnx_node(case, case.inputs())


def test_a_module_that_is_no_backend_is_refused():
    with pytest.raises(TypeError, match="must be an ONNX backend"):
        rv.onnx_backend(onnxruntime)


def test_a_backend_that_says_not_implemented_is_unsupported():
    from onnx.backend.test.runner import BackendIsNotSupposedToImplementIt

    for kind in (BackendIsNotSupposedToImplementIt, NotImplementedError):

        def prepare(model, device, kind=kind):
            raise kind("no GRU")

        report = rv.verify(rv.onnx_backend(SimpleNamespace(prepare=prepare)), "gru-i2-h3-b2-t4-inference")
        assert (report.status, report.reason) == ("unsupported", "no GRU")
