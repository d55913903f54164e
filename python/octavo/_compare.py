"""How an engine differs from its model, or from another engine."""

import json
import os
from collections.abc import Iterable
from typing import Any

import numpy as np

from . import _arguments, _core
from ._data import Data, Preprocessing, open_data
from ._engine import Engine, load
from ._errors import InputTypeError, Log, Progress, observer, wrong_type
from ._tensors import is_tensor, to_numpy


def _opened(engine: Engine | _arguments.PathLike) -> _core.Engine:
    # Whether it is tuned for this device does not matter here.
    return (engine if isinstance(engine, Engine) else load(engine, log=lambda *_: None))._core


def _labels(labels: _arguments.PathLike | Iterable[int]) -> list[int]:
    if isinstance(labels, str | os.PathLike):
        return _core.read_labels(_arguments.path("labels", labels))
    if not is_tensor(labels) and not isinstance(labels, Iterable):
        raise wrong_type("labels", labels, "a path, or a class number for each sample")
    array = to_numpy(labels, "labels") if is_tensor(labels) else np.array(list(labels))
    if array.dtype.kind not in "iu":
        raise InputTypeError(f"labels are {array.dtype}", "give a class number for each sample")
    return list(array.astype(np.int64).ravel().tolist())


def compare(
    model: _arguments.Model,
    engine: Engine | _arguments.PathLike,
    data: Data,
    *,
    preprocess: str | Preprocessing | None = None,
    labels: _arguments.PathLike | Iterable[int] | None = None,
    reference: Data | None = None,
    target: float = 20.0,
    layer_samples: int = 0,
    html: _arguments.PathLike | None = None,
    log: Log | None = None,
    progress: Progress | None = None,
) -> dict[str, Any]:
    """The engine's error against FP32, per output and per layer, as `octavo compare --json` gives it.

    Args:
        model: The model that the engine was built from.
        engine: An engine or its file.
        data: Samples, as `build`'s `calib`.
        preprocess: As for `build`.
        labels: A class number for each sample, which adds top-1 accuracy.
        reference: Another runtime's outputs, to compare with as well.
        target: The ratio that the advice aims at, in dB.
        layer_samples: How many samples to measure the layers on; by default, as time allows.
        html: Also writes the report to this file, as one self-contained page.
        log: As for `build`.
        progress: As for `build`.
    """
    core = _opened(engine)
    outputs = [output["name"] for output in core.outputs()]
    options = {
        "labels": None if labels is None else _labels(labels),
        "reference": None if reference is None else open_data("reference", reference, names=outputs),
        "target": _arguments.number("target", target),
        "layer_samples": _arguments.count("layer_samples", layer_samples),
        "html": "" if html is None else _arguments.path("html", html),
        "observer": observer(log, progress),
    }
    samples = open_data("data", data, preprocess)
    return dict(json.loads(_core.compare(_arguments.model(model), core, samples, options)))


def diff(
    a: Engine | _arguments.PathLike,
    b: Engine | _arguments.PathLike,
    data: Data | None = None,
    *,
    preprocess: str | Preprocessing | None = None,
    seconds: float = 2.0,
    html: _arguments.PathLike | None = None,
    log: Log | None = None,
    progress: Progress | None = None,
) -> dict[str, Any]:
    """What differs between two engines as they were built, as `octavo diff --json` gives it.

    With `data`, their tensors are compared too. `seconds` is for timing them, and 0 takes no times. The other
    arguments are as for `compare`.
    """
    samples = None if data is None else open_data("data", data, preprocess)
    page = "" if html is None else _arguments.path("html", html)
    watcher = observer(log, progress)
    return dict(
        json.loads(_core.diff(_opened(a), _opened(b), samples, _arguments.seconds(seconds), page, watcher))
    )
