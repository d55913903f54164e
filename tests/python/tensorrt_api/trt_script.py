"""The parts of a typical TensorRT script, with memory on the GPU or, without one, on the host."""

import ctypes
import json
import weakref

import numpy as np
import onnx
from onnx import numpy_helper

import octavo.tensorrt as trt
from scripts.harness.program import has_gpu

CUDA = ctypes.CDLL("libcuda.so.1") if has_gpu() else None
SHAPES = (1, 8, 6, 6), (4, 8, 6, 6), (8, 8, 6, 6)


def cuda(function, *arguments):
    assert getattr(CUDA, function)(*arguments) == 0, function


if CUDA:
    primary_context = ctypes.c_void_p()
    cuda("cuDevicePrimaryCtxRetain", ctypes.byref(primary_context), 0)
    cuda("cuCtxSetCurrent", primary_context)


class DeviceArray:
    """Converts to its address, as PyCUDA's allocations do."""

    def __init__(self, array):
        self._host = np.array(array, order="C")
        self._address = ctypes.c_uint64(self._host.ctypes.data)
        self._both = ctypes.c_void_p(self._host.ctypes.data), ctypes.c_size_t(self._host.nbytes)
        if CUDA:
            cuda("cuMemAlloc_v2", ctypes.byref(self._address), self._both[1])
            weakref.finalize(self, CUDA.cuMemFree_v2, self._address)
            self.write(array)

    def __int__(self):
        return self._address.value

    def write(self, array):
        self._host[...] = array
        if CUDA:
            cuda("cuMemcpyHtoD_v2", self._address, *self._both)
            cuda("cuCtxSynchronize")

    def read(self, stream=0):
        if CUDA:
            cuda("cuStreamSynchronize", ctypes.c_void_p(stream))
            cuda("cuMemcpyDtoH_v2", self._both[0], self._address, self._both[1])
        return self._host.copy()


def new_stream():
    stream, non_blocking = ctypes.c_void_p(), 1
    if CUDA:
        cuda("cuStreamCreate", ctypes.byref(stream), non_blocking)
    return stream.value or 0


def small_model(batch="batch"):
    """Its nodes are conv1, relu, conv[2], add and conv3."""
    model = onnx.parser.parse_model(f"""<ir_version: 8, opset_import: ["": 17]>
        small (float[{batch}, 8, 6, 6] x) => (float[{batch}, 8, 6, 6] y) {{
            a = Conv<pads = [1, 1, 1, 1]>(x, w1)
            b = Relu(a)
            c = Conv(b, w2)
            d = Add(c, b)
            y = Conv(d, w3)
        }}""")
    for node, name in zip(model.graph.node, ["conv1", "relu", "conv[2]", "add", "conv3"], strict=True):
        node.name = name
    rng = np.random.default_rng(0)
    for name, size in ("w1", 3), ("w2", 1), ("w3", 1):
        weights = rng.normal(0, 0.3 / size, (8, 8, size, size)).astype(np.float32)
        model.graph.initializer.append(numpy_helper.from_array(weights, name))
    return model


def samples(count, seed=1):
    return np.random.default_rng(seed).normal(size=(count, 8, 6, 6)).astype(np.float32)


class Messages(trt.ILogger):
    def __init__(self):
        trt.ILogger.__init__(self)
        self.errors = self.warnings = ""

    def log(self, severity, msg):
        self.errors += f"{msg}\n" * (severity == trt.Logger.ERROR)
        self.warnings += f"{msg}\n" * (severity == trt.Logger.WARNING)


def calibrator(base=trt.IInt8EntropyCalibrator2, cache=None, batch=4):
    class Calibrator(base):
        def __init__(self):
            base.__init__(self)
            self.cache, self.fetched = cache, 0
            self.batches = iter(samples(8 * batch).reshape(8, batch, 8, 6, 6))
            self.buffer = DeviceArray(samples(batch))

        def get_batch(self, names):
            assert names == ["x"]
            self.buffer.write(next(self.batches))
            self.fetched += 1
            return [int(self.buffer)]

        def read_calibration_cache(self):
            return self.cache

        def write_calibration_cache(self, cache):
            self.cache = cache.tobytes()

    return Calibrator()


class Script:
    """Has parsed a model, and is ready to build it."""

    def __init__(self, *flags, model=None, shapes=SHAPES, network_flags=0):
        self.log = Messages()
        self.builder = trt.Builder(self.log)
        self.network = self.builder.create_network(network_flags)
        assert trt.OnnxParser(self.network, self.log).parse((model or small_model()).SerializeToString())
        self.layers = {layer.name: layer for layer in self.network}
        self.config = self.builder.create_builder_config()
        for flag in flags:
            self.config.set_flag(trt.BuilderFlag[flag])
        if shapes:
            self.config.add_optimization_profile(self.profile(*shapes))

    def profile(self, *shapes, name="x"):
        profile = self.builder.create_optimization_profile()
        profile.set_shape(name, *shapes)
        return profile

    def build(self):
        plan = self.builder.build_serialized_network(self.network, self.config)
        assert plan, self.log.errors
        return trt.Runtime(self.log).deserialize_cuda_engine(plan)

    def failure(self):
        assert self.builder.build_serialized_network(self.network, self.config) is None
        return self.log.errors


def infer(engine, x, shape=None, context=None):
    """In the form of release 10."""
    context, stream = context or engine.create_execution_context(), new_stream()
    first, *outputs = engine
    assert context.set_input_shape(first, shape or x.shape)
    arrays = {first: DeviceArray(x)}
    for name in outputs:
        dtype = trt.nptype(engine.get_tensor_dtype(name))
        arrays[name] = DeviceArray(np.zeros(context.get_tensor_shape(name), dtype))
    for name, array in arrays.items():
        assert context.set_tensor_address(name, int(array))
    assert context.execute_async_v3(stream_handle=stream)
    return {name: arrays[name].read(stream) for name in outputs}


def layers_of(engine):
    text = engine.create_engine_inspector().get_engine_information(trt.LayerInformationFormat.JSON)
    return json.loads(text)["Layers"]


def layer_with(engine, node):
    return next(layer for layer in layers_of(engine) if f"[ONNX Layer: {node}]" in layer["Metadata"])
