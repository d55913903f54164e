"""A network and its configuration, as the arguments of `octavo.build`. The choices are `octavo trtexec`'s."""

import re
from collections import Counter
from typing import Any

from .._model import ModelInfo, describe_model
from . import _calibrators
from ._base import RefusalError, not_covered
from ._config import NO_LIMIT, IBuilderConfig
from ._dims import Dims, from_numpy
from ._enums import BuilderFlag, DataType, DeviceType, NetworkDefinitionCreationFlag, TensorFormat
from ._logger import ILogger
from ._network import ILayer, INetworkDefinition, ITensor

_PRECISIONS = {DataType.FLOAT: "fp32", DataType.HALF: "fp16", DataType.INT8: "int8"}
_FLOATS = (DataType.FLOAT, DataType.HALF)
_OTHER_PRECISIONS = (BuilderFlag.BF16, BuilderFlag.FP8, BuilderFlag.INT4)
_IDLE_FLAGS = (
    BuilderFlag.REFIT,
    BuilderFlag.REFIT_IDENTICAL,
    BuilderFlag.STRIP_PLAN,
    BuilderFlag.WEIGHT_STREAMING,
)
# Layouts with the channels last, and the multiple to which TensorRT pads those.
_CHANNELS_LAST = {
    TensorFormat.HWC: 1,
    TensorFormat.DHWC: 1,
    TensorFormat.HWC8: 8,
    TensorFormat.DHWC8: 8,
    TensorFormat.HWC16: 16,
}


def _has_channels_last(tensor: ITensor) -> bool:
    if TensorFormat.LINEAR.is_in(tensor.allowed_formats):
        return False
    shape = tensor.shape
    for layout, multiple in _CHANNELS_LAST.items():
        rank = 5 if layout.name.startswith("D") else 4
        if layout.is_in(tensor.allowed_formats) and len(shape) == rank and shape[1] % multiple == 0:
            return True
    asked = " or ".join(layout.name for layout in TensorFormat if layout.is_in(tensor.allowed_formats))
    raise RefusalError(
        f"{tensor.name!r}, of shape {shape}, cannot be {asked or 'in no format'}: "
        "an engine takes and gives dense arrays; allow LINEAR, or HWC for four axes"
    )


def _converted_by_engine(tensor: ITensor) -> bool:
    """Not for UINT8: TensorRT casts that, where an I/O format would take it for codes."""
    changed = tensor.dtype is not tensor._model_dtype
    return changed and tensor._model_dtype in _FLOATS and tensor.dtype in (DataType.HALF, DataType.INT8)


