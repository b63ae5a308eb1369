"""Compiled code checks no bounds, so whatever is wrong must be refused before it runs."""

import subprocess
import sys

import numpy as np
import pytest

import rnnverify as rv
from tests import passes

NET = passes.network("lstm")
LENGTHS = [5, 2, 4]
GOOD = passes.random_inputs(NET, 5, 3, np.float32)


@pytest.fixture(params=["cpu", "cuda-host"])
def engine(request):
    return rv.cpu if request.param == "cpu" else rv.cuda.host


WRONG_FORWARD = [
    ({"network": "lstm"}, "network must be"),
    ({"x": GOOD["x"][..., :2]}, r"x must have shape \(5, 3, 3\); got \(5, 3, 2\)"),
    ({"x": GOOD["x"][0]}, r"x must have shape \(steps, batch, width\)"),
    ({"x": None}, "x must be"),
    ({"x": [[[1.0, 2.0]], [[1.0]]]}, "x must be an array"),
    ({"x": GOOD["x"].astype(np.int32)}, "x must be .*; got int32"),
    ({"x": GOOD["x"].astype(np.complex64)}, "x must be .*; got complex64"),
    ({"w": GOOD["w"][:-1]}, rf"w must have shape \({NET.weight_size},\)"),
    ({"w": np.append(GOOD["w"], GOOD["w"])}, "w must have shape"),
    ({"w": None}, "w must be an array"),
    ({"w": GOOD["w"].astype(float)}, "w must be float32, like x; got float64"),
    ({"hx": GOOD["hx"][:2]}, r"hx must have shape \(4, 3, 4\)"),
    ({"hx": GOOD["hx"].astype(np.float16)}, "hx must be float32"),
    ({"cx": GOOD["cx"][..., None]}, "cx must have shape"),
    ({"lengths": [5, -1, 4]}, "lengths must not be negative"),
    ({"lengths": [5, 2.5, 4]}, "lengths must be whole"),
    ({"lengths": [5, np.nan, 4]}, "lengths must be whole"),
    ({"lengths": [6, 2, 4]}, "lengths must not exceed the 5 steps"),
    ({"lengths": [2**64, 2, 4]}, "lengths must not exceed"),
    ({"lengths": [5, 2]}, "lengths must have 3 entries"),
    ({"lengths": 5}, "lengths must be a list"),
    ({"lengths": "524"}, "lengths must be a list"),
    ({"layout": "batch_mayor"}, "did you mean 'batch_major'"),
    ({"layout": "packed", "x": np.ones((11, 3), np.float32)}, "lengths must not increase"),
    ({"layout": "packed", "x": np.ones((10, 3), np.float32), "lengths": [5, 4, 2]}, "x must have 11 rows"),
    ({"layout": "packed", "x": np.ones((11, 3), np.float32), "lengths": None}, "lengths is needed"),
    ({"padding": "zero"}, "padding must be a number"),
]


@pytest.mark.parametrize("first", ["forward", "inference"])
@pytest.mark.parametrize(("changes", "message"), WRONG_FORWARD, ids=[message for _, message in WRONG_FORWARD])
def test_a_wrong_argument_is_named(engine, first, changes, message):
    arguments = {"network": NET, "lengths": LENGTHS} | {name: GOOD[name] for name in ("x", "w", "hx", "cx")}
    with pytest.raises((ValueError, TypeError), match=message):
        getattr(engine, first)(**arguments | changes)


def test_a_refused_backward_pass_loses_nothing(engine):
    net = passes.network("gru")
    given = passes.random_inputs(net, 5, 3, np.float32)
    with pytest.raises(ValueError, match="cx must be None"):
        passes.first_pass(engine.forward, net, given | {"cx": given["hx"]})
    run = passes.first_pass(engine.forward, net, given)
    for changes, message in [
        ({"dy": given["dy"][1:]}, "dy must have shape"),
        ({"dy": None}, "dy must be an array"),
        ({"dy": given["dy"].astype(float)}, "dy must be float32"),
        ({"dhy": given["dhy"][:, :2]}, "dhy must have shape"),
        ({"dcy": given["dhy"]}, "dcy must be None"),
        ({"run": passes.first_pass(engine.inference, net, given)}, "run must be the result of forward"),
    ]:
        with pytest.raises((ValueError, TypeError), match=message):
            engine.backward_data(**{"run": run, "dy": given["dy"]} | changes)
    with pytest.raises(TypeError, match="grads must be the result of backward_data"):
        engine.backward_weights(run)
    grads = engine.backward_data(run, given["dy"], given["dhy"])
    np.testing.assert_array_equal(grads.dx, passes.train(net, given, engine=engine)["dx"])


def test_one_engine_refuses_the_run_of_another():
    with pytest.raises(ValueError, match="must come from the cpu engine"):
        rv.cpu.backward_data(passes.first_pass(rv.cuda.host.forward, NET, GOOD), GOOD["dy"])


