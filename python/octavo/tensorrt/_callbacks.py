"""What a script may hang on a context."""

from typing import SupportsInt

from ._base import Scoped
from ._dims import Dims


class IProfiler(Scoped):
    def report_layer_time(self, layer_name: str, ms: float) -> None:
        raise NotImplementedError(f"{type(self).__name__} must override report_layer_time(layer_name, ms)")


class Profiler(IProfiler):
    def report_layer_time(self, layer_name: str, ms: float) -> None:
        print(f"{layer_name}: {ms:g}ms")


class IOutputAllocator(Scoped):
    """Asked before each run, or after it where the data decides the shape. Override either request."""

    def reallocate_output(
        self, tensor_name: str, memory: int, size: int, alignment: int
    ) -> SupportsInt | None:
        raise NotImplementedError(f"{type(self).__name__} must override reallocate_output or its async form")

    def reallocate_output_async(
        self, tensor_name: str, memory: int, size: int, alignment: int, stream: int
    ) -> SupportsInt | None:
        return self.reallocate_output(tensor_name, memory, size, alignment)

    def notify_shape(self, tensor_name: str, shape: Dims) -> None:
        pass
