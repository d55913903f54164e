"""Transformers as the two exporters of PyTorch write them, against ONNX Runtime."""

import collections

import numpy as np
import onnx
import pytest

from scripts.harness import exports
from scripts.harness.exports import POSITIONS, VOCABULARY, Sizes, make_inputs
from scripts.harness.oracle import Oracle, sqnr_db
from scripts.harness.ort_quantizer import quantize_static
from scripts.harness.plans import inner_reformats
from scripts.harness.program import save_arrays
from tests.e2e.engines import HOPPER
from tests.e2e.refusals import run_refusal
from tests.e2e.transformer_builds import build_export, save_calibration

# Padding and a past; a sequence that is all masked, with an empty past; one step of decoding; several tiles.
SHAPES = [Sizes(3, 9, past=4), Sizes(2, 5, masked_row=True), Sizes(1, 1, past=7), Sizes(2, 70, past=33)]
# Attention and norm layers. The rest have two blocks with two norms each, and one more norm at an end.
COUNTS = collections.defaultdict(lambda: (2, 5), detr=(6, 11))
SAMPLE = [
    "bert-script-17-sdpa-v5",
    "gpt2past-dynamo-23-sdpa-v5",
    "vit-script-11-eager-v5",
    "detr-script-17-eager-v5",
]


def check_plan(octavo, name, device):
    plan = octavo.json("inspect", "e", "--device", device)
    layers = "\n".join(f"{x['kind']} {x['precision']} {x['name']}: {x['why']}" for x in plan["layers"])
    kinds = collections.Counter(
        link["kind"] for layer in plan["layers"] for link in layer.get("links", [layer])
    )
    assert (kinds["attention"], kinds["norm"]) == COUNTS[name.split("-")[0]], layers
    assert kinds["softmax"] == kinds["matmul"] == kinds["host"] == 0, layers
    return plan


def check_results(octavo, model, device, least_db, shapes=SHAPES):
    oracle = Oracle(model)
    for sizes in shapes:
        inputs = make_inputs(model, sizes)
        actual = octavo.run("e", inputs, "--device", device)
        for output, expected in oracle(inputs).items():
            assert actual[output].shape == expected.shape, (output, sizes)
            assert sqnr_db(expected, actual[output]) >= least_db, (output, sizes)


@pytest.mark.parametrize("name", exports.stored_names())
def test_fp32(octavo, name, device):
    # FP32 carries 144 dB, of which a few dozen sums leave about 120.
    check_results(octavo, build_export(octavo, name, device), device, 100)
    check_plan(octavo, name, device)


@pytest.mark.parametrize("name", SAMPLE)
def test_fp16(octavo, name, device):
    # FP16 carries 66 dB, and some thirty roundings take 15 of them.
    check_results(octavo, build_export(octavo, name, device, "--precision", "fp16"), device, 45)


@pytest.mark.parametrize("name", SAMPLE)
def test_int8_from_samples_of_different_lengths(octavo, name, device):
    model = build_export(octavo, name, device, *save_calibration(octavo, name))
    # One rounding to 8 bits leaves about 40 dB, and twenty of them about 27.
    check_results(octavo, model, device, 22)
    products = [x for x in check_plan(octavo, name, device)["layers"] if x["kind"] == "gemm"]
    assert sum(x["precision"] == "int8" for x in products) >= 8  # Four in each block.


@pytest.mark.parametrize("name", exports.stored_names())
def test_int8_plans_for_hopper(octavo, name):
    build_export(octavo, name, "cpu", *save_calibration(octavo, name))
    plan = check_plan(octavo, name, HOPPER)
    if name.startswith(("bert", "distilbert", "vit", "whisper")):
        assert inner_reformats(plan) == []


def test_int8_compiles_for_hopper(octavo):
    name = "gpt2past-dynamo-23-sdpa-v5"
    build_export(octavo, name, HOPPER, *save_calibration(octavo, name))
    check_plan(octavo, name, HOPPER)


@pytest.mark.parametrize("name", SAMPLE[:2])
def test_fixed_shapes(octavo, name, device):
    flags = []
    for input_name, array in make_inputs(exports.load(name), SHAPES[0]).items():
        flags += ["--shape", f"{input_name}:{'x'.join(map(str, array.shape))}"]
    check_results(octavo, build_export(octavo, name, device, *flags), device, 100, SHAPES[:1])
    check_plan(octavo, name, device)


