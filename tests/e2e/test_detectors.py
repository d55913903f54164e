"""The operators that end a detector, in whole engines, against ONNX Runtime."""

import numpy as np
import onnx
import pytest

from scripts.harness.oracle import Oracle, sqnr_db
from tests.e2e.small_models import normal, save_model

HEAD = """
    stem = Conv <pads = [1, 1, 1, 1], strides = [2, 2]> (x, stem_w)
    features = Relu(stem)
    sides = Conv(features, sides_w)
    logits = Conv(features, scores_w)
    flat_sides = Reshape(sides, by_cell)
    flat_logits = Reshape(logits, by_cell)
    scores = Sigmoid(flat_logits)
    corners = Add(flat_sides, anchors)
    boxes = Transpose <perm = [0, 2, 1]> (corners)
"""

# Each ends in `kept`, which holds integers, and `y`.
ENDS = {
    "suppression": """
        kept = NonMaxSuppression(boxes, scores, most, overlap, least)
        places = Gather <axis = 1> (kept, sample_and_box)
        y = GatherND(boxes, places)""",
    # As torchvision exports it.
    "guarded": """
        best = ReduceMax <axes = [1], keepdims = 1> (scores)
        passes = Greater(best, least)
        found = NonZero(passes)
        cell = Gather(found, two)
        some_boxes = Gather <axis = 1> (boxes, cell)
        some_scores = Gather <axis = 2> (scores, cell)
        count = Size(cell)
        none = Equal(count, zero)
        kept = If(none) <
            then_branch = nothing () => (int64[0, 3] empty) { empty = Constant <value = int64[0, 3] {}> () },
            else_branch = some () => (int64[n, 3] rows) {
                rows = NonMaxSuppression(some_boxes, some_scores, most, overlap, least)
            }>
        places = Gather <axis = 1> (kept, sample_and_box)
        y = GatherND(some_boxes, places)""",
    "top_k": """
        all = Flatten(scores)
        best, positions = TopK(all, most)
        classes = Div(positions, cells)
        cell = Mod(positions, cells)
        pairs = Concat <axis = 0> (classes, cell)
        kept = Reshape(pairs, flat)
        y = Reshape(best, flat)""",
    "regions": """
        best = ReduceMax <axes = [1], keepdims = 0> (scores)
        passes = Greater(best, least)
        found = NonZero(passes)
        places = Transpose(found)
        regions = GatherND(boxes, places)
        samples = Gather(found, zero)
        y = RoiAlign <output_height = 3, output_width = 2, spatial_scale = 0.5> (features, regions, samples)
        labels = ArgMax <axis = 1, keepdims = 0> (scores)
        kept = GatherND(labels, places)""",
}
RANKS = {
    "suppression": ("n, 3", "n, 4"),
    "guarded": ("n, 3", "n, 4"),
    "top_k": ("n", "m"),
    "regions": ("n", "n, 16, 3, 2"),
}


def save_detector(path, end):
    centres = np.stack(np.meshgrid(np.arange(16) * 2.0, np.arange(16) * 2.0)).reshape(2, 256)
    constants = {
        "stem_w": normal(16, 3, 3, 3) / 5,
        "sides_w": normal(4, 16, 1, 1, seed=1) / 8,
        "scores_w": normal(4, 16, 1, 1, seed=2) / 3,
        "anchors": np.concatenate([centres - 4, centres + 4]).astype(np.float32),
        "by_cell": np.array([0, 4, 256]),
        "most": np.array([20]),
        "overlap": np.array([0.3], np.float32),
        "least": np.array([0.85], np.float32),
        "sample_and_box": np.array([0, 2]),
        "cells": np.array(256),
        "flat": np.array([-1]),
        "zero": np.array(0),
        "two": np.array(2),
    }
    body = HEAD + ENDS[end]
    kept, y = RANKS[end]
    text = f"(float[N, 3, 32, 32] x) => (int64[{kept}] kept, float[{y}] y) {{ {body} }}"
    return save_model(path, text, {name: array for name, array in constants.items() if name in body})


