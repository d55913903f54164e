"""Engines and contexts, in the forms of releases 8 and 10."""

import gc
import json
import subprocess
import sys

import numpy as np
import pytest

import octavo
import octavo.tensorrt as trt
from scripts.harness.oracle import Oracle, sqnr_db
from tests.python.tensorrt_api.trt_script import (
    CUDA,
    SHAPES,
    DeviceArray,
    Messages,
    Script,
    infer,
    layers_of,
    new_stream,
    samples,
    small_model,
)
from tests.python.tiny_models import HEAD

X = samples(3, seed=2)
EXPECTED = Oracle(small_model())({"x": X})["y"]


@pytest.fixture(scope="module")
def plan():
    return Script().build().serialize()


@pytest.fixture
def log():
    return Messages()


@pytest.fixture
def engine(plan, log):
    return trt.Runtime(log).deserialize_cuda_engine(plan)


def test_a_script_for_release_8(tmp_path):
    logger = trt.Logger(trt.Logger.Severity.ERROR)
    assert trt.init_libnvinfer_plugins(logger, "")
    explicit_batch = 1 << int(trt.NetworkDefinitionCreationFlag.EXPLICIT_BATCH)
    with (
        trt.Builder(logger) as builder,
        builder.create_network(explicit_batch) as network,
        builder.create_builder_config() as config,
        trt.OnnxParser(network, logger) as parser,
    ):
        builder.max_batch_size, config.max_workspace_size = 1, 1 << 28
        assert parser.parse(small_model(batch=3).SerializeToString())
        (tmp_path / "engine").write_bytes(builder.build_engine(network, config).serialize())
    with trt.Runtime(logger) as runtime:
        engine = runtime.deserialize_cuda_engine((tmp_path / "engine").read_bytes())
    assert (engine.num_bindings, engine["y"], engine[0], engine.get_binding_index("z")) == (2, 1, "x", -1)
    assert [engine.binding_is_input(binding) for binding in engine] == [True, False]
    size = trt.volume(engine.get_binding_shape("y")) * engine.max_batch_size
    x, y, stream = (
        DeviceArray(X),
        DeviceArray(np.zeros(size, trt.nptype(engine.get_binding_dtype(1)))),
        new_stream(),
    )
    with engine.create_execution_context() as context:
        for run in (
            lambda: context.execute_v2([int(x), int(y)]),
            lambda: context.execute(batch_size=1, bindings=[x, y]),
            lambda: context.execute_async_v2(bindings=[int(x), int(y)], stream_handle=stream),
            lambda: context.execute_async(bindings=[int(x), int(y)], stream_handle=stream),
        ):
            y.write(0)
            assert run()
            assert sqnr_db(EXPECTED.ravel(), y.read(stream)) > 100


def test_a_script_for_release_10(engine):
    assert [engine.get_tensor_name(index) for index in range(engine.num_io_tensors)] == ["x", "y"]
    assert [engine.get_tensor_mode(name).name for name in "xyz"] == ["INPUT", "OUTPUT", "NONE"]
    assert engine.get_tensor_profile_shape("x", 0) == list(SHAPES)
    context = engine.create_execution_context()
    assert (context.infer_shapes(), context.get_tensor_shape("y")) == (["x"], (-1, 8, 6, 6))
    for batch in 3, 1, 2:
        assert sqnr_db(EXPECTED[:batch], infer(engine, X[:batch], context=context)["y"]) > 100
    assert context.all_binding_shapes_specified


def test_engines_pass_to_and_from_octavo(plan, log):
    assert sqnr_db(EXPECTED, octavo.load(plan).run(X)["y"]) > 100
    unbounded = octavo.build(small_model(), log=lambda level, message: None).to_bytes()
    assert sqnr_db(EXPECTED, infer(trt.Runtime(log).deserialize_cuda_engine(unbounded), X)["y"]) > 100


def test_a_context_outlives_its_engine(plan, log):
    context = trt.Runtime(log).deserialize_cuda_engine(bytearray(plan)).create_execution_context()
    gc.collect()
    assert sqnr_db(EXPECTED, infer(context.engine, X, context=context)["y"]) > 100


