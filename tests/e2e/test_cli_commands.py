"""What each command and flag does when all is well."""

import json
import os
import pty
import re
import subprocess

import numpy as np
import onnx
import pytest

from scripts.harness.oracle import Oracle, sqnr_db
from scripts.harness.plans import layer_with
from tests.e2e.small_models import normal, save_classifier, save_model

X = normal(9, 3, 8, 8)
CALIBRATE = ("build", "m.onnx", "-o", "e", "--calib", "x.npy", "--calibrator", "minmax")


@pytest.fixture(autouse=True)
def model(tmp_path):
    np.save(tmp_path / "x.npy", X)
    return save_classifier(tmp_path / "m.onnx")


def layer_of(octavo, node):
    return layer_with(octavo.json("inspect", "e"), node)


def test_the_default_is_fp32(octavo, model, device):
    assert "fp32" in octavo("build", "m.onnx", "-o", "e", "--device", device).stdout
    assert sqnr_db(Oracle(model)({"x": X})["y"], octavo.run("e", "x.npy", "--device", device)["y"]) > 100


def test_build_summarizes_and_is_quiet_otherwise(octavo):
    result = octavo(*CALIBRATE, "--layer-precision", "body_node:fp32")
    assert re.search(r"INT8 +\d+\.\d% of multiply-adds\nFloat +body_node.*: .*\n", result.stdout)
    assert "Reformats" in result.stdout
    assert result.stderr == ""


def test_inspect_accounts_for_every_node(octavo, model):
    octavo(*CALIBRATE)
    plan = octavo.json("inspect", "e")
    placed = {node for layer in plan["layers"] for node in layer["nodes"]}
    assert placed | set(plan["folded"]) == {node.name for node in model.graph.node}
    assert not placed & set(plan["folded"])
    assert plan["int8_mac_share"] == 1
    assert plan["inputs"][0]["shape"] == ["N", 3, 8, 8]
    assert plan["inputs"][0]["layout"] == "nchw"
    stored = layer_of(octavo, "stem_node")["outputs"][0]
    assert (stored["dtype"], stored["layout"], stored["zero_point"]) == ("uint8", "nhwc", 0)
    table = octavo("inspect", "e").stdout
    assert all(layer["name"] in table and layer["why"] in table for layer in plan["layers"])


def test_bench_reports_the_shape_that_it_timed(octavo):
    octavo("build", "m.onnx", "-o", "e", "--shape", "x:1x3x8x8,2x3x8x8,16x3x8x8")
    data, shape = ("--inputs", "x.npy"), ("--shape", "x:12x3x8x8")
    for flags, batch in [((), 2), (data, 9), (shape, 12), (data + shape, 12)]:
        result = octavo.json("bench", "e", "--seconds", 0, *flags)
        assert result["shapes"] == {"x": [batch, 3, 8, 8]}
        assert result["min_ms"] <= result["median_ms"] <= result["p99_ms"]
        assert result["samples_per_s"] == pytest.approx(batch * 1000 / result["median_ms"])
        assert {"device", "load_ms"} <= result.keys()
    layers = octavo.json("bench", "e", "--seconds", 0, "--profile")["layers"]
    assert [layer["name"] for layer in layers] == [
        layer["name"] for layer in octavo.json("inspect", "e")["layers"]
    ]
    assert "samples/s" in octavo("bench", "e", "--seconds", 0, "--profile").stdout


def test_bench_rates_layers_at_the_shape_that_it_timed(octavo):
    octavo("build", "m.onnx", "-o", "e", "--shape", "x:1x3x8x8,2x3x8x8,16x3x8x8")
    result = octavo.json("bench", "e", "--seconds", 0, "--profile", "--shape", "x:12x3x8x8")
    assert result["roofline"]["int8_tops"] > 0
    assert result["roofline"]["gb_per_s"] > 0
    tuned = octavo.json("inspect", "e")["layers"]
    for timed, layer in zip(result["layers"], tuned, strict=True):
        assert timed["tops"] * timed["ms"] * 1e9 == pytest.approx(2 * 6 * layer["macs"])
        assert (timed["roofline_ms"] > 0) == (layer["kind"] != "view")


def test_bench_runs_several_contexts_with_copies(octavo):
    octavo("build", "m.onnx", "-o", "e")
    result = octavo.json("bench", "e", "--seconds", 0, "--inputs", "x.npy", "--copies", "--contexts", 3)
    assert result["contexts"] == 3
    assert result["runs"] >= 9
    assert result["copies"]["compute_ms"] > 0
    assert (result["copies"]["upload_ms"] > 0) == (result["device"] != "cpu")