class Translation:
    """`model` and `options` are for `octavo.build`. `calibrator` is set if it is owed a cache."""

    def __init__(self, network: INetworkDefinition, config: IBuilderConfig, logger: ILogger) -> None:
        self._network, self._config, self._logger = network, config, logger
        if config.default_device_type is DeviceType.DLA:
            not_covered("DeviceType.DLA")
        if network._source is None:
            raise RefusalError("the network is empty: no OnnxParser has parsed a model into it")
        if not network._outputs:
            raise RefusalError("the network has no output; mark one")
        for kind, things in ("tensors", network._tensors), ("layers", network._layers):
            for name, count in Counter(thing.name for thing in things).items():
                if count > 1:
                    raise RefusalError(f"{count} {kind} are named {name!r}; give each its own name")
        for flag in filter(config.get_flag, _IDLE_FLAGS):
            self._warn(f"{flag} has no effect: an engine always holds its weights, and they are fixed")

        ports = list(dict.fromkeys(network._inputs + network._outputs))
        casts = [
            port for port in ports if port.dtype is not port._model_dtype and not _converted_by_engine(port)
        ]
        shapes = self._shapes()
        self.model = network._source.edited(network, casts)
        self.calibrator: _calibrators.IInt8Calibrator | None = None
        self.options: dict[str, Any] = {
            "shape": shapes,
            "io_format": self._io_formats(ports),
            "sparsity": config.get_flag(BuilderFlag.SPARSE_WEIGHTS),
            "workspace": config.max_workspace_size if config.max_workspace_size < NO_LIMIT >> 1 else None,
        }
        info = describe_model(self.model, shape={name: bounds[1] for name, bounds in shapes.items()})
        self._choose_constraints(info)
        self._choose_precision(info)

    def _warn(self, message: str) -> None:
        self._logger.log(ILogger.WARNING, message)

    def _shapes(self) -> dict[str, list[Dims]]:
        """An engine has one range for each input, so that spans all the profiles."""
        profiles, inputs = self._config._profiles, self._network._inputs
        names = [tensor.name for tensor in inputs]
        for profile in filter(None, [*profiles, self._config._calibration_profile]):
            for name, bounds in profile._shapes.items():
                if name not in names:
                    raise RefusalError(f"a profile names {name!r}, which is none of the inputs {names}")
                declared = inputs[names.index(name)].shape
                for shape in bounds:
                    if not declared._allows(shape):
                        raise RefusalError(
                            f"a profile gives the input {name!r} the shape {shape}, but it is {declared}"
                        )
        if len(profiles) > 1:
            self._warn(
                f"the engine takes the shapes of all {len(profiles)} profiles, and is tuned for profile 0"
            )
        shapes = {}
        for tensor in inputs:
            if -1 not in tensor.shape:
                continue
            ranges = [profile.get_shape(tensor.name) for profile in profiles]
            if not ranges or not all(ranges):
                raise RefusalError(
                    f"the input {tensor.name!r} is {tensor.shape}, so it needs shapes "
                    "in an optimization profile, and in each if there are several"
                )
            axes = list(zip(*(shape for bounds in ranges for shape in bounds), strict=True))
            shapes[tensor.name] = [Dims(map(min, axes)), ranges[0][1], Dims(map(max, axes))]
        return shapes

    @staticmethod
    def _io_formats(ports: list[ITensor]) -> dict[str, tuple[str, str]]:
        formats = {}
        for port in ports:
            dtype = _PRECISIONS[port.dtype] if _converted_by_engine(port) else "same"
            layout = "nhwc" if _has_channels_last(port) else "nchw"
            if (dtype, layout) != ("same", "nchw"):
                formats[port.name] = (dtype, layout)
        return formats

    def _choose_precision(self, model: ModelInfo) -> None:
        """A flag allows a type, and takes none away: the model's own INT8 and FP16 always stay."""
        config = self._config
        typed = self._network.get_flag(NetworkDefinitionCreationFlag.STRONGLY_TYPED)
        for flag in filter(config.get_flag, (BuilderFlag.FP16, BuilderFlag.INT8, *_OTHER_PRECISIONS)):
            if typed:
                self._warn(f"{flag} has no effect: a strongly typed network has the model's types")
            elif flag in _OTHER_PRECISIONS:
                self._warn(f"{flag} has no effect: Octavo computes in INT8, FP16 and FP32")
        int8 = config.get_flag(BuilderFlag.INT8) and not typed
        float_type = "fp16" if config.get_flag(BuilderFlag.FP16) and not typed else model.float_type
        self.options |= {"float": float_type, "precision": "int8" if int8 or model.quantized else float_type}

        ranged = [tensor for tensor in self._network._tensors if tensor.dynamic_range]
        if int8 and not model.quantized:
            self._choose_ranges(ranged, model)
        elif ranged or config.int8_calibrator is not None:
            why = ": the model has its own scales" if model.quantized else " without BuilderFlag.INT8"
            self._warn(f"the calibrator and dynamic ranges have no effect{why}")

    def _choose_ranges(self, ranged: list[ITensor], model: ModelInfo) -> None:
        calibrator = self._config.int8_calibrator
        ranges = {} if calibrator is None else _calibrators.cached_ranges(calibrator)
        if calibrator is not None and not ranges:
            types = {
                tensor: from_numpy(info.dtype) or tensor.dtype
                for tensor, info in zip(self._network._inputs, model.inputs, strict=True)
            }
            self.options["calib"] = _calibrators.batches(calibrator, self._calibration_shapes(), types)
            self.options["calibrator"] = _calibrators.method_of(calibrator)
            self.calibrator = calibrator
        # Scripts give every tensor a range, but weights have their own scales and integers need none.
        for tensor in ranged:
            if tensor._range and not tensor._is_constant and tensor._model_dtype in _FLOATS:
                ranges[tensor.name] = max(map(abs, tensor._range))
        if calibrator is None and not ranges:
            raise RefusalError(
                "BuilderFlag.INT8 needs a calibrator, dynamic ranges or a model with Q/DQ nodes"
            )
        # A cache holds no zero points, so only a symmetric engine can be built again from one.
        self.options |= {"ranges": ranges or None, "symmetric": True}

    def _calibration_shapes(self) -> dict[ITensor, Dims]:
        profile = self._config._calibration_profile
        shapes = {}
        for tensor in self._network._inputs:
            bounds = (profile and profile.get_shape(tensor.name)) or self.options["shape"].get(tensor.name)
            shapes[tensor] = bounds[1] if bounds else tensor.shape
        return shapes

    def _choose_constraints(self, model: ModelInfo) -> None:
        config = self._config
        obey = config.get_flag(BuilderFlag.OBEY_PRECISION_CONSTRAINTS)
        prefer = config.get_flag(BuilderFlag.PREFER_PRECISION_CONSTRAINTS) or config.get_flag(
            BuilderFlag.STRICT_TYPES
        )
        constrained = [layer for layer in self._network if layer.precision_is_set or layer._output_types]
        if not (obey or prefer):
            if constrained:
                self._warn(
                    "layers' precisions and output types have no effect "
                    "without OBEY_ or PREFER_PRECISION_CONSTRAINTS"
                )
            return
        # Scripts also constrain constants and the arithmetic of shapes, which have no precision to choose.
        floats = {
            node.name for node in model.nodes if any(tensor.dtype.kind == "f" for tensor in node.outputs)
        }
        layer_rules, output_rules = {}, {}
        for layer in constrained:
            if layer.name not in floats:
                continue
            glob = re.sub(r"[*?[\\]", r"\\\g<0>", layer.name)
            if layer.precision_is_set and (precision := self._precision(layer, layer.precision, obey)):
                layer_rules[glob] = precision
            # A rule is for a whole node, so the widest type wins. INT8 needs none: a result is rounded if
            # its readers are INT8.
            types = {self._precision(layer, dtype, obey) for dtype in layer._output_types.values()}
            if widest := next((precision for precision in ("fp32", "fp16") if precision in types), None):
                output_rules[glob] = widest
        self.options |= {
            "layer_precision": layer_rules,
            "output_precision": output_rules,
            "soft_precision": not obey,
        }

    def _precision(self, layer: ILayer, dtype: DataType, obey: bool) -> str | None:
        if dtype in _PRECISIONS:
            return _PRECISIONS[dtype]
        cause = f"the layer {layer.name!r} cannot be {dtype.name}"
        if obey:
            raise RefusalError(f"{cause}; use FLOAT, HALF or INT8, or PREFER_PRECISION_CONSTRAINTS")
        self._warn(f"{cause}, so it is {'FLOAT' if dtype is DataType.BF16 else 'left as planned'}")
        return "fp32" if dtype is DataType.BF16 else None
