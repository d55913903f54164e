"""Parsing, changing a network, and building it."""

import re

import numpy as np
import onnx
import pytest

import octavo
import octavo.tensorrt as trt
from scripts.harness.oracle import Oracle, sqnr_db
from scripts.operator_table import HEAD, PAGE
from tests.python.tensorrt_api.trt_script import (
    SHAPES,
    Messages,
    Script,
    calibrator,
    infer,
    samples,
    small_model,
)

X = samples(3, seed=2)
EXPECTED = Oracle(small_model())({"x": X})["y"]


def new_parser():
    log = Messages()
    network = trt.Builder(log).create_network()
    return trt.OnnxParser(network, log), network


def test_a_network_shows_the_models_nodes():
    network = Script().network
    assert (len(network), network.num_inputs, network.num_outputs) == (5, 1, 1)
    conv, relu = network[0], network.get_layer(1)
    assert (conv.name, conv.type, relu.type) == ("conv1", trt.LayerType.CONVOLUTION, trt.LayerType.ACTIVATION)
    assert (conv.num_inputs, conv.get_input(1)) == (1, None)
    assert conv.get_input(0).is_network_input
    assert conv.get_output(0) is relu.get_input(0)
    assert (relu.get_output(0).shape, relu.get_output(0).dtype) == ((-1, 8, 6, 6), trt.float32)


def test_outputs_can_be_marked_and_tensors_renamed():
    script = Script(shapes=None)
    network, inner = script.network, script.layers["relu"].get_output(0)
    network.unmark_output(network.get_output(0))
    network.mark_output(inner)
    inner.name, network.get_input(0).name = "x", "b"
    network.get_input(0).shape = X.shape
    model = small_model()
    model.graph.output.add(name="b")
    assert sqnr_db(Oracle(model)({"x": X})["b"], infer(script.build(), X)["x"]) > 100


def test_a_fixed_batch_can_be_freed():
    script = Script(model=small_model(batch=1))
    script.network.get_input(0).shape = [-1, 8, 6, 6]
    assert sqnr_db(EXPECTED, infer(script.build(), X)["y"]) > 100


@pytest.mark.parametrize("dtype", [trt.float16, trt.uint8, trt.int32])
def test_inputs_and_outputs_take_other_types(dtype):
    script = Script()
    script.network.get_input(0).dtype, script.network.get_output(0).dtype = dtype, trt.float16
    x = (np.abs(X) * 3).astype(trt.nptype(dtype))
    y = infer(script.build(), x)["y"]
    assert y.dtype == np.float16
    assert sqnr_db(Oracle(small_model())({"x": x.astype(np.float32)})["y"], y) > 50


def test_an_int8_input_holds_codes_of_its_range():
    script = Script("INT8")
    script.config.int8_calibrator = calibrator(trt.IInt8MinMaxCalibrator)
    script.network.get_input(0).dtype, script.network.get_input(0).dynamic_range = trt.int8, (-4, 4)
    codes = np.clip(np.round(X * 127 / 4), -128, 127).astype(np.int8)
    assert sqnr_db(EXPECTED, infer(script.build(), codes)["y"]) > 25


def test_shapes_keep_their_order_when_channels_come_last():
    script = Script()
    for tensor in script.network.get_input(0), script.network.get_output(0):
        tensor.allowed_formats = 1 << int(trt.TensorFormat.HWC)
    engine = script.build()
    assert (engine.get_tensor_format("x"), engine.get_tensor_shape("y")) == (
        trt.TensorFormat.HWC,
        (-1, 8, 6, 6),
    )
    assert engine.get_tensor_profile_shape("x", 0) == list(SHAPES)
    y = infer(engine, X.transpose(0, 2, 3, 1), X.shape)["y"]
    assert sqnr_db(EXPECTED.transpose(0, 2, 3, 1).ravel(), y.ravel()) > 100
    script.network.get_input(0).allowed_formats = 1 << int(trt.TensorFormat.CHW32)
    assert "'x', of shape (-1, 8, 6, 6), cannot be CHW32" in script.failure()


def test_an_engine_spans_all_profiles():
    script = Script()
    assert script.config.add_optimization_profile(script.profile(*[(16, 8, 6, 6)] * 3)) == 1
    engine = script.build()
    assert engine.get_tensor_profile_shape("x", 1) == [*SHAPES[:2], (16, 8, 6, 6)]
    context = engine.create_execution_context()
    assert context.set_optimization_profile_async(1, 0)
    assert infer(engine, samples(16), context=context)["y"].shape == (16, 8, 6, 6)


def test_flags_choose_the_precision_unless_strongly_typed():
    typed = 1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED)
    for script, precision in (Script("FP16"), "fp16"), (Script("FP16", "INT8", network_flags=typed), "fp32"):
        assert octavo.load(script.build().serialize()).inspect()["precision"] == precision
        assert ("no effect" in script.log.warnings) == (precision == "fp32")


