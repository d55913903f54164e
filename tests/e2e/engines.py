"""Builds a model through the program, and holds the engine against ONNX Runtime."""

import onnx

from scripts.harness.oracle import Oracle, sqnr_db
from scripts.harness.program import save_arrays

# FP32 sums in another order leave some 120 dB, and FP16 between a few layers some 60. A wrong tap, border or
# gate leaves under 30.
FP32_DB, FP16_DB = 95, 45
# An engine that is inspected for another device is planned again, and nothing is compiled.
HOPPER = "cuda:sm_90"


def build(octavo, model, device, *flags, calib=None, on_host=()):
    """Returns the layers of m.engine, of which only the nodes in `on_host` may run on the host."""
    onnx.save(model, octavo.folder / "m.onnx")
    if calib:
        save_arrays(octavo.folder / "calib.npz", calib)
        flags += ("--calib", "calib.npz")
    octavo("build", "m.onnx", "-o", "m.engine", "--device", device, *flags)
    layers = octavo.json("inspect", "m.engine", "--device", device)["layers"]
    slow = [layer for layer in layers if layer["kind"] == "host" and layer["name"] not in on_host]
    assert not slow, [(layer["name"], layer["why"]) for layer in slow]
    return layers


def assert_agrees(octavo, device, model, inputs, least_db):
    expected, actual = Oracle(model)(inputs), octavo.run("m.engine", inputs, "--device", device)
    assert {k: (v.dtype, v.shape) for k, v in actual.items()} == {
        k: (v.dtype, v.shape) for k, v in expected.items()
    }
    scores = {name: sqnr_db(expected[name], actual[name]) for name in expected}
    assert all(db >= least_db for db in scores.values()), scores


def exported(octavo, engine="m.engine"):
    """The engine's Q/DQ model, which must be standard ONNX."""
    octavo("export", engine, "-o", "exported.onnx")
    model = onnx.load(octavo.folder / "exported.onnx")
    onnx.checker.check_model(model, full_check=True)
    assert {node.domain for node in model.graph.node} == {""}
    return model