@pytest.mark.parametrize("name", [*SAMPLE[1::2], "minilm-script-14-sdpa-v4"])
def test_free_dimensions_without_names(octavo, name):
    model = exports.load(name)
    for value in model.graph.input:
        for dim in value.type.tensor_type.shape.dim:
            dim.ClearField("dim_param")
    onnx.save(model, octavo.folder / "model.onnx")
    octavo("build", "model.onnx", "-o", "e", "--device", "cpu")
    check_results(octavo, model, "cpu", 100, SHAPES[:1])
    check_plan(octavo, name, "cpu")


def test_no_samples_or_no_tokens_give_empty_results(octavo, device):
    """ONNX Runtime cannot run these: it finds no size for a Reshape's -1."""
    model = build_export(octavo, "gpt2past-script-17-sdpa-v5", device)
    for sizes in Sizes(0, 5, past=2), Sizes(2, 0, past=3):
        inputs = make_inputs(model, sizes)
        actual = octavo.run("e", inputs, "--device", device)
        assert actual["logits"].shape == (sizes.batch, sizes.tokens, VOCABULARY)
        np.testing.assert_allclose(actual["present.1.key"][:, :, : sizes.past], inputs["past.1.key"])


@pytest.mark.parametrize("name", ["bert-script-17-sdpa-v5", "roberta-dynamo-18-eager-v5", *SAMPLE[1::2]])
def test_data_beyond_the_batch_runs_in_pieces(octavo, name):
    sizes = Sizes(5, 6, past=3)
    flags = []
    for input_name, array in make_inputs(exports.load(name), sizes).items():
        rest = "x".join(map(str, array.shape[1:]))
        flags += ["--shape", f"{input_name}:1x{rest},2x{rest},2x{rest}"]
    check_results(octavo, build_export(octavo, name, "cpu", *flags), "cpu", 100, [sizes])


def test_quantizing_the_trunk_of_detr_leaves_its_transformer_alone(octavo):
    def plan():
        """The precisions of the trunk, and the other kernels. ONNX Runtime's quantizer reorders the nodes."""
        layers = [x for x in check_plan(octavo, name, HOPPER)["layers"] if x["kind"] != "view"]
        trunk = [x for x in layers if x["kind"] in ("conv", "pool")]
        return {x["precision"] for x in trunk}, sorted(summary(x) for x in layers if x not in trunk)

    def summary(layer):
        types = [tensor["dtype"] for tensor in layer["inputs"] + layer["outputs"]]
        return layer["nodes"], layer["kind"], layer["precision"], layer["tactic"], types

    name = "detr-script-17-eager-v5"
    model = build_export(octavo, name, "cpu", "--precision", "fp16")
    plain_trunk, plain_rest = plan()
    files = octavo.folder / "model.onnx", octavo.folder / "qdq.onnx"
    samples = make_inputs(model, Sizes(2, 8))
    quantize_static(*files, samples, operators=["Conv"], OpTypesToExcludeOutputQuantization=["Conv"])
    octavo("build", "qdq.onnx", "-o", "e", "--device", "cpu")
    mixed_trunk, mixed_rest = plan()
    assert (plain_trunk, mixed_trunk) == ({"fp16"}, {"int8"})
    assert mixed_rest == plain_rest


@pytest.mark.parametrize("name", ["bert-script-17-sdpa-v5", "gpt2past-dynamo-18-eager-v5"])
def test_bad_inputs_are_refused_by_name_and_bound(octavo, name, device):
    def refused(inputs):
        save_arrays(octavo.folder / "x.npz", inputs)
        return run_refusal(octavo, "e", "x.npz", "--device", device)

    model = build_export(octavo, name, device)
    message = refused(make_inputs(model, Sizes(1, POSITIONS + 1)))
    assert "'input_ids'" in message
    assert str(POSITIONS) in message

    good = make_inputs(model, Sizes(2, 6, past=3))
    message = refused(good | {"input_ids": np.full((2, 6), VOCABULARY + 7)})
    assert "'input_ids'" in message
    assert str(VOCABULARY) in message
    assert "'attention_mask'" in refused(good | {"attention_mask": good["attention_mask"][:, 1:]})
