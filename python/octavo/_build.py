"""From an ONNX model to an engine."""

import contextlib
import json
import re
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from . import _arguments, _core
from ._data import Data, Preprocessing, open_data
from ._engine import Engine
from ._errors import InputError, Log, Progress, observer, wrong_type
from ._tensors import Array, is_tensor, to_numpy

Rules = Mapping[str, str] | Iterable[tuple[str, str]]
_PRECISIONS = ("fp32", "fp16", "int8")
_IO_TYPES = {"int8": "int8", "uint8": "uint8", "fp16": "float16", "same": ""}


@dataclass(frozen=True)
class Sample:
    """One run that a metric judges: its place in `calib`, its inputs, FP32's outputs and the engine's."""

    index: int
    inputs: dict[str, Array]
    expected: dict[str, Array]
    outputs: dict[str, Array]


def _rules(what: str, rules: Rules | None) -> list[tuple[str, str]]:
    pairs = rules.items() if isinstance(rules, Mapping) else () if rules is None else rules
    try:
        listed = [(pattern, precision) for pattern, precision in pairs]
    except (TypeError, ValueError):
        raise wrong_type(what, rules, "a dict such as {'/head/*': 'fp32'}") from None
    return [
        (_arguments.text(f"a key of {what}", glob), _arguments.choice(f"{what}[{glob!r}]", to, _PRECISIONS))
        for glob, to in listed
    ]


def _patterns(what: str, patterns: str | Iterable[str]) -> list[str]:
    if not isinstance(patterns, Iterable):
        raise wrong_type(what, patterns, "a list of patterns")
    return [_arguments.text(what, glob) for glob in ([patterns] if isinstance(patterns, str) else patterns)]


def _shape_range(what: str, value: Any) -> list[list[int]]:
    if isinstance(value, str):
        if not re.fullmatch(r"\d+([x,]\d+)*", value):
            raise InputError(f"{what} cannot be {value!r}", "write (1, 3, 224, 224) or '1x3x224x224'")
        value = [[int(size) for size in shape.split("x")] for shape in value.split(",")]
    elif not (isinstance(value, Sequence) and value and isinstance(value[0], Sequence)):
        value = [value]
    if len(value) not in (1, 3):
        raise InputError(f"{what} has {len(value)} shapes", "give one, or (min, opt, max)")
    return [_arguments.sizes(what, shape) for shape in value] * (3 // len(value))


def _io_format(what: str, value: Any) -> tuple[str, bool]:
    parts = value if isinstance(value, tuple | list) else _arguments.text(what, value).split(":")
    if len(parts) not in (1, 2):
        raise InputError(f"{what} cannot be {value!r}", "write 'uint8' or 'uint8:nhwc'")
    layout = _arguments.choice(f"the layout of {what}", (*parts, "nchw")[1], ("nchw", "nhwc"))
    return _IO_TYPES[_arguments.choice(f"the type of {what}", parts[0], _IO_TYPES)], layout == "nhwc"


def _bytes(what: str, size: int | str) -> int:
    if isinstance(size, str):
        match = re.fullmatch(r"(\d+(?:\.\d+)?)(?:([KMG])I?)?B?", size.upper())
        if not match:
            raise InputError(f"{what} cannot be {size!r}", "give a size such as 4096 or '64M'")
        size = int(float(match[1]) * 1024 ** " KMG".index(match[2] or " "))
    return _arguments.count(what, size)


def _score(metric: Callable[[list[Sample]], float]) -> Callable[[list[Any]], float]:
    if not callable(metric):
        raise wrong_type("metric", metric, "a function")

    def score(samples: list[Any]) -> float:
        result = metric([Sample(*sample) for sample in samples])
        if not hasattr(result, "__float__"):
            raise wrong_type("the metric's result", result, "a number")
        return float(result)

    return score


def _json_value(value: Any) -> Any:
    if isinstance(value, Mapping):
        return dict(value)
    if not is_tensor(value):
        raise wrong_type("a value of ranges", value, "a number, (min, max) or {'amax': [...]}")
    return to_numpy(value, "a value of ranges").tolist()


@contextlib.contextmanager
def _ranges_file(ranges: _arguments.PathLike | Mapping[str, Any] | None) -> Iterator[str]:
    if not isinstance(ranges, Mapping):
        yield "" if ranges is None else _arguments.path("ranges", ranges)
        return
    entries = []
    for name, value in _arguments.by_name("ranges", ranges).items():
        try:
            entries.append(f"{json.dumps(name)}: {json.dumps(value, default=_json_value, allow_nan=False)}")
        except ValueError as error:
            raise InputError(f"ranges[{name!r}] cannot be {value!r}", "give finite numbers") from error
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "ranges.json")
        path.write_text("{" + ",\n".join(entries) + "}")
        yield str(path)


