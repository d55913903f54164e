"""Running an engine on a script's addresses and streams."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, SupportsInt

from .. import _core
from .._tensors import DEFAULT_STREAM
from .._tensors import stream_handle as checked_stream
from ._base import Interface, RefusalError, not_covered, require_type
from ._callbacks import IOutputAllocator, IProfiler
from ._dims import Dims, ShapeLike, dims_of, volume
from ._logger import logging_failure
from ._memory import address_of, check_host_memory
from ._ports import Port

if TYPE_CHECKING:
    from ._engine import ICudaEngine

_ALIGNMENT = 16


class IExecutionContext(Interface):
    """For one thread at a time. A method that gives False has told the logger why."""

    name = ""
    profiler: IProfiler | None = None
    enqueue_emits_profile = True
    active_optimization_profile = 0

    def __init__(self, engine: "ICudaEngine") -> None:
        self._engine = engine
        self._logger = engine._logger
        self._ports = engine._ports
        self._on_host = engine._engine._core.gpu is None
        self._core = _core.Context(engine._engine._core)
        self._shapes = {port: port.shape for port in self._ports.inputs if -1 not in port.shape}
        self._addresses: dict[Port, int] = {}
        self._allocators: dict[Port, IOutputAllocator] = {}
        # These two follow from the shapes, and are dropped when one changes.
        self._output_shapes: dict[Port, Dims] = {}
        self._bound: dict[Port, int] | None = None
        self._found = [port for port in self._ports.outputs if port.from_data]
        self._unreported: list[float] = []

    @property
    def engine(self) -> "ICudaEngine":
        return self._engine

    def set_optimization_profile_async(self, profile_index: int, stream_handle: SupportsInt) -> bool:
        """Changes no behaviour, since the engine takes the shapes of all its profiles."""
        with logging_failure(self._logger):
            if profile_index < 0:
                raise RefusalError(f"there is no profile {profile_index}")
            self.active_optimization_profile = profile_index
            return True
        return False

    def set_input_shape(self, name: int | str, shape: ShapeLike) -> bool:
        with logging_failure(self._logger):
            port = self._ports[name]
            dims = dims_of(port.name, shape)
            if dims != self._shapes.get(port):
                port.check_shape(dims)
                self._shapes[port] = dims
                self._output_shapes, self._bound = {}, None
            return True
        return False

    def get_tensor_shape(self, name: int | str) -> Dims:
        """With -1 for the sizes that depend on an input whose shape is not set yet, or on its values."""
        port = self._ports[name]
        if not port.is_input and self.all_binding_shapes_specified:
            return Dims(self._outputs()[port])
        return Dims(self._shapes.get(port, port.shape))

    def set_binding_shape(self, binding: int, shape: ShapeLike) -> bool:
        return self.set_input_shape(binding, shape)

    def get_binding_shape(self, binding: int) -> Dims:
        return self.get_tensor_shape(binding)

    def infer_shapes(self) -> list[str]:
        """The inputs whose shapes are not set yet."""
        return [port.name for port in self._ports.inputs if port not in self._shapes]

    @property
    def all_binding_shapes_specified(self) -> bool:
        return len(self._shapes) == len(self._ports.inputs)

    @property
    def all_shape_inputs_specified(self) -> bool:
        return True

    def set_tensor_address(self, name: str, memory: SupportsInt) -> bool:
        with logging_failure(self._logger):
            port = self._ports[name]
            self._addresses[port] = self._address(port, memory)
            return True
        return False

    def get_tensor_address(self, name: str) -> int:
        return self._addresses.get(self._ports[name], 0)

    def set_output_allocator(self, name: str, output_allocator: IOutputAllocator | None) -> bool:
        with logging_failure(self._logger):
            port = self._ports[name]
            if port.is_input:
                raise RefusalError(f"{port.what} cannot have an output allocator")
            if output_allocator is None:
                self._allocators.pop(port, None)
            else:
                require_type(f"the allocator of {port.what}", output_allocator, IOutputAllocator)
                self._allocators[port] = output_allocator
            return True
        return False

    def get_output_allocator(self, name: str) -> IOutputAllocator | None:
        return self._allocators.get(self._ports[name])

    def execute_async_v3(self, stream_handle: SupportsInt) -> bool:
        """Enqueues a run on the addresses that were set. On a CPU it is done when this returns."""
        return self._execute(None, stream_handle, wait=False)

    def execute_v2(self, bindings: Sequence[SupportsInt]) -> bool:
        """Runs on the addresses of all inputs and outputs, in the engine's order, and waits."""
        return self._execute(bindings, 0, wait=True)

    def execute_async_v2(
        self, bindings: Sequence[SupportsInt], stream_handle: SupportsInt, input_consumed: None = None
    ) -> bool:
        if input_consumed is not None:
            not_covered("input_consumed", "record an event on the stream after the call")
        return self._execute(bindings, stream_handle, wait=False)

    def execute(self, batch_size: int = 1, bindings: Sequence[SupportsInt] = ()) -> bool:
        """As for any explicit batch, the inputs' shapes decide and `batch_size` does not."""
        return self.execute_v2(bindings)

    def execute_async(
        self,
        batch_size: int = 1,
        bindings: Sequence[SupportsInt] = (),
        stream_handle: SupportsInt = 0,
        input_consumed: None = None,
    ) -> bool:
        return self.execute_async_v2(bindings, stream_handle, input_consumed)

    def report_to_profiler(self) -> bool:
        """Gives the profiler the last run's times, if it has not had them."""
        times, self._unreported = self._unreported, []
        if self.profiler is None or not times:
            return False
        for name, ms in zip(self._engine._layer_names, times, strict=True):
            self.profiler.report_layer_time(name, ms)
        return True

    @staticmethod
    def _address(port: Port, memory: SupportsInt | None) -> int:
        address = address_of(f"the address of {port.what}", memory)
        if address % _ALIGNMENT:
            raise RefusalError(f"{port.what} is at {address:#x}, and must be aligned to {_ALIGNMENT} bytes")
        return address

    def _input_shapes(self) -> dict[str, list[int]]:
        if unset := self.infer_shapes():
            raise RefusalError(f"the inputs {unset} have free sizes; call set_input_shape first")
        return {port.name: port.in_memory_order(shape) for port, shape in self._shapes.items()}

    def _outputs(self) -> dict[Port, Dims]:
        if not self._output_shapes:
            shapes = self._engine._engine.output_shapes(self._input_shapes())
            self._output_shapes = {
                port: port.from_memory_order(shapes[port.name]) for port in self._ports.outputs
            }
        return self._output_shapes

    def _execute(
        self, bindings: Sequence[SupportsInt] | None, stream_handle: SupportsInt, wait: bool
    ) -> bool:
        stream = address_of("the stream", stream_handle)
        with logging_failure(self._logger):
            if not self._on_host:
                checked_stream(stream)  # The driver would take any number for an address.
            for port in self._found:
                if port not in self._allocators:
                    raise RefusalError(
                        f"the data decides the shape of {port.what}; call set_output_allocator"
                    )
            if bindings is not None:
                self._take_bindings(bindings)
            known = [port for port in self._allocators if not port.from_data]
            self._bind(
                self._addresses
                | {port: self._allocate(port, self._outputs()[port], stream) for port in known}
            )
            self._core.launch(stream or DEFAULT_STREAM)
            if self.profiler is not None:
                self._profile(stream, report=wait or self.enqueue_emits_profile)
            for port in self._found:
                shape = port.from_memory_order(self._core.output(port.name)[1])
                self._core.copy_output(
                    port.name, self._allocate(port, shape, stream), stream or DEFAULT_STREAM
                )
            if wait or self._on_host:
                self._core.wait()
            return True
        return False

    def _take_bindings(self, bindings: Sequence[SupportsInt]) -> None:
        ports = self._ports.all
        if len(bindings) != len(ports):
            raise RefusalError(
                f"there are {len(bindings)} bindings for the tensors {[port.name for port in ports]}"
            )
        self._addresses = {
            port: self._address(port, memory) for port, memory in zip(ports, bindings, strict=True)
        }

    def _allocate(self, port: Port, shape: Dims, stream: int) -> int:
        allocator = self._allocators[port]
        size = max(1, int(volume(shape) * port.dtype.itemsize))
        memory = allocator.reallocate_output_async(
            port.name, self._addresses.get(port, 0), size, _ALIGNMENT, stream
        )
        address = self._address(port, memory)
        if port.from_data and not address:
            raise RefusalError(f"the allocator of {port.what} gave no memory")
        if port.from_data and self._on_host:
            check_host_memory(port.what, address, size)
        allocator.notify_shape(port.name, Dims(shape))
        return address

    def _bind(self, addresses: dict[Port, int]) -> None:
        if addresses == self._bound:
            return
        self._bound = None
        for port, shape in (self._shapes | self._outputs()).items():
            nbytes = 0 if port.from_data else int(volume(shape) * port.dtype.itemsize)
            if nbytes and not addresses.get(port):
                raise RefusalError(f"{port.what} has no address; call set_tensor_address first")
            if nbytes and self._on_host:
                check_host_memory(port.what, addresses[port], nbytes)
        inputs, outputs = (
            {port.name: addresses.get(port, 0) for port in side if not port.from_data}
            for side in (self._ports.inputs, self._ports.outputs)
        )
        self._core.bind(self._input_shapes(), inputs, outputs)
        self._bound = addresses

    def _profile(self, stream: int, report: bool) -> None:
        """Timing runs off the script's stream and spoils the outputs, so it goes between two real runs."""
        self._core.wait()
        self._unreported = self._core.profile()
        self._core.launch(stream or DEFAULT_STREAM)
        self._core.wait()
        if report:
            self.report_to_profiler()
