"""--sparsity finds the 2:4 pattern, says what became of it, and changes no bit."""

import re

import numpy as np
import onnx
import pytest

from benchmarks.pruning import two_of_four
from tests.e2e.small_models import normal, save_model

X = normal(24, 3, 8, 8)
BUILD = ("build", "m.onnx", "--calib", "x.npy", "--shape", "x:24x3x8x8")
ELIGIBLE = {"body", "left", "ragged", "wide", "head"}


@pytest.fixture
def network(tmp_path):
    """`left` and `right` are siblings. `ragged` reads 10 channels. `across` is pruned the wrong way."""
    np.save(tmp_path / "x.npy", X)
    # Uneven channels give calibration something to equalize.
    uneven = np.geomspace(0.05, 2, 16, dtype=np.float32)[:, None, None, None]
    weights = {
        "stem_w": normal(16, 3, 3, 3, seed=1) * uneven,
        "body_w": two_of_four(normal(16, 16, 3, 3, seed=2), 1),
        "each_w": normal(16, 1, 3, 3, seed=3),
        "left_w": two_of_four(normal(10, 16, 1, 1, seed=4), 1),
        "right_w": normal(10, 16, 1, 1, seed=5),
        "ragged_w": two_of_four(normal(32, 10, 3, 3, seed=6), 1),
        "wide_w": two_of_four(normal(32, 48, seed=7), 0),
        "across_w": two_of_four(normal(48, 24, seed=8), 1),
        "head_w": two_of_four(normal(5, 24, seed=9), 1),
    }
    save_model(
        tmp_path / "m.onnx",
        """(float[N, 3, 8, 8] x) => (float[N, 5] y) {
            stem = Conv <pads = [1, 1, 1, 1]> (x, stem_w)
            stem_relu = Relu(stem)
            body = Conv <pads = [1, 1, 1, 1]> (stem_relu, body_w)
            body_relu = Relu(body)
            each = Conv <group = 16> (body_relu, each_w)
            left = Conv(each, left_w)
            right = Conv(each, right_w)
            gated = Mul(left, right)
            ragged = Conv(gated, ragged_w)
            pooled = GlobalAveragePool(ragged)
            flat = Flatten(pooled)
            wide = MatMul(flat, wide_w)
            wide_relu = Relu(wide)
            across = MatMul(wide_relu, across_w)
            across_relu = Relu(across)
            head = Gemm <transB = 1> (across_relu, head_w)
            y = Identity(head)
        }""",
        {name: 0.2 * array for name, array in weights.items()},
    )


def verdicts(octavo, engine, device="cpu"):
    """By the first output of each node that a product stands for."""
    layers = octavo.json("inspect", engine, "--device", device)["layers"]
    return {
        node.removesuffix("_node"): link["sparsity"]
        for layer in layers
        for link in layer.get("links", [layer])
        if "sparsity" in link
        for node in link["nodes"]
    }


def eligible(found):
    return {node for node, verdict in found.items() if verdict["eligible"]}


@pytest.mark.usefixtures("network")
@pytest.mark.parametrize("flags", [[], ["--calibrator", "minmax"], ["--precision", "fp16"]], ids=str)
def test_the_pattern_survives_the_build(octavo, flags):
    summary = octavo(*BUILD, "-o", "e", "--sparsity", *flags).stdout
    found = verdicts(octavo, "e")
    assert eligible(found) & {*ELIGIBLE, "stem", "each", "right", "across"} == ELIGIBLE
    assert not any(verdict["chosen"] for verdict in found.values())
    assert found["body"]["why"] == "cpu has no sparse kernels"
    assert "fewer than four channels" in found["each"]["why"]
    assert "more than two non-zeros" in found["across"]["why"]
    assert re.search(r"Sparse +5 of 9 products eligible, 0 chosen\n", summary)
    text = octavo("inspect", "e").stdout
    reason = re.search(r" eligible (\(\d+\)) .* body_node", text)[1]
    assert f"{reason} cpu has no sparse kernels\n" in text


@pytest.mark.usefixtures("network")
def test_the_flag_changes_no_weight_and_no_bit(octavo, device):
    results = []
    for name, flags in ("dense", []), ("sparse", ["--sparsity"]):
        octavo(*BUILD, "-o", name, "--float", "fp32", "--device", device, *flags)
        octavo("export", name, "-o", f"{name}.onnx")
        weights = onnx.load(octavo.folder / f"{name}.onnx").graph.initializer
        results.append((list(weights), octavo.run(name, "x.npy", "--device", device)["y"].tobytes()))
    assert results[0] == results[1]
    assert verdicts(octavo, "dense", device) == {}
    assert "2:4" not in octavo("inspect", "dense", "--device", device).stdout


def save_product(path, codes, zero, rows=4):
    depth, filters = codes.shape
    save_model(
        path,
        f"""(float[{rows}, {depth}] x) => (float[{rows}, {filters}] y) {{
            x_codes = QuantizeLinear(x, step)
            x_real = DequantizeLinear(x_codes, step)
            w = DequantizeLinear(codes, steps, zero)
            product = MatMul(x_real, w)
            y_codes = QuantizeLinear(product, step)
            y = DequantizeLinear(y_codes, step)
        }}""",
        {"step": np.float32(0.1), "codes": codes, "steps": np.full(filters, 0.01, np.float32), "zero": zero},
    )


@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
def test_a_weight_is_zero_at_its_zero_point(octavo, dtype):
    steps = two_of_four(np.random.default_rng(0).integers(1, 50, (16, 8)), 0)
    zero = np.arange(60, 68)
    for codes, wanted in (steps + zero, True), (steps, False):
        save_product(octavo.folder / "m.onnx", codes.astype(dtype), zero.astype(dtype))
        octavo("build", "m.onnx", "-o", "e", "--sparsity")
        assert verdicts(octavo, "e")["product"]["eligible"] == wanted


def test_a_large_product_is_sparse_on_hopper_and_a_tiny_one_is_not(octavo):
    codes = two_of_four(np.random.default_rng(0).integers(-127, 128, (2048, 768), dtype=np.int8), 0)
    for rows, chosen in (16384, True), (1, False):
        save_product(
            octavo.folder / "m.onnx",
            codes if chosen else codes[:16, :16],
            np.zeros(768 if chosen else 16, np.int8),
            rows,
        )
        octavo("build", "m.onnx", "-o", "e", "--sparsity", "--device", "cuda:sm_90")
        verdict = verdicts(octavo, "e", "cuda:sm_90")["product"]
        assert (verdict["eligible"], verdict["chosen"]) == (True, chosen)
        assert verdict["why"].startswith("a sparse kernel" if chosen else "a dense kernel")
        assert not verdicts(octavo, "e")["product"]["chosen"]
