"""--min-sqnr, and what a build says of its accuracy and its data."""

import json
import re

import numpy as np
import onnx
import pytest

from scripts.harness.oracle import Oracle, sqnr_db
from scripts.harness.program import has_gpu, save_arrays
from tests.e2e.engines import exported
from tests.e2e.refusals import refusal
from tests.e2e.small_models import normal, save_classifier, save_model

X, UNSEEN = normal(32, 8, 6, 6), normal(32, 8, 6, 6, seed=1)
BUILD = ("build", "m.onnx", "-o", "e")
CALIBRATE = (*BUILD, "--calib", "x.npy")
# Unlike auto, this cannot mend the culprit.
PLAIN = (*CALIBRATE, "--calibrator", "minmax")
SEARCH = (*PLAIN, "--min-sqnr", 25)


def save_chain(path, batch="N"):
    """Four convolutions. The culprit ignores a channel that is 300 times as strong as those it needs."""
    weights = {f"w{i}": normal(8, 8, 1, 1, seed=i) / 3 for i in range(4)}
    weights["w1"][0] *= 300
    weights["w2"][:, 0] = 0
    text = f"""(float[{batch}, 8, 6, 6] x) => (float[{batch}, 8, 6, 6] y) {{
        stem = Conv(x, w0) stem_relu = Relu(stem)
        loud = Conv(stem_relu, w1) pooled = MaxPool <kernel_shape = [3, 3], pads = [1, 1, 1, 1]> (loud)
        culprit = Conv(pooled, w2, bias) culprit_relu = Relu(culprit)
        y = Conv(culprit_relu, w3)
    }}"""
    return save_model(path, text, weights | {"bias": normal(8)})


@pytest.fixture(autouse=True)
def model(tmp_path):
    np.save(tmp_path / "x.npy", X)
    return save_chain(tmp_path / "m.onnx")


def engine_db(octavo, model, x=UNSEEN, *flags):
    return sqnr_db(Oracle(model)({"x": x})["y"], octavo.run("e", {"x": x}, *flags)["y"])


def float_products(plan):
    return [layer for layer in plan["layers"] if layer["macs"] > 0 and layer["precision"] != "int8"]


def moved(octavo, *flags):
    return [layer["name"] for layer in octavo.json("inspect", "e", *flags)["search"]["moved"]]


def scales(model):
    used = {node.input[1] for node in model.graph.node if node.op_type == "QuantizeLinear"}
    return {onnx.numpy_helper.to_array(t).item() for t in model.graph.initializer if t.name in used}


@pytest.mark.parametrize("batch", ["N", 5])
def test_the_culprit_alone_moves_and_the_reports_say_so(octavo, tmp_path, model, device, batch):
    save_chain(tmp_path / "m.onnx", batch)
    summary = octavo(*SEARCH, "--device", device).stdout
    assert engine_db(octavo, model, UNSEEN, "--device", device) >= 25
    plan = octavo.json("inspect", "e", "--device", device)
    (layer,), search = float_products(plan), plan["search"]
    assert "culprit_node" in layer["nodes"]
    assert "--min-sqnr 25" in layer["why"]
    assert [layer["name"] for layer in search["moved"]] == ["culprit_node"]
    assert search["samples"] == 8
    assert search["score_after"] == pytest.approx(
        engine_db(octavo, model, X[3::4], "--device", device), abs=0.1
    )
    assert max(search["score_before"], search["moved"][0]["alone_db"]) < 15
    assert min(search["ms_before"], search["ms_after"]) > 0
    assert "moved 1 layer to float: culprit_node" in summary
    assert "100.0% of multiply-adds in INT8 became 75.0%" in summary


def test_the_samples_that_judge_are_not_calibrated_on(octavo, tmp_path):
    octavo(*PLAIN, "--min-sqnr", -10)
    assert moved(octavo) == []
    searched = exported(octavo, "e")
    np.save(tmp_path / "x.npy", np.delete(X, np.s_[3::4], axis=0))
    octavo(*PLAIN)
    assert scales(searched) == scales(exported(octavo, "e"))


