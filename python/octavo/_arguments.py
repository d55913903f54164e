"""Checks of arguments, so that a mistake is named before it reaches the library."""

import numbers
import os
from collections.abc import Collection, Mapping, Sequence
from typing import Any, Protocol

import numpy as np

from ._errors import InputError, wrong_type

PathLike = str | os.PathLike[str]
Bytes = bytes | bytearray | memoryview


class ModelProto(Protocol):
    def SerializeToString(self) -> bytes: ...


Model = PathLike | Bytes | ModelProto


def path(what: str, value: object) -> str:
    if not isinstance(value, str | os.PathLike):
        raise wrong_type(what, value, "a path")
    name = os.fsdecode(value)
    if not name or "\0" in name:
        raise InputError(f"{what} cannot be {name!r}", "give the path of a file")
    return name


def path_or_bytes(what: str, value: object) -> str | bytes:
    if isinstance(value, Bytes):
        return bytes(value)
    if not isinstance(value, str | os.PathLike):
        raise wrong_type(what, value, "a path or bytes")
    return path(what, value)


def model(value: Model) -> str | bytes:
    if hasattr(value, "SerializeToString"):
        return value.SerializeToString()
    if not isinstance(value, str | os.PathLike | Bytes):
        raise wrong_type("the model", value, "a path, bytes or an onnx.ModelProto")
    return path_or_bytes("the model", value)


def text(what: str, value: object) -> str:
    if not isinstance(value, str):
        raise wrong_type(what, value, "a string")
    try:
        value.encode(errors="surrogateescape")  # A model's names may be any bytes.
    except UnicodeEncodeError:
        raise InputError(f"{what} cannot be {value!r}", "give text that UTF-8 can hold") from None
    return value


def flag(what: str, value: object) -> bool:
    """Any text is true to Python, "false" included."""
    if not isinstance(value, numbers.Integral | np.bool_) or int(value) not in (0, 1):
        raise wrong_type(what, value, "True or False")
    return bool(value)


def choice(what: str, value: object, choices: Collection[str]) -> str:
    if text(what, value) not in choices:
        raise InputError(f"{what} cannot be {value!r}", f"use one of {', '.join(choices)}")
    return str(value)


def count(what: str, value: object, most: int = 2**62) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise wrong_type(what, value, "an integer")
    if not 0 <= int(value) <= most:
        raise InputError(f"{what} cannot be {value}", f"give a number from 0 to {most}")
    return int(value)


def number(what: str, value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise wrong_type(what, value, "a number")
    return float(value)


def seconds(value: object) -> float:
    if not 0 <= number("seconds", value) <= 86400:
        raise InputError(f"seconds cannot be {value}", "give a time from 0 to 86400")
    return number("seconds", value)


def by_name(what: str, value: object) -> dict[str, Any]:
    if value is None:
        return {}
    if not isinstance(value, Mapping):
        raise wrong_type(what, value, "a dict")
    return {text(f"a key of {what}", key): entry for key, entry in value.items()}


def sizes(what: str, value: object) -> list[int]:
    if isinstance(value, str | Bytes) or not isinstance(value, Sequence):
        raise wrong_type(what, value, "a tuple of sizes")
    return [count(f"a size in {what}", size) for size in value]


def shapes(what: str, value: object) -> dict[str, list[int]]:
    return {name: sizes(f"{what}[{name!r}]", shape) for name, shape in by_name(what, value).items()}


def device(value: object) -> str:
    """A torch.device prints as a name that Octavo knows."""
    return str(value) if type(value).__module__ == "torch" else text("device", value)


def threads(value: object) -> int:
    return count("threads", value, most=1024)
