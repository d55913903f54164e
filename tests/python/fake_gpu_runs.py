"""Runs in a process whose driver is fake_driver.c, on a stand-in for CuPy. Each run gets a heading."""

import ctypes
import sys
import types

import numpy as np

import octavo
import octavo.tensorrt as trt
from tests.python.foreign import Foreign

CURRENT, NAMED = 100_000, 200_000
DEVICE_TYPE_OFFSET, CUDA = 8, 2  # In a DLTensor.

capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class GpuArray(np.ndarray):
    def __dlpack__(self, stream):
        capsule = np.asarray(self).__dlpack__()
        ctypes.c_int.from_address(capsule_pointer(capsule, b"dltensor") + DEVICE_TYPE_OFFSET).value = CUDA
        return capsule

    def __dlpack_device__(self):
        return CUDA, 0


space = types.SimpleNamespace
cuda = space(get_current_stream=lambda gpu: space(ptr=CURRENT), runtime=space(getDevice=lambda: 0))
sys.modules["cupy"] = space(ndarray=GpuArray, empty=GpuArray, cuda=cuda)

engine = octavo.load(sys.argv[1], "cuda", log=lambda *_: None)
host = np.arange(32, dtype=np.float32).reshape(8, 4)
x, y, z = (host.copy().view(GpuArray) for _ in range(3))


def run(heading, a=x, b=x, **options):
    print("#", heading, flush=True)
    return engine.run({"a": a, "b": b}, **options)["y"]


run("first", outputs={"y": y})
run("second address", outputs={"y": z})
run("again", outputs={"y": y})
run("named", outputs={"y": y}, stream=NAMED)
print("# wait", flush=True)
engine.wait()
assert type(run("host", host, host)) is np.ndarray
assert type(run("new output")) is GpuArray
assert type(run("strided and mixed", x[::-1], host)) is GpuArray
assert run("in place", outputs={"y": x[::-1]}).base is not None
result = run("foreign", Foreign(y), Foreign(z[::-1]))
assert (result.__dlpack_device__(), result.numpy().shape) == ((CUDA, 0), (8, 4))
np.testing.assert_array_equal(octavo._tensors.to_numpy(z[::-2, 1:], "z"), host[::-2, 1:])

errors = []
logger = trt.Logger()
logger.log = lambda severity, message: errors.append(message)
assert not trt.ICudaEngine(engine, logger).create_execution_context().execute_async_v3(7)
assert "7 is not the handle" in errors[0]
