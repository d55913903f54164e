"""Calibrators, their caches, dynamic ranges and precision constraints."""

import re
import traceback

import numpy as np
import onnx
import pytest

import octavo
import octavo.tensorrt as trt
from scripts.harness.oracle import Oracle, sqnr_db
from tests.python.tensorrt_api.trt_script import (
    DeviceArray,
    Script,
    calibrator,
    infer,
    layer_with,
    samples,
    small_model,
)

X = samples(3, seed=2)
EXPECTED = Oracle(small_model())({"x": X})["y"]


def calibrated(*flags, source=None, **how):
    script = Script("INT8", *flags, **how)
    script.config.int8_calibrator = source or calibrator()
    return script


def amax_in(cache, name):
    digits = re.search(rf"^{name}: (\w{{8}})$", cache.decode(), re.MULTILINE)[1]
    return 127 * np.frombuffer(bytes.fromhex(digits), ">f4")[0]


@pytest.mark.parametrize(
    ("base", "header"),
    [
        (trt.IInt8EntropyCalibrator2, b"EntropyCalibration2"),
        (trt.IInt8EntropyCalibrator, b"EntropyCalibration"),
        (trt.IInt8MinMaxCalibrator, b"MinMaxCalibration"),
        (trt.IInt8LegacyCalibrator, b"LegacyCalibration"),
    ],
)
def test_a_build_from_the_cache_has_the_calibrated_bits(base, header):
    first = calibrator(base)
    script = calibrated(source=first)
    engine = script.build()
    y = infer(engine, X)["y"]
    assert first.fetched == 8
    assert first.cache.startswith(b"TRT-101600-" + header + b"\n")
    assert layer_with(engine, "conv1")["Precision"].lower() == "int8"
    assert 20 < sqnr_db(EXPECTED, y) < 60

    second = calibrator(base, first.cache.decode().replace("\n", "\r\n").encode("utf-16"))
    np.testing.assert_array_equal(infer(calibrated(source=second).build(), X)["y"], y)
    assert second.fetched == 0


def test_a_real_model_has_the_same_bits_from_its_cache(digits_model, digits):
    source, buffer, results = calibrator(), DeviceArray(digits), []
    batches = iter([[buffer], None])
    source.get_batch = lambda names: next(batches)
    for _ in range(2):
        script = calibrated(source=source, model=onnx.load(digits_model), shapes=None)
        script.network.get_input(0).shape = digits.shape
        results.append(infer(script.build(), digits)["logits"])
    np.testing.assert_array_equal(*results)


def test_batches_have_the_shape_of_the_calibration_profile():
    source = calibrator(trt.IInt8MinMaxCalibrator, batch=16)
    script = calibrated(source=source)
    script.config.set_calibration_profile(script.profile(*[(16, 8, 6, 6)] * 3))
    script.build()
    assert amax_in(source.cache, "x") == pytest.approx(np.abs(samples(128)).max())


def test_the_legacy_calibrator_clips_at_its_quantile():
    source = calibrator(trt.IInt8LegacyCalibrator)
    source.get_quantile = lambda: 0.9
    calibrated(source=source).build()
    assert amax_in(source.cache, "x") == pytest.approx(np.quantile(np.abs(samples(32)), 0.9), rel=0.01)


@pytest.mark.parametrize("cache", [None, b"TRT-8601-Anything\nx: 3c010204\nb: 3d000000\nd: 3d000000\n"])
def test_a_dynamic_range_wins_over_the_calibrator(cache):
    script = calibrated(source=calibrator(cache=cache))
    assert script.network.get_input(0).set_dynamic_range(-5, 2)
    ranges = octavo.load(script.build().serialize()).ranges()
    assert ranges["x"] == pytest.approx(5)


def test_dynamic_ranges_alone_make_an_int8_engine():
    script = Script("INT8")
    script.network.get_input(0).dynamic_range = (-4, 4)
    for layer in script.network:
        layer.get_output(0).dynamic_range = (-6, 6)
    engine = script.build()
    assert layer_with(engine, "conv3")["Precision"].lower() == "int8"
    assert 20 < sqnr_db(EXPECTED, infer(engine, X)["y"]) < 60


