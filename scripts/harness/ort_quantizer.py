"""ONNX Runtime's own quantizer, fed from arrays."""

import logging
from pathlib import Path
from typing import Any

from onnxruntime import quantization

from scripts.harness.program import Arrays


class Samples:
    """One sample at a time, within the range that the calibrator asks for."""

    def __init__(self, arrays: Arrays) -> None:
        self._arrays = arrays
        self.set_range(0, len(self))

    def __len__(self) -> int:
        return len(next(iter(self._arrays.values())))

    def set_range(self, start_index: int, end_index: int) -> None:
        self._indices = iter(range(start_index, end_index))

    def get_next(self) -> Arrays | None:
        index = next(self._indices, None)
        return None if index is None else {k: v[index : index + 1] for k, v in self._arrays.items()}


def quantize_static(
    source: Path,
    target: Path,
    samples: Arrays,
    *,
    method: str = "MinMax",
    form: str = "QDQ",
    activations: str = "QUInt8",
    weights: str = "QInt8",
    per_channel: bool = True,
    reduce_range: bool = False,
    **extra_options: Any,
) -> None:
    reader = Samples(samples)
    if method != "MinMax":
        # The histogram calibrators hold every activation of a range at once: 8 GB for 64 pictures in
        # ResNet-50. The ranges must divide the samples evenly.
        extra_options["CalibStridedMinMax"] = max(n for n in range(1, 9) if len(reader) % n == 0)
    logging.disable(logging.WARNING)
    try:
        quantization.quantize_static(
            source,
            target,
            reader,
            quant_format=quantization.QuantFormat[form],
            per_channel=per_channel,
            reduce_range=reduce_range,
            activation_type=quantization.QuantType[activations],
            weight_type=quantization.QuantType[weights],
            calibrate_method=quantization.CalibrationMethod[method],
            extra_options=extra_options,
        )
    finally:
        logging.disable(logging.NOTSET)
