"""Other libraries' tensors: how to reach their memory, their current stream, and new ones of their kind."""

import functools
import math
import operator
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from . import _core
from ._errors import InputError, InputTypeError, wrong_type

Array = NDArray[Any]
Shape = tuple[int, ...]
Maker = Callable[[Shape], Any]  # Of new tensors of one type, on one device.

# CUDA and DLPack agree on these two handles. DLPack forbids 0, which CUDA takes for the first.
DEFAULT_STREAM, THREAD_STREAM = 1, 2
_DLPACK_CUDA, _DLPACK_MANAGED = 2, 13


class DeviceArray:
    """A finished result in a GPU's memory, for inputs that came from neither PyTorch nor CuPy.

    Any library's `from_dlpack` takes it without a copy.
    """

    def __init__(self, shape: Shape, dtype: np.dtype[Any], gpu: int) -> None:
        self.shape = shape
        self.dtype = dtype
        self._array = _core.device_array(shape, dtype.name, gpu)

    def __dlpack__(self, **options: Any) -> Any:
        return self._array.__dlpack__(**{**options, "stream": None})

    def __dlpack_device__(self) -> tuple[int, int]:
        kind, gpu = self._array.__dlpack_device__()
        return kind, gpu

    def numpy(self) -> Array:
        """A copy in the host's memory."""
        return to_numpy(self, "the array")


class GpuLibrary:
    """Any library that speaks DLPack. Its streams are unknown, so a run on its tensors waits for the GPU."""

    def current_stream(self, gpu: int) -> int | None:
        return None

    def view(self, tensor: Any, stream: int) -> _core.View:
        return _core.View(tensor.__dlpack__(stream=stream))

    def maker(self, dtype: np.dtype[Any], gpu: int) -> Maker:
        return functools.partial(DeviceArray, dtype=dtype, gpu=gpu)

    def compact(self, tensor: Any) -> Any:
        """A dense copy in a new allocation, which may be the host's."""
        return to_numpy(tensor, "the tensor")


class _KnownLibrary(GpuLibrary):
    """One that tells its current stream, so that its tensors are exported with no ordering of their own."""

    export: Callable[[Any], Any]
    raw_stream: Callable[[int], int]

    def current_stream(self, gpu: int) -> int:
        return self.raw_stream(gpu) or DEFAULT_STREAM

    def view(self, tensor: Any, stream: int) -> _core.View:
        return _core.View(self.export(tensor))


class _Torch(_KnownLibrary):
    def __init__(self) -> None:
        torch = self._torch = sys.modules["torch"]
        # Tensor.__dlpack__ and torch.cuda.current_stream each take longer than all the rest of a run.
        self.export = torch._C._to_dlpack
        self.raw_stream = getattr(
            torch._C, "_cuda_getCurrentRawStream", lambda gpu: torch.cuda.current_stream(gpu).cuda_stream
        )

    def maker(self, dtype: np.dtype[Any], gpu: int) -> Maker:
        torch = self._torch
        return functools.partial(
            torch.empty, dtype=getattr(torch, dtype.name), device=torch.device("cuda", gpu)
        )

    def compact(self, tensor: Any) -> Any:
        return tensor.detach().clone(memory_format=self._torch.contiguous_format)


class _CuPy(_KnownLibrary):
    def __init__(self) -> None:
        cupy = self._cupy = sys.modules["cupy"]
        self.export = operator.methodcaller("__dlpack__", stream=-1)
        self.raw_stream = lambda gpu: cupy.cuda.get_current_stream(gpu).ptr

    def maker(self, dtype: np.dtype[Any], gpu: int) -> Maker:
        cupy = self._cupy

        def make(shape: Shape) -> Any:
            if cupy.cuda.runtime.getDevice() == gpu:
                return cupy.empty(shape, dtype)
            with cupy.cuda.Device(gpu):
                return cupy.empty(shape, dtype)

        return make

    def compact(self, tensor: Any) -> Any:
        return tensor.copy(order="C")


ANY_LIBRARY = GpuLibrary()


@functools.lru_cache(maxsize=64)
def _known_library(kind: type) -> _KnownLibrary | None:
    for module, name, library in (("torch", "Tensor", _Torch), ("cupy", "ndarray", _CuPy)):
        if issubclass(kind, getattr(sys.modules.get(module), name, ())):
            return _only(library)
    return None


@functools.cache
def _only(library: type[_KnownLibrary]) -> _KnownLibrary:
    return library()


