"""Tiny exports of transformers, as the tests store them, and inputs for them.

A stored export is the exporter's own graph, compressed, less the values of its large random weights. Each of
those keeps its mean and deviation, and is drawn again from a seed when the file is loaded.
"""

import lzma
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

from scripts.harness.program import ROOT, Array, Arrays

FOLDER = ROOT / "tests/e2e/exports"
SUFFIX = ".onnx.xz"
VOCABULARY, POSITIONS, PADDING_ID = 100, 160, 1
_SMALLEST_STRIPPED = 256


def _tensors(model: onnx.ModelProto) -> Iterator[onnx.TensorProto]:
    yield from model.graph.initializer
    for node in model.graph.node:
        yield from (attribute.t for attribute in node.attribute if attribute.HasField("t"))


def _is_random(values: Array) -> bool:
    """Masks and index tables repeat their values, or are not floats."""
    large = values.dtype == np.float32 and values.size >= _SMALLEST_STRIPPED
    return large and np.unique(values).size > 0.9 * values.size


def store(model: onnx.ModelProto, name: str) -> None:
    """Changes `model`. Also drops the exporter's stack traces, which hold the paths of its machine."""
    graph = model.graph
    for holder in (graph, *graph.node, *graph.input, *graph.output, *graph.value_info, *graph.initializer):
        holder.ClearField("doc_string")
        holder.ClearField("metadata_props")
    for tensor in _tensors(model):
        values = numpy_helper.to_array(tensor)
        if _is_random(values):
            tensor.ClearField("raw_data")
            tensor.doc_string = f"normal {values.mean():.3g} {values.std():.3g}"
    FOLDER.mkdir(exist_ok=True)
    (FOLDER / (name + SUFFIX)).write_bytes(lzma.compress(model.SerializeToString()))


def stored_names() -> list[str]:
    return sorted(path.name.removesuffix(SUFFIX) for path in FOLDER.glob("*" + SUFFIX))


def load(name: str) -> onnx.ModelProto:
    model = onnx.load_from_string(lzma.decompress(Path(FOLDER, name + SUFFIX).read_bytes()))
    random = np.random.default_rng(0)
    for tensor in _tensors(model):
        if tensor.doc_string.startswith("normal "):
            mean, deviation = map(float, tensor.doc_string.split()[1:])
            tensor.raw_data = random.normal(mean, deviation, tuple(tensor.dims)).astype("<f4").tobytes()
    return model


@dataclass(frozen=True)
class Sizes:
    batch: int
    tokens: int = 1  # A picture of free size is 24 + 3 * tokens by 32 + 2 * tokens pixels.
    past: int = 0  # For the models that take one.
    masked_row: bool = False  # Nothing of the last sequence may be attended to.


def make_inputs(model: onnx.ModelProto, sizes: Sizes, seed: int = 0) -> Arrays:
    """The first sample is whole, and the others end in padding."""
    random = np.random.default_rng(seed)
    batch, tokens = sizes.batch, sizes.tokens
    past = sizes.past if any(value.name.startswith("past") for value in model.graph.input) else 0
    height, width = 24 + 3 * tokens, 32 + 2 * tokens

    def kept(length: int) -> Array:
        ends = np.append(length, random.integers((length + 1) // 2, length + 1, batch))[:batch]
        return np.arange(length) < ends[:, None]

    real = kept(tokens)
    attended = np.concatenate([np.ones((batch, past), bool), real], axis=1)
    attended[-1:] &= not sizes.masked_row
    whole_numbers = {
        "input_ids": np.where(real, random.integers(2, VOCABULARY, real.shape), PADDING_ID),
        "attention_mask": attended,
        "token_type_ids": random.integers(0, 2, real.shape),
        "pixel_mask": kept(height)[:, :, None] & kept(width)[:, None, :],
    }
    inputs: Arrays = {}
    for value in model.graph.input:
        if value.name in whole_numbers:
            inputs[value.name] = whole_numbers[value.name].astype(np.int64)
            continue
        free = iter([batch, past] if value.name.startswith("past") else [batch, height, width])
        shape = [dim.dim_value or next(free) for dim in value.type.tensor_type.shape.dim]
        inputs[value.name] = random.standard_normal(shape, np.float32)
    return inputs
