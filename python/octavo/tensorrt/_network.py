"""A parsed model as TensorRT shows it: a layer for each ONNX node, with the script's changes and wishes."""

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING

from ._base import Interface, item_at, require_type
from ._dims import Dims, ShapeLike, dims_of
from ._enums import DataType, LayerType, NetworkDefinitionCreationFlag, TensorFormat, TensorLocation
from ._logger import ILogger

if TYPE_CHECKING:
    from ._source import Source


class ITensor(Interface):
    name = ""
    allowed_formats = 1 << TensorFormat.LINEAR

    def __init__(self, network: "INetworkDefinition", name: str, dtype: DataType, shape: Dims) -> None:
        self._network = network
        self.name = self._model_name = name
        self._dtype = self._model_dtype = dtype
        self._shape = shape
        self._range: tuple[float, float] | None = None
        self._is_constant = False

    @property
    def shape(self) -> Dims:
        """With -1 where a size is free or unknown. An input's may be set."""
        return Dims(self._shape)

    @shape.setter
    def shape(self, shape: ShapeLike) -> None:
        dims = dims_of(self.name, shape)
        if not self.is_network_input:
            raise ValueError(f"{self.name!r} is not an input, so its shape cannot be set")
        if len(dims) != len(self._shape) or min(dims, default=0) < -1:
            raise ValueError(f"the shape {dims} does not fit the input {self.name!r}, which is {self._shape}")
        self._shape = dims

    @property
    def dtype(self) -> DataType:
        """Setting it has an effect on inputs and outputs."""
        return self._dtype

    @dtype.setter
    def dtype(self, dtype: DataType) -> None:
        require_type(f"the type of {self.name!r}", dtype, DataType)
        self._dtype = dtype

    @property
    def is_network_input(self) -> bool:
        return self in self._network._inputs

    @property
    def is_network_output(self) -> bool:
        return self in self._network._outputs

    @property
    def is_shape_tensor(self) -> bool:
        """Never: a tensor whose values decide a shape is bound like any other."""
        return False

    @property
    def is_execution_tensor(self) -> bool:
        return True

    @property
    def location(self) -> TensorLocation:
        return TensorLocation.DEVICE

    @property
    def dynamic_range(self) -> tuple[float, float] | None:
        return self._range

    @dynamic_range.setter
    def dynamic_range(self, bounds: tuple[float, float]) -> None:
        if len(bounds) != 2 or not self.set_dynamic_range(*bounds):
            raise ValueError(f"the dynamic range of {self.name!r} must be a finite (min, max), not {bounds}")

    def set_dynamic_range(self, min: float, max: float) -> bool:
        """The INT8 scale becomes the larger magnitude over 127. It wins over a calibrator and its cache."""
        if not (math.isfinite(min) and math.isfinite(max) and min <= max):
            logger = self._network._logger
            logger.log(
                logger.ERROR, f"the range of {self.name!r} must be finite and in order, not {min} to {max}"
            )
            return False
        self._range = (float(min), float(max))
        return True

    def reset_dynamic_range(self) -> None:
        self._range = None


class ILayer(Interface):
    """`precision` and the output types bind only under OBEY_ or PREFER_PRECISION_CONSTRAINTS."""

    # Clients take whatever an instance has beyond its class for an attribute of the operator.
    __slots__ = ("_inputs", "_output_types", "_outputs", "_precision", "_type", "name")

    def __init__(
        self, name: str, kind: LayerType, inputs: list[ITensor | None], outputs: list[ITensor]
    ) -> None:
        self.name = name
        self._type = kind
        self._inputs = inputs
        self._outputs = outputs
        self._precision: DataType | None = None
        self._output_types: dict[ITensor, DataType] = {}

    @property
    def type(self) -> LayerType:
        return self._type

    @property
    def num_inputs(self) -> int:
        return len(self._inputs)

    @property
    def num_outputs(self) -> int:
        return len(self._outputs)

    def get_input(self, index: int) -> ITensor | None:
        return self._inputs[index] if 0 <= index < len(self._inputs) else None

    def get_output(self, index: int) -> ITensor:
        return item_at(self._outputs, index, f"outputs of {self.name!r}")

    @property
    def precision(self) -> DataType:
        return self._precision or DataType.FLOAT

    @precision.setter
    def precision(self, precision: DataType) -> None:
        require_type(f"the precision of {self.name!r}", precision, DataType)
        self._precision = precision

    @property
    def precision_is_set(self) -> bool:
        return self._precision is not None

    def reset_precision(self) -> None:
        self._precision = None

    def set_output_type(self, index: int, dtype: DataType) -> None:
        require_type(f"the output type of {self.name!r}", dtype, DataType)
        self._output_types[self.get_output(index)] = dtype

    def get_output_type(self, index: int) -> DataType:
        output = self.get_output(index)
        return self._output_types.get(output, output.dtype)

    def output_type_is_set(self, index: int) -> bool:
        return self.get_output(index) in self._output_types

    def reset_output_type(self, index: int) -> None:
        self._output_types.pop(self.get_output(index), None)


class INetworkDefinition(Interface):
    """Empty until an OnnxParser fills it."""

    name = "Unnamed Network 0"

    def __init__(self, logger: ILogger, flags: int) -> None:
        self._logger = logger
        self._flags = flags
        self._source: Source | None = None
        self._layers: list[ILayer] = []
        self._inputs: list[ITensor] = []
        self._outputs: list[ITensor] = []
        self._tensors: list[ITensor] = []

    @property
    def flags(self) -> int:
        return self._flags

    def get_flag(self, flag: NetworkDefinitionCreationFlag) -> bool:
        return flag.is_in(self._flags)

    @property
    def has_implicit_batch_dimension(self) -> bool:
        return False

    @property
    def num_layers(self) -> int:
        return len(self._layers)

    @property
    def num_inputs(self) -> int:
        return len(self._inputs)

    @property
    def num_outputs(self) -> int:
        return len(self._outputs)

    def get_layer(self, index: int) -> ILayer:
        return item_at(self._layers, index, "layers")

    def get_input(self, index: int) -> ITensor:
        return item_at(self._inputs, index, "inputs")

    def get_output(self, index: int) -> ITensor:
        return item_at(self._outputs, index, "outputs")

    def mark_output(self, tensor: ITensor) -> None:
        require_type("an output", tensor, ITensor)
        if tensor._network is not self:
            raise ValueError(f"the tensor {tensor.name!r} belongs to another network")
        if tensor not in self._outputs:
            self._outputs.append(tensor)

    def unmark_output(self, tensor: ITensor) -> None:
        require_type("an output", tensor, ITensor)
        if tensor in self._outputs:
            self._outputs.remove(tensor)

    def __len__(self) -> int:
        return len(self._layers)

    def __bool__(self) -> bool:
        return True  # Scripts test a new network, which has no layers yet.

    def __getitem__(self, index: int) -> ILayer:
        return self._layers[index]

    def __iter__(self) -> Iterator[ILayer]:
        return iter(self._layers)
