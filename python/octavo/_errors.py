"""What Octavo raises and warns of."""

import re
import warnings
from collections.abc import Callable

Log = Callable[[str, str], object]
Progress = Callable[[str, int, int], object]

# Quoted names are matched first, so that they are left as they are.
_FLAGS = re.compile(
    r"'[^' ]*'|(?<![\w-])--(precision|float|calibrator|calib|ranges|symmetric|shape|layer-precision"
    r"|output-precision|no-fuse|min-sqnr|io-format|sparsity|skip-padding|timing-cache|workspace|device"
    r"|threads|preprocess|labels|reference|target|layer-samples)(?![\w-]) ?(cpu|cuda:sm_90|fp32|fp16|int8)?"
)


def _as_keywords(message: str) -> str:
    """The library's messages name the program's flags, which are keywords here."""

    def keyword(match: re.Match[str]) -> str:
        if not match[1]:
            return match[0]
        rest = repr(match[2]) if match[2] else " " * match[0].endswith(" ")
        return f"{match[1].replace('-', '_')}={rest}"

    return _FLAGS.sub(keyword, message)


class Error(RuntimeError):
    """A failure of the machine or of Octavo, and the base of all that Octavo raises."""

    def __init__(self, cause: str, remedy: str = "") -> None:
        super().__init__(cause, remedy)
        self.cause = cause
        self.remedy = remedy

    def __str__(self) -> str:
        return f"{self.cause}\n  try: {self.remedy}" if self.remedy else self.cause


class InputError(Error, ValueError):
    """The model, the data, the engine or an option is at fault."""


class InputTypeError(InputError, TypeError):
    """An argument is of the wrong class, or a tensor has the wrong element type."""


class OctavoWarning(UserWarning):
    """Something that the program would print as a warning."""


def from_library(input_at_fault: bool, cause: bytes, remedy: bytes) -> Error:
    """The binding calls this to translate a C++ exception."""
    kind = InputError if input_at_fault else Error
    return kind(*(_as_keywords(text.decode(errors="replace")) for text in (cause, remedy)))


def wrong_type(what: str, value: object, expected: str) -> InputTypeError:
    return InputTypeError(f"{what} is of type {type(value).__name__}, and must be {expected}")


def observer(log: Log | None, progress: Progress | None) -> tuple[Log, Progress]:
    """The library always gets Python functions, since entering one is what lets Ctrl-C raise."""
    for name, callback in (("log", log), ("progress", progress)):
        if callback is not None and not callable(callback):
            raise wrong_type(name, callback, "a function")

    def on_message(level: str, message: str) -> None:
        if level == "warning":
            message = _as_keywords(message)
        if log is not None:
            log(level, message)
        elif level == "warning":
            warnings.warn(message, OctavoWarning, stacklevel=3)

    def on_progress(task: str, done: int, total: int) -> None:
        if progress is not None:
            progress(task, done, total)

    return on_message, on_progress
