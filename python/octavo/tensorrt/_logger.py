"""Where messages go."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

from .._errors import Error, Log
from ._base import RefusalError, Scoped
from ._enums import Severity as Level


class ILogger(Scoped):
    """Subclass it and override `log` to capture messages."""

    Severity = Level
    INTERNAL_ERROR = Level.INTERNAL_ERROR
    ERROR = Level.ERROR
    WARNING = Level.WARNING
    INFO = Level.INFO
    VERBOSE = Level.VERBOSE

    def log(self, severity: Level, msg: str) -> None:
        raise NotImplementedError(f"{type(self).__name__} must override log(severity, msg)")


class Logger(ILogger):
    """Prints to standard error what is at least as grave as `min_severity`."""

    def __init__(self, min_severity: Level = Level.WARNING) -> None:
        self.min_severity = min_severity

    def log(self, severity: Level, msg: str) -> None:
        if int(severity) <= int(self.min_severity):
            stamp = time.strftime("%m/%d/%Y-%H:%M:%S")
            print(f"[{stamp}] [TRT] [{'FEWIV'[severity]}] {msg}", file=sys.stderr)


def relay_to(logger: ILogger) -> Log:
    """For the `log` of Octavo's own functions."""
    return lambda level, message: logger.log(Level.WARNING if level == "warning" else Level.VERBOSE, message)


@contextmanager
def logging_failure(logger: ILogger) -> Iterator[None]:
    """Ends the block with a logged error, as TensorRT fails. The script's own exceptions pass."""
    try:
        yield
    except (Error, RefusalError) as error:
        logger.log(Level.ERROR, str(error))
