"""What all of TensorRT's objects share: `with` blocks, and an error for the members that Octavo lacks."""

from collections.abc import Sequence
from types import TracebackType
from typing import TYPE_CHECKING, NoReturn, Self, TypeAlias, TypeVar

T = TypeVar("T")

# By a word of the name that a script asked for. The first that occurs is used.
_ADVICE = {
    "plugin": "plugins cannot be loaded; export those nodes as standard ONNX operators",
    "refit": "engines cannot be refitted; build again from the changed model",
    "dla": "there is no DLA; leave it out",
    "caffe": "only ONNX is read; convert the model",
    "uff": "only ONNX is read; convert the model",
    "add_": "a network cannot be built layer by layer; export it to ONNX and use OnnxParser",
    "weights": "weights cannot be set or read; change the ONNX model",
}


class NotCoveredError(NotImplementedError, AttributeError):
    """A part of TensorRT that Octavo lacks. It is an AttributeError so that `hasattr` can probe for one."""


def not_covered(what: str, advice: str = "") -> NoReturn:
    known = (text for word, text in _ADVICE.items() if word in what.lower())
    advice = advice or next(known, "docs/tensorrt-python.md lists what is")
    raise NotCoveredError(f"{what} is not covered by octavo.tensorrt: {advice}")


class RefusalError(Exception):
    """A fault that TensorRT reports by a message to the logger, and a result of None or False."""


def require_type(what: str, value: object, expected: type) -> None:
    if not isinstance(value, expected):
        raise TypeError(f"{what} must be a trt.{expected.__name__}, not {value!r}")


def item_at(items: Sequence[T], index: int, what: str) -> T:
    if not 0 <= index < len(items):
        raise IndexError(f"there are {len(items)} {what}, so none has the index {index}")
    return items[index]


class Scoped:
    """Old scripts hold objects in `with` blocks. As in TensorRT from 8.0, leaving one frees nothing."""

    __slots__ = ()

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        pass


class Interface(Scoped):
    """Has only the members that its class declares, so no setting is accepted and then ignored."""

    __slots__ = ()

    if not TYPE_CHECKING:  # A type checker would take any name for a member.

        def __getattr__(self, name):
            not_covered(f"{type(self).__name__}.{name}")

        def __setattr__(self, name, value):
            if not name.startswith("_") and not hasattr(type(self), name):
                not_covered(f"{type(self).__name__}.{name}")
            object.__setattr__(self, name, value)


class IHostMemory(bytes, Scoped):
    """A serialized engine or timing cache."""

    @property
    def nbytes(self) -> int:
        return len(self)


Buffer: TypeAlias = bytes | bytearray | memoryview


def bytes_of(what: str, buffer: Buffer) -> bytes:
    try:
        return memoryview(buffer).tobytes()
    except TypeError:
        raise TypeError(f"{what} must be bytes or another buffer, not {type(buffer).__name__}") from None
