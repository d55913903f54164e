"""A model made ready to run."""

import json
import tempfile
import threading
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from . import _arguments, _core
from ._context import Context
from ._data import Data, Preprocessing, open_data
from ._errors import InputError, Log, Progress, observer, wrong_type
from ._model import TensorInfo, tensor_infos
from ._tensors import Array


class Engine:
    """Comes from `build` or `load`. It never changes, any number of threads may run it, and it pickles."""

    def __init__(self, core: _core.Engine, device: str, threads: int) -> None:
        if not isinstance(core, _core.Engine):
            raise wrong_type("Engine's argument", core, "made by octavo.build or octavo.load")
        self._core = core
        self._asked = (device, threads)
        self._inputs = tensor_infos(core.inputs())
        self._outputs = tensor_infos(core.outputs())
        self._local = threading.local()

    @property
    def inputs(self) -> tuple[TensorInfo, ...]:
        """In the model's order."""
        return self._inputs

    @property
    def outputs(self) -> tuple[TensorInfo, ...]:
        """In the model's order."""
        return self._outputs

    @property
    def device(self) -> str:
        """Where it runs: "cpu" or "cuda:N". For a GPU that this machine lacks, "cuda:sm_XY"."""
        gpu = self._core.gpu
        return str(self.inspect()["device"]) if gpu is None else f"cuda:{gpu}"

    def run(
        self, inputs: Any, *, outputs: Mapping[str, Any] | None = None, stream: Any = None
    ) -> dict[str, Any]:
        """Runs one inference, and returns its outputs by name.

        Args:
            inputs: Tensors by name, or just the tensor if there is one input. Each is a NumPy array or has
                DLPack, and has exactly the engine's type. One that is dense and on the engine's device is not
                copied.
            outputs: Tensors to write into, for some or all of the outputs. The others are new: NumPy arrays
                if all the given tensors are on the host, and otherwise GPU tensors of the same library.
            stream: A CUDA stream or its handle. By default, PyTorch's or CuPy's current stream.

        On PyTorch's and CuPy's GPU tensors it returns once the work is enqueued, as their own operators do.
        An engine with integer inputs first waits to check its indices, unless `stream` is given.
        """
        context: Context | None = getattr(self._local, "context", None)
        if context is None:
            context = self._local.context = Context(self)
        return context.run(inputs, outputs=outputs, stream=stream)

    def wait(self) -> None:
        """Waits for this thread's runs. Raises if an index, such as a token id, was out of bounds."""
        if context := getattr(self._local, "context", None):
            context.wait()

    def context(self) -> Context:
        """A new context, with memory of its own."""
        return Context(self)

    def run_data(
        self, data: Data, *, preprocess: str | Preprocessing | None = None, progress: Progress | None = None
    ) -> dict[str, Array]:
        """Runs any number of samples in pieces that fit the engine, and joins the outputs along axis 0.

        `data` is as `build`'s `calib`. Where the data decides how many rows an output has and there are
        several pieces, "NAME.rows" holds each one's count.
        """
        pieces = self._core.run_data(open_data("data", data, preprocess), observer(None, progress))
        if len(pieces) == 1:
            return pieces[0]
        counted = [o.name for o in self._outputs if o.from_data and "found" in str(o.shape[0])]
        rows = {f"{name}.rows": np.array([len(piece[name]) for piece in pieces]) for name in counted}
        try:
            return rows | {o.name: np.concatenate([piece[o.name] for piece in pieces]) for o in self._outputs}
        except ValueError as error:
            raise InputError(f"the outputs cannot be joined: {error}", "call run for each batch") from None

    def output_shapes(self, shape: Mapping[str, Sequence[int]]) -> dict[str, tuple[int, ...]]:
        """The outputs' shapes for inputs of these shapes. A size that the data decides is -1."""
        shapes = self._core.output_shapes(_arguments.shapes("shape", shape))
        return {output.name: tuple(shapes[output.name]) for output in self._outputs}

    def inspect(self, *, html: _arguments.PathLike | None = None) -> dict[str, Any]:
        """The plan, as `octavo inspect --json` gives it. `html` names a file for the report as a page."""
        if html is not None:
            self._core.write_report(_arguments.path("html", html))
        return dict(json.loads(self._core.plan_json()))

    def summary(self, *, layers: bool = False) -> str:
        """What `octavo build` prints, or with `layers` what `octavo inspect` does."""
        return self._core.plan_text(_arguments.flag("layers", layers))

    def bench(
        self,
        *,
        shape: Mapping[str, Sequence[int]] | None = None,
        seconds: float = 2.0,
        profile: bool = False,
        copies: bool = False,
    ) -> dict[str, Any]:
        """Times it on random inputs, as `octavo bench --json` does."""
        shapes, seconds = _arguments.shapes("shape", shape), _arguments.seconds(seconds)
        profile, copies = _arguments.flag("profile", profile), _arguments.flag("copies", copies)
        return dict(json.loads(self._core.bench(shapes, seconds, profile, copies)))

    def save(self, path: _arguments.PathLike) -> None:
        """Replaces the file in one step, or leaves it as it was."""
        self._core.save(_arguments.path("path", path))

    def to_bytes(self) -> bytes:
        """What `save` would write. `load` takes it."""
        return self._core.to_bytes()

    def export_model(self, path: _arguments.PathLike) -> None:
        """Writes an ONNX model with Q/DQ nodes wherever the engine rounds to INT8."""
        self._core.export_model(_arguments.path("path", path))

    def export_ranges(self, path: _arguments.PathLike, *, log: Log | None = None) -> None:
        """Writes a TensorRT calibration cache if the name ends in .cache, and otherwise JSON."""
        self._core.export_ranges(_arguments.path("path", path), observer(log, None))

    def ranges(self) -> dict[str, Any]:
        """The INT8 ranges, as `build`'s `ranges` takes them."""
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "ranges.json")
            self.export_ranges(path)
            return dict(json.loads(path.read_bytes()))

    def __reduce__(self) -> tuple[Callable[..., "Engine"], tuple[bytes, str, int]]:
        return _unpickle, (self.to_bytes(), *self._asked)

    def __repr__(self) -> str:
        inputs, outputs = ([tensor.name for tensor in side] for side in (self._inputs, self._outputs))
        return f"<octavo.Engine on {self.device}: {inputs} -> {outputs}>"


def load(
    engine: _arguments.PathLike | _arguments.Bytes,
    device: str = "auto",
    *,
    threads: int = 0,
    log: Log | None = None,
) -> Engine:
    """Opens an engine from its file or its bytes. Any engine opens on any device.

    `device`, `threads` and `log` are as for `build`.
    """
    device, threads = _arguments.device(device), _arguments.threads(threads)
    source = _arguments.path_or_bytes("the engine", engine)
    return Engine(_core.load(source, device, threads, observer(log, None)), device, threads)


def _unpickle(engine: bytes, device: str, threads: int) -> Engine:
    return load(engine, device, threads=threads)