@pytest.mark.parametrize("end", ENDS)
def test_a_float_engine_keeps_what_onnx_runtime_keeps(octavo, tmp_path, device, end):
    oracle = Oracle(save_detector(tmp_path / "m.onnx", end))
    octavo(
        "build", "m.onnx", "-o", "m.engine", "--device", device, "--shape", "x:1x3x32x32,2x3x32x32,3x3x32x32"
    )
    # On a blank picture no score passes.
    for x in normal(3, 3, 32, 32, seed=3), normal(1, 3, 32, 32, seed=4), np.zeros((1, 3, 32, 32), np.float32):
        expected, actual = oracle({"x": x}), octavo.run("m.engine", {"x": x}, "--device", device)
        assert len(expected["kept"]) > 0 or not x.any()
        np.testing.assert_array_equal(actual["kept"], expected["kept"], strict=True)
        np.testing.assert_allclose(actual["y"], expected["y"], rtol=1e-4, atol=1e-4, strict=True)


def test_calibration_leaves_the_boxes_and_most_detections(octavo, tmp_path, device):
    oracle = Oracle(save_detector(tmp_path / "m.onnx", "suppression"))
    np.save(tmp_path / "x.npy", normal(8, 3, 32, 32, seed=5))
    built = octavo("build", "m.onnx", "-o", "m.engine", "--calib", "x.npy", "--device", device)
    assert "dB" not in built.stderr
    assert octavo.json("inspect", "m.engine", "--device", device)["int8_mac_share"] == 1
    inputs = {"x": normal(1, 3, 32, 32, seed=6)}
    expected, actual = (
        dict(zip(map(tuple, outputs["kept"]), outputs["y"], strict=True))
        for outputs in (oracle(inputs), octavo.run("m.engine", inputs, "--device", device))
    )
    common = expected.keys() & actual.keys()
    assert len(common) >= 0.8 * max(len(expected), len(actual), 10)
    assert sqnr_db(*(np.stack([boxes[key] for key in common]) for boxes in (expected, actual))) > 50


@pytest.mark.parametrize("end", ENDS)
def test_on_a_gpu_the_host_reads_only_the_count(octavo, tmp_path, end):
    save_detector(tmp_path / "m.onnx", end)
    octavo("build", "m.onnx", "-o", "m.engine", "--precision", "fp16")
    layers = octavo.json("inspect", "m.engine", "--device", "cuda:sm_90")["layers"]
    assert any(layer["precision"] == "fp16" for layer in layers)
    assert [layer["nodes"] for layer in layers if layer["kind"] == "host"] == [[]] * (end != "top_k")
    assert (layers[-1]["kind"] == "host") == (end == "suppression")
    # From the last convolution on, nothing that is ranked is FP16.
    for layer in layers:
        if end != "regions" and layer["kind"] in ("nonmaxsuppression", "topk", "gather"):
            assert {tensor["dtype"] for tensor in layer["inputs"]} <= {"float32", "int64"}


def test_calibration_takes_one_mask_that_selects_twice(octavo, tmp_path, device):
    """As PyTorch exports `scores[mask]` and `boxes[mask]`: each has a NonZero of its own, and they merge."""
    model = save_model(
        tmp_path / "m.onnx",
        """(float[1, 3, 8, 8] x) => (float[n] y) {
            features = Conv(x, w)
            scores = Reshape(features, flat)
            values = Reshape(x, flat)
            mask = Greater(scores, least)
            first = NonZero(mask)
            second = NonZero(mask)
            kept_scores = Gather(scores, first)
            kept_values = Gather(values, second)
            count = Shape <start = 1> (kept_values)
            k = Min(count, most)
            best, places = TopK(kept_scores, k)
            chosen = GatherElements <axis = 1> (kept_values, places)
            y = Reshape(chosen, flat)
        }""",
        {
            "w": np.eye(3, dtype=np.float32).reshape(3, 3, 1, 1),
            "flat": np.array([-1]),
            "least": np.array(0.5, np.float32),
            "most": np.array([9]),
        },
    )
    np.save(tmp_path / "x.npy", normal(4, 3, 8, 8))
    octavo("build", "m.onnx", "-o", "m.engine", "--calib", "x.npy", "--device", device)
    for passing in 0, 3, 12:
        x = np.zeros((1, 3, 8, 8), np.float32)
        x.flat[: 5 * passing : 5] = 0.7 + 0.1 * np.arange(passing)
        actual = octavo.run("m.engine", {"x": x}, "--device", device)
        np.testing.assert_allclose(actual["y"], Oracle(model)({"x": x})["y"], atol=0.03, strict=True)


