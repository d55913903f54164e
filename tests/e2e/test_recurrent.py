"""LSTM, GRU and RNN on kernels, against ONNX Runtime."""

import numpy as np
import onnx
import pytest
from onnxruntime.quantization import quantize_dynamic

from tests.e2e.cases.control_flow import parse
from tests.e2e.cases.graph import Graph
from tests.e2e.engines import FP16_DB, FP32_DB, assert_agrees, build, exported
from tests.e2e.refusals import run_refusal

GATES = {"LSTM": 4, "GRU": 3, "RNN": 1}
BOTH = {"direction": "bidirectional"}
FEATURES = 24

# Units, the optional inputs that are given, and attributes.
FORMS = {
    "LSTM": [
        (70, "", {}),
        (9, "B lengths h c P", BOTH),
        (16, "B c", {"direction": "reverse", "clip": 0.4, "input_forget": 1}),
        (
            5,
            "B lengths",
            {
                "activations": ["HardSigmoid", "ScaledTanh", "Softsign", "Sigmoid", "Elu", "Affine"],
                "activation_alpha": [0.3, 0.8, 0.6, 0.5],
                "activation_beta": [0.4, 1.3, 0.1],
            }
            | BOTH,
        ),
    ],
    "GRU": [
        (70, "B", {"linear_before_reset": 1}),
        (9, "B lengths h", BOTH),
        (16, "lengths h", {"direction": "reverse", "clip": 0.4, "linear_before_reset": 1}),
        (5, "B", {"activations": ["Sigmoid", "LeakyRelu"], "activation_alpha": [0.2]}),
    ],
    "RNN": [
        (70, "B lengths h", BOTH),
        (5, "B", {"activations": ["ThresholdedRelu", "Softplus"], "activation_alpha": [0.1, 0.1]} | BOTH),
        (6, "h", {"activations": ["Relu"], "clip": 0.7}),
    ],
}


def recurrent(g, kind, name, x, features, units, given="B", attributes=None, weight=None):
    """Returns its outputs. States are inputs of the model, with a free batch."""
    attributes, weight = attributes or {}, weight or g.const
    directions, rows = 1 + (attributes.get("direction") == "bidirectional"), GATES[kind] * units

    def state(name):
        return g.input(name, g.normal(directions, 1, units), [directions, "batch", units])

    optional = {
        "B": lambda name: weight(name, 0.3 * g.normal(directions, 2 * rows)),
        "lengths": lambda _: g.input("lengths", np.ones(1, np.int32), ["batch"]),
        "h": state,
        "c": state,
        "P": lambda name: weight(name, 0.5 * g.normal(directions, 3 * units)),
    }
    inputs = [x] + [
        weight(f"{name}_{role}", g.normal(directions, rows, depth) / np.float32(np.sqrt(2 * depth)))
        for role, depth in (("W", features), ("R", units))
    ]
    inputs += [make(f"{name}_{role}") if role in given.split() else "" for role, make in optional.items()]
    outputs = [f"{name}_{role}" for role in ("y", "last_h", "last_c")[: 2 + (kind == "LSTM")]]
    return g.multi(kind, name, inputs[: 8 if kind == "LSTM" else 6], outputs, hidden_size=units, **attributes)


