"""Removed roundings, inputs that calibration saw as zeros, and ranges that meet a model's own scales."""

import json

import numpy as np
import onnx
import pytest

from scripts.harness.oracle import sqnr_db
from scripts.harness.plans import layer_with
from scripts.harness.program import save_arrays
from tests.e2e.cases.graph import run
from tests.e2e.small_models import normal, save_model

SHAPE = (1, 8, 6, 6)
X = {"x": normal(*SHAPE)}
# Sums in another order differ by far less, and one rounding more or less by far more.
SAME_DB = 80
SCALES = {"x": 0.03, "w": 1 / 256, "a": 0.04, "b": 0.07}


def pair(name, source, grid=None):
    parameters = f"{grid or name}_scale, {grid or name}_zero"
    return f"""{name}_q = QuantizeLinear({source}, {parameters})
               {name}_dq = DequantizeLinear({name}_q, {parameters})\n"""


def model(octavo, body, file="model.onnx", inputs="x", **grids):
    """The weights w, v and the wide one lie on the grid "w", so that rounding them changes nothing."""
    constants = {"one": np.float32(1), "minus_one": np.float32(-1), "gain": 1 + normal(8) ** 2}
    for seed, (name, channels) in enumerate({"w": 8, "v": 8, "wide": 16}.items(), 1):
        constants[name] = np.rint(normal(8, channels, 1, 1, seed=seed) * 64).clip(-127, 127) / 256
    for name, (scale, zero) in ({k: (s, np.int8(0)) for k, s in SCALES.items()} | grids).items():
        constants |= {f"{name}_scale": np.float32(scale), f"{name}_zero": zero}
    ports = ", ".join(f"float{list(SHAPE)} {name}" for name in inputs)
    used = {name: np.asarray(value) for name, value in constants.items() if name in body}
    return save_model(octavo.folder / file, f"({ports}) => (float[1, 8, H, W] y) {{ {body} }}", used)


def build(octavo, *flags, file="model.onnx"):
    return octavo("build", file, "-o", "model.engine", "--device", "cpu", *flags).stderr


def result(octavo, inputs=X):
    return octavo.run("model.engine", inputs, "--device", "cpu")["y"]


def agreement(octavo, reference, inputs=X):
    return sqnr_db(run(reference, inputs)["y"], result(octavo, inputs))


def layer(octavo, node):
    return layer_with(octavo.json("inspect", "model.engine", "--device", "cpu"), node)


FLOAT_BUILDS = [["--precision", "fp32"], ["--layer-precision", "y:fp32"]]
SOURCES = {
    "concat": "s = Concat <axis = 2> (c, d)",
    "max_pool": "s = MaxPool <kernel_shape = [2, 2]> (c)",
    "average_pool": "s = AveragePool <kernel_shape = [2, 2]> (c)",
    "mul": "s = Mul(c, d)",
    "sub": "s = Sub(c, d)",
}


@pytest.mark.parametrize("flags", FLOAT_BUILDS, ids=["all", "one"])
@pytest.mark.parametrize("source", SOURCES)
def test_a_relu_that_saturation_stood_for_comes_back(octavo, source, flags):
    head = f"c = Conv(x, w) d = Conv(x, v) {SOURCES[source]}\n"
    model(octavo, head + pair("u", "s") + "y = Conv(u_dq, w)", u=(0.03, np.uint8(0)))
    assert "a Relu does the work" in build(octavo, *flags, "--verbose")
    assert agreement(octavo, model(octavo, head + "r = Relu(s) y = Conv(r, w)")) > SAME_DB


@pytest.mark.parametrize("flags", FLOAT_BUILDS, ids=["all", "one"])
@pytest.mark.parametrize(
    ("grid", "activation"),
    [
        ((2 / 255, np.uint8(128)), "Clip(c, minus_one, one)"),
        ((2 / 255, np.int8(-1)), "Clip(c, minus_one, one)"),
        ((1 / 255, np.uint8(0)), "HardSigmoid <alpha = 1.0, beta = 0.0> (c)"),
        ((2.1 / 255, np.uint8(128)), "Identity(c)"),
        ((1 / 127, np.int8(0)), "Identity(c)"),
    ],
)
def test_only_whole_bounds_come_back_as_a_clip(octavo, grid, activation, flags):
    model(octavo, "c = Conv(x, w)" + pair("u", "c") + "y = Conv(u_dq, w)", u=grid)
    build(octavo, *flags)
    assert agreement(octavo, model(octavo, f"c = Conv(x, w) r = {activation} y = Conv(r, w)")) > SAME_DB


@pytest.mark.parametrize("source", ["s = Identity(x)", "r = Relu(x) s = GlobalAveragePool(r)"])
def test_an_input_or_what_cannot_be_negative_gets_no_relu(octavo, source):
    model(octavo, source + pair("u", "s") + "y = Conv(u_dq, w)", u=(0.03, np.uint8(0)))
    assert "does the work" not in build(octavo, "--precision", "fp32", "--verbose")
    assert agreement(octavo, model(octavo, source + " y = Conv(s, w)")) > SAME_DB


def calibrate_with_zeros(octavo, body):
    source = model(octavo, "c = Conv(x, w) r = Relu(c) " + body, inputs="xz")
    x = normal(16, *SHAPE[1:], seed=5)
    save_arrays(octavo.folder / "calib.npz", {"x": x, "z": np.zeros_like(x)})
    assert "'z' is all zeros" in build(octavo, "--calib", "calib.npz")
    return source


