"""The classes that a script's calibrator derives from, and the conversation that a build has with it."""

import itertools
import json
import re
import struct
from collections.abc import Iterator, Sequence
from typing import Any, SupportsInt

import numpy as np
from numpy.typing import NDArray

from . import _memory
from ._base import Buffer, RefusalError, Scoped, bytes_of, require_type
from ._dims import Dims, nptype
from ._enums import CalibrationAlgoType, DataType
from ._network import ITensor

# TensorRT's name in a cache's header, and Octavo's method.
_METHODS = {
    CalibrationAlgoType.LEGACY_CALIBRATION: ("LegacyCalibration", "percentile"),
    CalibrationAlgoType.ENTROPY_CALIBRATION: ("EntropyCalibration", "entropy"),
    CalibrationAlgoType.ENTROPY_CALIBRATION_2: ("EntropyCalibration2", "entropy"),
    CalibrationAlgoType.MINMAX_CALIBRATION: ("MinMaxCalibration", "minmax"),
}


class IInt8Calibrator(Scoped):
    """Override `get_batch`, and the two cache methods to keep the result. What they raise propagates."""

    def get_algorithm(self) -> CalibrationAlgoType:
        raise NotImplementedError(f"{type(self).__name__} must override get_algorithm()")

    def get_batch_size(self) -> int:
        """Never asked for: the batch is the first size of the calibration profile, or of the input."""
        return 1

    def get_batch(self, names: list[str]) -> Sequence[SupportsInt] | None:
        """A device address for each name, or None after the last batch. Floats are float32."""
        raise NotImplementedError(f"{type(self).__name__} must override get_batch(names)")

    def read_calibration_cache(self) -> Buffer | None:
        return None

    def write_calibration_cache(self, cache: memoryview) -> None:
        pass


class IInt8EntropyCalibrator(IInt8Calibrator):
    def get_algorithm(self) -> CalibrationAlgoType:
        return CalibrationAlgoType.ENTROPY_CALIBRATION


class IInt8EntropyCalibrator2(IInt8Calibrator):
    def get_algorithm(self) -> CalibrationAlgoType:
        return CalibrationAlgoType.ENTROPY_CALIBRATION_2


class IInt8MinMaxCalibrator(IInt8Calibrator):
    def get_algorithm(self) -> CalibrationAlgoType:
        return CalibrationAlgoType.MINMAX_CALIBRATION


class IInt8LegacyCalibrator(IInt8Calibrator):
    """Clips at a quantile. The regression cutoff and the histogram cache are never asked for."""

    def get_algorithm(self) -> CalibrationAlgoType:
        return CalibrationAlgoType.LEGACY_CALIBRATION

    def get_quantile(self) -> float:
        return 0.9999


def method_of(calibrator: IInt8Calibrator) -> str:
    """As `octavo.build` takes it."""
    algorithm = calibrator.get_algorithm()
    require_type("the result of get_algorithm()", algorithm, CalibrationAlgoType)
    if algorithm is not CalibrationAlgoType.LEGACY_CALIBRATION:
        return _METHODS[algorithm][1]
    quantile = getattr(calibrator, "get_quantile", IInt8LegacyCalibrator().get_quantile)()
    if not 0 < quantile <= 1:
        raise RefusalError(f"get_quantile() must be above 0 and at most 1, not {quantile}")
    return f"percentile:{100 * quantile:.10g}"


def _read_input(tensor: ITensor, shape: Dims, pointer: SupportsInt, batch: int) -> NDArray[Any]:
    what = f"the input {tensor.name!r} of calibration batch {batch}"
    address = _memory.address_of(f"the address of {what}", pointer)
    is_index = tensor.dtype in (DataType.INT32, DataType.INT64, DataType.BOOL)
    return _memory.read(what, address, tuple(shape), nptype(tensor.dtype) if is_index else np.float32)


def batches(
    calibrator: IInt8Calibrator, shapes: dict[ITensor, Dims], types: dict[ITensor, DataType]
) -> Iterator[dict[str, NDArray[Any]]]:
    """Copies of the script's batches, since it reuses its buffers, in the `types` that the model takes."""
    names, count = [tensor.name for tensor in shapes], 0
    # A StopIteration from get_batch ends the data too, and scripts rely on that.
    for pointers in map(calibrator.get_batch, itertools.repeat(names)):
        if pointers is None:
            break
        if not isinstance(pointers, Sequence | np.ndarray):
            raise TypeError(
                f"get_batch must give a list with an address for each of {names}, not {pointers!r}"
            )
        if len(pointers) == 0:
            break
        if len(pointers) != len(names):
            raise RefusalError(f"get_batch gave {len(pointers)} addresses for the inputs {names}")
        yield {
            tensor.name: _read_input(tensor, shape, pointer, count).astype(nptype(types[tensor]), copy=False)
            for (tensor, shape), pointer in zip(shapes.items(), pointers, strict=True)
        }
        count += 1
    if count == 0:
        raise RefusalError("the calibrator gave neither a cache nor a batch")


def cached_ranges(calibrator: IInt8Calibrator) -> dict[str, float]:
    """Each tensor's largest magnitude, under any header. Empty if there is no cache."""
    cache = calibrator.read_calibration_cache()
    if cache is None:
        return {}
    stored = bytes_of("the result of read_calibration_cache()", cache)
    text = stored.decode(json.detect_encoding(stored), errors="replace")
    ranges = {}
    for number, line in enumerate(text.rstrip("\0").splitlines(), 1):
        if entry := re.fullmatch(r"(.+):\s*([0-9a-fA-F]{1,8})\s*", line):
            ranges[entry[1]] = 127 * struct.unpack(">f", bytes.fromhex(entry[2].zfill(8)))[0]
        elif line.strip() and (ranges or not line.startswith("TRT-")):
            raise RefusalError(
                f"line {number} of the calibration cache is {line[:60]!r}, not 'name: 3c010204'; "
                "delete the cache to calibrate again"
            )
    return ranges


def write_cache(calibrator: IInt8Calibrator, exported: bytes) -> None:
    """Hands over a cache that an engine exported, under the header of the script's own algorithm."""
    header = f"TRT-101600-{_METHODS[calibrator.get_algorithm()][0]}\n"
    calibrator.write_calibration_cache(memoryview(header.encode() + exported.partition(b"\n")[2]))
