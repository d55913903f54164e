"""Files that earlier releases wrote still work. Never regenerate one: add files for a new format beside them.

Format 1 is small_models.save_classifier(), built with

    --device cpu --calib x.npy --calibrator minmax --shape x:1x3x8x8,2x3x8x8,4x3x8x8 --io-format x:fp16:nhwc
    --layer-precision y_node:fp32 --no-fuse stem_relu_node --workspace 1M --timing-cache format1.timings

and, with compiled kernels in its cached part, with

    --device cuda:sm_90 --calib x.npy --shape x:1x3x8x8,2x3x8x8,4x3x8x8

bodies/format1.engine is save_steered(), calibrated on steered_inputs() of 8 seeds and both flags, with

    --device cpu --layer-precision '*/else/*:fp32'
"""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest

from scripts.harness.oracle import Oracle, sqnr_db
from scripts.harness.program import ROOT
from tests.e2e.container import read_sections, read_table
from tests.e2e.refusals import run_refusal
from tests.e2e.small_models import fixed_weights, normal, save_classifier, save_model
from tests.python.fake_libraries import fake_gpu

STORED = Path(__file__).parent / "stored"


def test_an_engine_of_format_1(octavo, tmp_path, device):
    engine = STORED / "format1.engine"
    plan = octavo.json("inspect", engine, "--device", device)
    precisions = {node: layer["precision"] for layer in plan["layers"] for node in layer["nodes"]}
    assert [precisions[node] for node in ("stem_node", "body_node", "y_node")] == ["int8", "int8", "fp32"]
    assert plan["inputs"][0]["max"] == [4, 8, 8, 3]

    x = normal(9, 3, 8, 8)
    y = octavo.run(engine, {"x": x.transpose(0, 2, 3, 1).astype(np.float16)}, "--device", device)["y"]
    assert sqnr_db(Oracle(save_classifier(tmp_path / "m.onnx"))({"x": x})["y"], y) > 30


def save_steered(path):
    """A recurrence, an If, a Loop, a found size, and an Expand that leaves only its assumption behind."""
    text = """(float[5, 2, 16] x, bool flag, int64 turns, float[R, C] square) =>
              (float[1, 2, 16] y, int64[2, K] places) {
        all, h = GRU <hidden_size = 16> (x, w, r)
        chosen = If (flag) <then_branch = a () => (float[1, 2, 16] p) { p = MatMul(h, m) },
                            else_branch = b () => (float[1, 2, 16] q) { q = MatMul(h, n) }>
        y = Loop (turns, "", chosen) <
                body = c (int64 i, bool go, float[1, 2, 16] u) => (bool on, float[1, 2, 16] v) {
            on = Identity(go)
            v = Add(u, h)
        }>
        sizes = Shape(square)
        turned = Gather(sizes, backwards)
        spread = Expand(square, turned)
        kept = Relu(spread)
        places = NonZero(kept)
    }"""
    constants = {"w": fixed_weights(1, 48, 16), "r": -fixed_weights(1, 48, 16), "m": fixed_weights(16, 16)}
    return save_model(path, text, constants | {"n": -fixed_weights(16, 16), "backwards": np.array([1, 0])})


def steered_inputs(seed, flag):
    x, square = normal(5, 2, 16, seed=seed), normal(3, 3, seed=seed)
    return {"x": x, "flag": np.array(flag), "turns": np.array(2), "square": square}


def test_an_engine_of_format_1_with_bodies(octavo, tmp_path, device):
    engine, oracle = STORED / "bodies/format1.engine", Oracle(save_steered(tmp_path / "m.onnx"))
    (branches,) = (
        layer["bodies"]
        for layer in octavo.json("inspect", engine, "--device", device)["layers"]
        if layer["kind"] == "if"
    )
    precisions = [layer["precision"] for body in branches for layer in body if layer["kind"] == "gemm"]
    assert precisions == ["int8", "fp32"]
    for flag in (True, False):
        inputs = steered_inputs(0, flag)
        outputs, expected = octavo.run(engine, inputs, "--device", device), oracle(inputs)
        assert sqnr_db(expected["y"], outputs["y"]) > 25
        np.testing.assert_array_equal(outputs["places"], expected["places"])
    np.savez(tmp_path / "oblong.npz", **inputs | {"square": normal(1, 3)})
    assert "spread_node" in run_refusal(octavo, engine, "oblong.npz", "--device", device)


