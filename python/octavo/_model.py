"""What a model or an engine takes, gives and consists of."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from . import _arguments, _core


@dataclass(frozen=True)
class TensorInfo:
    """A tensor's name, type and shape. A free dimension is a string, such as "batch".

    `scale` and `zero_point` are set if it holds INT8 codes. An engine's input with free dimensions has `opt`,
    the shape that it was tuned at, and `min` and `max` if it is bounded. `from_data` says that its shape
    depends on the inputs' values.
    """

    name: str
    dtype: np.dtype[Any]
    shape: tuple[int | str, ...]
    layout: str
    scale: float | None = None
    zero_point: int | None = None
    min: tuple[int, ...] | None = None
    opt: tuple[int, ...] | None = None
    max: tuple[int, ...] | None = None
    from_data: bool = False


@dataclass(frozen=True)
class NodeInfo:
    """One of a model's nodes. `outputs` is empty if it computes nothing, as a Constant does."""

    name: str
    outputs: tuple[TensorInfo, ...]


@dataclass(frozen=True)
class ModelInfo:
    """A model's inputs, outputs and nodes, in its own order and under the names that `build` matches."""

    inputs: tuple[TensorInfo, ...]
    outputs: tuple[TensorInfo, ...]
    nodes: tuple[NodeInfo, ...]
    quantized: bool
    float_type: str


def tensor_infos(tensors: list[dict[str, Any]]) -> tuple[TensorInfo, ...]:
    return tuple(TensorInfo(**{**fields, "dtype": np.dtype(fields["dtype"])}) for fields in tensors)


def describe_model(model: _arguments.Model, *, shape: Mapping[str, Sequence[int]] | None = None) -> ModelInfo:
    """Reads a model without building it. `shape` fixes inputs' sizes, which some models need to be read."""
    inputs, outputs, nodes, quantized, float_type = _core.describe_model(
        _arguments.model(model), _arguments.shapes("shape", shape)
    )
    described = tuple(NodeInfo(name, tensor_infos(tensors)) for name, tensors in nodes)
    return ModelInfo(tensor_infos(inputs), tensor_infos(outputs), described, quantized, float_type)