@pytest.mark.parametrize("ranges", ["ranges.json", "ranges.cache"])
def test_exports_build_again(octavo, tmp_path, ranges):
    octavo(*CALIBRATE, "--symmetric")
    octavo("export", "e", "-o", "qdq.onnx", "--ranges", ranges)
    onnx.checker.check_model(tmp_path / "qdq.onnx", full_check=True)
    octavo("build", "qdq.onnx", "-o", "from_model")
    octavo("build", "m.onnx", "-o", "from_ranges", "--ranges", ranges, "--symmetric")
    expected = octavo.run("e", "x.npy")["y"]
    np.testing.assert_array_equal(octavo.run("from_model", "x.npy")["y"], expected)
    assert octavo.json("inspect", "from_ranges")["int8_mac_share"] == 1
    assert sqnr_db(expected, octavo.run("from_ranges", "x.npy")["y"]) > 40


def test_a_float_precision_takes_the_quantization_out(octavo):
    octavo(*CALIBRATE)
    octavo("export", "e", "-o", "qdq.onnx")
    octavo("build", "qdq.onnx", "-o", "e", "--precision", "fp32")
    assert {layer["precision"] for layer in octavo.json("inspect", "e")["layers"]} == {"fp32"}


def test_the_last_matching_pattern_wins_and_outputs_match_too(octavo):
    octavo(*CALIBRATE, "--layer-precision", "*:fp32", "--layer-precision", "body:int8")
    precisions = [layer_of(octavo, node)["precision"] for node in ("stem_node", "body_node", "y_node")]
    assert precisions == ["fp32", "int8", "fp32"]


def test_output_precision_and_no_fuse(octavo):
    octavo(*CALIBRATE, "--output-precision", "body_relu:fp32", "--no-fuse", "stem_relu_node")
    body = layer_of(octavo, "body_node")
    assert (body["precision"], body["outputs"][0]["dtype"]) == ("int8", "float32")
    assert "stem_relu_node" not in layer_of(octavo, "stem_node")["nodes"]


@pytest.mark.parametrize("name", ["int8", "uint8"])
def test_io_format_takes_and_gives_codes(octavo, model, name):
    octavo(*CALIBRATE, "--io-format", f"x:{name}:nhwc", "--io-format", f"y:{name}")
    plan = octavo.json("inspect", "e")
    (x,), (y,) = plan["inputs"], plan["outputs"]
    assert (x["dtype"], x["layout"], x["shape"]) == (name, "nhwc", ["N", 8, 8, 3])
    codes = np.clip(np.rint(X / x["scale"]) + x["zero_point"], np.iinfo(name).min, np.iinfo(name).max)
    result = octavo.run("e", {"x": codes.astype(name).transpose(0, 2, 3, 1)})["y"]
    assert result.dtype == name
    assert sqnr_db(Oracle(model)({"x": X})["y"], (result - np.float32(y["zero_point"])) * y["scale"]) > 30


def test_a_fixed_batch_calibrates_on_any_count_and_shape_can_free_it(octavo, tmp_path, model):
    save_classifier(tmp_path / "m.onnx", batch=4)
    octavo(*CALIBRATE)
    fixed = octavo.run("e", "x.npy")["y"]
    assert sqnr_db(Oracle(model)({"x": X})["y"], fixed) > 30
    octavo(*CALIBRATE, "--shape", "x:1x3x8x8,2x3x8x8,16x3x8x8")
    assert octavo.json("inspect", "e")["outputs"][0]["shape"] == ["batch", 5]
    np.testing.assert_array_equal(octavo.run("e", "x.npy")["y"], fixed)


def test_a_shape_reaches_the_inputs_that_share_its_dimensions(octavo, tmp_path):
    save_model(
        tmp_path / "m.onnx", '(float[N, L] a, float[N, L] "b:0") => (float[N, L] y) { y = Add(a, "b:0") }'
    )
    octavo("build", "m.onnx", "-o", "e", "--shape", "b:0:2x1,2x3,2x4")
    assert [tensor["shape"] for tensor in octavo.json("inspect", "e")["inputs"]] == [[2, "L"], [2, "L"]]


