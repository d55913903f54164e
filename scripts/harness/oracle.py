"""ONNX Runtime as the oracle, and the measure of a difference from it."""

import numpy as np
import onnx
import onnxruntime as ort

from scripts.harness.program import Array, Arrays


class Oracle:
    """Runs a model node by node, as it is written, unless `optimize` is set."""

    def __init__(self, model: onnx.ModelProto, threads: int = 1, optimize: bool = False) -> None:
        ort.disable_telemetry_events()
        options = ort.SessionOptions()
        options.intra_op_num_threads = threads
        options.log_severity_level = 4
        if not optimize:
            options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
        self._session = ort.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
        self._names = [output.name for output in self._session.get_outputs()]

    def __call__(self, inputs: Arrays) -> Arrays:
        return dict(zip(self._names, self._session.run(self._names, inputs), strict=True))


def inner_tensor(model: onnx.ModelProto, name: str, inputs: Arrays) -> Array:
    probed = onnx.load_from_string(model.SerializeToString())
    probed.graph.output.append(onnx.ValueInfoProto(name=name))
    return Oracle(probed)(inputs)[name]


def sqnr_db(expected: Array, actual: Array) -> float:
    """The signal-to-noise ratio. Infinities and NaNs must stand in the same places."""
    expected, actual = expected.astype(np.float64), actual.astype(np.float64)
    finite = np.isfinite(expected)
    if not np.array_equal(expected[~finite], actual[~finite], equal_nan=True):
        return -np.inf
    signal, noise = np.sum(expected[finite] ** 2), np.sum((expected[finite] - actual[finite]) ** 2)
    if noise == 0:
        return np.inf
    return float(10 * np.log10(signal / noise)) if signal > 0 and np.isfinite(noise) else -np.inf
