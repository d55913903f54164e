"""Octavo's file of measured tactics, held in memory."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .. import _core
from ._base import Buffer, IHostMemory, Interface, bytes_of, require_type
from ._logger import ILogger, logging_failure

_MAGIC = b"OCTAVO-T"


class ITimingCache(Interface):
    def __init__(self, logger: ILogger, serialized: Buffer) -> None:
        self._logger = logger
        self._data = bytes_of("a timing cache", serialized)
        if self._data and not self._data.startswith(_MAGIC):
            logger.log(logger.WARNING, "the timing cache is not Octavo's; starting it afresh")
            self._data = b""

    def serialize(self) -> IHostMemory:
        return IHostMemory(self._data)

    def combine(self, input_cache: "ITimingCache", ignore_mismatch: bool) -> bool:
        require_type("the other cache", input_cache, ITimingCache)
        with logging_failure(self._logger), self._as_file() as path, input_cache._as_file() as other:
            _core.merge_timing_files(str(path), str(other))
            return True
        return False

    def reset(self) -> bool:
        self._data = b""
        return True

    @contextmanager
    def _as_file(self) -> Iterator[Path]:
        """What the file holds at the end becomes the cache."""
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "timing.cache")
            path.write_bytes(self._data)
            yield path
            self._data = path.read_bytes()