def gpu_library(tensor: Any) -> GpuLibrary | None:
    """None for whatever is not in a GPU's memory."""
    kind: type = type(tensor)
    if kind is np.ndarray:
        return None
    if library := _known_library(kind):
        return library if getattr(tensor, "is_cuda", True) else None
    if hasattr(kind, "__dlpack_device__") and tensor.__dlpack_device__()[0] in (
        _DLPACK_CUDA,
        _DLPACK_MANAGED,
    ):
        return ANY_LIBRARY
    return None


class Kit(NamedTuple):
    """What the binding needs to run tensors of one class by itself. It reads the fields by their places."""

    kind: type
    export: Callable[[Any], Any] | None
    raw_stream: Callable[[int], int] | None
    makers: list[Maker]
    export_made: Callable[[Any], Any] | None


def kit_for(kind: type, output_types: list[np.dtype[Any]], gpu: int | None) -> Kit | None:
    library = _known_library(kind)
    if gpu is None and (library or kind is np.ndarray):
        makers: list[Maker] = [functools.partial(np.empty, dtype=dtype) for dtype in output_types]
        return Kit(kind, library.export if library else None, None, makers, None)
    if gpu is None or library is None:
        return None
    makers = [library.maker(dtype, gpu) for dtype in output_types]
    return Kit(kind, library.export, library.raw_stream, makers, library.export)


def is_tensor(value: object) -> bool:
    return hasattr(value, "__dlpack__") or hasattr(value, "__array__")


def host_array(tensor: Any, what: str) -> Array:
    """Shares the tensor's memory."""
    if isinstance(tensor, np.ndarray | np.generic):
        if type(tensor) is not np.ndarray and np.ma.is_masked(tensor):
            raise InputError(f"{what} has masked values", "give them a value with its method filled()")
        return np.asarray(tensor)
    if not is_tensor(tensor):
        raise wrong_type(what, tensor, "a NumPy array or a tensor with DLPack")
    kind: type = type(tensor)
    try:
        if isinstance(_known_library(kind), _Torch):
            return np.asarray(tensor.detach().numpy())
        return np.from_dlpack(tensor) if hasattr(tensor, "__dlpack__") else np.asarray(tensor)
    except (BufferError, RuntimeError, TypeError) as error:
        raise InputTypeError(f"{what} cannot be read: {error}") from error


def to_numpy(tensor: Any, what: str) -> Array:
    """Copies it only if it is on a GPU."""
    library = gpu_library(tensor)
    if library is None:
        return host_array(tensor, what)
    view = library.view(tensor, DEFAULT_STREAM)
    if view.dtype not in np.sctypeDict:
        raise InputTypeError(f"{what} is {view.dtype}, which Octavo does not take", "convert it to float32")
    dtype = np.dtype(view.dtype)
    if not math.prod(view.shape):
        return np.empty(view.shape, dtype)
    strides = [stride * dtype.itemsize for stride in view.strides]
    reaches = [(size - 1) * stride for size, stride in zip(view.shape, strides, strict=True)]
    before = -sum(reach for reach in reaches if reach < 0)
    span = np.empty(sum(map(abs, reaches)) + dtype.itemsize, np.uint8)
    stream = library.current_stream(view.gpu) or DEFAULT_STREAM
    _core.copy(_core.View(span).address, view.address - before, span.size, view.gpu, stream)
    return np.ndarray(view.shape, dtype, span.data, before, strides)


def dense(array: Array) -> Array:
    """Row-major and aligned for the kernels, by a copy only if it is not."""
    return array if array.flags.c_contiguous and _core.View(array).ready else array.copy(order="C")


def stream_handle(stream: Any) -> int:
    if isinstance(stream, bool) or not isinstance(stream, int):
        if hasattr(stream, "cuda_stream"):
            stream = stream.cuda_stream
        elif hasattr(stream, "ptr"):
            stream = stream.ptr
        elif hasattr(stream, "__cuda_stream__"):
            stream = stream.__cuda_stream__()[1]
        else:
            raise wrong_type("stream", stream, "a CUDA stream or its handle")
    # Any other handle is an address, and none is in the first pages.
    if not (0 <= stream <= THREAD_STREAM or 2**16 <= stream < 2**63):
        raise InputError(f"{stream} is not the handle of a CUDA stream", "pass the stream itself")
    return int(stream) or DEFAULT_STREAM
