"""The model that is fine-tuned, and how it is made."""

import copy
import itertools
import os
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import onnx
import torch
from torch import Tensor, fx, nn

from .._build import build
from .._errors import InputError, InputTypeError
from ._capture import Capture, ExportError, module_path
from ._files import replace_file, write_ranges
from ._onnx import Edge, Template
from ._placement import Placement
from ._quantizers import ActivationQuantizer, WeightQuantizer


def prepare(
    model: nn.Module,
    example: Any,
    calib: Iterable[Any],
    *,
    calibrator: str = "mse",
    symmetric: bool = False,
    keep_float: Iterable[str] = (),
    dynamic_shapes: Any = None,
) -> "QuantizedModel":
    """Returns a copy of `model` with calibrated fake quantizers wherever the engine would round.

    Args:
        model: An FP32 module that `torch.export` can capture. It is left as it is.
        example: Its input: a tensor, a tuple of positional arguments or a dict of keyword arguments.
        calib: Batches in the form of `example`, such as a `DataLoader`. Further items, such as labels, are
            ignored.
        calibrator: `mse`, `minmax`, `entropy` or `percentile:P`.
        symmetric: Use signed INT8 with zero point 0 everywhere, as TensorRT needs.
        keep_float: Globs of module names, as in `named_modules()`. These and their children stay float.
        dynamic_shapes: As for `torch.export.export`. By default only each input's first axis is free.

    Raises:
        ExportError: The model cannot be captured or written as ONNX, or has nothing to quantize.
        InputError: The engine refuses the model or the data.
    """
    if not isinstance(model, nn.Module) or isinstance(model, QuantizedModel):
        raise InputTypeError(f"model must be a float torch.nn.Module, but is a {type(model).__name__}")
    for name, parameter in model.named_parameters():
        if parameter.is_floating_point() and parameter.dtype != torch.float32:
            raise ExportError(f"parameter '{name}' is {parameter.dtype}", "prepare model.float()")
    _check_calibrator(calibrator)
    float_modules = _matching_modules(model, [keep_float] if isinstance(keep_float, str) else keep_float)

    own = copy.deepcopy(model).cpu().eval()
    result = QuantizedModel(own, Capture(own, example, dynamic_shapes), float_modules, symmetric)
    result._add_quantizers(result._place(calib, calibrator))
    result.training = model.training
    for copied, original in zip(own.modules(), model.modules(), strict=True):
        copied.training = original.training
    return result.to(next(model.parameters(), torch.empty(0)).device)


def _check_calibrator(calibrator: str) -> None:
    if calibrator == "auto":
        raise InputError(
            "the calibrator 'auto' rescales channels and weights, so its ranges do not fit the PyTorch model",
            "mse, minmax, entropy or percentile:P",
        )


def _matching_modules(model: nn.Module, globs: Iterable[str]) -> set[str]:
    names = [name for name, _ in model.named_modules(remove_duplicate=False)]
    matches: set[str] = set()
    for glob in globs:
        found = {name for name in names if fnmatchcase(name, glob) or fnmatchcase(name, glob + ".*")}
        if not found:
            raise InputError(f"keep_float: '{glob}' matches none of the model's named_modules()")
        matches |= found
    return matches


