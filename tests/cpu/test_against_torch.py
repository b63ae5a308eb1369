"""torch is called here directly: the adapter has tests of its own."""

import numpy as np
import pytest

import rnnverify as rv
from tests import golden, passes

torch = pytest.importorskip("torch")
rnn = torch.nn.utils.rnn
STRUCTURES = [
    {"num_layers": 1, "bidirectional": False},
    {"num_layers": 3, "bidirectional": True},
    {"num_layers": 2, "bidirectional": True, "bias": False},
]


def by_torch(net, given, lengths):
    options = {"num_layers": net.num_layers, "bidirectional": net.bidirectional, "bias": net.bias}
    options |= {"lstm": {"proj_size": net.proj_size}, "gru": {}}.get(net.cell, {"nonlinearity": net.cell})
    kind = {"lstm": torch.nn.LSTM, "gru": torch.nn.GRU}.get(net.cell, torch.nn.RNN)
    module = kind(net.input_size, net.hidden_size, **options).double()
    module.load_state_dict({k: torch.tensor(v) for k, v in rv.layouts.to_state_dict(net, given["w"]).items()})
    tensors = {name: torch.tensor(value, requires_grad=True) for name, value in given.items()}
    x = rnn.pack_padded_sequence(tensors["x"], lengths, enforce_sorted=False) if lengths else tensors["x"]
    y, final = module(x, (tensors["hx"], tensors["cx"]) if net.cell == "lstm" else tensors["hx"])
    results = {"y": rnn.pad_packed_sequence(y, total_length=len(given["x"]))[0] if lengths else y}
    results |= {"hy": final[0], "cy": final[1]} if net.cell == "lstm" else {"hy": final}
    sum((value * tensors[f"d{name}"]).sum() for name, value in results.items()).backward()
    results |= {f"d{name}": tensors[name].grad for name in ("x", "hx", "cx") if name in given}
    dw = rv.layouts.from_state_dict(net, {name: value.grad for name, value in module.named_parameters()})
    return {name: value.detach().numpy() for name, value in results.items()} | {"dw": dw}


def assert_agree(actual, expected):
    assert actual.keys() == expected.keys()
    for name in expected:
        golden.assert_close(name, actual[name], expected[name])


@pytest.mark.parametrize("lengths", [None, [6, 4, 4, 1], [2, 5, 1, 5]])
@pytest.mark.parametrize("structure", STRUCTURES)
@pytest.mark.parametrize("cell", passes.CELLS)
def test_every_output(cell, structure, lengths):
    net = passes.network(cell, hidden_size=9, **structure)
    given = passes.random_inputs(net, 6, 4)
    assert_agree(passes.train(net, given, lengths), by_torch(net, given, lengths))


@pytest.mark.parametrize("structure", STRUCTURES)
def test_projection(structure):
    net = passes.network("lstm", hidden_size=7, proj_size=2, **structure)
    given = passes.random_inputs(net, 6, 4)
    assert_agree(passes.train(net, given, [2, 5, 1, 5]), by_torch(net, given, [2, 5, 1, 5]))


@pytest.mark.parametrize("absent", [("hx",), ("cx",), ("dhy",), ("dcy",), ("hx", "cx", "dhy", "dcy")])
@pytest.mark.parametrize("cell", passes.CELLS)
def test_absent_states_are_zeros(cell, absent):
    net = passes.network(cell)
    given = passes.random_inputs(net, 5, 3)
    zeroed = {name: value * (name not in absent) for name, value in given.items()}
    present = {name: value for name, value in given.items() if name not in absent}
    assert_agree(passes.train(net, present, [2, 5, 3]), by_torch(net, zeroed, [2, 5, 3]))


@pytest.mark.parametrize("cell", passes.CELLS)
def test_packed_rows_are_torchs(cell):
    net, lengths = passes.network(cell), [5, 3, 3, 1]
    given = passes.random_inputs(net, 5, 4)

    def packed(arrays):
        rows = {"x", "y", "dx", "dy"} & arrays.keys()
        return arrays | {
            n: rnn.pack_padded_sequence(torch.tensor(arrays[n]), lengths).data.numpy() for n in rows
        }

    assert_agree(passes.train(net, packed(given), lengths, "packed"), packed(by_torch(net, given, lengths)))


@pytest.mark.parametrize("cell", passes.CELLS)
def test_float32_is_close(cell):
    net = passes.network(cell, input_size=17, hidden_size=33)
    given = passes.random_inputs(net, 7, 5, np.float32)
    expected = by_torch(net, {name: value.astype(float) for name, value in given.items()}, None)
    for name, actual in passes.train(net, given).items():
        assert actual.dtype == np.float32
        assert np.abs(actual - expected[name]).max() < 32 * 2.0**-24 * np.abs(expected[name]).max(), name