def test_a_moved_layer_has_the_models_own_weights(octavo, model):
    octavo(*SEARCH)
    graph = exported(octavo, "e").graph
    (culprit,) = (node for node in graph.node if node.name == "culprit_node")
    stored = {t.name: onnx.numpy_helper.to_array(t) for t in (*graph.initializer, *model.graph.initializer)}
    for name, own in zip(culprit.input[1:], ["w2", "bias"], strict=True):
        np.testing.assert_array_equal(stored[name], stored[own])


def test_all_that_auto_did_can_be_undone(octavo, model):
    octavo(*CALIBRATE, "--min-sqnr", 100, "--float", "fp32")
    assert engine_db(octavo, model) >= 100


def test_constraints_hold(octavo, model):
    octavo(*SEARCH, "--layer-precision", "stem_node:fp32", "--no-fuse", "culprit_relu_node")
    stem, culprit = float_products(octavo.json("inspect", "e"))
    assert "--layer-precision" in stem["why"]
    assert culprit["nodes"] == ["culprit_node"]
    assert moved(octavo) == ["culprit_node"]
    message = refusal(octavo, *SEARCH, "--layer-precision", "culprit_node:int8")
    assert "cannot be met even in float" in message
    assert "drop an int8 --layer-precision" in message


def test_coded_inputs_and_outputs_stay_coded(octavo):
    search = (*PLAIN, "--io-format", "x:int8", "--io-format", "y:int8", "--min-sqnr")
    best = float(re.search(r"the worst output has (\S+) dB", refusal(octavo, *search, 60))[1])
    octavo(*search, best - 0.1)
    plan = octavo.json("inspect", "e")
    assert [port["dtype"] for port in plan["inputs"] + plan["outputs"]] == ["int8", "int8"]
    assert len(float_products(plan)) > 1


def test_given_ranges_are_searched_too(octavo, tmp_path, model):
    (tmp_path / "r.json").write_text(json.dumps({"stem_relu": 500}))
    octavo(*SEARCH, "--ranges", "r.json")
    assert sorted(moved(octavo)) == ["culprit_node", "loud_node"]
    assert engine_db(octavo, model) >= 25


def test_a_quantized_model_keeps_its_scales(octavo, tmp_path, model):
    octavo(*PLAIN)
    given = exported(octavo, "e")
    onnx.save(given, tmp_path / "m.onnx")
    octavo(*CALIBRATE, "--min-sqnr", 25)
    assert moved(octavo) == ["culprit_node"]
    assert scales(exported(octavo, "e")) < scales(given)
    assert engine_db(octavo, model) >= 25


@pytest.mark.parametrize("norm", ["Identity(c)", "BatchNormalization(c, gain, gain, gain, gain)"])
def test_a_trained_model_gets_its_float_weights_back(octavo, tmp_path, norm):
    weights = {
        "w": normal(8, 8, 1, 1),
        "gain": 1 + normal(8) ** 2,
        "step": np.float32(0.05),
        "zero": np.int8(0),
    }
    ports = "(float[N, 8, 6, 6] x) => (float[N, 8, 6, 6] y)"
    stripped = save_model(tmp_path / "float.onnx", f"{ports} {{ c = Conv(x, w) y = {norm} }}", weights)
    pairs = " ".join(
        f"{name}_q = QuantizeLinear({name}, step, zero) {name}_dq = DequantizeLinear({name}_q, step, zero)"
        for name in "xw"
    )
    save_model(tmp_path / "m.onnx", f"{ports} {{ {pairs} c = Conv(x_dq, w_dq) y = {norm} }}", weights)
    octavo(*CALIBRATE, "--min-sqnr", 80, "--float", "fp32")
    assert engine_db(octavo, stripped) >= 80


def test_a_models_rounding_of_its_output_can_go(octavo, tmp_path):
    text = """(float[N, 8, 6, 6] x) => (float[N, 8, 6, 6] y) {
        t = Tanh(x) codes = QuantizeLinear(t, scale, zero) y = DequantizeLinear(codes, scale, zero)
    }"""
    save_model(tmp_path / "m.onnx", text, {"scale": np.float32(0.9), "zero": np.int8(0)})
    octavo(*CALIBRATE, "--min-sqnr", 40)
    assert sqnr_db(np.tanh(UNSEEN), octavo.run("e", {"x": UNSEEN})["y"]) >= 40