class QuantizedModel(nn.Module):
    """A model that computes as its INT8 engine will, and trains like any other. `prepare` makes it.

    Attributes:
        model: The copy of the float model, which holds the weights. Called directly, it rounds nothing.
        activation_quantizers: One for each set of tied tensors, named after the first edge that it rounds.
        weight_quantizers: One for each INT8 product, named after its node.
    """

    def __init__(self, model: nn.Module, capture: Capture, float_modules: set[str], symmetric: bool) -> None:
        super().__init__()
        self.model = model
        self.activation_quantizers = nn.ModuleDict()
        self.weight_quantizers = nn.ModuleDict()
        self._capture, self._template = capture, Template(capture)
        self._float_modules, self._symmetric = float_modules, symmetric
        self._quantizers: dict[Edge, ActivationQuantizer | WeightQuantizer] = {}
        self._sparse_axes: dict[Edge, int] = {}

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        """Takes the arguments that the example had, and returns what the float model would."""
        return self._capture.run(self.model, self._capture.flatten(args, kwargs), self._round)

    def scale_parameters(self) -> Iterator[nn.Parameter]:
        """The logarithms of the scales' learned factors. `model.parameters()` has all other parameters."""
        return itertools.chain(self.activation_quantizers.parameters(), self.weight_quantizers.parameters())

    def calibrate(self, calib: Iterable[Any], calibrator: str = "mse") -> None:
        """Sets every scale afresh, for the present weights and masks. Arguments are as for `prepare`."""
        _check_calibrator(calibrator)
        for edge, quantizer in self._quantizers.items():
            if isinstance(quantizer, WeightQuantizer):
                quantizer.fit(self._weights(edge))
        for tied in self._place(calib, calibrator).activations:
            for edge in tied.edges:
                if isinstance(known := self._quantizers.get(edge), ActivationQuantizer):
                    known.set_grid(tied.scale, tied.zero_point)

    def prune(self, skip: Iterable[str] = ()) -> None:
        """Masks the two smallest of every four weights, in each INT8 product that has 2:4 kernels.

        The masks hold through training, and are part of `state_dict()` and of what is exported.

        Args:
            skip: Globs of module names. These and their children stay dense.
        """
        dense = _matching_modules(self.model, [skip] if isinstance(skip, str) else skip)
        for edge, axis in self._sparse_axes.items():
            quantizer = self._quantizers[edge]
            assert isinstance(quantizer, WeightQuantizer)
            if module_path(self._capture.nodes[edge.reader]) not in dense:
                quantizer.prune(self._weights(edge), axis)

    def to_onnx(self) -> onnx.ModelProto:
        """The Q/DQ model of eval mode, which `octavo.build` takes as it is."""
        for name, parameter in self.named_parameters():
            if parameter.isnan().any():
                raise ExportError(f"parameter '{name}' holds NaN", "train with a lower learning rate")
        return self._template.fill(self.model, self._quantizers, qdq=True)

    def export(self, path: str | os.PathLike[str], *, ranges: str | os.PathLike[str] | None = None) -> None:
        """Writes the Q/DQ model to `path`; or, given `ranges`, a float model there and its ranges file.

        Args:
            path: The ONNX file.
            ranges: JSON, or a TensorRT calibration cache if the name ends in `.cache`.
        """
        proto = self.to_onnx()
        if ranges is not None:
            qdq, proto = proto, self._template.fill(self.model, self._quantizers, qdq=False)
            write_ranges(qdq, proto, Path(ranges))
        replace_file(Path(path), proto.SerializeToString())

    def _round(self, reader: fx.Node, operand: fx.Node, value: Any) -> Any:
        quantizer = self._quantizers.get(Edge(reader.name, operand.name))
        return value if quantizer is None else quantizer(value)

    def _weights(self, edge: Edge) -> Tensor:
        return self._capture.constant(self.model, self._capture.nodes[edge.operand]).detach()

    def _place(self, calib: Iterable[Any], calibrator: str) -> Placement:
        if isinstance(calib, Tensor):
            calib = [calib]  # Iterating would give samples that lack the batch axis.
        kept = [node for node in self._capture.nodes.values() if module_path(node) in self._float_modules]
        engine = build(
            self._template.fill(self.model, self._quantizers, qdq=False),
            calib=map(self._capture.feed, calib),
            calibrator=calibrator,
            symmetric=self._symmetric,
            layer_precision={name: "fp32" for node in kept for name in self._template.node_names(node.name)},
            device="cpu",
        )
        return Placement(engine, self._capture, self._template)

    def _add_quantizers(self, placement: Placement) -> None:
        if not placement.weights:
            raise ExportError(
                "the engine would run nothing in INT8",
                "check that the model has a convolution or a linear layer outside keep_float, and that "
                "the calibration data is finite and not all zeros",
            )
        for tied in placement.activations:
            rounder = ActivationQuantizer()
            rounder.set_grid(tied.scale, tied.zero_point)
            self.activation_quantizers[f"{tied.edges[0].operand}_to_{tied.edges[0].reader}"] = rounder
            self._quantizers |= dict.fromkeys(tied.edges, rounder)
        for weights in placement.weights:
            quantizer = WeightQuantizer(self._weights(weights.edge), weights.axis)
            self.weight_quantizers[weights.edge.reader] = self._quantizers[weights.edge] = quantizer
            if weights.sparse_axis is not None:
                self._sparse_axes[weights.edge] = weights.sparse_axis
