"""Whole networks that Octavo calibrates itself: their plans, their exports and their bits."""

import onnx
import pytest

from scripts.harness.agreement import layer_agreement
from scripts.harness.oracle import sqnr_db
from scripts.harness.plans import inner_reformats
from scripts.harness.program import save_arrays
from tests.e2e.cases.graph import run
from tests.e2e.cases.networks import NETWORKS, network

PIECEWISE_LINEAR = ["residual", "mobile", "unet"]
SHAPE = ["--shape", "x:1x3x24x24,2x3x24x24,8x3x24x24"]


def calibrate(octavo, name, device, *flags):
    source = network(name)
    onnx.save(source.model, octavo.folder / "model.onnx")
    save_arrays(octavo.folder / "calib.npz", source.calib)
    octavo(
        "build",
        "model.onnx",
        "-o",
        "model.engine",
        "--calib",
        "calib.npz",
        *SHAPE,
        "--device",
        device,
        *flags,
    )
    return source


def check_plan(octavo, source, device):
    plan = octavo.json("inspect", "model.engine", "--device", device)
    in_int8 = {node for layer in plan["layers"] if layer["precision"] == "int8" for node in layer["nodes"]}
    assert set(source.products) <= in_int8
    assert inner_reformats(plan) == []


@pytest.mark.parametrize("name", NETWORKS)
def test_a_network_stays_in_int8_and_close_to_fp32(octavo, name, device):
    source = calibrate(octavo, name, device)
    check_plan(octavo, source, device)
    actual = octavo.run("model.engine", source.inputs, "--device", device)["y"]
    # One rounding to 8 bits leaves about 40 dB, and a dozen of them about 29.
    assert sqnr_db(run(source.model, source.inputs)["y"], actual) >= 25


@pytest.mark.parametrize("name", NETWORKS)
def test_a_network_stays_in_int8_on_hopper(octavo, name):
    check_plan(octavo, calibrate(octavo, name, "cuda:sm_90"), "cuda:sm_90")


def test_a_network_gets_tensor_cores_on_the_oldest_gpu(octavo):
    device = "cuda:sm_75"
    check_plan(octavo, calibrate(octavo, "residual", device), device)
    layers = octavo.json("inspect", "model.engine", "--device", device)["layers"]
    assert {x["tactic"].split()[0] for x in layers if x["kind"] in ("conv", "gemm")} == {"mma"}


@pytest.mark.parametrize("flags", [[], ["--symmetric"]], ids=["default", "symmetric"])
@pytest.mark.parametrize("name", NETWORKS)
def test_onnxruntime_agrees_with_each_exported_layer(octavo, name, flags, device):
    source = calibrate(octavo, name, device, "--float", "fp32", *flags)
    found = layer_agreement(octavo, "model.engine", source.inputs, device)
    assert len(found.steps) >= len(source.products) - 1  # Siblings share their input.
    assert max(found.steps.values()) <= 1, found
    assert found.differing_share < 0.01, found
    assert found.output_db >= 80, found
    assert found.export_db >= 80, found


@pytest.mark.parametrize("name", PIECEWISE_LINEAR)
def test_batch_size_threads_and_device_change_no_bit(octavo, name, device):
    x = calibrate(octavo, name, "cpu").calib["x"][:11]  # More than the engine takes at once.
    wanted = octavo.run("model.engine", {"x": x}, "--device", "cpu", "--threads", 1)["y"]
    for threads, rows in (2, slice(0, 11)), (3, slice(4, 7)), (7, slice(10, 11)):
        actual = octavo.run("model.engine", {"x": x[rows]}, "--device", device, "--threads", threads)["y"]
        assert actual.tobytes() == wanted[rows].tobytes(), f"{threads} threads, samples {rows}"
