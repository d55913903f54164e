"""One inference on the caller's tensors, in the order of the caller's stream."""

import functools
import threading
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from . import _core
from ._errors import InputError, InputTypeError, wrong_type
from ._model import TensorInfo
from ._tensors import (
    ANY_LIBRARY,
    DEFAULT_STREAM,
    THREAD_STREAM,
    Array,
    GpuLibrary,
    Shape,
    dense,
    gpu_library,
    host_array,
    is_tensor,
    kit_for,
    stream_handle,
)

if TYPE_CHECKING:
    from ._engine import Engine


class _Port:
    """An input or an output, and the GPU memory that stands in for a tensor of the host's."""

    def __init__(self, role: str, info: TensorInfo, gpu: int | None) -> None:
        self.name = info.name
        self.what = f"the {role} {info.name!r}"
        self.dtype = info.dtype
        self.from_data = info.from_data
        self._dtype_name = info.dtype.name
        self._gpu = gpu
        self._staging: _core.View | None = None

    def on_host(self, tensor: Any) -> Array:
        array = host_array(tensor, self.what)
        if array.dtype != self.dtype:
            raise self._wrong_dtype(array.dtype)
        return array

    def on_gpu(self, tensor: Any, library: GpuLibrary, stream: int) -> _core.View:
        try:
            view = library.view(tensor, stream)
        except (BufferError, RuntimeError, TypeError) as error:
            raise InputTypeError(f"{self.what} cannot be read: {error}") from error
        if view.gpu != self._gpu:
            engine = "the CPU" if self._gpu is None else f"cuda:{self._gpu}"
            raise InputError(
                f"{self.what} is on cuda:{view.gpu}, and the engine runs on {engine}",
                f"move it there, or load the engine with device='cuda:{view.gpu}'",
            )
        if view.dtype != self._dtype_name:
            raise self._wrong_dtype(view.dtype)
        return view

    def staged(self, array: Array, gpu: int) -> _core.View:
        """Room on the GPU for this array."""
        if self._staging is None or self._staging.shape != array.shape:
            self._staging = _core.staging(array.shape, self._dtype_name, gpu, self._staging)
        return self._staging

    def check_shape(self, given: Shape, expected: Shape) -> None:
        if given != expected:
            raise InputError(f"{self.what} has shape {given}, and these inputs make it {expected}")

    def _wrong_dtype(self, given: object) -> InputTypeError:
        return InputTypeError(
            f"{self.what} is {given}, and the engine's is {self.dtype}", f"convert it to {self.dtype}"
        )


def _listed(ports: list[_Port]) -> str:
    return ", ".join(repr(port.name) for port in ports)


def _check_names(role: str, tensors: Mapping[str, Any], ports: list[_Port]) -> None:
    for name in tensors:
        if not any(name == port.name for port in ports):
            raise InputError(f"the engine has no {role} {name!r}", f"use {_listed(ports)}")


def _assign(target: Any, source: Any) -> None:
    target[...] = source


