from hypothesis import strategies as st

import rnnverify as rv
from rnnverify.cases.axes import AXES, DATA
from rnnverify.cases.lengths import KINDS, make_lengths

_RUNS = st.builds(
    lambda a, b, step: range(a, b, step),
    st.integers(0, 40),
    st.integers(0, 40),
    st.sampled_from([1, -1, 3, -7]),
)
_LENGTHS = st.one_of(
    st.none(),
    st.lists(st.integers(0, 2), max_size=30),
    st.lists(_RUNS, max_size=4).map(lambda runs: [length for run in runs for length in run]),
    st.builds(make_lengths, st.sampled_from(list(KINDS)), st.integers(3, 40), st.integers(2, 9)),
)


@st.composite
def cases(draw, driver_only=False):
    """Any case; with `driver_only`, one whose options MIOpenDriver's flags cover."""

    def one_of(*values):
        return draw(st.sampled_from(values))

    cell, layout = one_of("relu", "tanh", "lstm", "gru"), one_of(*rv.layouts.LAYOUTS)
    units, skip, both = draw(st.integers(1, 300)), draw(st.booleans()), draw(st.booleans())
    values = {
        "cell": cell, "layout": layout, "hidden_size": units, "skip_input": skip, "bidirectional": both,
        "input_size": units if skip else draw(st.integers(1, 300)),
        "num_layers": one_of(1, 2, 12), "bias": draw(st.booleans()), "dropout": draw(st.floats(0, 1)),
        "training": draw(st.booleans()), "passes": one_of("backward_weights", "backward_data", "forward"),
        "algorithm": one_of(0, 1, 2), "convention": "miopen", "data": "miopen", "dtype": one_of("f32", "f16"),
    }  # fmt: skip
    if values["dropout"]:
        readable = 0x7FFFFFFF_7FFFFFFF if driver_only else 2**64 - 1
        values["dropout_seed"] = draw(st.integers(0, 2**64 - 1)) & readable
    lengths, least = draw(_LENGTHS), int(driver_only)
    if lengths is None or len(lengths) < least:
        values |= {"batch": draw(st.integers(least, 20)), "steps": draw(st.integers(least, 20))}
    else:
        values["lengths"] = sorted(lengths, reverse=True) if layout == "packed" else lengths
        values["steps"] = max([least, *lengths]) + one_of(0, 3)
    if not driver_only:
        real = st.floats(-1e30, 1e30)
        activation = st.builds(rv.Activation, st.just("Affine"), real, real) | st.sampled_from(
            ["LeakyRelu", "Softsign"]
        )
        roles = {"lstm": 3, "gru": 2}.get(cell, 1) * (1 + both)
        values |= {
            "convention": one_of("standard", "miopen", "onnxruntime", "migraphx"),
            "dtype": one_of("f32", "f64", "f16", "bf16"),
            "data": one_of(*(kind for kind in DATA if kind != "nan" or sum(map(bool, lengths or ())) > 1)),
            "absent": draw(st.sets(st.sampled_from(["hx", "cx", "hy", "cy", "dhy", "dcy", "dhx", "dcx"]))),
            "seed": one_of(0, 2**64 - 1), "calls": one_of(1, 3), "dropout_states": one_of(16384, 1),
            "reverse": not both and draw(st.booleans()), "clip": one_of(None, 1e-9, 2.5),
            "activations": draw(st.none() | st.lists(activation, min_size=roles, max_size=roles)),
            "linear_before_reset": cell != "gru" or draw(st.booleans()),
            "listed_activations": one_of(None, 0, 2), "placeholders": one_of(0, 2),
        }  # fmt: skip
        values |= {name: draw(st.booleans()) for name in ("nan_padding", "states_5d")}
        for name in (
            "strided",
            "zeros",
            "earlier",
            "symbolic",
            *["gradient_scale"] * (values["dtype"] != "f16"),
        ):
            values[name] = one_of(AXES[name].default, *AXES[name].spelling)
        if cell == "lstm":
            values |= {name: one_of(0, 1) for name in ("peepholes", "input_forget", "proj_size")}
    return rv.Case.from_fields(values)
