"""The binding. It is private because it trusts addresses, which can crash the interpreter."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from numpy.typing import NDArray

_Observer = tuple[Callable[[str, str], object], Callable[[str, int, int], object]]
_Tensors = list[dict[str, Any]]
_Shapes = Mapping[str, Sequence[int]]

class View:
    """Keeps the memory of an array or a DLPack capsule alive."""

    def __init__(self, array: object) -> None: ...
    @property
    def address(self) -> int: ...
    @property
    def bytes(self) -> int: ...
    @property
    def dtype(self) -> str: ...
    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def strides(self) -> tuple[int, ...]:
        """In elements."""
    @property
    def gpu(self) -> int:
        """-1 for the host."""
    @property
    def ready(self) -> bool:
        """Dense, row-major and aligned to 16 bytes."""
    def is_free_of(self, others: list[View]) -> bool:
        """Ready, and sharing no memory with any of the others."""

class Data: ...

class Engine:
    @property
    def gpu(self) -> int | None:
        """None on a CPU, and for a GPU that is absent."""
    def inputs(self) -> _Tensors: ...
    def outputs(self) -> _Tensors: ...
    def output_shapes(self, shapes: _Shapes) -> dict[str, list[int]]: ...
    def run_data(self, data: Data, observer: _Observer) -> list[dict[str, NDArray[Any]]]: ...
    def plan_json(self) -> str: ...
    def plan_text(self, layers: bool) -> str: ...
    def inspector_names(self) -> list[str]:
        """A different one for each layer, in the order of Context.profile."""
    def inspector_layers(self, json: bool, detailed: bool, shapes: _Shapes = ...) -> list[str]: ...
    def inspector_text(self, json: bool, detailed: bool, shapes: _Shapes = ...) -> str: ...
    def bench(self, shapes: _Shapes, seconds: float, profile: bool, copies: bool) -> str: ...
    def write_report(self, path: str) -> None: ...
    def save(self, path: str) -> None: ...
    def to_bytes(self) -> bytes: ...
    def export_model(self, path: str) -> None: ...
    def export_ranges(self, path: str, observer: _Observer) -> None: ...

class Context:
    def __init__(self, engine: Engine) -> None: ...
    def bind(self, shapes: _Shapes, inputs: Mapping[str, int], outputs: Mapping[str, int]) -> None:
        """Addresses on the engine's device, each aligned to 16 bytes."""
    def launch(self, stream: int | None = None) -> None:
        """On a CUDA stream, or with None on the context's own. A CPU ignores it."""
    def wait(self) -> None: ...
    def output(self, name: str) -> tuple[int, tuple[int, ...]]:
        """Its address and its shape, after a launch."""
    def copy_output(self, name: str, to: int, stream: int) -> None:
        """Enqueues a copy to the device's memory."""
    def profile(self) -> list[float]:
        """Each layer's milliseconds on what is bound. It leaves the outputs invalid."""
    def memory_bytes(self) -> int: ...
    def output_shapes(self, inputs: list[View]) -> tuple[tuple[int, ...], ...]: ...
    def run_resident(
        self,
        inputs: dict[str, Any],
        outputs: dict[str, Any],
        kit: tuple[Any, ...],
        stream: int | None,
        wait: bool,
    ) -> dict[str, Any] | None:
        """Runs tensors that need no conversion; see _tensors.Kit. For others it only gives None."""
    def execute(self, views: list[View], stream: int | None, others: list[int], wait: bool) -> None:
        """Binds the inputs, then the outputs of known shape, and launches in order with all the streams."""

def version() -> str: ...
def build(model: str | bytes, options: dict[str, Any]) -> Engine: ...
def load(engine: str | bytes, device: str, threads: int, observer: _Observer) -> Engine: ...
def compare(model: str | bytes, engine: Engine, data: Data, options: dict[str, Any]) -> str: ...
def diff(a: Engine, b: Engine, data: Data | None, seconds: float, html: str, observer: _Observer) -> str: ...
def merge_timing_files(into: str, other: str) -> None: ...
def read_labels(path: str) -> list[int]: ...
def describe_model(
    model: str | bytes, shapes: _Shapes
) -> tuple[_Tensors, _Tensors, list[tuple[str, _Tensors]], bool, str]: ...
def has_operator(name: str) -> bool:
    """One of another domain than ONNX's own goes by "com.microsoft.QGemm"."""

def open_data(path: str, preprocessing: tuple[float, list[float], list[float], bool] | None) -> Data: ...
def iterate_data(batches: Callable[[list[str]], Iterator[dict[str, View]]], what: str) -> Data: ...
def why_no_gpu(gpu: int) -> str:
    """Empty if that GPU can be used."""

def device_array(shape: Sequence[int], dtype: str, gpu: int) -> Any:
    """New memory on a GPU, as an object with DLPack."""

def staging(shape: Sequence[int], dtype: str, gpu: int, earlier: View | None) -> View:
    """Memory on a GPU: that of an earlier result, if it is large enough."""

def copy(to: int, source: int, bytes: int, gpu: int | None, stream: int = 0) -> None:
    """Between any of the host's and that GPU's addresses, after the stream's work. It waits for the copy.

    With None for the GPU, both are the host's.
    """

def order_streams(first: int, then: int, gpu: int) -> None:
    """What is enqueued on `then` from now on waits for what `first` has now."""
