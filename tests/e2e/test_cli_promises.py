"""A build keeps its flags' promises, or says that it cannot."""

import numpy as np
import onnx
import pytest

from scripts.harness.program import has_gpu
from tests.e2e.refusals import refusal
from tests.e2e.small_models import normal, save_classifier, save_model

X = normal(9, 3, 8, 8)
BUILD = ("build", "m.onnx", "-o", "e")
CALIBRATE = (*BUILD, "--calib", "x.npy")
ALL_FLOAT = "no convolution or matrix product runs in INT8"


@pytest.fixture(autouse=True)
def model(tmp_path):
    np.save(tmp_path / "x.npy", X)
    return save_classifier(tmp_path / "m.onnx")


@pytest.mark.parametrize("pattern", ["stem_relu", "sum", "*"])
def test_no_fuse_adds_no_rounding(octavo, tmp_path, pattern):
    text = """(float[N, 3, 8, 8] x) => (float[N, 3, 8, 8] y) {
        stem = Conv(x, w) stem_relu = Relu(stem)
        body = Conv(stem_relu, w) sum = Add(body, stem_relu) sum_relu = Relu(sum)
        y = Conv(sum_relu, w)
    }"""
    save_model(tmp_path / "m.onnx", text, {"w": normal(3, 3, 1, 1)})

    def rounded(*flags):
        octavo(*CALIBRATE, "--calibrator", "minmax", *flags)
        octavo("export", "e", "-o", "q.onnx")
        nodes = onnx.load(tmp_path / "q.onnx").graph.node
        return {node.input[0] for node in nodes if node.op_type == "QuantizeLinear"}

    assert rounded("--no-fuse", pattern) == rounded() == {"x", "stem_relu", "sum_relu"}


def test_an_int8_build_without_int8_products_warns(octavo, tmp_path):
    (tmp_path / "r.json").write_text('{"nothing": 1}')
    warnings = octavo(*BUILD, "--ranges", "r.json").stderr
    assert ALL_FLOAT in warnings
    assert "'x' is missing" in warnings
    np.save(tmp_path / "x.npy", np.where(X > 2, np.inf, X))
    warnings = octavo(*CALIBRATE).stderr
    assert ALL_FLOAT in warnings
    assert "'x' is infinite" in warnings


@pytest.mark.parametrize(
    ("nodes", "name", "all_float"),
    [("s = Sqrt(x) y = Conv(s, w)", "s", True), ("c = Conv(x, w) y = Sqrt(c)", "y", False)],
)
def test_a_nan_that_the_model_computes_is_named(octavo, tmp_path, nodes, name, all_float):
    text = f"(float[N, 3, 8, 8] x) => (float[N, 3, 8, 8] y) {{ {nodes} }}"
    save_model(tmp_path / "m.onnx", text, {"w": normal(3, 3, 1, 1)})
    warnings = octavo(*CALIBRATE).stderr
    assert warnings.count(f"NaN in '{name}' from 'x.npy'") == 1
    assert (ALL_FLOAT in warnings) == all_float


@pytest.mark.parametrize(
    "command",
    [
        "build m.onnx -o r.json --ranges ./r.json",
        "build m.onnx -o cache --timing-cache cache",
        "build m.onnx -o new --timing-cache ./new",
        "build split.onnx -o split.data",
        "export e -o new --ranges ./new",
    ],
)
def test_no_file_serves_twice(octavo, tmp_path, model, command):
    onnx.save(model, tmp_path / "split.onnx", save_as_external_data=True, location="split.data")
    (tmp_path / "r.json").write_text('{"x": 4}')
    octavo("build", "split.onnx", "-o", "e", "--ranges", "r.json", "--timing-cache", "cache")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert "would replace" in refusal(octavo, *command.split())
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_external_data_is_read_from_where_it_was_checked(octavo, tmp_path, model):
    for folder in "own", "other/below":
        (tmp_path / folder).mkdir(parents=True)
    onnx.save(model, tmp_path / "own/m.onnx", save_as_external_data=True, location="w", size_threshold=0)
    (tmp_path / "other/w").write_bytes(bytes((tmp_path / "own/w").stat().st_size))
    (tmp_path / "own/link").symlink_to(tmp_path / "other/below")
    for tensor in model.graph.initializer:
        next(entry for entry in tensor.external_data if entry.key == "location").value = "link/../w"
    (tmp_path / "own/m.onnx").write_bytes(model.SerializeToString())
    octavo(*BUILD)
    octavo("build", "own/m.onnx", "-o", "split")
    np.testing.assert_array_equal(octavo.run("split", "x.npy")["y"], octavo.run("e", "x.npy")["y"])


def test_symmetric_says_what_it_leaves(octavo):
    assert octavo(*CALIBRATE, "--symmetric").stderr == ""
    assert "'x' stays unsigned" in octavo(*CALIBRATE, "--symmetric", "--io-format", "x:uint8").stderr
    octavo(*CALIBRATE)
    octavo("export", "e", "-o", "m.onnx")
    assert "stays unsigned" in octavo(*CALIBRATE, "--symmetric").stderr


def test_a_mistyped_format_is_refused_before_the_data_is_read(octavo, tmp_path):
    np.save(tmp_path / "x.npy", X * np.nan)
    assert "name one of 'x', 'y'" in refusal(octavo, *CALIBRATE, "--io-format", "z:fp16")


def test_the_quantized_model_does_not_depend_on_the_threads(octavo, tmp_path):
    for threads in (1, 3):
        octavo(*CALIBRATE, "--threads", threads)
        octavo("export", "e", "-o", f"{threads}.onnx")
    assert (tmp_path / "1.onnx").read_bytes() == (tmp_path / "3.onnx").read_bytes()


@pytest.mark.skipif(has_gpu(), reason="this machine has an NVIDIA GPU")
def test_a_workspace_for_an_absent_device_warns(octavo):
    assert "--workspace" in octavo(*BUILD, "--workspace", "1M", "--device", "cuda:sm_90").stderr
    assert octavo(*BUILD, "--workspace", "1M").stderr == ""
