"""An engine's inputs and outputs as TensorRT has them: in the model's axis order, whatever the format."""

from collections.abc import Sequence

from .._engine import Engine
from .._model import TensorInfo
from ._base import RefusalError, item_at
from ._dims import Dims, from_numpy
from ._enums import TensorFormat


class Port:
    def __init__(self, info: TensorInfo, is_input: bool) -> None:
        self.name = info.name
        self.is_input = is_input
        self.from_data = info.from_data
        self.what = f"the {'input' if is_input else 'output'} {info.name!r}"
        dtype = from_numpy(info.dtype)
        if dtype is None:
            raise RefusalError(
                f"{self.what} is {info.dtype}, which TensorRT has no type for; use octavo.load"
            )
        self.dtype = dtype
        self._channels_last = info.layout not in ("nchw", "row_major")
        self.format = TensorFormat.LINEAR
        if self._channels_last:
            self.format = TensorFormat.DHWC if len(info.shape) == 5 else TensorFormat.HWC
        self.shape = self.from_memory_order([-1 if isinstance(size, str) else size for size in info.shape])
        # The minimum, optimum and maximum. Where `octavo build` has left no bound, it is -1.
        self.bounds = [
            self.from_memory_order(shape) if shape else self.shape for shape in (info.min, info.opt, info.max)
        ]

    def from_memory_order(self, shape: Sequence[int]) -> Dims:
        return Dims([shape[0], shape[-1], *shape[1:-1]] if self._channels_last else shape)

    def in_memory_order(self, shape: Dims) -> list[int]:
        return [shape[0], *shape[2:], shape[1]] if self._channels_last else list(shape)

    def check_shape(self, shape: Dims) -> None:
        low, _, high = self.bounds
        if not self.is_input:
            raise RefusalError(f"the shape of {self.what} follows from the inputs', and cannot be set")
        if not self.shape._allows(shape) or min(shape, default=0) < 0:
            raise RefusalError(f"{self.what} cannot have the shape {shape}: it is {self.shape}")
        if any(size < least or size > most >= 0 for size, least, most in zip(shape, low, high, strict=True)):
            raise RefusalError(
                f"{self.what} cannot have the shape {shape}: its profile is from {low} to {high}"
            )


class UnknownTensorError(RefusalError, ValueError):
    """Logged by a method that can give False, and raised by the others."""


class Ports:
    """The inputs, then the outputs."""

    def __init__(self, engine: Engine) -> None:
        self.inputs = [Port(info, True) for info in engine.inputs]
        self.outputs = [Port(info, False) for info in engine.outputs]
        self.all = self.inputs + self.outputs
        self.by_name = {port.name: port for port in reversed(self.all)}

    def __getitem__(self, key: int | str) -> Port:
        if not isinstance(key, str):
            return item_at(self.all, key, "inputs and outputs")
        if key not in self.by_name:
            raise UnknownTensorError(
                f"the engine has no tensor {key!r}, only {[port.name for port in self.all]}"
            )
        return self.by_name[key]
