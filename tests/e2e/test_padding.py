"""--skip-padding on exported transformers, against the same engine without it."""

import numpy as np
import onnx
import pytest
from onnxruntime.quantization import quantize_dynamic

from benchmarks.pruning import two_of_four
from scripts.harness import exports
from scripts.harness.exports import Sizes, make_inputs
from tests.e2e.engines import HOPPER
from tests.e2e.transformer_builds import build_export, save_calibration

# Between them, masks of -10000, the lowest float and -infinity; pooling by a token and by a masked mean; a
# mask of queries by keys; and an encoder that a decoder attends to.
MODELS = [
    "bert-script-11-eager-v4",
    "bert-dynamo-23-sdpa-v5",
    "distilbert-script-12-eager-v4",
    "minilm-dynamo-22-sdpa-v5",
    "minilm-script-14-sdpa-v4",
    "roberta-script-16-sdpa-v5",
    "gpt2-dynamo-20-sdpa-v5",
    "detr-script-17-eager-v5",
]


def packing_layers(octavo, *flags):
    return [layer for layer in octavo.json("inspect", "e", *flags)["layers"] if layer["kind"] == "packing"]


def check_bits(octavo, name, device, *flags):
    # The second build takes the tactics of the first.
    flags = (*flags, "--timing-cache", "timings")
    model = build_export(octavo, name, device, *flags)
    batches = [make_inputs(model, sizes) for sizes in (Sizes(5, 9), Sizes(3, 70, masked_row=True))]
    expected = [octavo.run("e", inputs, "--device", device) for inputs in batches]
    build_export(octavo, name, device, *flags, "--skip-padding")
    assert packing_layers(octavo, "--device", device)
    for inputs, outputs in zip(batches, expected, strict=True):
        actual = octavo.run("e", inputs, "--device", device)
        for output, values in outputs.items():
            if "attention_mask" in inputs and values.ndim == 3:
                mask = inputs["attention_mask"] != 0
                values = np.where((mask | ~mask.any(axis=1, keepdims=True))[..., None], values, 0)
            if output == "encoder_last_hidden_state":
                # DETR shrinks its mask as it does the picture. Only the first picture is whole.
                skipped = ~actual[output].any(axis=2, keepdims=True)
                assert not skipped[0].any()
                assert skipped[1:].any()
                values = np.where(skipped, 0, values)
            np.testing.assert_array_equal(actual[output], values, err_msg=output)


@pytest.mark.parametrize("name", MODELS)
def test_real_tokens_keep_their_bits(octavo, name, device):
    check_bits(octavo, name, device)


@pytest.mark.parametrize("name", ["bert-script-17-sdpa-v5", "minilm-script-14-sdpa-v4"])
def test_real_tokens_keep_their_bits_in_int8(octavo, name, device):
    check_bits(octavo, name, device, *save_calibration(octavo, name))


def test_every_block_is_packed_for_a_gpu(octavo):
    build_export(octavo, "distilbert-script-15-eager-v5", "cpu", "--skip-padding", "--precision", "fp16")
    layers = octavo.json("inspect", "e", "--device", HOPPER)["layers"]
    assert [x["tactic"] for x in layers if x["kind"] == "packing"] == [
        "packing starts",
        "packing pack",
        "packing unpack",
    ]
    assert all(
        x["inputs"][-1]["name"].endswith("/starts") for x in layers if x["kind"] in ("attention", "norm")
    )


def test_skipped_tokens_count_as_no_error(octavo):
    name = "bert-script-17-sdpa-v5"
    calibration = save_calibration(octavo, name)
    ratios = []
    for flags in ([], ["--skip-padding"]):
        build_export(octavo, name, "cpu", *calibration, *flags)
        ratios.append(
            octavo.json("compare", "model.onnx", "e", "--data", "calib", "--device", "cpu")["outputs"]
        )
    assert ratios[0] == ratios[1]


@pytest.mark.parametrize(
    ("name", "dynamic", "reason"),
    [
        ("vit-script-11-eager-v5", False, "no fused attention with a padding mask"),
        ("gpt2past-script-17-sdpa-v5", False, "from the same tokens"),
        ("bert-script-17-sdpa-v5", True, "reads across tokens"),
    ],
)
def test_the_build_says_once_why_it_skips_nothing(octavo, name, dynamic, reason):
    path = octavo.folder / "model.onnx"
    onnx.save(exports.load(name), path)
    if dynamic:
        quantize_dynamic(path, path)
    said = octavo("build", "model.onnx", "-o", "e", "--device", "cpu", "--skip-padding").stderr
    assert said.count("--skip-padding does nothing") == 1
    assert reason in said
    assert "--skip-padding" not in octavo("inspect", "e").stderr
    assert not packing_layers(octavo)


@pytest.mark.parametrize("name", ["vit-script-11-eager-v5", "bert-script-17-sdpa-v5"])
def test_a_sparse_query_stays_apart_from_dense_keys(octavo, name):
    model = exports.load(name)
    constants = {tensor.name: tensor for tensor in model.graph.initializer}
    query = next(node for node in model.graph.node if node.name.endswith(("query/MatMul", "q_proj/MatMul")))
    weights = constants[query.input[1]]
    pruned = two_of_four(onnx.numpy_helper.to_array(weights), 0)
    weights.CopyFrom(onnx.numpy_helper.from_array(pruned, weights.name))
    onnx.save(model, octavo.folder / "model.onnx")
    built = octavo("build", "model.onnx", "-o", "e", "--device", "cpu", "--skip-padding", "--sparsity")
    for summary in (built, octavo("inspect", "e", "--device", "cpu")):
        assert "Sparse     1 of " in summary.stdout