def inputs_at(g, steps, batch):
    sizes = {"steps": steps, "batch": batch}
    inputs = {
        name: g.normal(*(sizes.get(size, size) for size in g.dims[name])) if g.dims[name] else array
        for name, array in g.inputs.items()
    }
    if "lengths" in inputs:
        inputs["lengths"] = np.resize([steps, 1, 0, (steps + 1) // 2], batch).astype(np.int32)
    return inputs


def sequences(g):
    return g.input("x", g.normal(1, 1, FEATURES), ["steps", "batch", FEATURES])


@pytest.mark.parametrize("kind", GATES)
def test_every_attribute_and_input_at_free_sizes(octavo, device, kind):
    g = Graph(1, opset={"LSTM": 22, "GRU": 14, "RNN": 7}[kind])
    x = sequences(g)
    outputs = [
        y for i, form in enumerate(FORMS[kind]) for y in recurrent(g, kind, f"n{i}", x, FEATURES, *form)
    ]
    outputs += recurrent(g, kind, "fed", x, FEATURES, 7, "B", BOTH, weight=g.input)
    model = g.free_model(outputs)
    layers = build(octavo, model, device)
    assert sum(layer["kind"] == "recurrence" for layer in layers) == len(FORMS[kind]) + 1
    for steps, batch in (1, 1), (11, 14):
        assert_agrees(octavo, device, model, inputs_at(g, steps, batch), FP32_DB)
    assert_agrees(octavo, device, exported(octavo), inputs_at(g, 3, 2), FP32_DB)


def tagger():
    """Two layers between which the directions are joined, as PyTorch spells them, and a classifier."""
    g = Graph(2)
    x, features = sequences(g), FEATURES
    for kind, attributes in ("LSTM", BOTH), ("GRU", BOTH | {"linear_before_reset": 1}):
        y = recurrent(g, kind, kind, x, features, 48, "B", attributes)[0]
        y = g.op("Transpose", f"{kind}_apart", y, perm=[0, 2, 1, 3])
        x, features = g.op("Reshape", f"{kind}_joined", y, g.ints("joined", [0, 0, -1])), 96
    return g, g.free_model([g.linear("classify", x, 16)])


def test_in_fp16_with_no_copies_between_layers(octavo, device):
    g, model = tagger()
    layers = build(octavo, model, device, "--precision", "fp16")
    inner = [layer["kind"] for layer in layers[1:] if layer["kind"] not in ("view", "gemm")]
    assert inner == ["recurrence", "recurrence"]
    assert_agrees(octavo, device, model, inputs_at(g, 20, 3), FP16_DB)


def test_the_projections_are_int8_and_the_export_has_standard_nodes(octavo, device):
    g, model = tagger()
    calib, inputs = inputs_at(g, 40, 8), inputs_at(g, 20, 3)
    layers = build(octavo, model, device, calib=calib)
    int8 = [layer["nodes"][0] for layer in layers if (layer["kind"], layer["precision"]) == ("gemm", "int8")]
    assert int8 == ["LSTM", "GRU", "classify"]
    assert_agrees(octavo, device, model, inputs, 28)  # Three products of some 37 dB each.
    rounded = exported(octavo)
    assert {"LSTM", "GRU"} <= {node.op_type for node in rounded.graph.node}
    assert_agrees(octavo, device, rounded, inputs, 38)  # A few codes fall the other way.
    report = octavo.json("compare", "m.onnx", "m.engine", "--data", "calib.npz", "--device", device)
    assert {"LSTM", "GRU"} <= {layer["nodes"][0] for layer in report["layers"] if layer["alone_db"] < 60}
    again = build(octavo, rounded, device)
    assert [layer["precision"] for layer in again if layer["kind"] == "gemm"] == ["int8"] * 3


def streaming():
    """An LSTM takes one chunk in each turn of a Loop, and a branch then picks a GRU or an RNN."""
    g = Graph(7)
    weights = {
        f"{role}{gates}": g.normal(1, gates * 16, depth) / np.float32(np.sqrt(2 * depth))
        for gates in GATES.values()
        for role, depth in (("W", FEATURES if gates == 4 else 16), ("R", 16))
    }
    text = """(float[chunks, steps, batch, 24] x, float[1, batch, 16] h, bool c) => (y, kept) {
        sizes = Shape(x) count = Gather(sizes, zero)
        [loop] hidden, kept, turns = Loop(count, yes, h, h) <body = b (
            int64 i, bool on, float[1, batch, 16] h0, float[1, batch, 16] c0) => (go, h1, c1, row) {
            go = Identity(on) chunk = Gather(x, i)
            [lstm] all, h1, c1 = LSTM <hidden_size = 16> (chunk, W4, R4, B, "", h0, c0)
            row = Squeeze(h1, at0) }>
        [choice] y = If(c) <then_branch = a () => (r) { [cell] r = GRU <hidden_size = 16> (turns, W3, R3) },
                            else_branch = b () => (r) { [cell] r = RNN <hidden_size = 16> (turns, W1, R1) }>
    }"""
    runs = [
        {"x": g.normal(5, 6, 4, FEATURES), "h": g.normal(1, 4, 16), "c": np.array(c)} for c in (True, False)
    ]
    return parse(text, B=0.3 * g.normal(1, 128), **weights), runs


def test_in_the_bodies_of_a_loop_and_a_branch(octavo, device):
    def inner(layers):
        found = [own for layer in layers for body in layer.get("bodies", []) for own in body]
        assert "host" not in {layer["kind"] for layer in found}
        assert sum(layer["kind"] == "recurrence" for layer in found) == 3
        return [layer["precision"] for layer in found if layer["kind"] == "gemm"]

    model, runs = streaming()
    assert inner(build(octavo, model, device)) == ["fp32"] * 3
    written = exported(octavo)
    for inputs in runs:
        assert_agrees(octavo, device, model, inputs, FP32_DB)
        assert_agrees(octavo, device, written, inputs, FP32_DB)
    # The second branch is never calibrated.
    assert inner(build(octavo, model, device, "--float", "fp32", calib=runs[0])) == ["int8", "int8", "fp32"]
    written = exported(octavo)
    for inputs in runs:
        assert_agrees(octavo, device, model, inputs, 28)
        assert_agrees(octavo, device, written, inputs, 38)
    assert inner(build(octavo, written, device, "--float", "fp32")) == ["int8", "int8", "fp32"]


def test_samples_that_come_first_may_run_in_pieces(octavo):
    g = Graph(6)
    x = g.op("Transpose", "by_step", g.input("x", g.normal(2, 5, FEATURES)), perm=[1, 0, 2])
    last = recurrent(g, "LSTM", "lstm", x, FEATURES, 8)[1]
    model = g.free_model([g.op("Squeeze", "last", last, g.ints("direction", [0]))])
    build(octavo, model, "cpu", calib={"x": g.normal(64, 5, FEATURES)})
    twice = octavo.run("m.engine", {"x": np.tile(g.inputs["x"], (2, 1, 1))}, "--device", "cpu")["last_out"]
    np.testing.assert_array_equal(twice[:2], twice[2:])
    assert_agrees(octavo, "cpu", model, g.inputs, 28)


def test_a_constant_input_leaves_no_product_to_store(octavo, device):
    g = Graph(3)
    x = g.const("x", g.normal(4, 1, FEATURES))
    model = g.free_model(recurrent(g, "GRU", "gru", x, FEATURES, 6, "B h"))
    build(octavo, model, device)
    assert_agrees(octavo, device, model, inputs_at(g, 4, 1), FP32_DB)


def test_onnx_runtimes_quantized_lstm(octavo, device):
    g = Graph(4)
    float_model = g.free_model(recurrent(g, "LSTM", "lstm", sequences(g), FEATURES, 32, "B", BOTH))
    quantize_dynamic(float_model, octavo.folder / "q.onnx", per_channel=True)
    model = onnx.load(octavo.folder / "q.onnx")
    assert [node.op_type for node in model.graph.node] == ["DynamicQuantizeLSTM"]
    build(octavo, model, device)
    # Only the weights are rounded. ONNX Runtime's own sums saturate on processors without VNNI.
    assert_agrees(octavo, device, float_model, inputs_at(g, 9, 2), 40)


def test_a_length_beyond_the_steps_is_refused(octavo):
    g = Graph(5)
    build(octavo, g.free_model(recurrent(g, "RNN", "rnn", sequences(g), FEATURES, 4, "lengths")), "cpu")
    np.savez(octavo.folder / "long.npz", x=g.normal(3, 1, FEATURES), lengths=np.int32([77]))
    message = run_refusal(octavo, "m.engine", "long.npz", "--device", "cpu")
    assert "'rnn'" in message
    assert "77" in message