class Allocator(trt.IOutputAllocator):
    def reallocate_output(self, tensor_name, memory, size, alignment):
        self.array = DeviceArray(np.zeros(size // 4, np.float32))
        return int(self.array)

    def notify_shape(self, tensor_name, shape):
        self.shape = shape


def test_an_allocator_learns_a_shape_that_the_data_decides():
    engine = trt.Runtime(Messages()).deserialize_cuda_engine(octavo.build(HEAD).to_bytes())
    context, allocator, a = engine.create_execution_context(), Allocator(), X.reshape(-1, 4)[:8]
    arrays = {"a": DeviceArray(a), "n": DeviceArray(np.array([3])), "z": DeviceArray(a)}
    for name, array in arrays.items():
        assert context.set_tensor_address(name, int(array))
    assert tuple(context.get_tensor_shape("y")) == (-1, 4)
    assert not context.execute_async_v3(0)
    assert context.set_output_allocator("y", allocator)
    assert context.execute_async_v3(0)
    np.testing.assert_array_equal(allocator.array.read().reshape(allocator.shape), a[:3])


def test_an_allocator_provides_an_output(engine):
    context, allocator, x = engine.create_execution_context(), Allocator(), DeviceArray(X)
    assert context.set_output_allocator("y", allocator)
    assert context.set_tensor_address("x", int(x))
    assert context.set_input_shape("x", X.shape)
    assert context.execute_async_v3(0)
    assert sqnr_db(EXPECTED, allocator.array.read().reshape(allocator.shape)) > 100


def test_the_profiler_and_the_inspector_name_the_same_layers(engine, capsys):
    context = engine.create_execution_context()
    context.profiler = trt.Profiler()
    assert sqnr_db(EXPECTED, infer(engine, X, context=context)["y"]) > 100
    names = [line.rpartition(": ")[0] for line in capsys.readouterr().out.splitlines()]
    assert names == [layer["Name"] for layer in layers_of(engine)]
    assert len(names) == engine.num_layers

    context.enqueue_emits_profile = False
    infer(engine, X, context=context)
    assert not capsys.readouterr().out
    assert context.report_to_profiler()
    assert len(capsys.readouterr().out.splitlines()) == len(names)

    inspector = engine.create_engine_inspector()
    inspector.execution_context = context
    assert json.loads(inspector.get_layer_information(0, trt.LayerInformationFormat.JSON))["Inputs"][0][
        "Dimensions"
    ] == list(X.shape)
    assert names[0] in inspector.get_layer_information(0, trt.LayerInformationFormat.ONELINE)


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda context: context.set_input_shape("z", X.shape), "no tensor 'z', only ['x', 'y']"),
        (lambda context: context.set_input_shape("y", X.shape), "the output 'y' follows from"),
        (
            lambda context: context.set_input_shape("x", (1, 8)),
            "'x' cannot have the shape (1, 8): it is (-1, 8, 6, 6)",
        ),
        (lambda context: context.set_binding_shape(0, (9, 8, 6, 6)), "from (1, 8, 6, 6) to (8, 8, 6, 6)"),
        (lambda context: context.set_tensor_address("x", 4100), "aligned to 16"),
        (lambda context: context.execute_async_v3(0), "['x'] have free sizes"),
        (
            lambda context: context.set_input_shape("x", X.shape) and context.execute_async_v3(0),
            "'x' has no address",
        ),
        (lambda context: context.execute_v2([4096]), "1 bindings for the tensors ['x', 'y']"),
    ],
)
def test_a_mistake_gives_false_and_is_logged(engine, log, attempt, message):
    context = engine.create_execution_context()
    assert attempt(context) is False
    assert message in log.errors
    assert sqnr_db(EXPECTED, infer(engine, X, context=context)["y"]) > 100


@pytest.mark.skipif(bool(CUDA), reason="addresses are the host's only where there is no GPU")
def test_an_address_that_is_not_the_hosts_is_refused(engine, log):
    context = engine.create_execution_context()
    context.set_input_shape("x", X.shape)
    assert not context.execute_v2([16, 32])
    assert "the input 'x' is at 0x10" in log.errors


def test_other_mistakes_raise(engine):
    context = engine.create_execution_context()
    with pytest.raises(ValueError, match="no tensor 'z'"):
        engine.get_tensor_shape("z")
    with pytest.raises(TypeError, match="address of the input 'x' must be an integer, not ndarray"):
        context.set_tensor_address("x", X)
    with pytest.raises(TypeError, match="shape of 'x' must be a sequence of integers"):
        context.set_input_shape("x", (1.5, 8, 6, 6))


def test_a_foreign_or_damaged_engine_gives_none(plan, capsys):
    runtime = trt.Runtime(trt.Logger())
    for data in b"", b"ftrt" + bytes(100), plan[:-100]:
        assert runtime.deserialize_cuda_engine(data) is None
        assert "[TRT] [E] " in capsys.readouterr().err


def test_dims_act_as_tuples_that_can_change():
    shape = trt.Dims4(1, 3, 4, 5)
    shape[0] = 2
    assert shape == (2, 3, 4, 5) == trt.Dims([2, 3, 4, 5])
    assert shape != (2, 3)
    assert (str(shape), shape[1:], trt.volume(shape), trt.int64.itemsize) == (
        "(2, 3, 4, 5)",
        (3, 4, 5),
        120,
        8,
    )


def test_the_alias_is_this_package_and_needs_no_onnx():
    script = "import sys, tensorrt, octavo; assert tensorrt is octavo.tensorrt and 'onnx' not in sys.modules"
    command = 'PYTHONPATH=$("$0" -m octavo.tensorrt):$PYTHONPATH "$0" -c "$1"'
    subprocess.run(["sh", "-c", command, sys.executable, script], check=True)