def test_free_dimensions_are_tuned_at_the_calibration_samples_shape(octavo, tmp_path):
    text = "(float[N, 3, H, W] x) => (float[N, 4, H, W] y) { y = Conv(x, w) }"
    save_model(tmp_path / "m.onnx", text, {"w": normal(4, 3, 1, 1)})
    octavo(*CALIBRATE)
    assert octavo.json("inspect", "e")["inputs"][0]["opt"] == [1, 3, 8, 8]
    assert octavo.run("e", {"x": normal(2, 3, 5, 11)})["y"].shape == (2, 4, 5, 11)
    assert "pass --shape" in octavo("build", "m.onnx", "-o", "e").stderr


def test_an_engine_for_another_device_says_so_once_and_gives_the_same_bits(octavo):
    octavo(*CALIBRATE, "--device", "cpu")
    expected = octavo.run("e", "x.npy", "--device", "cpu")["y"]
    octavo("export", "e", "-o", "qdq.onnx")
    octavo("build", "qdq.onnx", "-o", "e", "--device", "cuda:sm_90")
    assert octavo.json("inspect", "e", "--device", "cuda:sm_90")["device"] == "cuda:sm_90"
    assert octavo("inspect", "e", "--device", "cpu").stderr.count("not tuned") == 1
    np.testing.assert_array_equal(octavo.run("e", "x.npy", "--device", "cpu")["y"], expected)


def test_a_timing_cache_repeats_the_build_and_grows(octavo, tmp_path):
    # With VNNI a small dense product has one tactic, and so no timing. A wide depthwise one always has two.
    text = "(float[N, 3, 8, 8] x) => (float[N, 96, 6, 6] y) { a = Conv(x, w) y = Conv <group = 96> (a, d) }"
    save_model(tmp_path / "m.onnx", text, {"w": normal(96, 3, 1, 1), "d": normal(96, 1, 3, 3)})
    octavo(*CALIBRATE, "--timing-cache", "t")
    engine, cache = (tmp_path / "e").read_bytes(), (tmp_path / "t").read_bytes()
    octavo(*CALIBRATE, "--timing-cache", "t")
    assert ((tmp_path / "e").read_bytes(), (tmp_path / "t").read_bytes()) == (engine, cache)
    assert octavo("inspect", "e").stderr == ""
    octavo(*CALIBRATE, "--timing-cache", "t", "--shape", "x:2x3x8x8")
    assert (tmp_path / "t").stat().st_size > len(cache)
    (tmp_path / "t").write_bytes(cache[:-1])
    assert "afresh" in octavo(*CALIBRATE, "--timing-cache", "t").stderr


def test_flags_that_only_speak(octavo):
    assert "stem_relu_node" in octavo(*CALIBRATE, "--verbose", "--workspace", "1.5MiB").stderr
    assert "without --calib" in octavo("build", "m.onnx", "-o", "e", "--calibrator", "mse").stderr
    assert "0 of 3 products eligible" in octavo(*CALIBRATE, "--sparsity").stdout
    assert re.fullmatch(r"octavo \d+\.\d+\.\d+\n", octavo("--version").stdout)
    assert "--calib" in octavo("build", "--help").stdout


def test_a_terminal_gets_a_progress_bar(octavo, tmp_path):
    ours, theirs = pty.openpty()
    subprocess.run(
        octavo.command(*CALIBRATE), cwd=tmp_path, stdout=subprocess.DEVNULL, stderr=theirs, check=True
    )
    assert re.search(rb"\[#+ +\] \d/9", os.read(ours, 65536))
    os.close(ours)
    os.close(theirs)


def test_names_stay_text(octavo, tmp_path, model):
    name = 'odd "\x1b[2J\\ é\n'
    model.graph.node[0].name = name
    onnx.save(model, tmp_path / "m.onnx")
    built = octavo(*CALIBRATE, "--verbose", "--layer-precision", "odd*:fp32")
    described = octavo("inspect", "e", "--json").stdout
    assert "\x1b" not in built.stdout + built.stderr + described + octavo("inspect", "e").stdout
    assert any(name in layer["nodes"] for layer in json.loads(described)["layers"])


def test_the_program_needs_only_the_c_library(program):
    listing = subprocess.run(["ldd", program], capture_output=True, text=True, check=True).stdout
    assert set(re.findall(r"^\s*(lib[\w+]+)", listing, re.MULTILINE)) <= {
        "libc",
        "libm",
        "libdl",
        "libpthread",
    }
