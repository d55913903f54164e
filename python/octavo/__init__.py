"""Octavo builds and runs INT8 engines for ONNX models, on NVIDIA GPUs and CPUs.

engine = octavo.build("model.onnx", calib=batches)
outputs = engine.run({"x": x})
"""

import importlib
from typing import TYPE_CHECKING

from . import _core, _nvrtc

if TYPE_CHECKING:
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

if not TYPE_CHECKING:
    # NumPy takes most of the time to import all this, and the `octavo` command needs none of it.
    def __getattr__(name: str) -> object:
        if name in __all__:
            for module in (
                "._build",
                "._compare",
                "._context",
                "._data",
                "._engine",
                "._errors",
                "._model",
                "._tensors",
            ):
                members = vars(importlib.import_module(module, __name__))
                globals().update({key: members[key] for key in __all__ if key in members})
            return globals()[name]
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
