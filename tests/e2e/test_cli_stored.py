"""Files that earlier releases wrote still work. Never regenerate one: add files for a new format beside them.

Format 1 is small_models.save_classifier(), built with

    --device cpu --calib x.npy --calibrator minmax --shape x:1x3x8x8,2x3x8x8,4x3x8x8 --io-format x:fp16:nhwc
    --layer-precision y_node:fp32 --no-fuse stem_relu_node --workspace 1M --timing-cache format1.timings
"""

import shutil
from pathlib import Path

import numpy as np

from scripts.harness.oracle import Oracle, sqnr_db
from tests.e2e.small_models import normal, save_classifier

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


def test_a_timing_cache_of_format_1_is_extended(octavo, tmp_path):
    shutil.copy(STORED / "format1.timings", tmp_path / "t")
    before = (tmp_path / "t").read_bytes()
    first_key = before[72 : 72 + int.from_bytes(before[64:72], "little")]
    save_classifier(tmp_path / "m.onnx")
    assert octavo("build", "m.onnx", "-o", "e", "--timing-cache", "t").stderr == ""
    assert first_key
    assert first_key in (tmp_path / "t").read_bytes()