def test_a_timing_cache_is_filled_and_combined(digits_model):
    caches = []
    for batch in 8, 16:
        script = Script("INT8", model=onnx.load(digits_model), shapes=None)
        script.network.get_input(0).shape = (batch, 3, 32, 32)
        for layer in script.network:
            layer.get_input(0).dynamic_range = (-4, 4)
        assert script.config.set_timing_cache(script.config.create_timing_cache(b""), ignore_mismatch=False)
        script.build()
        caches.append(script.config.create_timing_cache(script.config.get_timing_cache().serialize()))
    sizes = [cache.serialize().nbytes for cache in caches]
    assert caches[0].combine(caches[1], ignore_mismatch=True)
    assert caches[0].serialize().nbytes > max(sizes)
    assert script.config.create_timing_cache(b"TensorRT's").serialize() == b""
    assert "not Octavo's" in script.log.warnings


def test_external_weights_are_found_beside_the_model(tmp_path):
    path = tmp_path / "model.onnx"
    onnx.save(small_model(), path, save_as_external_data=True, location="weights", size_threshold=0)
    assert new_parser()[0].parse_from_file(str(path))
    parser, network = new_parser()
    assert not parser.parse(path.read_bytes())
    assert "parse_from_file" in parser.get_error(0).desc()
    assert parser.parse(path.read_bytes(), path=str(path))
    assert network.num_layers == 5
    (tmp_path / "weights").unlink()
    assert not new_parser()[0].parse_from_file(str(path))


def test_the_parser_lists_its_errors(tmp_path):
    parser, network = new_parser()
    model = small_model()
    model.graph.node[1].op_type = "MyPlugin"
    assert not parser.parse(model.SerializeToString())
    assert not parser.parse(small_model().SerializeToString()[:200])
    assert not parser.parse(b"")
    assert not parser.parse_from_file(str(tmp_path / "absent.onnx"))
    assert (parser.num_errors, network.num_layers) == (4, 0)
    assert parser.get_error(0).code() == trt.ErrorCode.UNSUPPORTED_NODE
    assert "MyPlugin" in str(parser.get_error(0))
    assert "absent.onnx" in parser.get_error(3).desc()
    parser.clear_errors()
    assert parser.num_errors == 0
    with pytest.raises(TypeError, match="the model must be bytes"):
        parser.parse("model.onnx")


def test_a_model_that_branches_on_a_free_size_is_parsed():
    model = onnx.parser.parse_model("""<ir_version: 8, opset_import: ["": 17]>
        branch (float[n] x) => (float[n] y) <int64 two = {2}> {
            size = Size(x)
            pair = Equal(size, two)
            y = If(pair) <then_branch = a () => (float[n] p) { p = Neg(x) },
                          else_branch = b () => (float[n] q) { q = Abs(x) }>
        }""")
    assert infer(Script(model=model, shapes=[(2,)] * 3).build(), np.float32([1, 2]))["y"].tolist() == [-1, -2]


def test_the_parser_knows_the_documented_operators():
    table = PAGE.read_text().partition(HEAD)[2]
    operators = re.findall(r"^\| `(?:[\w.]+\.)?(\w+)` \|", table, re.MULTILINE)
    parser = new_parser()[0]
    assert len(operators) > 200
    assert [name for name in [*operators, "Nope"] if not parser.supports_operator(name)] == ["Nope"]


def test_bad_profiles_and_networks_are_named():
    assert "'x' is (-1, 8, 6, 6), so it needs shapes" in Script(shapes=None).failure()
    assert "the input 'x' the shape (1, 3, 6, 6)" in Script(shapes=[(1, 3, 6, 6)] * 3).failure()
    script = Script()
    script.config.add_optimization_profile(script.profile(*SHAPES, name="image"))
    assert "'image', which is none of the inputs ['x']" in script.failure()
    with pytest.raises(RuntimeError, match="'x' must have one rank and 0 <= min <= opt <= max"):
        script.profile(*reversed(SHAPES))
    script.network.get_output(0).name = "x"
    assert "2 tensors are named 'x'" in script.failure()
    script.network = script.builder.create_network()
    assert "the network is empty" in script.failure()


@pytest.mark.parametrize(
    ("attempt", "advice"),
    [
        (lambda script: script.network.add_input("x", trt.float32, (1,)), "layer by layer"),
        (lambda script: script.network.add_plugin_v2([], None), "plugins"),
        (lambda script: trt.get_plugin_registry(), "plugins"),
        (lambda script: trt.Refitter(None, script.log), "refitted"),
        (lambda script: trt.UffParser(), "only ONNX"),
        (lambda script: setattr(script.config, "algorithm_selector", None), "lists what is"),
        (lambda script: script.profile(*SHAPES).set_shape_input("x", [1], [1], [1]), "constant"),
    ],
)
def test_what_is_not_covered_says_so(attempt, advice):
    with pytest.raises(NotImplementedError, match=f"is not covered by octavo.tensorrt: .*{advice}"):
        attempt(Script())
