"""`octavo diff`, on engines whose differences are known. ONNX Runtime is the oracle for inner tensors."""

import json

import numpy as np
import onnx
import pytest

from scripts.harness.oracle import inner_tensor, sqnr_db
from scripts.harness.ort_quantizer import quantize_static
from tests.e2e.engines import HOPPER
from tests.e2e.refusals import refusal
from tests.e2e.small_models import normal, save_classifier, save_model, save_network
from tests.e2e.transformer_builds import build_export, save_calibration

X = normal(24, 3, 8, 8)
INT8 = ("--calib", "x.npy", "--calibrator", "minmax")
TAIL_W = 0.3 * normal(16, 16, 1, 1, seed=4)


@pytest.fixture(autouse=True)
def model(tmp_path):
    np.save(tmp_path / "x.npy", X)
    return save_network(tmp_path / "m.onnx", uneven=True)


def build(octavo, engine, *flags, model="m.onnx", device="cpu"):
    """With one timing cache, so that like layers get like tactics."""
    octavo("build", model, "-o", engine, "--device", device, "--timing-cache", "timings", *flags)


def diff(octavo, *flags, seconds=0):
    result = octavo("diff", "a", "b", "--json", "--seconds", seconds, *flags)
    assert result.stderr == ""
    report = json.loads(result.stdout)
    effects = [layer["effect"] for layer in report["layers"]]
    assert effects == sorted(effects, reverse=True)
    return report


def changes(report, kind):
    return [change for layer in report["layers"] for change in layer["changes"] if change["kind"] == kind]


def kinds(report):
    return {change["kind"] for layer in report["layers"] for change in layer["changes"]} - {"tactic"}


def test_two_builds_of_one_thing_take_one_line(octavo, device):
    for engine in "ab":
        build(octavo, engine, *INT8, device=device)
    (line,) = octavo("diff", "a", "b", "--data", "x.npy", "--seconds", 0.05).stdout.splitlines()
    assert "the same" in line
    assert "equal on 24 samples" in line
    report = diff(octavo, seconds=0.05)
    assert report["same"]
    assert report["layers"] == []
    assert report["time"]["a_ms"] > 0
    assert not report["time"]["differs"]


def test_an_engine_is_the_same_as_one_from_its_export(octavo):
    build(octavo, "a", "--calib", "x.npy")
    octavo("export", "a", "-o", "q.onnx")
    assert b"_equalized" in (octavo.folder / "q.onnx").read_bytes()
    build(octavo, "b", model="q.onnx")
    report = diff(octavo, "--data", "x.npy")
    assert report["same"]
    assert report["notes"] == []
    assert [layer["sqnr_db"] for layer in report["values"]["layers"]] == [200] * 4


def test_a_transformer_is_the_same_as_its_export(octavo):
    name = "bert-script-17-sdpa-v5"
    build_export(octavo, name, "cpu", *save_calibration(octavo, name))
    (octavo.folder / "e").rename(octavo.folder / "a")
    octavo("export", "a", "-o", "q.onnx")
    build(octavo, "b", model="q.onnx")
    report = diff(octavo)
    assert kinds(report) == set()
    assert report["notes"] == []


def test_nodes_that_a_quantizer_renamed_are_matched(octavo, tmp_path):
    quantize_static(tmp_path / "m.onnx", tmp_path / "q.onnx", {"x": X}, form="QOperator")
    build(octavo, "a")
    build(octavo, "b", model="q.onnx")
    report = diff(octavo, "--data", "x.npy")
    assert [(change["a"], change["b"]) for change in changes(report, "precision")] == [("fp32", "int8")] * 4
    assert "stem_node" in report["values"]["first"]["layer"]


