"""Gives weights the 2:4 pattern, for timing. Without fine-tuning that ruins a model's accuracy."""

from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

from scripts.harness.program import Array


def two_of_four(weights: Array, axis: int) -> Array:
    """Keeps the two largest of every four successive weights along `axis`."""
    rows = np.moveaxis(weights, axis, -1)
    depth = rows.shape[-1]
    sizes = np.pad(np.abs(rows), [(0, 0)] * (rows.ndim - 1) + [(0, -depth % 4)])
    ranks = sizes.reshape(*rows.shape[:-1], -1, 4).argsort(-1).argsort(-1).reshape(sizes.shape)
    return np.ascontiguousarray(np.moveaxis(rows * (ranks[..., :depth] >= 2), -1, axis))


def prune_matrices(path: Path) -> None:
    """Prunes the weights of each MatMul in this model."""
    model = onnx.load(path)
    multiplied = {node.input[1] for node in model.graph.node if node.op_type == "MatMul"}
    for tensor in model.graph.initializer:
        if tensor.name in multiplied and len(tensor.dims) == 2:
            pruned = two_of_four(numpy_helper.to_array(tensor), 0)
            tensor.CopyFrom(numpy_helper.from_array(pruned, tensor.name))
    onnx.save(model, path)