@pytest.mark.parametrize(
    ("start", "more", "limit"),
    [(0, "", 5), (1, "", 1000), (0, "count = Size(kept)", 1000)],
    ids=["first rows", "later rows", "counted"],
)
def test_suppression_stops_at_the_rows_that_are_read(octavo, tmp_path, start, more, limit):
    model = save_model(
        tmp_path / "m.onnx",
        f"""(float[1, N, 4] boxes, float[1, 2, N] scores) => (int64[n] y {", int64 count" * bool(more)}) {{
            size = Size(boxes)
            none = Equal(size, zero)
            kept = If(none) <
                then_branch = no () => (int64[0] empty) {{ empty = Constant <value = int64[0] {{}}> () }},
                else_branch = some () => (int64[n] places) {{
                    rows = NonMaxSuppression(boxes, scores, most, overlap)
                    places = Gather <axis = 1> (rows, two)
                }}>
            y = Slice(kept, start, end)
            {more}
        }}""",
        {
            "zero": np.array(0),
            "two": np.array(2),
            "most": np.array([1000]),
            "overlap": np.float32([0.1]),
            "start": np.array([start]),
            "end": np.array([5]),
        },
    )
    octavo("build", "m.onnx", "-o", "m.engine")
    for count in 2, 60:
        inputs = {"boxes": normal(1, count, 4), "scores": normal(1, 2, count)}
        np.testing.assert_equal(octavo.run("m.engine", inputs), Oracle(model)(inputs))
    octavo("export", "m.engine", "-o", "out.onnx")
    graph = onnx.load(tmp_path / "out.onnx").graph
    [body] = [a.g for node in graph.node for a in node.attribute if a.name == "else_branch"]
    [name] = [node.input[2] for node in body.node if node.op_type == "NonMaxSuppression"]
    [given] = [tensor for tensor in (*body.initializer, *graph.initializer) if tensor.name == name]
    assert onnx.numpy_helper.to_array(given) == limit


@pytest.mark.parametrize("mode", ["avg", "max"])
def test_regions_may_be_far_larger_than_the_picture(octavo, tmp_path, device, mode):
    model = save_model(
        tmp_path / "m.onnx",
        f"""(float[1, 2, 6, 5] x) => (float[4, 2, 2, 2] y) {{
            y = RoiAlign <mode = "{mode}", output_height = 2, output_width = 2> (x, regions, samples)
        }}""",
        {
            "regions": np.float32(
                [[-300, -250, 310, 3], [2, 1, 500, 401], [-99, -400, 4, 4], [-9, 0, 33, 45]]
            ),
            "samples": np.zeros(4, np.int64),
        },
    )
    inputs = {"x": 1 + normal(1, 2, 6, 5) ** 2}
    octavo("build", "m.onnx", "-o", "m.engine", "--device", device)
    actual = octavo.run("m.engine", inputs, "--device", device)
    np.testing.assert_allclose(actual["y"], Oracle(model)(inputs)["y"], rtol=1e-3)


def test_sampling_and_scattering_by_several_threads(octavo, tmp_path, device):
    model = save_model(
        tmp_path / "m.onnx",
        """(float[2, 3, 9, 8] x, float[2, 5, 7, 2] grid, int64[2, 16, 5, 3] to) => (float[2, 16, 5, 7] y) {
            features = Conv(x, w)
            warped = GridSample <mode = "bicubic", padding_mode = "reflection"> (features, grid)
            moved = GatherElements <axis = 3> (warped, to)
            y = ScatterElements <axis = 3, reduction = "add"> (warped, to, moved)
        }""",
        {"w": normal(16, 3, 1, 1)},
    )
    to = np.random.default_rng(0).integers(-7, 7, (2, 16, 5, 3))
    inputs = {"x": normal(2, 3, 9, 8), "grid": normal(2, 5, 7, 2), "to": to}
    octavo("build", "m.onnx", "-o", "m.engine", "--device", device)
    actual = octavo.run("m.engine", inputs, "--device", device, "--threads", 3)
    np.testing.assert_allclose(actual["y"], Oracle(model)(inputs)["y"], rtol=1e-4, atol=1e-4)
