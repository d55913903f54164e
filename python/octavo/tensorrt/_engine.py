"""Loading an engine, and asking about it: by name as in release 10, or by index as in 8."""

from collections.abc import Iterator
from functools import cached_property

from .._engine import Engine, load
from . import _memory
from ._base import Buffer, IHostMemory, Interface, bytes_of, item_at, require_type
from ._context import IExecutionContext
from ._dims import Dims
from ._enums import (
    DataType,
    LayerInformationFormat,
    ProfilingVerbosity,
    TensorFormat,
    TensorIOMode,
    TensorLocation,
)
from ._logger import ILogger, logging_failure, relay_to
from ._ports import Ports

_READ_SIZE = 1 << 24


class ICudaEngine(Interface):
    """It has one profile, which spans those that it was built with, and any index of a profile means that."""

    name = "Unnamed Network 0"

    def __init__(self, engine: Engine, logger: ILogger) -> None:
        self._engine = engine
        self._logger = logger
        self._ports = Ports(engine)

    def create_execution_context(self) -> IExecutionContext | None:
        with logging_failure(self._logger):
            return IExecutionContext(self)
        return None

    def create_engine_inspector(self) -> "EngineInspector":
        return EngineInspector(self)

    def serialize(self) -> IHostMemory:
        return IHostMemory(self._engine.to_bytes())

    @cached_property
    def _layer_names(self) -> list[str]:
        return self._engine._core.inspector_names()

    @property
    def num_layers(self) -> int:
        return len(self._layer_names)

    @property
    def num_optimization_profiles(self) -> int:
        return 1

    @property
    def refittable(self) -> bool:
        return False

    @property
    def has_implicit_batch_dimension(self) -> bool:
        return False

    @property
    def max_batch_size(self) -> int:
        """1, as for any explicit batch: shapes include the batch."""
        return 1

    @property
    def profiling_verbosity(self) -> ProfilingVerbosity:
        return ProfilingVerbosity.DETAILED

    @property
    def device_memory_size(self) -> int:
        """What a script must provide, which is nothing: each context takes the memory that it needs."""
        return 0

    device_memory_size_v2 = device_memory_size

    @property
    def num_io_tensors(self) -> int:
        return len(self._ports.all)

    def get_tensor_name(self, index: int) -> str:
        return self._ports[index].name

    def get_tensor_mode(self, name: str) -> TensorIOMode:
        if name not in self._ports.by_name:
            return TensorIOMode.NONE
        return TensorIOMode.INPUT if self._ports[name].is_input else TensorIOMode.OUTPUT

    def get_tensor_shape(self, name: int | str) -> Dims:
        return Dims(self._ports[name].shape)

    def get_tensor_dtype(self, name: int | str) -> DataType:
        return self._ports[name].dtype

    def get_tensor_format(self, name: int | str, profile_index: int = 0) -> TensorFormat:
        return self._ports[name].format

    def get_tensor_location(self, name: int | str) -> TensorLocation:
        self._ports[name]  # Refuses an unknown name.
        return TensorLocation.DEVICE

    def get_tensor_profile_shape(self, name: int | str, profile_index: int) -> list[Dims]:
        """The minimum, optimum and maximum."""
        port = self._ports[name]
        if not port.is_input:
            raise ValueError(f"{port.what} has no profile, as only inputs do")
        return [Dims(shape) for shape in port.bounds]

    def is_shape_inference_io(self, name: int | str) -> bool:
        return self.get_tensor_location(name) is TensorLocation.HOST

    num_bindings = num_io_tensors
    get_binding_name = get_tensor_name
    get_binding_shape = get_tensor_shape
    get_binding_dtype = get_tensor_dtype
    get_binding_format = get_tensor_format
    get_location = get_tensor_location
    is_shape_binding = is_shape_inference_io

    def get_binding_index(self, name: str) -> int:
        """-1 for an unknown name."""
        return next((index for index, port in enumerate(self._ports.all) if port.name == name), -1)

    def binding_is_input(self, binding: int | str) -> bool:
        return self._ports[binding].is_input

    def get_profile_shape(self, profile_index: int, binding: int | str) -> list[Dims]:
        return self.get_tensor_profile_shape(binding, profile_index)

    def __len__(self) -> int:
        return self.num_io_tensors

    def __getitem__(self, key: int | str) -> int | str:
        """The name at an index, or the index of a name."""
        return self.get_binding_index(key) if isinstance(key, str) else self._ports.all[key].name

    def __iter__(self) -> Iterator[str]:
        return (port.name for port in self._ports.all)


class EngineInspector(Interface):
    """Free sizes are those of `execution_context` once all are set, and until then the profile's optimum."""

    execution_context: IExecutionContext | None = None

    def __init__(self, engine: ICudaEngine) -> None:
        self._core = engine._engine._core

    def get_engine_information(self, format: LayerInformationFormat) -> str:
        return self._core.inspector_text(self._is_json(format), True, self._shapes())

    def get_layer_information(self, layer_index: int, format: LayerInformationFormat) -> str:
        return item_at(
            self._core.inspector_layers(self._is_json(format), True, self._shapes()), layer_index, "layers"
        )

    def _shapes(self) -> dict[str, list[int]]:
        context = self.execution_context
        return context._input_shapes() if context and context.all_binding_shapes_specified else {}

    @staticmethod
    def _is_json(format: LayerInformationFormat) -> bool:
        require_type("the format", format, LayerInformationFormat)
        return format is LayerInformationFormat.JSON


class IStreamReader:
    """Subclass it to give `deserialize_cuda_engine` an engine in pieces."""

    def read(self, size: int) -> Buffer:
        """At most `size` bytes, and none at the end."""
        raise NotImplementedError(f"{type(self).__name__} must override read(size)")


class Runtime(Interface):
    engine_host_code_allowed = False  # No engine holds any.

    def __init__(self, logger: ILogger) -> None:
        require_type("the logger", logger, ILogger)
        self._logger = logger

    @property
    def logger(self) -> ILogger:
        return self._logger

    def deserialize_cuda_engine(self, serialized_engine: Buffer | IStreamReader) -> ICudaEngine | None:
        """None, with a logged error, for anything but an Octavo engine. TensorRT's own cannot be read."""
        if isinstance(reader := serialized_engine, IStreamReader):
            data = b"".join(iter(lambda: bytes(reader.read(_READ_SIZE)), b""))
        else:
            data = bytes_of("the engine", reader)
        with logging_failure(self._logger):
            return ICudaEngine(load(data, _memory.current_device(), log=relay_to(self._logger)), self._logger)
        return None