def test_a_range_on_weights_is_ignored():
    model = onnx.parser.parse_model("""<ir_version: 8, opset_import: ["": 17]>
        product (float[1, 2] x) => (float[1, 2] y) <float[2, 2] w = {100, 0, 0, 100}> { y = MatMul(x, w) }""")
    script = Script("INT8", model=model, shapes=None)
    for index in range(2):
        script.network[0].get_input(index).dynamic_range = (-1, 1)
    np.testing.assert_allclose(infer(script.build(), np.float32([[1, -1]]))["y"], [[100, -100]], rtol=1e-3)


def test_a_quantized_model_keeps_its_own_scales(tmp_path):
    original = octavo.build(small_model(), calib=samples(8), calibrator="minmax", symmetric=True)
    original.export_model(tmp_path / "qdq.onnx")
    script = calibrated(model=onnx.load(tmp_path / "qdq.onnx"))
    assert trt.LayerType.QUANTIZE in [layer.type for layer in script.network]
    assert sqnr_db(original.run(X)["y"], infer(script.build(), X)["y"]) > 60
    assert script.config.int8_calibrator.fetched == 0
    assert "the model has its own scales" in script.log.warnings


@pytest.mark.parametrize(
    "flag", ["OBEY_PRECISION_CONSTRAINTS", "PREFER_PRECISION_CONSTRAINTS", "STRICT_TYPES", "TF32"]
)
def test_a_precision_binds_only_under_a_flag(flag):
    script = calibrated(flag)
    script.layers["conv[2]"].precision = trt.float32
    engine = script.build()
    assert layer_with(engine, "conv[2]")["Precision"].lower() == ("int8" if flag == "TF32" else "fp32")
    assert layer_with(engine, "conv1")["Precision"].lower() == "int8"
    assert ("have no effect" in script.log.warnings) == (flag == "TF32")


def test_an_output_type_keeps_a_result_unrounded():
    script = calibrated("OBEY_PRECISION_CONSTRAINTS")
    assert layer_with(script.build(), "add")["Outputs"][0]["Datatype"] == "Int8"
    script.layers["add"].set_output_type(0, trt.float32)
    layer = layer_with(script.build(), "add")
    assert (layer["Precision"].lower(), layer["Outputs"][0]["Datatype"]) == ("int8", "Float")


@pytest.mark.parametrize("precision", [trt.int8, trt.fp8])
def test_obey_fails_where_prefer_warns(precision):
    scripts = Script("INT8", "OBEY_PRECISION_CONSTRAINTS"), Script("INT8", "PREFER_PRECISION_CONSTRAINTS")
    for script in scripts:
        script.network.get_input(0).dynamic_range = (-4, 4)
        script.layers["conv3"].precision = precision
    assert "conv3" in scripts[0].failure()
    assert layer_with(scripts[1].build(), "conv3")["Precision"].lower() == "fp32"
    assert "conv3" in scripts[1].log.warnings


@pytest.mark.parametrize("method", ["get_batch", "read_calibration_cache", "write_calibration_cache"])
def test_a_calibrators_exception_reaches_the_caller(method):
    def broken(*arguments):
        raise KeyError("mine")

    source = calibrator()
    setattr(source, method, broken)
    with pytest.raises(KeyError, match="mine") as raised:
        calibrated(source=source).build()
    assert traceback.extract_tb(raised.tb)[-1].name == "broken"


@pytest.mark.parametrize(
    ("pointers", "message"),
    [
        (None, "neither a cache nor a batch"),
        ([], "neither a cache nor a batch"),
        ([0], "'x' of calibration batch 0 is at 0x0"),
        ([16, 32], "2 addresses for the inputs ['x']"),
    ],
)
def test_a_bad_batch_fails_the_build(pointers, message):
    source = calibrator()
    source.get_batch = lambda names: pointers
    assert message in calibrated(source=source).failure()


def test_other_mistakes_are_named():
    assert "needs a calibrator" in Script("INT8").failure()
    assert "line 2 of the calibration cache" in calibrated(source=calibrator(cache=b"TRT-1-A\nx 3")).failure()
    script = calibrated()
    script.config.int8_calibrator.get_batch = lambda names: [X]
    with pytest.raises(TypeError, match=r"address of the input 'x'.* must be an integer"):
        script.build()
    assert not script.network.get_input(0).set_dynamic_range(1, -1)
    with pytest.raises(ValueError, match="'x'"):
        script.network.get_input(0).dynamic_range = (0, np.inf)
