"""The engine computes what was trained."""

import onnxruntime
import pytest
import torch

import octavo
from scripts.harness.plans import inner_reformats
from tests.python.qat.qat_models import CLASSES, ResNet, Transformer, UNet, scores, train

pytestmark = [pytest.mark.filterwarnings("error::octavo.OctavoWarning"), pytest.mark.xdist_group("prepared")]
networks = pytest.mark.parametrize("network", [ResNet, UNet, Transformer])


def run(engine, x):
    return torch.from_numpy(engine.run(x.numpy())["output"])


def typical_error(a, b):
    """The median, since one flipped rounding disturbs all that follows it in its sample."""
    return (a - b).abs().median()


def outline(engine):
    """Each layer that works, with its tensors' widths."""
    return sorted(
        (layer["kind"], layer["precision"], ["8" in x["dtype"] for x in layer["inputs"] + layer["outputs"]])
        for layer in engine.inspect()["layers"]
        if layer["kind"] != "view"
    )


@networks
def test_the_engine_agrees_with_the_trained_model(prepared, network):
    model = train(prepared(network)[1], network, 5)
    x, _ = network.batch(500)
    with torch.no_grad():
        expected, unrounded = model(x), model.model(x)
    actual = run(octavo.build(model.to_onnx(), device="cpu"), x)

    top = scores(expected, network).argmax(1)
    assert len(top.unique()) == CLASSES
    assert (scores(actual, network).argmax(1) == top).float().mean() >= 0.99
    # One quantizer that is missing or misplaced would make the two errors alike.
    assert typical_error(actual, expected) < typical_error(actual, unrounded) / 100


@networks
@pytest.mark.parametrize("device", ["cpu", "cuda:sm_90"])
def test_the_plan_has_no_inner_reformat(prepared, network, device):
    model = train(prepared(network)[1], network, 2)
    plan = octavo.build(model.to_onnx(), device=device, log=lambda *_: None).inspect()
    assert inner_reformats(plan) == []
    products = [layer for layer in plan["layers"] if layer["kind"] in ("conv", "deconv", "gemm")]
    assert {layer["precision"] for layer in products} == {"int8"}


@networks
def test_the_layers_are_those_that_calibration_gives(prepared, network, tmp_path):
    model = train(prepared(network)[1], network, 2)
    model.export(tmp_path / "float.onnx", ranges=tmp_path / "ranges.json")
    calibrated = octavo.build(
        tmp_path / "float.onnx", calib=[network.batch(32)], calibrator="mse", device="cpu"
    )
    assert outline(octavo.build(model.to_onnx(), device="cpu")) == outline(calibrated)


@networks
def test_a_ranges_file_gives_the_trained_model_too(prepared, network, tmp_path):
    model = train(prepared(network)[1], network, 5)
    model.export(tmp_path / "float.onnx", ranges=tmp_path / "ranges.json")
    assert b"QuantizeLinear" not in (tmp_path / "float.onnx").read_bytes()
    x, _ = network.batch(64)
    actual = run(octavo.build(tmp_path / "float.onnx", ranges=tmp_path / "ranges.json", device="cpu"), x)
    assert typical_error(actual, model(x)) < typical_error(actual, model.model(x)) / 100


@networks
def test_onnx_runtime_reads_the_export_alike(prepared, network, tmp_path):
    model = prepared(network)[1]
    model.export(tmp_path / "qdq.onnx")
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(tmp_path / "qdq.onnx", options)
    x, _ = network.batch(64)
    actual = torch.from_numpy(session.run(["output"], {session.get_inputs()[0].name: x.numpy()})[0])
    assert typical_error(actual, model(x)) < typical_error(actual, model.model(x)) / 100


def test_only_the_input_is_signed_and_concats_share_a_scale(prepared):
    model = prepared(UNet)[1]
    # The input, top with its pool and all of the last Concat, the first Concat, the average pool, and bottom.
    assert [q.zero_point.item() for q in model.activation_quantizers.values()] == [128, 0, 0, 0, 0]
    assert len(model.weight_quantizers) == 6


@pytest.mark.parametrize("network", [ResNet, Transformer])
def test_pruning_outlasts_training_and_reaches_the_engine(prepared, network):
    model = prepared(network)[1]
    model.prune(skip=["head"])
    model.calibrate([network.batch(32)])
    engine = octavo.build(train(model, network, 5).to_onnx(), device="cpu", sparsity=True)
    eligible = [layer["sparsity"]["eligible"] for layer in engine.inspect()["layers"] if "sparsity" in layer]
    # ResNet's stem reads three channels.
    assert eligible == ([False] + [True] * 5 if network is ResNet else [True] * 4) + [False]
    x, _ = network.batch(64)
    actual = run(engine, x)
    assert typical_error(actual, model(x)) < typical_error(actual, model.model(x)) / 100