def build(
    model: _arguments.Model,
    *,
    precision: str | None = None,
    float: str = "fp16",
    calib: Data | None = None,
    preprocess: str | Preprocessing | None = None,
    calibrator: str = "auto",
    ranges: _arguments.PathLike | Mapping[str, Any] | None = None,
    symmetric: bool = False,
    shape: Mapping[str, str | Sequence[int] | Sequence[Sequence[int]]] | None = None,
    layer_precision: Rules | None = None,
    output_precision: Rules | None = None,
    soft_precision: bool = False,
    no_fuse: str | Iterable[str] = (),
    min_sqnr: float | None = None,
    metric: Callable[[list[Sample]], float] | None = None,
    min_metric: float | None = None,
    io_format: Mapping[str, str | tuple[str, str]] | None = None,
    sparsity: bool = False,
    skip_padding: bool = False,
    timing_cache: _arguments.PathLike | None = None,
    workspace: int | str | None = None,
    invent_ranges: bool = False,
    force_sparsity: bool = False,
    device: str = "auto",
    threads: int = 0,
    log: Log | None = None,
    progress: Progress | None = None,
) -> Engine:
    """Builds an engine. Other threads run meanwhile, and Ctrl-C stops it.

    Whatever `calib`, `metric`, `log` or `progress` raises stops the build and reaches the caller as it is.

    Args:
        model: An ONNX model, as a path, bytes or an `onnx.ModelProto`.
        precision: The lowest to use: "fp32", "fp16" or "int8". By default "int8" if there is `calib`,
            `ranges` or a quantized node, and otherwise "fp32".
        float: The type of what is not INT8 in an INT8 engine.
        calib: Calibration samples: a path, one batch, or any iterable of batches, which is read once. A batch
            is an array, a dict by input name, or a tuple in the inputs' order. Labels are ignored.
        preprocess: For a folder of pictures: "imagenet", "unit", "raw" or a `Preprocessing`.
        calibrator: "auto", "minmax", "entropy", "percentile:P" or "mse".
        ranges: A file, or a dict whose values are `amax`, `(min, max)` or `{"amax": [one per channel]}`. It
            wins over calibration.
        symmetric: Signed INT8 with zero point 0 everywhere.
        shape: By input, one shape or `(min, opt, max)`.
        layer_precision: Precisions by globs over the names of nodes and their outputs. The last match wins.
        output_precision: The same, for nodes whose results are not to be rounded to INT8.
        soft_precision: A layer that cannot follow one of those rules warns, and runs as it can.
        no_fuse: Globs of the nodes that get layers of their own.
        min_sqnr: Moves the cheapest layers to float that bring every output to this ratio, in dB.
        metric: Makes that search aim at your own score of a list of `Sample`. Higher is better.
        min_metric: The score that `metric` must reach.
        io_format: By input or output, "int8", "uint8", "fp16" or "same", and optionally ":nhwc".
        sparsity: Offers 2:4 kernels for weights that have that pattern.
        skip_padding: Leaves out masked tokens at the ends of sequences.
        timing_cache: A file of measured tactics to reuse and extend.
        workspace: The most scratch memory for a kernel, in bytes or as "64M".
        invent_ranges: For timing only: INT8 with made-up ranges.
        force_sparsity: For timing only: zeroes two of every four weights.
        device: "auto", "cpu", "cuda", "cuda:N" or "cuda:sm_XY".
        threads: CPU threads; 0 for all.
        log: Called with "warning" or "detail", and a message. Without it, warnings are `OctavoWarning`.
        progress: Called with a task, how much of it is done, and its total, which is 0 if unknown.
    """
    if (metric is None) != (min_metric is None):
        raise InputError("metric and min_metric go together", "give both, or min_sqnr alone")
    if calib is None and preprocess is not None:
        raise InputError("there are no pictures to preprocess", "name a folder of them as calib")
    shapes, formats = _arguments.by_name("shape", shape), _arguments.by_name("io_format", io_format)
    device, threads = _arguments.device(device), _arguments.threads(threads)
    options = {
        "device": device,
        "threads": threads,
        "observer": observer(log, progress),
        "precision": None if precision is None else _arguments.choice("precision", precision, _PRECISIONS),
        "float": _arguments.choice("float", float, _PRECISIONS[:2]),
        "calib": None if calib is None else open_data("calib", calib, preprocess),
        "calibrator": _arguments.text("calibrator", calibrator),
        "symmetric": _arguments.flag("symmetric", symmetric),
        "shape": {name: _shape_range(f"shape[{name!r}]", value) for name, value in shapes.items()},
        "layer_precision": _rules("layer_precision", layer_precision),
        "output_precision": _rules("output_precision", output_precision),
        "soft_precision": _arguments.flag("soft_precision", soft_precision),
        "no_fuse": _patterns("no_fuse", no_fuse),
        "min_sqnr": None if min_sqnr is None else _arguments.number("min_sqnr", min_sqnr),
        "metric": None if metric is None else _score(metric),
        "min_metric": None if min_metric is None else _arguments.number("min_metric", min_metric),
        "io_format": {name: _io_format(f"io_format[{name!r}]", value) for name, value in formats.items()},
        "sparsity": _arguments.flag("sparsity", sparsity),
        "skip_padding": _arguments.flag("skip_padding", skip_padding),
        "timing_cache": "" if timing_cache is None else _arguments.path("timing_cache", timing_cache),
        "workspace": None if workspace is None else _bytes("workspace", workspace),
        "invent_ranges": _arguments.flag("invent_ranges", invent_ranges),
        "force_sparsity": _arguments.flag("force_sparsity", force_sparsity),
    }
    with _ranges_file(ranges) as ranges_path:
        core = _core.build(_arguments.model(model), {**options, "ranges": ranges_path})
    return Engine(core, device, threads)
