"""ONNX Runtime's own quantizer, fed from arrays."""

import logging
from pathlib import Path
from typing import Any

from onnxruntime import quantization

from scripts.harness.program import Arrays, one_by_one


class Samples:
    """One sample at a time, within the range that the calibrator asks for."""

    def __init__(self, samples: Arrays | list[Arrays]) -> None:
        self._samples = samples if isinstance(samples, list) else one_by_one(samples)
        self.set_range(0, len(self))

    def __len__(self) -> int:
        return len(self._samples)

    def have_one_shape(self) -> bool:
        return len({tuple(array.shape for array in sample.values()) for sample in self._samples}) == 1

    def set_range(self, start_index: int, end_index: int) -> None:
        self._indices = iter(range(start_index, end_index))

    def get_next(self) -> Arrays | None:
        index = next(self._indices, None)
        return None if index is None else self._samples[index]


def quantize_static(
    source: Path,
    target: Path,
    samples: Arrays | list[Arrays],
    *,
    method: str = "MinMax",
    form: str = "QDQ",
    activations: str = "QUInt8",
    weights: str = "QInt8",
    per_channel: bool = True,
    reduce_range: bool = False,
    operators: list[str] | None = None,
    **extra_options: Any,
) -> None:
    reader = Samples(samples)
    if method != "MinMax":
        # The histogram calibrators hold every activation of a range at once: 8 GB for 64 pictures in
        # ResNet-50. The ranges must divide the samples evenly.
        # It also stacks them, which samples of different lengths do not allow.
        most = 8 if reader.have_one_shape() else 1
        extra_options["CalibStridedMinMax"] = max(n for n in range(1, most + 1) if len(reader) % n == 0)
    logging.disable(logging.WARNING)
    try:
        quantization.quantize_static(
            source,
            target,
            reader,
            quant_format=quantization.QuantFormat[form],
            op_types_to_quantize=operators,
            per_channel=per_channel,
            reduce_range=reduce_range,
            activation_type=quantization.QuantType[activations],
            weight_type=quantization.QuantType[weights],
            calibrate_method=quantization.CalibrationMethod[method],
            extra_options=extra_options,
        )
    finally:
        logging.disable(logging.NOTSET)