def test_a_timing_cache_of_format_1_is_extended(octavo, tmp_path):
    shutil.copy(STORED / "format1.timings", tmp_path / "t")

    def timings():
        return read_table(read_sections((tmp_path / "t").read_bytes(), b"OCTAVO-T")[0])

    before = timings()
    save_classifier(tmp_path / "m.onnx")
    assert octavo("build", "m.onnx", "-o", "e", "--timing-cache", "t").stderr == ""
    assert before
    assert before.items() <= timings().items()


def test_an_engine_with_an_earlier_releases_kernels(octavo, tmp_path, device):
    engine, x = STORED / "format1-sm_90.engine", normal(9, 3, 8, 8)
    np.save(tmp_path / "x.npy", x)
    run = ("run", engine, "--inputs", "x.npy", "--outputs", "y.npz", "--device", device)
    # On the very chip that it was built for, its tactics hold for as long as the kernels' lists do.
    assert octavo(*run).stderr.count("not tuned") in ((1,) if device == "cpu" else (0, 1))
    expected = Oracle(save_classifier(tmp_path / "m.onnx"))({"x": x})["y"]
    assert sqnr_db(expected, np.load(tmp_path / "y.npz")["y"]) > 30


def test_another_sm_90_chip_says_once_that_it_is_not_tuned(octavo, tmp_path):
    np.save(tmp_path / "x.npy", normal(9, 3, 8, 8))
    run = (
        "run",
        STORED / "format1-sm_90.engine",
        "--inputs",
        "x.npy",
        "--outputs",
        "y.npz",
        "--device",
        "cuda",
    )
    result = octavo(*run, env=fake_gpu(tmp_path / "gpu"))
    (warning,) = result.stderr.splitlines()
    assert "not tuned for cuda:sm_90" in warning
    assert result.stdout.count("launch") == 3  # The stand-in prints its calls.


@pytest.mark.parametrize(
    "engine", [*sorted(STORED.glob("*.engine")), Path("new")], ids=lambda path: path.name
)
def test_the_documented_format_is_enough_to_read_an_engine(octavo, tmp_path, engine):
    model, x = save_classifier(tmp_path / "m.onnx"), normal(16, 3, 8, 8)
    if engine.name == "new":
        np.save(tmp_path / "x.npy", x)
        octavo("build", "m.onnx", "-o", engine, "--calib", "x.npy", "--min-sqnr", 20, "--device", "cpu")
    manifest, graph, weights, tactics, kernels = read_sections((tmp_path / engine).read_bytes(), b"OCTAVO-E")
    built_for = json.loads(manifest)["built_for"]
    assert {code[:4] for code in read_table(kernels).values()} == (
        set() if built_for == "cpu" else {b"\x7fELF"}
    )
    assert read_table(tactics)
    (tmp_path / "graph.onnx").write_bytes(graph)
    (tmp_path / "weights").write_bytes(weights)
    inputs = {"x": x[:4]}
    assert sqnr_db(Oracle(model)(inputs)["y"], Oracle(onnx.load(tmp_path / "graph.onnx"))(inputs)["y"]) > 30


def test_every_key_of_the_manifest_is_documented():
    source = (ROOT / "src/engine/manifest.cpp").read_text()
    written = set(re.findall(r'(?:json|entry)\["(\w+)"\]|\{"(\w+)",', source))
    documented = set(re.findall(r"`(\w+)`", (ROOT / "docs/engine-format.md").read_text()))
    assert len(written) > 30
    assert {"".join(key) for key in written} - documented == set()
