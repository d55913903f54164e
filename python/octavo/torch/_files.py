"""Writing what is exported."""

import json
import tempfile
import warnings
from pathlib import Path
from typing import Any

import onnx

from .._build import build
from .._engine import Engine
from .._errors import OctavoWarning


def write_ranges(qdq_model: onnx.ModelProto, float_model: onnx.ModelProto, path: Path) -> None:
    """Writes the Q/DQ model's ranges, and checks that they give `float_model` the same roundings."""

    def roundings(engine: Engine) -> set[float]:
        layers = engine.inspect()["layers"]
        return {tensor.get("scale") or 0.0 for layer in layers for tensor in layer["inputs"]}

    def suffice(ranges: Any) -> bool:
        return roundings(build(float_model, ranges=ranges, device="cpu", log=lambda *_: None)) == wanted

    engine = build(qdq_model, device="cpu", log=lambda *_: None)
    wanted = roundings(engine)
    engine.export_ranges(path)
    if suffice(path):
        return
    if path.suffix != ".cache":
        # The engine may have named views that it makes only of the Q/DQ model. The model's own names last.
        weights = {name: entry for name, entry in engine.ranges().items() if _is_for_weights(entry)}
        entries = weights | _activation_ranges(qdq_model)
        if suffice(entries):
            replace_file(path, json.dumps(entries).encode())
            return
    warnings.warn(
        f"an engine built from {path} will not round as this model does; the Q/DQ model keeps everything",
        OctavoWarning,
        stacklevel=3,
    )


def _is_for_weights(entry: Any) -> bool:
    return isinstance(entry, dict) and "amax" in entry


def _activation_ranges(model: onnx.ModelProto) -> dict[str, Any]:
    constants = {tensor.name: tensor for tensor in model.graph.initializer}
    ranges: dict[str, Any] = {}
    for node in model.graph.node:
        if node.op_type == "QuantizeLinear":
            scale, zero = (onnx.numpy_helper.to_array(constants[name]) for name in node.input[1:])
            low, high = (-127, 127) if zero.dtype == "int8" else (-zero.item(), 255 - zero.item())
            ranges[node.input[0]] = [low * scale.item(), high * scale.item()]
    return ranges


def replace_file(path: Path, content: bytes) -> None:
    """Writes aside and renames in, so that a failure leaves no half of a file."""
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        Path(folder, path.name).write_bytes(content)
        Path(folder, path.name).replace(path)
