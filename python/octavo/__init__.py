"""Octavo builds and runs INT8 engines for ONNX models, on NVIDIA GPUs and CPUs.

engine = octavo.build("model.onnx", calib=batches)
outputs = engine.run({"x": x})
"""

from . import _core, _nvrtc
from ._build import Sample, build
from ._compare import compare, diff
from ._context import Context
from ._data import Preprocessing
from ._engine import Engine, load
from ._errors import Error, InputError, InputTypeError, OctavoWarning
from ._model import ModelInfo, NodeInfo, TensorInfo, describe_model
from ._tensors import DeviceArray

__all__ = [
    "Context",
    "DeviceArray",
    "Engine",
    "Error",
    "InputError",
    "InputTypeError",
    "ModelInfo",
    "NodeInfo",
    "OctavoWarning",
    "Preprocessing",
    "Sample",
    "TensorInfo",
    "build",
    "compare",
    "describe_model",
    "diff",
    "load",
]
__version__: str = _core.version()

_nvrtc.announce()
