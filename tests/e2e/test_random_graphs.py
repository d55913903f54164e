"""Random graphs, float and quantized, against ONNX Runtime."""

import onnx
import pytest

from scripts.harness.agreement import layer_agreement
from scripts.harness.oracle import sqnr_db
from scripts.harness.program import save_arrays
from tests.e2e.cases.graph import run
from tests.e2e.cases.random_graphs import RandomGraph

SEEDS = range(16)


def build(octavo, seed, qdq, *flags):
    graph = RandomGraph(seed, qdq)
    model = graph.model()
    onnx.save(model, octavo.folder / "model.onnx")
    save_arrays(octavo.folder / "calib.npz", graph.g.inputs)
    octavo("build", "model.onnx", "-o", "model.engine", *flags)
    return model, graph.g.inputs


# FP32 sums in another order leave over 100 dB. They may also flip a rounding here and there.
@pytest.mark.parametrize(("qdq", "least_db"), [(False, 90), (True, 40)], ids=["float", "qdq"])
@pytest.mark.parametrize("seed", SEEDS)
def test_outputs_match(octavo, seed, qdq, least_db, device):
    model, inputs = build(octavo, seed, qdq, "--float", "fp32", "--device", device)
    actual = octavo.run("model.engine", inputs, "--device", device)
    for name, expected in run(model, inputs).items():
        assert actual[name].shape == expected.shape
        assert sqnr_db(expected, actual[name]) >= least_db, name


@pytest.mark.parametrize("seed", SEEDS)
def test_calibrated_layers_match(octavo, seed, device):
    _, inputs = build(octavo, seed, False, "--calib", "calib.npz", "--float", "fp32", "--device", device)
    found = layer_agreement(octavo, "model.engine", inputs, device)
    assert max(found.steps.values(), default=0) <= 1, found
    assert found.output_db >= 70, found


@pytest.mark.parametrize("seed", SEEDS)
def test_quantized_graphs_compile_for_hopper(octavo, seed):
    build(octavo, seed, True, "--device", "cuda:sm_90")
    layers = octavo.json("inspect", "model.engine", "--device", "cuda:sm_90")["layers"]
    assert [layer for layer in layers if layer["kind"] == "host"] == []