class Context:
    """The memory of one inference at a time. It keeps its engine's weights alive.

    `Engine.run` keeps one for each thread. Make your own to choose when that memory is taken and freed.
    """

    def __init__(self, engine: "Engine") -> None:
        core = getattr(engine, "_core", None)
        if not isinstance(core, _core.Engine):
            raise wrong_type("engine", engine, "an octavo.Engine")
        self._core = _core.Context(core)
        self._gpu = core.gpu
        self._inputs = [_Port("input", info, self._gpu) for info in engine.inputs]
        self._outputs = [_Port("output", info, self._gpu) for info in engine.outputs]
        self._found = [port for port in self._outputs if port.from_data]
        types = [port.dtype for port in self._outputs]
        self._kit = functools.lru_cache(8)(functools.partial(kit_for, output_types=types, gpu=self._gpu))
        self._takes_indices = any(port.dtype in (np.int32, np.int64) for port in self._inputs)
        self._lock = threading.Lock()  # For the ports' staging memory.

    def run(
        self, inputs: Any, *, outputs: Mapping[str, Any] | None = None, stream: Any = None
    ) -> dict[str, Any]:
        """Runs one inference; see `Engine.run`."""
        if type(inputs) is not dict:
            inputs = self._inputs_by_name(inputs)
        if type(outputs) is not dict:
            outputs = {} if outputs is None else self._outputs_by_name(outputs)
        handle = None if stream is None else stream_handle(stream)
        # A bad index is only found out by waiting, which a caller who names a stream does not want.
        wait = self._gpu is None or (handle is None and self._takes_indices)
        kind: type = type(next(iter(inputs.values()), None))
        kit = None if self._found else self._kit(kind)  # The binding makes outputs in advance.
        if kit and (results := self._core.run_resident(inputs, outputs, kit, handle, wait)):
            return results

        _check_names("input", inputs, self._inputs)
        _check_names("output", outputs, self._outputs)
        for port in self._inputs:
            if port.name not in inputs:
                raise InputError(f"{port.what} is missing", f"give {_listed(self._inputs)}")
        for port in self._found:
            if port.name in outputs:
                raise InputError(f"the data decides the shape of {port.what}", "leave it out of outputs")
        sources = [inputs[port.name] for port in self._inputs]
        targets = [outputs.get(port.name) for port in self._outputs]
        with self._lock:
            if self._gpu is None:
                return self._run_on_cpu(sources, targets)
            return self._run_on_gpu(sources, targets, handle, wait, self._gpu)

    def wait(self) -> None:
        """Waits for all that it has enqueued. Raises if an index, such as a token id, was out of bounds."""
        self._core.wait()

    def _inputs_by_name(self, inputs: Any) -> dict[str, Any]:
        if len(self._inputs) == 1 and is_tensor(inputs):
            return {self._inputs[0].name: inputs}
        if not isinstance(inputs, Mapping):
            raise wrong_type("inputs", inputs, f"a dict with the keys {_listed(self._inputs)}")
        return dict(inputs)

    def _outputs_by_name(self, outputs: Any) -> dict[str, Any]:
        if not isinstance(outputs, Mapping):
            raise wrong_type("outputs", outputs, f"a dict with keys among {_listed(self._outputs)}")
        return dict(outputs)

    @staticmethod
    def _writable(port: _Port, tensor: Any, shape: Shape) -> Array:
        # What __array__ gives may be a copy, and the result would be lost with it.
        if not hasattr(tensor, "__dlpack__"):
            raise wrong_type(port.what, tensor, "a NumPy array or a tensor with DLPack")
        array = port.on_host(tensor)
        port.check_shape(array.shape, shape)
        if not array.flags.writeable or isinstance(tensor, np.generic):
            raise InputError(f"{port.what} is read-only", "give an array that can be written")
        if array.size and any(size > 1 and not step for size, step in zip(shape, array.strides, strict=True)):
            raise InputError(f"{port.what} is broadcast", "give an array with memory for each element")
        return array

    def _run_on_cpu(self, sources: list[Any], targets: list[Any]) -> dict[str, Any]:
        views = []
        for port, tensor in zip(self._inputs, sources, strict=True):
            if library := gpu_library(tensor):
                port.on_gpu(tensor, library, DEFAULT_STREAM)  # Refuses it.
            views.append(_core.View(dense(port.on_host(tensor))))

        results: dict[str, Any] = {}
        detours = []
        for port, tensor, shape in zip(self._outputs, targets, self._core.output_shapes(views), strict=True):
            if port.from_data:
                results[port.name] = None
                continue
            if tensor is None:
                array = tensor = np.empty(shape, port.dtype)
            else:
                if library := gpu_library(tensor):
                    port.on_gpu(tensor, library, DEFAULT_STREAM)
                array = self._writable(port, tensor, shape)
                if not (array.flags.c_contiguous and _core.View(array).is_free_of(views)):
                    detours.append((array, np.empty(shape, port.dtype)))
                    array = detours[-1][1]
            results[port.name] = tensor
            views.append(_core.View(array))

        self._core.execute(views, None, [], True)
        for target, result in detours:
            target[...] = result
        for port in self._found:
            results[port.name] = self._fetch(port, DEFAULT_STREAM)
        return results

    def _fetch(self, port: _Port, stream: int) -> Array:
        """An output whose shape the run has found, which has ended."""
        address, shape = self._core.output(port.name)
        array = np.empty(shape, port.dtype)
        _core.copy(_core.View(array).address, address, array.nbytes, self._gpu, stream)
        return array

    def _fetch_on_gpu(self, port: _Port, library: GpuLibrary, stream: int, gpu: int) -> Any:
        tensor = library.maker(port.dtype, gpu)(self._core.output(port.name)[1])
        current = library.current_stream(gpu) or stream
        _core.order_streams(current, stream, gpu)
        self._core.copy_output(port.name, library.view(tensor, stream).address, stream)
        _core.order_streams(stream, current, gpu)
        return tensor

    def _run_on_gpu(
        self, sources: list[Any], targets: list[Any], stream: int | None, wait: bool, gpu: int
    ) -> dict[str, Any]:
        libraries = [None if tensor is None else gpu_library(tensor) for tensor in sources + targets]
        in_use = [library for library in dict.fromkeys(libraries) if library]
        # Where the tensors are made and freed. The inference is put in order with each of these.
        streams = [current for library in in_use if (current := library.current_stream(gpu))]
        wait = wait or ANY_LIBRARY in in_use
        # Threads overlap on streams of their own, but some libraries refuse to export to those.
        stream = stream or (streams[0] if streams else DEFAULT_STREAM if in_use else THREAD_STREAM)

        views, uploads = [], []
        for port, tensor, library in zip(self._inputs, sources, libraries, strict=False):
            if library and not (view := port.on_gpu(tensor, library, stream)).ready:
                tensor = library.compact(tensor)
                if library := gpu_library(tensor):
                    view = library.view(tensor, stream)
            if not library:
                array = dense(port.on_host(tensor))
                view = port.staged(array, gpu)
                uploads.append((view, _core.View(array)))
            views.append(view)

        results: dict[str, Any] = {}
        downloads: list[tuple[Array, _core.View]] = []
        detours: list[Callable[[], None]] = []
        shapes = self._core.output_shapes(views)
        for port, tensor, library, shape in zip(
            self._outputs, targets, libraries[len(sources) :], shapes, strict=True
        ):
            if port.from_data:
                results[port.name] = None
                continue
            if library:
                view = port.on_gpu(tensor, library, stream)
                port.check_shape(view.shape, shape)
                if not view.is_free_of(views):
                    if library is ANY_LIBRARY:
                        raise InputError(f"{port.what} must be dense, aligned to 16 bytes, and on its own")
                    result = library.maker(port.dtype, gpu)(shape)
                    view = library.view(result, stream)
                    detours.append(functools.partial(_assign, tensor, result))
            elif tensor is None and in_use:
                tensor = in_use[0].maker(port.dtype, gpu)(shape)
                view = in_use[0].view(tensor, stream)
            else:
                tensor = np.empty(shape, port.dtype) if tensor is None else tensor
                array = self._writable(port, tensor, shape)
                view = port.staged(array, gpu)
                downloads.append((array, view))
            results[port.name] = tensor
            views.append(view)

        for to, source in uploads:
            _core.copy(to.address, source.address, source.bytes, gpu, stream)
        # Staging memory must be idle before the next run, which may be on another stream.
        self._core.execute(views, stream, streams, wait or bool(uploads or downloads))
        for port in self._found:
            if in_use:
                results[port.name] = self._fetch_on_gpu(port, in_use[0], stream, gpu)
            else:
                results[port.name] = self._fetch(port, stream)
        if self._found and wait:
            self._core.wait()
        for array, view in downloads:
            landing = array if array.flags.c_contiguous else np.empty(array.shape, array.dtype)
            _core.copy(_core.View(landing).address, view.address, view.bytes, gpu, stream)
            if landing is not array:
                array[...] = landing
        if detours:
            for detour in detours:
                detour()
            for current in streams:
                _core.order_streams(current, stream, gpu)
        return results