def read_only(array):
    return np.frombuffer(array.tobytes(), array.dtype).reshape(array.shape)


ORDINARY_FORMS = {
    "fortran": np.asfortranarray,
    "strided": lambda array: np.repeat(array, 2, axis=-1)[..., ::2],
    "reversed": lambda array: array[::-1].copy()[::-1],
    "read-only": read_only,
    "unaligned": lambda array: np.frombuffer(b"\0" + array.tobytes(), array.dtype, offset=1).reshape(
        array.shape
    ),
    "big-endian": lambda array: array.astype(array.dtype.newbyteorder(">")),
    "list": np.ndarray.tolist,
    "tensor": lambda array: pytest.importorskip("torch").tensor(array, requires_grad=True),
}


@pytest.mark.parametrize("lengths", [None, LENGTHS])
@pytest.mark.parametrize("form", ORDINARY_FORMS)
def test_ordinary_arrays_just_work(engine, form, lengths):
    given = passes.random_inputs(NET, 5, 3)
    formed = {name: ORDINARY_FORMS[form](array) for name, array in given.items()}
    passes.assert_identical(
        passes.train(NET, formed, lengths, engine=engine), passes.train(NET, given, lengths, engine=engine)
    )


@pytest.mark.parametrize("lengths", [tuple(LENGTHS), np.array(LENGTHS, np.uint8), np.array(LENGTHS, float)])
def test_lengths_and_names_in_any_form(engine, lengths):
    passes.assert_identical(
        passes.train(NET, GOOD, lengths, "Seq-Major", engine), passes.train(NET, GOOD, LENGTHS, engine=engine)
    )


def test_a_list_takes_the_type_of_the_weights(engine):
    listed = GOOD | {"x": GOOD["x"].tolist()}
    passes.assert_identical(passes.train(NET, listed, engine=engine), passes.train(NET, GOOD, engine=engine))


def test_five_dimensional_states_come_back_so(engine):
    states = ("hx", "cx", "hy", "cy")

    def deepened(arrays):
        return {n: a[..., None, None] if n.removeprefix("d") in states else a for n, a in arrays.items()}

    passes.assert_identical(
        passes.train(NET, deepened(GOOD), LENGTHS, engine=engine),
        deepened(passes.train(NET, GOOD, LENGTHS, engine=engine)),
    )


@pytest.mark.parametrize(("steps", "batch"), [(5, 0), (0, 3), (0, 0)])
def test_an_empty_batch_or_no_steps(engine, steps, batch):
    net = passes.network("lstm", dropout=0.5)
    given = passes.random_inputs(net, steps, batch, np.float32)
    results = passes.train(net, given, engine=engine)
    assert results["y"].shape == (steps, batch, 8) and results["dx"].shape == given["x"].shape
    np.testing.assert_array_equal(results["hy"], given["hx"])
    np.testing.assert_array_equal(results["dw"], np.zeros_like(given["w"]))


@pytest.mark.parametrize("cell", passes.CELLS)
@pytest.mark.parametrize("lengths", [None, LENGTHS])
def test_inputs_are_never_changed(engine, cell, lengths):
    net = passes.network(cell, dropout=0.5)
    given = passes.random_inputs(net, 5, 3, np.float32)
    passes.train(net, given, lengths, engine=engine)
    passes.assert_identical(given, passes.random_inputs(net, 5, 3, np.float32))


OVERSIZED = """
import resource
import numpy as np, psutil, rnnverify as rv

net = rv.Network("lstm", input_size=1, hidden_size=256)
x, w = np.zeros((2000, 200, 1), np.float32), np.zeros(net.weight_size, np.float32)
huge = rv.Case.parse("lstm-i1000-h1000-b1000-t1000")
many = range(1, 201)
attempts = [
    lambda cpu=rv.cpu: cpu.forward(net, x, w),
    lambda host=rv.cuda.host: host.forward(net, x, w),
    huge.inputs,
    lambda verify=rv.verify: verify("cpu", huge),
    lambda product=rv.product: product(cell="gru", hidden_size=many, batch=many, steps=many),
]
resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + 2**30, -1))
for attempt in attempts:
    try:
        print(attempt().reason)
    except ValueError as error:
        print(error)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="caps the address space")
def test_what_cannot_fit_is_refused_with_the_figure():
    done = subprocess.run([sys.executable, "-c", OVERSIZED], capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    lines = done.stdout.splitlines()
    assert len(lines) == 5 and all("GiB of host memory" in line for line in lines), lines
    assert "8,000,000 cases" in lines[-1]


def test_a_covering_array_past_the_limit_is_refused():
    with pytest.raises(ValueError, match="combinations to cover; the limit is"):
        rv.covering(3, cell=passes.CELLS, hidden_size=range(1, 101), batch=range(1, 101), steps=range(1, 101))