@pytest.mark.skipif(has_gpu(), reason="this machine has an NVIDIA GPU")
def test_an_absent_device_is_estimated_for(octavo):
    result = octavo(*SEARCH, "--device", "cuda:sm_90")
    assert "estimates each layer's time from its multiply-adds" in result.stderr
    assert "estimated from multiply-adds" in result.stdout
    plan = octavo.json("inspect", "e", "--device", "cuda:sm_90")
    assert [layer["precision"] for layer in float_products(plan)] == ["fp16"]
    assert plan["search"]["ms_after"] is None


def test_the_error_of_fp16_counts_on_a_gpu(octavo, gpu):
    assert "--float fp32" in refusal(octavo, *PLAIN, "--min-sqnr", 90, "--device", gpu)


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ((*PLAIN, "--min-sqnr", 300), "cannot be met even in float"),
        ((*PLAIN, "--min-sqnr", 90, "--io-format", "y:fp16"), "cannot be met even in float"),
        ((*PLAIN, "--min-sqnr", "nan"), "not a finite number"),
        ((*PLAIN, "--min-sqnr", "high"), "decibels"),
        ((*SEARCH, "--precision", "fp16"), "leaves none in INT8"),
        ((*BUILD, "--min-sqnr", 25), "pass --calib"),
        ((*BUILD, "--min-sqnr", 25, "--calib", "three.npy"), "at least 4 samples"),
    ],
)
def test_a_search_that_cannot_succeed_is_refused(octavo, tmp_path, command, words):
    np.save(tmp_path / "three.npy", X[:3])
    assert words in refusal(octavo, *command)
    assert not (tmp_path / "e").exists()


@pytest.mark.parametrize("flags", [(), ("--shape", "x:4x8x6x6"), ("--shape", "x:2x8x6x6,2x8x6x6,8x8x6x6")])
def test_the_summary_gives_the_sqnr_and_a_low_one_is_warned_of(octavo, model, flags):
    result = octavo(*PLAIN, *flags)
    wanted = engine_db(octavo, model, X[:8])
    printed = re.search(r"SQNR +y (\S+) dB, on 8 calibration samples\n", result.stdout)
    assert float(printed[1]) == pytest.approx(wanted, abs=0.1)
    accuracy = octavo.json("inspect", "e")["accuracy"]
    assert accuracy == {"samples": 8, "outputs": {"y": {"sqnr_db": pytest.approx(wanted, abs=0.01)}}}
    assert re.search("'y' has a low SQNR.*octavo compare", result.stderr)


@pytest.mark.parametrize(
    ("x", "words"),
    [
        (np.full((9, 3, 8, 8), 0.5, np.float32), "'x' is constant"),
        (np.repeat(normal(1, 3, 8, 8), 20, axis=0), "20 calibration samples are all identical"),
        (np.repeat(normal(2, 3, 8, 8), 10, axis=0), "all but 2 of the 20"),
        (normal(3, 3, 8, 8), "only 3 samples"),
    ],
)
def test_data_that_looks_wrong_is_warned_of(octavo, tmp_path, x, words):
    save_classifier(tmp_path / "m.onnx")
    np.save(tmp_path / "x.npy", x)
    assert words in octavo(*CALIBRATE).stderr


def test_a_constant_mask_is_normal(octavo, tmp_path):
    text = """(float[N, 80] x, float[N, 80] mask, int64[N, 80] kind) => (float[N, 4] y) {
        masked = Mul(x, mask) shift = Cast <to = 1> (kind) sum = Add(masked, shift) y = MatMul(sum, w)
    }"""
    save_model(tmp_path / "m.onnx", text, {"w": normal(80, 4)})
    ones = np.ones((16, 80), np.float32)
    save_arrays(tmp_path / "x.npz", {"x": normal(16, 80), "mask": ones, "kind": np.zeros((16, 80), np.int64)})
    assert octavo(*BUILD, "--calib", "x.npz").stderr == ""
