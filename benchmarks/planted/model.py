"""A masking RNN kernel in NumPy. Every value passes a named tap, where a fault can change it.

It shares no arithmetic with the engines, so with no fault it is also one more honest candidate.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

import rnnverify as rv
from rnnverify.arithmetic import DTYPES, working_dtype
from rnnverify.cpu.emulator import dropout_mask
from rnnverify.layouts import Batch, convert, weight_layout
from rnnverify.layouts.buffers import join_reserve, plane_shape, row_layout, slot_view

Array = np.ndarray
Tap = Callable[[Any, "Model"], Any]


@dataclass(frozen=True)
class Style:
    """The honest ways to compute.

    rounds: what is rounded to the storage type: the "state", also all "buffers", or "everything".
    functions: "library"; "exp" builds tanh from exp; "tanh" builds sigmoid from tanh.
    sums: "library", or "split" into four parts added backwards.
    """

    rounds: str = "buffers"
    functions: str = "library"
    sums: str = "library"
    returns_buffers: bool = False


STYLES = {
    "NumPy, every result rounded": Style("everything", "exp", "split", returns_buffers=True),
    "NumPy, buffers rounded": Style("buffers", "tanh"),
}
# Over more steps than this, the model's loop in Python takes too long for a benchmark.
MOST_STEPS = 1030


class Model:
    """Arrays are (step, sequence, ...) in the caller's order. Taps may read layer, direction and step."""

    def __init__(self, case: rv.Case, inputs: rv.Inputs, style: Style, taps: Mapping[str, Tap]) -> None:
        self.case, self.net, self.inputs, self.style, self.taps = case, case.network, inputs, style, taps
        self.storage = DTYPES[case.dtype]
        self.real = working_dtype(self.storage)
        self.layer = self.direction = self.step = 0
        self.lengths = self.tap("lengths", np.array(case.sequence_lengths, np.int64))
        self.alive = (np.arange(case.steps)[:, None] < self.lengths)[..., None]
        self.weights = weight_layout(self.net).views(self.tap("w", inputs.w.astype(self.real)))
        self.tape: dict[tuple[int, int], dict[str, Any]] = {}
        self.layer_inputs: list[Array] = []
        self.masks: list[Array] = []

    def tap(self, name: str, value: Any) -> Any:
        return self.taps[name](value, self) if name in self.taps else value

    def store(self, value: Array) -> Array:
        rounded = value.astype(self.storage).astype(self.real)
        return self.taps["store"](value, self) if "store" in self.taps else rounded

    def buffer(self, value: Array) -> Array:
        return value if self.style.rounds == "state" else self.store(value)

    def result(self, value: Array) -> Array:
        return self.store(value) if self.style.rounds == "everything" else value

    def product(self, left: Array, right: Array) -> Array:
        left, right = self.tap("operand", left), self.tap("operand", right)
        if "product" in self.taps:
            return self.taps["product"]((left, right), self)
        if self.style.sums == "split":
            parts = np.array_split(np.arange(left.shape[1]), 4)
            return sum(left[:, part] @ right[part] for part in reversed(parts))  # type: ignore[return-value]
        return left @ right

    def sigmoid(self, x: Array) -> Array:
        if "sigmoid" in self.taps:
            return self.taps["sigmoid"](x, self)
        return np.tanh(x / 2) / 2 + 0.5 if self.style.functions == "tanh" else 1 / (1 + np.exp(-x))

    def tanh(self, x: Array) -> Array:
        if "tanh" in self.taps:
            return self.taps["tanh"](x, self)
        return 2 / (1 + np.exp(-2 * x)) - 1 if self.style.functions == "exp" else np.tanh(x)

    def padded(self, name: str) -> Array:
        array = self.tap(name, getattr(self.inputs, name))
        if self.case.layout == "packed":
            array = convert(array, self.case.lengths, "packed", "seq_major", steps=self.case.steps)
        return (array.swapaxes(0, 1) if self.case.layout == "batch_major" else array).astype(self.real)

    def in_layout(self, array: Array) -> Array:
        if self.case.layout == "packed":
            return self.packed(array)
        return array.swapaxes(0, 1) if self.case.layout == "batch_major" else array

    def packed(self, array: Array) -> Array:
        batch = Batch(self.case.sequence_lengths, self.case.steps, "seq_major")
        return batch.pack(array.reshape(*array.shape[:2], -1)).reshape(batch.rows, *array.shape[2:])

    def state(self, name: str) -> Array:
        states = getattr(self.inputs, name)
        if states is None:
            return self.tap(f"absent {name}", np.zeros((self.case.batch, self.net.hidden_size), self.real))
        index = self.tap(f"{name} index", self.layer * self.net.directions + self.direction)
        return self.tap(name, states[index].reshape(self.case.batch, -1).astype(self.real))

    def parameter(self, kind: str) -> Array:
        """This layer and direction's matrix (gates * units, columns) or bias (gates * units)."""
        if (kind, self.layer) not in self.weights:
            return np.zeros(self.net.gates * self.net.hidden_size, self.real)
        view = self.weights[kind, self.layer][self.direction]
        return self.tap(kind, view.reshape(-1, *view.shape[2:]).copy())

    def steps(self, backward: bool = False) -> Iterable[int]:
        for step in range(self.case.steps)[:: -1 if bool(self.direction) != backward else 1]:
            self.step = step
            yield step

    def run(self) -> dict[str, Any]:
        case, net = self.case, self.net
        result = self.forward()
        if case.has_backward:
            result |= self.backward()
        result = {
            name: self.store(array).astype(self.storage)
            for name, array in result.items()
            if name in case.wanted
        }
        if self.style.returns_buffers and case.training:
            planes = self.planes("reserve", 2)
            dropped = [self.packed(x).reshape(-1) for x in self.layer_inputs[1 : 1 + len(self.masks)]]
            mask = np.array([self.packed(mask) for mask in self.masks], np.uint8) if net.dropout else None
            result["reserve"] = join_reserve(np.concatenate([planes, *dropped]), mask, self.storage)
            if case.has_backward:
                result["workspace"] = self.planes("workspace", 1).astype(self.storage)
        return self.tap("result", result)

    def planes(self, buffer: str, count: int) -> Array:
        planes = np.zeros((count, *plane_shape(self.net, self.case.sequences.rows)), self.real)
        for (layer, direction), tape in self.tape.items():
            for name, slot in getattr(row_layout(self.net), buffer).items():
                values = np.array([tape[f"{buffer}.{name}", step] for step in range(self.case.steps)])
                view = slot_view(planes[slot.plane, layer], slot)[:, direction]
                view[...] = self.packed(values).reshape(view.shape)
        return planes.reshape(-1)

    def keep(self, name: str, value: Array) -> Array:
        """A value of the reserve or workspace."""
        value = self.tape[self.layer, self.direction][name, self.step] = self.tap(name, value)
        return value

    def kept(self, name: str) -> Array:
        return self.tape[self.layer, self.direction][name, self.step]

    def drop(self, values: Array, mask: Array) -> Array:
        return np.where(mask, values / self.tap("dropout divisor", 1 - self.net.dropout), 0)

    def forward(self) -> dict[str, Array]:
        case, net = self.case, self.net
        x, hy, cy = self.padded("x"), [], []
        for self.layer in range(net.num_layers):
            self.layer_inputs.append(x)
            outputs = []
            for self.direction in range(net.directions):
                self.tape[self.layer, self.direction] = {}
                y, h, c = self.forward_lane(x)
                outputs, hy, cy = [*outputs, self.tap("lane output", y)], [*hy, h], [*cy, c]
            x = np.concatenate(outputs, axis=2)
            if case.has_dropout and self.layer < net.num_layers - 1:
                mask = dropout_mask(net, case.sequences.rows)[self.layer]
                self.masks.append(Batch(case.sequence_lengths, case.steps, "seq_major").unpack(mask))
                x = self.store(self.drop(x, self.masks[-1]))
        return {"y": self.in_layout(x), "hy": np.array(hy), "cy": np.array(cy)}

    def forward_lane(self, x: Array) -> tuple[Array, Array, Array]:
        net, (steps, batch, width) = self.net, x.shape
        if net.layer_input_size(self.layer):
            a = self.product(x.reshape(-1, width), self.parameter("input_matrix").T)
        else:
            a = np.tile(x.reshape(-1, width), net.gates)
        input_bias, recurrent_bias = self.parameter("input_bias"), self.parameter("recurrent_bias")
        if self.style.rounds == "everything" and net.cell != "gru":
            input_bias, recurrent_bias = self.store(input_bias + recurrent_bias), 0 * recurrent_bias
        a = self.buffer(a + input_bias).reshape(steps, batch, net.gates, -1)
        matrix = self.tap("forward matrix", self.parameter("recurrent_matrix")).T
        h, y = self.state("hx"), np.zeros((steps, batch, net.hidden_size), self.real)
        c = self.state("cx") if net.has_cell_state else h
        for step in self.steps():
            self.keep("previous h", h), self.keep("previous c", c)
            q = self.buffer(self.product(self.tap("h into product", h), matrix) + recurrent_bias)
            cell = {"lstm": self.lstm, "gru": self.gru}.get(net.cell, self.rnn)
            new_h, new_c = cell(a[step], q.reshape(batch, net.gates, -1), h, c)
            moves = self.tap("state moves", self.alive[step])
            h, c = np.where(moves, new_h, h), np.where(moves, new_c, c)
            y[step] = np.where(self.tap("y is written", self.alive[step]), h, 0)
        return y, h, c

    def rnn(self, a: Array, q: Array, h: Array, c: Array) -> tuple[Array, Array]:
        total = self.keep("reserve.pre_activations", self.result(a + q))[:, 0]
        h = self.store(
            self.tanh(total) if self.net.cell == "tanh" else self.tap("relu", np.maximum(total, 0))
        )
        return self.keep("reserve.gates", self.keep("reserve.hidden", h)), c

    def lstm(self, a: Array, q: Array, h: Array, c: Array) -> tuple[Array, Array]:
        total = self.keep("reserve.pre_activations", self.result(a + q))
        gates = np.concatenate([self.sigmoid(total[:, :3]), self.tanh(total[:, 3:])], axis=1)
        i, f, o, g = self.keep("reserve.gates", self.buffer(gates)).swapaxes(0, 1)
        c = self.keep("reserve.cell", self.store(self.result(i * g) + self.result(f * c)))
        activated = self.keep("reserve.activated_cell", self.result(self.tanh(c)))
        return self.keep("reserve.hidden", self.store(o * activated)), c

    def gru(self, a: Array, q: Array, h: Array, c: Array) -> tuple[Array, Array]:
        # The taps see whole slots, so n's part is computed twice: the second time from the tapped z and r.
        total, gates = self.result(a + q), np.zeros_like(a)
        term = self.keep("reserve.recurrent_term", q[:, 2])
        gates[:, :2] = self.buffer(self.sigmoid(self.tap("reserve.pre_activations", total.copy())[:, :2]))
        self.reset = self.tap("reserve.gates", gates.copy())[:, 1]
        total[:, 2] = self.result(a[:, 2] + self.result(self.tap("reset term", self.reset * term)))
        gates[:, 2] = self.buffer(self.tanh(self.keep("reserve.pre_activations", total)[:, 2]))
        z, _, n = self.keep("reserve.gates", gates).swapaxes(0, 1)
        h = (
            self.result(self.result(h - n) * z) + n
            if self.style.rounds == "everything"
            else (1 - z) * n + z * h
        )
        return self.keep("reserve.hidden", self.store(h)), c

    def backward(self) -> dict[str, Array]:
        net, dy = self.net, self.padded("dy")
        dhx, dcx = np.zeros((2, net.num_layers, net.directions, self.case.batch, net.hidden_size), self.real)
        dw = np.zeros(net.weight_size, self.real)
        for self.layer in reversed(range(net.num_layers)):
            dx = np.zeros_like(self.layer_inputs[self.layer])
            for self.direction, d_lane in enumerate(np.split(dy, net.directions, axis=2)):
                da, dq, dhx[self.layer, self.direction], dcx[self.layer, self.direction] = self.backward_lane(
                    d_lane
                )
                if net.layer_input_size(self.layer):
                    share = self.product(da.reshape(-1, da.shape[2]), self.parameter("input_matrix"))
                else:
                    share = da.reshape(-1, net.gates, net.hidden_size).sum(axis=1)
                dx = self.store(self.tap("dx so far", dx) + self.buffer(share).reshape(dx.shape))
                self.weight_gradients(da, dq, weight_layout(net).views(dw))
            dy = dx
            if self.masks and self.layer:
                mask = self.tap("backward mask", self.masks[self.layer - 1])
                dy = self.buffer(self.drop(dx, mask))
        shape = (-1, *dhx.shape[2:])
        return {"dx": self.in_layout(dy), "dhx": dhx.reshape(shape), "dcx": dcx.reshape(shape), "dw": dw}

    def backward_lane(self, dy: Array) -> tuple[Array, Array, Array, Array]:
        net, (steps, batch, units) = self.net, dy.shape
        matrix = self.tap("backward matrix", self.parameter("recurrent_matrix"))
        dh = self.state("dhy")
        dc = self.state("dcy") if net.has_cell_state else dh
        da, dq = np.zeros((2, steps, batch, net.gates * units), self.real)
        for step in self.steps(backward=True):
            dh, dc = self.tap("carried gradient", dh), self.tap("carried gradient", dc)
            total = self.keep("workspace.hidden", self.result(dh + dy[step]))
            cell = {"lstm": self.lstm_gradient, "gru": self.gru_gradient}.get(net.cell, self.rnn_gradient)
            step_da, step_dq, direct, new_dc = cell(total, dc)
            counts = self.tap("gradient counts", self.alive[step])
            da[step], dq[step] = (np.where(counts, part.reshape(batch, -1), 0) for part in (step_da, step_dq))
            new_dh = self.buffer(self.result(self.product(dq[step], matrix)) + direct)
            dh, dc = np.where(self.alive[step], new_dh, dh), np.where(self.alive[step], new_dc, dc)
        return da, dq, dh, dc

    def saved_gates(self) -> Array:
        return self.tap("saved gates", self.buffer(self.kept("reserve.gates"))).swapaxes(0, 1)

    def rnn_gradient(self, dh: Array, dc: Array) -> tuple[Array, Array, Any, Array]:
        h = self.kept("reserve.hidden")
        slope = (
            self.result(1 - self.result(h * h)) if self.net.cell == "tanh" else self.tap("relu slope", h > 0)
        )
        da = self.keep("workspace.gates", self.buffer(dh * slope)[:, None])
        return da, da, 0, dc

    def lstm_gradient(self, dh: Array, dc: Array) -> tuple[Array, Array, Any, Array]:
        (i, f, o, g), activated, rounded = (
            self.saved_gates(),
            self.kept("reserve.activated_cell"),
            self.result,
        )
        dc = self.keep("workspace.cell", rounded(dc + rounded(rounded(dh * o) * (1 - activated * activated))))
        outer = [dc * g, dc * self.tap("c for forget", self.kept("previous c")), dh * activated, dc * i]
        slopes = [i * (1 - i), f * (1 - f), o * (1 - o), 1 - g * g]
        da = self.keep(
            "workspace.gates", self.buffer(rounded(np.stack(outer, axis=1)) * np.stack(slopes, axis=1))
        )
        return da, da, 0, self.buffer(dc * f)

    def gru_gradient(self, dh: Array, dc: Array) -> tuple[Array, Array, Any, Array]:
        (z, r, n), rounded = self.saved_gates(), self.result
        dn = self.buffer(rounded(dh - rounded(dh * z)) * (1 - n * n))
        dz = rounded(dh * rounded(self.kept("previous h") - n)) * (z * (1 - z))
        dr = rounded(dn * self.kept("reserve.recurrent_term")) * (r * (1 - r))
        da = self.keep("workspace.gates", self.buffer(np.stack([dz, dr, dn], axis=1)))
        dq = np.concatenate([da[:, :2], self.buffer(da[:, 2] * r)[:, None]], axis=1)
        return da, dq, rounded(dh * z), dc

    def weight_gradients(self, da: Array, dq: Array, dw: dict[tuple[str, int], Array]) -> None:
        previous = np.array([self.kept("previous h") for _ in self.steps()])[:: -1 if self.direction else 1]
        ones = np.ones((*da.shape[:2], 1), self.real)
        factors = {
            "input_matrix": (da, self.tap("x for dw", self.layer_inputs[self.layer].copy())),
            "recurrent_matrix": (dq, self.tap("h for dw", previous)),
            "input_bias": (da, ones),
            "recurrent_bias": (self.tap("recurrent bias terms", (da, dq))[1], ones),
        }
        for kind, (left, right) in factors.items():
            if (kind, self.layer) in dw:
                if "weight sum" in self.taps:
                    total = self.taps["weight sum"]((left, right), self)
                else:
                    total = self.product(left.reshape(-1, left.shape[2]).T, right.reshape(-1, right.shape[2]))
                target = dw[kind, self.layer][self.direction]
                target[...] = self.tap(f"d {kind}", total.reshape(target.shape))


def candidate(name: str, taps: Mapping[str, Tap] | None = None, style: Style = Style()) -> rv.Candidate:
    def run(case: rv.Case, inputs: rv.Inputs) -> dict[str, Any]:
        with np.errstate(all="ignore"):
            return Model(case, inputs, style, taps or {}).run()

    declared = {
        "dropout": True,
        "skip_input": True,
        "empty_sequences": True,
        "variants": (),
        "states_5d": False,
    }
    return rv.candidate(run, name=name, dtypes=tuple(DTYPES), convention="standard", **declared)
