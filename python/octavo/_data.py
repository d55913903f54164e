"""Samples for calibration and comparison, from files or from any iterable."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from . import _arguments, _core
from ._errors import InputError, InputTypeError, wrong_type
from ._tensors import dense, is_tensor, to_numpy

Data = _arguments.PathLike | Iterable[Any]


@dataclass(frozen=True)
class Preprocessing:
    """How a picture's pixel p, from 0 to 255, becomes an input: (p / 255 * white - mean) / std.

    `mean` and `std` have one number, or one for each channel.
    """

    mean: Sequence[float] = (0.0,)
    std: Sequence[float] = (1.0,)
    white: float = 1.0
    bgr: bool = False


_NAMED = {
    "imagenet": Preprocessing((0.485, 0.456, 0.406), (0.229, 0.224, 0.225)),
    "unit": Preprocessing(),
    "raw": Preprocessing(white=255.0),
}


def _view(tensor: Any, what: str) -> _core.View:
    array = to_numpy(tensor, what)
    if array.dtype.kind not in "biuf" or array.dtype.itemsize > 8:
        raise InputTypeError(f"{what} is {array.dtype}", "convert it to the type that the model takes")
    return _core.View(dense(array.astype(array.dtype.newbyteorder("="), copy=False)))


def _named(batch: Any, names: list[str], what: str) -> dict[str, Any]:
    """Whatever else a batch holds, such as a DataLoader's labels, is left out."""
    expected = ", ".join(map(repr, names))
    if isinstance(batch, tuple | list) and batch and isinstance(batch[0], Mapping):
        if any(isinstance(other, Mapping) and all(name in other for name in names) for other in batch[1:]):
            raise InputError(
                f"{what} is a list of several dicts with {expected}", "stack them, or give each as a batch"
            )
        batch = batch[0]
    if isinstance(batch, Mapping):
        for name in names:
            if name not in batch:
                held = ", ".join(map(repr, batch)) or "nothing"
                raise InputError(f"{what} has no {name!r}; it holds {held}", f"use the keys {expected}")
        return {name: batch[name] for name in names}
    if is_tensor(batch):
        batch = (batch,)
    if not isinstance(batch, tuple | list):
        raise wrong_type(what, batch, "an array, or a dict or a tuple of arrays")
    if len(batch) < len(names):
        raise InputError(f"{what} has {len(batch)} of the {len(names)} arrays", f"give {expected}")
    return dict(zip(names, batch, strict=False))


def open_data(
    what: str, data: Data, preprocess: str | Preprocessing | None = None, names: list[str] | None = None
) -> _core.Data:
    """`names` are those of a batch's arrays, if they are not the model's inputs."""
    if isinstance(data, str | os.PathLike):
        if preprocess is None:
            return _core.open_data(_arguments.path(what, data), None)
        if not isinstance(preprocess, Preprocessing):
            preprocess = _NAMED[_arguments.choice("preprocess", preprocess, _NAMED)]
        mean, std = (np.ravel(values).astype(float).tolist() for values in (preprocess.mean, preprocess.std))
        how = (float(preprocess.white), mean, std, _arguments.flag("bgr", preprocess.bgr))
        return _core.open_data(_arguments.path(what, data), how)
    if preprocess is not None:
        raise InputError(f"preprocess= is for pictures in files, and {what} is no path", "leave it out")
    if isinstance(data, Mapping) or is_tensor(data):
        data = [data]
    if not isinstance(data, Iterable) and not hasattr(data, "__getitem__"):
        raise wrong_type(what, data, "a path, an array, a dict of arrays, or an iterable of those")

    def batches(inputs: list[str]) -> Iterator[dict[str, _core.View]]:
        wanted = names or inputs
        # No array alone is a batch of several inputs, so a tuple of arrays must be one.
        is_one_batch = len(wanted) > 1 and isinstance(data, tuple) and bool(data) and is_tensor(data[0])
        for index, batch in enumerate([data] if is_one_batch else data):
            origin = f"batch {index} of {what}"
            tensors = _named(batch, wanted, origin)
            yield {name: _view(tensor, f"{name!r} in {origin}") for name, tensor in tensors.items()}

    return _core.iterate_data(batches, what)