@pytest.mark.parametrize("part", ["Identity(z)", "Relu(z)", "Conv(z, v)"])
def test_a_concat_of_zeros_has_no_range(octavo, part):
    source = calibrate_with_zeros(octavo, f"p = {part} j = Concat <axis = 1> (r, p) y = Conv(j, wide)")
    assert layer(octavo, "c_node")["precision"] == "int8"
    assert "range is zero" in layer(octavo, "y_node")["why"]
    assert agreement(octavo, source, X | {"z": 5 * normal(*SHAPE, seed=6)}) > 30


@pytest.mark.parametrize(("activation", "codes"), [("Identity", np.int8), ("Relu", np.uint8)])
def test_a_sum_with_zeros_is_unsigned_only_by_proof(octavo, activation, codes):
    source = calibrate_with_zeros(octavo, f"s = Add(r, z) t = {activation}(s) y = Conv(t, v)")
    assert agreement(octavo, source, X | {"z": 0.3 * normal(*SHAPE, seed=6)}) > 25
    octavo("export", "model.engine", "-o", "qdq.onnx")
    graph = onnx.load(octavo.folder / "qdq.onnx").graph
    rounded = next(node for node in graph.node if node.name == "y_node").input[0]
    zero = next(node for node in graph.node if node.output[0] == rounded).input[2]
    assert onnx.numpy_helper.to_array(next(t for t in graph.initializer if t.name == zero)).dtype == codes


STEM = pair("x", "x") + pair("w", "w") + "c = Conv(x_dq, w_dq)\n" + pair("v", "v", "w")
QUANTIZED = STEM + pair("a", "c") + "y = Conv(a_dq, v_dq)"


@pytest.mark.parametrize("calibrated", [False, True])
@pytest.mark.parametrize("name", ["a_q_node", "a_dq_node", "a_q", "a_dq", "v_dq"])
def test_a_float_constraint_removes_a_pair(octavo, name, calibrated):
    model(octavo, QUANTIZED)
    save_arrays(octavo.folder / "calib.npz", X)
    build(octavo, "--layer-precision", f"{name}:fp32", *(["--calib", "calib.npz"] if calibrated else []))
    assert layer(octavo, "c_node")["precision"] == "int8"
    assert layer(octavo, "y_node")["precision"] == "fp32"
    assert "a constraint removes" in layer(octavo, "y_node")["why"]
    expected = QUANTIZED if name == "v_dq" else STEM + "y = Conv(c, v_dq)"
    assert agreement(octavo, model(octavo, expected)) > SAME_DB


def test_an_int8_constraint_keeps_the_pairs_that_it_needs(octavo):
    model(octavo, QUANTIZED)
    build(octavo, "--layer-precision", "*:fp32", "--layer-precision", "y:int8")
    assert [layer(octavo, node)["precision"] for node in ("c_node", "y_node")] == ["fp32", "int8"]


@pytest.mark.parametrize("name", ["c", "a_dq", "w", "w_dq"])
def test_a_range_that_the_model_overrules_gets_a_warning(octavo, name):
    source = model(octavo, QUANTIZED)
    (octavo.folder / "ranges.json").write_text(json.dumps({name: 0.1, "y": 1}))
    assert f"is not used for '{name}'\n" in build(octavo, "--ranges", "ranges.json")
    assert agreement(octavo, source) > SAME_DB


def rebuild_stripped(octavo, quantized, stripped):
    """Returns the quantized model, and the messages of the export and of the second build."""
    source = model(octavo, STEM + quantized)
    build(octavo)
    exported = octavo("export", "model.engine", "--ranges", "ranges.json").stderr
    model(octavo, "c = Conv(x, w) " + stripped)
    return source, exported, build(octavo, "--ranges", "ranges.json")


def test_a_rounding_before_batch_norm_survives_stripping(octavo):
    norm = "n = BatchNormalization({}, gain, gain, gain, gain)\n"
    source, _, messages = rebuild_stripped(
        octavo,
        pair("a", "c") + norm.format("a_dq") + pair("b", "n") + "y = Conv(b_dq, v_dq)",
        norm.format("c") + "y = Conv(n, v)",
    )
    assert json.loads((octavo.folder / "ranges.json").read_text())["octavo:readers"]["c"] == ["n_node"]
    assert "warning" not in messages
    assert agreement(octavo, source) > SAME_DB


def test_two_pairs_in_a_row_become_one_with_a_warning(octavo):
    _, exported, messages = rebuild_stripped(
        octavo, pair("a", "c") + pair("b", "a_dq") + "y = Conv(b_dq, v_dq)", "y = Conv(c, v)"
    )
    assert "'c' is rounded at several scales" in exported
    assert "warning" not in messages
    assert agreement(octavo, model(octavo, STEM + pair("b", "c") + "y = Conv(b_dq, v_dq)")) > SAME_DB


def test_rounded_weights_with_a_float_input_get_a_warning(octavo):
    _, exported, _ = rebuild_stripped(octavo, "y = Conv(c, v_dq)", "y = Conv(c, v)")
    assert "'y_node' has rounded weights but a float input" in exported
    assert "'c_node'" not in exported


def test_a_listed_reader_that_is_missing_gets_a_warning(octavo):
    model(octavo, "y = Conv(x, w)")
    (octavo.folder / "ranges.json").write_text(json.dumps({"x": 3, "octavo:readers": {"x": ["gone"]}}))
    assert "rounds 'x' for 'gone'" in build(octavo, "--ranges", "ranges.json")