def test_changed_weights_are_ranked_and_the_first_layer_is_named(octavo, tmp_path, device):
    head = 0.1 * normal(5, 1024, seed=5) * 1.1
    save_network(tmp_path / "other.onnx", uneven=True, tail_w=TAIL_W * 1.01, head_w=head)
    build(octavo, "a", device=device)
    build(octavo, "b", model="other.onnx", device=device)
    for flags in ((), ("--data", "x.npy")):
        report = diff(octavo, *flags)
        found = [(change["subject"], round(change["sqnr_db"], 1)) for change in changes(report, "weights")]
        assert found == [("head_w", 20), ("tail_w", 40)]
    values = report["values"]
    assert values["first"]["layer"] == "tail_node"
    for figures in (values["first"], *values["outputs"]):
        models = (onnx.load(tmp_path / file) for file in ("m.onnx", "other.onnx"))
        a, b = (inner_tensor(each, figures["tensor"], {"x": X}) for each in models)
        assert figures["sqnr_db"] == pytest.approx(sqnr_db(a, b), abs=0.01)
        assert figures["max_abs"] == pytest.approx(np.abs(a - b).max(), rel=1e-3)
    text = octavo("diff", "a", "b", "--data", "x.npy", "--seconds", 0).stdout
    assert "first layer whose output differs is 'tail_node'" in text
    assert "grows most in 'y_node'" in text


def test_a_scale_belongs_to_the_layer_that_stores_the_codes(octavo, tmp_path):
    for engine, amax in (("a", 4), ("b", 1)):
        ranges = {"x": 4, "stem_relu": 4, "body_relu": 4, "tail": amax}
        (tmp_path / "ranges.json").write_text(json.dumps(ranges))
        build(octavo, engine, "--ranges", "ranges.json")
    report = diff(octavo, "--data", "x.npy")
    (scale,) = changes(report, "scale")
    assert scale["subject"] == "tail"
    assert (scale["a_scale"], scale["b_scale"]) == pytest.approx((4 / 127, 1 / 127))
    assert report["layers"][0]["name"] == report["values"]["first"]["layer"] == "tail_node"


def test_a_layer_in_float_comes_first(octavo):
    build(octavo, "a", *INT8)
    build(octavo, "b", *INT8, "--layer-precision", "body_node:fp32")
    report = diff(octavo, "--data", "x.npy")
    assert "body_node" in report["layers"][0]["nodes"]
    assert [(change["a"], change["b"]) for change in changes(report, "precision")] == [("int8", "fp32")]
    outputs = [octavo.run(engine, "x.npy", "--device", "cpu")["y"] for engine in "ab"]
    assert report["values"]["outputs"][0]["sqnr_db"] == pytest.approx(sqnr_db(*outputs), abs=0.01)


def test_a_split_layer_is_one_change_of_fusion(octavo):
    build(octavo, "a", *INT8)
    build(octavo, "b", *INT8, "--no-fuse", "body_relu_node")
    report = diff(octavo, "--data", "x.npy")
    assert kinds(report) == {"fusion"}
    assert report["values"]["first"] is None
    (layer,) = (layer for layer in report["layers"] if len(layer["a"]) != len(layer["b"]))
    assert [part["name"] for part in layer["b"]] == ["body_node", "body_relu_node"]


def test_other_formats_and_batches_take_the_same_data(octavo):
    build(octavo, "a", *INT8, "--shape", "x:5x3x8x8")
    build(octavo, "b", *INT8, "--shape", "x:7x3x8x8", "--io-format", "x:int8:nhwc")
    report = diff(octavo, "--data", "x.npy", seconds=0.01)
    assert [change["subject"] for change in report["changes"]] == ["x", "y"]
    assert report["values"]["samples"] == 24
    assert report["values"]["outputs"][0]["sqnr_db"] == 200
    assert any("its own shapes" in note for note in report["notes"])


def test_an_absent_device_keeps_its_plan(octavo):
    build(octavo, "a", "--precision", "fp16")
    build(octavo, "b", "--precision", "fp16", device="cuda:sm_75")
    report = diff(octavo, "--data", "x.npy", seconds=0.01)
    assert (report["a"]["device"], report["b"]["device"]) == ("cpu", "cuda:sm_75")
    assert {(change["a"], change["b"]) for change in changes(report, "precision")} == {("fp32", "fp16")}
    assert any(change["a"] == "" for change in changes(report, "reformat"))
    assert (report["time"] is None) == any("No times were taken" in note for note in report["notes"])
    assert report["values"]["samples"] == 24
    assert diff(octavo, "--device", HOPPER)["a"]["device"] == HOPPER


