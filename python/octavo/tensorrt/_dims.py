"""Shapes, and element types as NumPy has them."""

import math
import operator
from collections.abc import Iterable
from typing import Any, SupportsIndex, TypeAlias

import numpy as np

from ._base import require_type
from ._enums import DataType

ShapeLike: TypeAlias = Iterable[SupportsIndex]

_NUMPY_TYPES: dict[DataType, type[np.generic]] = {
    DataType.FLOAT: np.float32,
    DataType.HALF: np.float16,
    DataType.INT8: np.int8,
    DataType.INT32: np.int32,
    DataType.BOOL: np.bool_,
    DataType.UINT8: np.uint8,
    DataType.INT64: np.int64,
}
_BY_NUMPY_NAME = {np.dtype(numpy_type).name: dtype for dtype, numpy_type in _NUMPY_TYPES.items()}


class Dims(list[int]):
    """A shape, with -1 for a free size. It can be changed, and equals a tuple or list of the same sizes."""

    MAX_DIMS = 8

    def __init__(self, shape: ShapeLike = ()) -> None:
        super().__init__(map(operator.index, shape))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, list | tuple) and tuple(self) == tuple(other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __getitem__(self, index: Any) -> Any:
        return tuple(self)[index]  # A slice is a tuple, as in `(batch,) + shape[1:]`.

    def __repr__(self) -> str:
        return repr(tuple(self))

    def _allows(self, shape: "Dims") -> bool:
        return len(self) == len(shape) and all(
            size in (-1, given) for size, given in zip(self, shape, strict=True)
        )


def dims_of(tensor: str, shape: ShapeLike) -> Dims:
    try:
        return Dims(shape)
    except TypeError:
        raise TypeError(f"the shape of {tensor!r} must be a sequence of integers, not {shape!r}") from None


def Dims2(*sizes: Any) -> Dims:
    """Takes the sizes, or a sequence of them. Dims3, Dims4 and DimsHW are the same."""
    return Dims(sizes[0] if len(sizes) == 1 else sizes)


Dims3 = Dims4 = DimsHW = Dims2


def volume(iterable: Iterable[int]) -> int:
    return math.prod(iterable)


def nptype(trt_type: DataType) -> type[np.generic]:
    require_type("the argument of nptype", trt_type, DataType)
    if trt_type not in _NUMPY_TYPES:
        raise TypeError(f"NumPy has no type for {trt_type}")
    return _NUMPY_TYPES[trt_type]


def from_numpy(dtype: np.dtype[Any]) -> DataType | None:
    return _BY_NUMPY_NAME.get(dtype.name)
