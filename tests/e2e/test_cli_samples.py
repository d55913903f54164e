"""Data is cut into pieces, filled up or calibrated singly only where that changes no result."""

import numpy as np
import onnx
import pytest

from scripts.harness.oracle import Oracle
from tests.e2e.refusals import run_refusal
from tests.e2e.small_models import normal, save_classifier, save_model

WEIGHTS = {
    "w": normal(3, 3, 1, 1),
    "square": normal(4, 4),
    "column": normal(4, 1),
    "zero": np.array([0]),
    "last": np.array([-1]),
    "before_all": np.array([-9]),
}
# Nine samples of growing size, so that repeating some of them would change the ranges.
X = normal(9, 3, 8, 8) * np.arange(1, 10, dtype=np.float32).reshape(9, 1, 1, 1)


@pytest.mark.parametrize(
    ("takes", "gives", "nodes", "data", "blamed"),
    [
        ("4", "4", "y = Softmax <axis = 0> (x)", (3,), "y_node"),
        ("3,8,8", "3,8,8", "u = Unsqueeze(x, zero) c = Conv(u, w) y = Squeeze(c, zero)", (4, 8, 8), "c_node"),
        ("2,6,1", "6,2,1", "y = Transpose <perm = [1, 0, 2]> (x)", (1, 6, 1), "'y'"),
        ("4,4", "4,4", "y = Transpose(x)", (3, 4), "'y'"),
        ("4,2", "8,2", "n = Neg(x) y = Concat <axis = 0> (x, n)", (6, 2), "'y'"),
        ("4,2", "4,2", "m = ReduceMean <axes = [0]> (x) y = Sub(x, m)", (6, 2), "m_node"),
        ("4,2", "4,2", "y = MatMul(square, x)", (6, 2), "y_node"),
        ("4,2", "4,2", "y = Mul(x, column)", (6, 2), "y_node"),
        ("4,2", "4,2", "y = Slice(x, last, before_all, zero, last)", (6, 2), "y_node"),
        ("1,4", "4", "y = ReduceSum <keepdims = 0> (x, zero)", (3, 4), "'y'"),
    ],
)
def test_what_are_not_samples_is_neither_cut_nor_filled(octavo, tmp_path, takes, gives, nodes, data, blamed):
    text = f"(float[{takes}] x) => (float[{gives}] y) {{ {nodes} }}"
    model = save_model(tmp_path / "m.onnx", text, WEIGHTS)
    octavo("build", "m.onnx", "-o", "e")
    np.save(tmp_path / "x.npy", normal(*data))
    assert blamed in run_refusal(octavo, "e", "x.npy")
    whole = {"x": normal(*map(int, takes.split(",")))}
    np.testing.assert_allclose(octavo.run("e", whole)["y"], Oracle(model)(whole)["y"], atol=1e-5)


def save_token_model(path, batch):
    """Moves the samples to another axis and back, and holds its batch in shapes and in a constant."""
    return save_model(
        path,
        f"""(float[{batch}, 3, 8, 8] x) => (float[{batch}, 5] y) {{
            rows = Reshape(x, sizes)
            tokens = Concat <axis = 1> (token, rows)
            turned = Transpose <perm = [1, 0, 2]> (tokens)
            mixed = MatMul(turned, w)
            weights = Softmax <axis = 0> (mixed)
            best = ReduceMax <axes = [0], keepdims = 0> (weights)
            y = MatMul(best, head)
        }}""",
        {
            "sizes": np.array([batch, 24, 8]),
            "token": np.tile(normal(1, 1, 8), (batch, 1, 1)),
            "w": normal(8, 6),
            "head": normal(6, 5),
        },
    )


@pytest.mark.parametrize("batch", [1, 4])
def test_samples_are_followed_to_other_axes(octavo, tmp_path, batch):
    expected = Oracle(save_token_model(tmp_path / "m.onnx", 9))({"x": X})["y"]
    save_token_model(tmp_path / "m.onnx", batch)
    octavo("build", "m.onnx", "-o", "e")
    np.testing.assert_allclose(octavo.run("e", {"x": X})["y"], expected, atol=1e-4)


@pytest.mark.parametrize(
    ("save", "batch", "flags"),
    [(save_classifier, 4, ()), (save_classifier, "N", ("--shape", "x:8x3x8x8")), (save_token_model, 4, ())],
)
def test_a_fixed_batch_calibrates_as_single_samples_do(octavo, tmp_path, save, batch, flags):
    def scales(size, x, *flags):
        save(tmp_path / "m.onnx", size)
        np.save(tmp_path / "x.npy", x)
        built = octavo("build", "m.onnx", "-o", "e", "--calib", "x.npy", "--calibrator", "mse", *flags)
        assert built.stderr == ""
        octavo("export", "e", "-o", "q.onnx")
        graph = onnx.load(tmp_path / "q.onnx").graph
        used = {node.input[1] for node in graph.node if node.op_type == "QuantizeLinear"}
        return sorted(onnx.numpy_helper.to_array(t).item() for t in graph.initializer if t.name in used)

    fixed = scales(batch, X, *flags)
    assert len(fixed) >= 2
    assert fixed == scales(batch, X[::-1], *flags)
    assert fixed == pytest.approx(scales(1, X), rel=1e-5)


def test_calibration_warns_of_the_repeats_that_a_mixing_model_needs(octavo, tmp_path):
    text = "(float[4, 4] x) => (float[4, 4] y) { s = Softmax <axis = 0> (x) y = MatMul(s, square) }"
    save_model(tmp_path / "m.onnx", text, WEIGHTS)
    for count, warned in [(8, False), (6, True)]:
        np.save(tmp_path / "x.npy", normal(count, 4))
        assert ("multiple of 4" in octavo("build", "m.onnx", "-o", "e", "--calib", "x.npy").stderr) == warned


@pytest.mark.parametrize("second", ["5", "batch"])
def test_freed_batches_with_other_sizes_stay_apart(octavo, tmp_path, second):
    text = f"(float[1, 4] a, float[{second}, 4] b) => (float[A, B] y) {{ t = Transpose(b) y = MatMul(a, t) }}"
    save_model(tmp_path / "m.onnx", text)
    octavo("build", "m.onnx", "-o", "e", "--shape", "a:1x4,2x4,4x4", "--shape", "b:5x4,8x4,10x4")
    a, b = normal(2, 4), normal(8, 4, seed=1)
    np.testing.assert_allclose(octavo.run("e", {"a": a, "b": b})["y"], a @ b.T, atol=1e-5)


def test_freed_batches_with_the_same_sizes_are_one(octavo, tmp_path):
    save_model(tmp_path / "m.onnx", "(float[1, 4] a, float[1, 4] b) => (float[1, 4] y) { y = Add(a, b) }")
    octavo("build", "m.onnx", "-o", "e", "--shape", "a:1x4,2x4,4x4", "--shape", "b:1x4,2x4,4x4")
    assert [tensor["shape"][0] for tensor in octavo.json("inspect", "e")["inputs"]] == ["batch", "batch"]