def test_stored_tactics_are_shown_at_another_thread_count(octavo):
    build(octavo, "a", "--threads", 1)
    build(octavo, "b", *INT8, "--threads", 1)
    report = diff(octavo, "--threads", 2)
    stored = octavo.json("inspect", "b", "--device", "cpu", "--threads", 1)["layers"]
    shown = {part["name"]: part["tactic"] for layer in report["layers"] for part in layer["b"]}
    assert shown == {layer["name"]: layer["tactic"] for layer in stored}
    assert ["keeps the tactics" in note for note in report["notes"]] == [True, True]


def test_different_models_are_compared_as_far_as_they_match(octavo, tmp_path):
    save_classifier(tmp_path / "other.onnx")
    build(octavo, "a")
    build(octavo, "b", model="other.onnx")
    report = diff(octavo, "--data", "x.npy", seconds=0.01)
    assert "different models" in report["notes"][0]
    foreign = {(change["subject"], change["a"], change["b"]) for change in changes(report, "model")}
    assert foreign == {("tail_node", "Conv", ""), ("pooled_node", "", "GlobalAveragePool")}
    assert report["values"]["first"]["tensor"] == "stem_relu"


@pytest.mark.parametrize("operand", ["z", "x", "k"])
def test_another_operand_is_another_model(octavo, tmp_path, operand):
    for engine, name in (("a", "w"), ("b", operand)):
        text = f"""(float[2, 4] x, float[2, 4] w) => (float[2, 4] y, float[2, 4] z) {{
            z = Softmax(w)
            y = Div(x, {name})
        }}"""
        save_model(tmp_path / "m.onnx", text, {"k": normal(2, 4)})
        build(octavo, engine)
    report = diff(octavo)
    assert not report["same"]
    assert [change["text"] for change in changes(report, "model")] == [f"reads w -> reads {operand}"]


def test_data_that_only_a_takes_gives_a_note(octavo):
    build(octavo, "a")
    build_export(octavo, "bert-script-17-sdpa-v5", "cpu")
    (octavo.folder / "e").rename(octavo.folder / "b")
    report = diff(octavo, "--data", "x.npy", seconds=0.01)
    assert report["values"] is None
    assert report["same_layers"] < len(report["layers"])
    assert any("cannot run A's data" in note for note in report["notes"])


def test_names_stay_text(octavo, tmp_path, open_page):
    name = "</script><img src=x onerror=alert(1)>\"'\x1b[2J\n層"
    for engine, file, weights in (("a", "m.onnx", TAIL_W), ("b", "other.onnx", 2 * TAIL_W)):
        model = save_network(tmp_path / file, tail_w=weights)
        next(node for node in model.graph.node if node.name == "tail_node").name = name
        onnx.save(model, tmp_path / file)
        build(octavo, engine, model=file)
    assert diff(octavo)["layers"][0]["name"] == name
    text = octavo("diff", "a", "b", "--data", "x.npy", "--seconds", 0.01, "--html", "d.html").stdout
    assert "\x1b" not in text
    assert "\n層" not in text
    assert "層" in text
    page = open_page(tmp_path / "d.html")
    assert page.locator("img").count() == 0
    assert "</script><img" in page.locator("#layers summary").first.inner_text()
    assert page.locator("#trace circle").count() == 4
    page.fill("#layers input", "no such layer")
    assert page.locator("#layers summary").count() == 0


def test_refusals(octavo, tmp_path):
    build(octavo, "a")
    np.save(tmp_path / "wrong.npy", normal(2, 5))
    assert "missing" in refusal(octavo, "diff", "a", "missing")
    assert "m.onnx" in refusal(octavo, "diff", "m.onnx", "a")
    assert "wrong.npy" in refusal(octavo, "diff", "a", "a", "--data", "wrong.npy", "--html", "d.html")
    assert not (tmp_path / "d.html").exists()
    assert "would replace" in refusal(octavo, "diff", "a", "a", "--html", "a")
    assert "--seconds" in refusal(octavo, "diff", "a", "a", "--seconds", "nan")
    refusal(octavo, "diff", "a")
