"""Models that ONNX Runtime's converter has turned to FP16, against ONNX Runtime on the originals."""

import json

import numpy as np
import onnx
import pytest
from onnxruntime.transformers.float16 import convert_float_to_float16

from scripts.harness import exports
from scripts.harness.oracle import Oracle, sqnr_db
from scripts.harness.program import load_arrays, save_arrays
from tests.e2e.cases.networks import network


def original(name):
    if name == "residual":
        made = network(name)
        return made.model, made.calib
    model = exports.load(name)
    return model, exports.make_inputs(model, exports.Sizes(8, 9))


def save_converted(octavo, name, keep_io_types):
    """Returns the original's outputs, in the converted model's types."""
    model, inputs = original(name)
    expected = Oracle(model)(inputs)
    onnx.save(convert_float_to_float16(model, keep_io_types=keep_io_types), octavo.folder / "half.onnx")

    def converted(arrays):
        return {
            k: x if keep_io_types or x.dtype != np.float32 else x.astype(np.float16)
            for k, x in arrays.items()
        }

    save_arrays(octavo.folder / "data.npz", converted(inputs))
    return converted(expected)


def check_outputs(actual, expected, least_db):
    for name, wanted in expected.items():
        assert actual[name].dtype == wanted.dtype
        assert sqnr_db(wanted, actual[name]) >= least_db


@pytest.mark.parametrize("keep_io_types", [False, True])
@pytest.mark.parametrize("name", ["residual", "bert-script-17-sdpa-v5"])
@pytest.mark.parametrize(
    ("flags", "least_db"),
    [(["--precision", "fp16"], 45), (["--calib", "data.npz"], 22)],
    ids=["fp16", "int8"],
)
def test_converted_model(octavo, device, name, keep_io_types, flags, least_db):
    expected = save_converted(octavo, name, keep_io_types)
    octavo("build", "half.onnx", "-o", "e", "--device", device, *flags)
    check_outputs(octavo.run("e", "data.npz", "--device", device), expected, least_db)
    for target in (device, "cuda:sm_90"):
        plan = octavo.json("inspect", "e", "--device", target)
        assert not [layer["name"] for layer in plan["layers"] if layer["kind"] in ("host", "softmax")]
        assert (plan["int8_mac_share"] > 0.5) == ("--calib" in flags)

    octavo("export", "e", "-o", "exported.onnx")
    exported = Oracle(onnx.load(octavo.folder / "exported.onnx"))
    check_outputs(exported(load_arrays(octavo.folder / "data.npz")), expected, least_db)
    compared = octavo.json("compare", "half.onnx", "e", "--data", "data.npz", "--device", device)
    assert all(output["sqnr_db"] >= least_db for output in compared["outputs"].values())


def test_a_range_for_an_fp16_input_is_used(octavo):
    save_converted(octavo, "residual", keep_io_types=False)
    (octavo.folder / "ranges.json").write_text(json.dumps({"x": 12.7}))
    octavo(
        "build", "half.onnx", "-o", "e", "--device", "cpu", "--calib", "data.npz", "--ranges", "ranges.json"
    )
    first = next(layer for layer in octavo.json("inspect", "e")["layers"] if layer["kind"] == "conv")
    assert first["why"] == "its input has a range in the ranges file"
