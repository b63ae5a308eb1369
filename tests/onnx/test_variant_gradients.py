"""The gradients of the options that ONNX and PyTorch add."""

import numpy as np
import pytest

import rnnverify as rv
from rnnverify.candidates.lookup import as_candidate

ENGINES = ["cpu", "cuda-host", pytest.param("cuda", marks=pytest.mark.gpu)]
STEP = 1e-6


def loss(engine, case, inputs):
    outputs = engine(case.replace(training=False), inputs)
    y = np.where(case.sequences.padding[..., None], 0, outputs["y"])
    states = (np.vdot(outputs[name], getattr(inputs, f"d{name}")) for name in ("hy", "cy") if case.has(name))
    return np.vdot(y, inputs.dy) + sum(states)


def assert_gradients_match_differences(engine, case):
    """Along one random direction for each input, and for each section of the weights."""
    rng, inputs = np.random.default_rng(0), case.inputs()
    gradients = engine(case, inputs)
    directions = [(name, rng.normal(size=case.shape(name))) for name in ("x", "hx", "cx") if case.has(name)]
    for section in rv.layouts.weight_layout(case.network).sections.values():
        directions.append(("w", np.zeros_like(inputs.w)))
        section.of(directions[-1][1])[...] = rng.normal(size=section.shape)
    for name, direction in directions:
        up, down = (
            loss(engine, case, inputs.replace(**{name: getattr(inputs, name) + step * direction}))
            for step in (STEP, -STEP)
        )
        slope = np.vdot(gradients[f"d{name}"], direction)
        assert slope == pytest.approx((up - down) / (2 * STEP), rel=1e-6, abs=1e-7), f"d{name} of {case}"


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("cell", ["tanh", "gru", "lstm"])
def test_gradients_agree_with_finite_differences(cell, engine):
    cases = [case for case in rv.grid("onnx", cell=cell) if case.training and case.dtype == "float64"]
    assert len(cases) > 50
    for index, case in enumerate(cases):
        # Without a bias or a state, pre-activations can be exactly on a kink, where differences mean nothing.
        case = case.replace(bias=True) if case.network.activations else case
        convention = ("standard", "onnxruntime", "migraphx")[index % 3]
        assert_gradients_match_differences(as_candidate(engine), case.under(convention))


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize(
    "text",
    [
        "lstm-i3-h5-proj2-l3-bi-peepholes-input_forget-clip0.75-act_softsign+elu+tanh-f64-len2.4.1",
        "gru-i3-h5-l2-reverse-reset_first-clip0.75-f64-batch_major-len2.4.1",
        "gru-i5-h5-l2-bi-skip-reset_first-act_hardsigmoid+softplus-f64-len2.4.1",
    ],
)
def test_variants_in_stacks(text, engine):
    assert_gradients_match_differences(as_candidate(engine), rv.Case.parse(text))


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("layers", [1, 3])
@pytest.mark.parametrize("bidirectional", [False, True])
@pytest.mark.parametrize("bias", [False, True])
def test_projections_agree_with_torch(bias, bidirectional, layers, engine):
    torch = pytest.importorskip("torch")
    options = {"num_layers": layers, "bidirectional": bidirectional, "bias": bias, "proj_size": 4}
    case = rv.Case(rv.Network("lstm", input_size=3, hidden_size=6, **options), (2, 5, 3), dtype="float64")
    inputs = case.inputs()
    ours = as_candidate(engine)(case, inputs)

    module = torch.nn.LSTM(3, 6, **options, dtype=torch.float64)
    module.load_state_dict(
        {k: torch.tensor(v) for k, v in rv.layouts.to_state_dict(case.network, inputs.w).items()}
    )
    x, hx, cx = (torch.tensor(array, requires_grad=True) for array in (inputs.x, inputs.hx, inputs.cx))
    y, (hy, cy) = module(torch.nn.utils.rnn.pack_padded_sequence(x, case.lengths, False, False), (hx, cx))
    y = torch.nn.utils.rnn.pad_packed_sequence(y)[0]
    torch.autograd.backward([y, hy, cy], [torch.tensor(g) for g in (inputs.dy, inputs.dhy, inputs.dcy)])

    theirs = {"y": y, "hy": hy, "cy": cy, "dx": x.grad, "dhx": hx.grad, "dcx": cx.grad}
    theirs |= {name: parameter.grad for name, parameter in module.named_parameters()}
    ours = ours | rv.layouts.to_state_dict(case.network, ours["dw"])
    for name, tensor in theirs.items():
        np.testing.assert_allclose(ours[name], tensor.detach().numpy(), 0, 1e-12, err_msg=name, strict=True)
