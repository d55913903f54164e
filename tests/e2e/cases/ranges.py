"""Ranges that come from outside."""

import json
import tempfile
from pathlib import Path

import numpy as np
import onnx
from onnxruntime import quantization

from scripts.harness.ort_quantizer import Samples
from tests.e2e.cases import simulate as sim
from tests.e2e.cases.case import Case, family, named
from tests.e2e.cases.graph import Graph
from tests.e2e.cases.networks import network

LAYERS = ["conv1", "conv2", "conv3"]


def _chain(g: Graph, rounded=lambda name, x: x) -> onnx.ModelProto:
    x = g.input("x", g.normal(2, 8, 8, 8))
    for name in LAYERS:
        x = g.conv(name, rounded(name, x), 16)
        x = x if name == LAYERS[-1] else g.op("Relu", f"{name}_relu", x)
    return g.model({"y": x})


def unusable_range(kind: str) -> Case:
    g = Graph(901)
    model = _chain(g)
    seen = sim.calibrate(model, g.inputs)
    ranges = {name: seen[name] for name in ("x", "conv2_relu_out")}
    given = (
        ranges | {"zero": {"conv1_relu_out": 0}, "infinite": {"conv1_relu_out": np.inf}, "missing": {}}[kind]
    )
    return Case(
        "A range that cannot be used leaves its reader in float, and no other layer.",
        model,
        g.inputs,
        30,
        build=["--ranges", "ranges.json"],
        texts={"ranges.json": json.dumps(given)},
        int8_nodes=["conv1", "conv3"],
        float_nodes=["conv2"],
        good={"gap left float": sim.fake_int8(model, ranges, ["conv1", "conv3"])},
    )


def stripped_qat_model() -> Case:
    qat = Graph(902, qdq=True)
    # So coarse that a rounding in any other place, or to any other grid, shows.
    amax = {"x": 20.0, "conv1_relu_out": 30.0, "conv2_relu_out": 25.0}
    trained = _chain(qat, lambda name, x: qat.qdq(f"{name}_in", x, amax[x] / 127))
    g = Graph(902)
    model = _chain(g)
    return Case(
        "A QAT model without its Q/DQ, given its ranges, rounds where it did.",
        model,
        g.inputs,
        40,
        oracle=trained,
        build=["--ranges", "ranges.json", "--float", "fp32"],
        texts={"ranges.json": json.dumps(amax)},
        int8_nodes=LAYERS,
        good={"same places": sim.fake_int8(model, amax, LAYERS)},
        faulty={"float": model, "one place fewer": sim.fake_int8(model, amax, LAYERS[:2])},
    )


def onnxruntime_table(suffix: str) -> Case:
    source = network("residual")
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "model.onnx")
        onnx.save(source.model, path)
        calibrator = quantization.create_calibrator(path, augmented_model_path=Path(scratch, "tapped.onnx"))
        calibrator.collect_data(Samples(source.calib))
        quantization.write_calibration_table(calibrator.compute_data(), scratch)
        name = f"calibration.{suffix}"
        table = Path(scratch, name).read_bytes()
    return Case(
        "Each file that ONNX Runtime's write_calibration_table leaves will do as ranges.",
        source.model,
        source.inputs,
        25,
        build=["--ranges", name],
        texts={name: table},
        int8_nodes=source.products,
    )


CASES = (
    family(unusable_range, ["zero", "infinite", "missing"])
    | family(onnxruntime_table, ["cache", "json", "flatbuffers"])
    | named(stripped_qat_model)
)
