"""Quantization-aware training for PyTorch models, rounding exactly where the engine does.

    import octavo.torch

    model = octavo.torch.prepare(float_model, example, calib=loader)
    ...  # Fine-tune `model` as any other module.
    model.export("model.onnx")

It needs `torch`, `onnx` and `onnxscript`, which the extra `octavo[torch]` installs.
"""

from ._capture import ExportError
from ._model import QuantizedModel, prepare
from ._quantizers import ActivationQuantizer, WeightQuantizer

__all__ = ["ActivationQuantizer", "ExportError", "QuantizedModel", "WeightQuantizer", "prepare"]
