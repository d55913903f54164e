"""Reads engines and timing caches by docs/engine-format.md alone, with no code of Octavo's."""

import ctypes
import struct


class _Hash(ctypes.Structure):
    _fields_ = (("low", ctypes.c_uint64), ("high", ctypes.c_uint64))


def _hash(data):
    function = ctypes.CDLL("libxxhash.so.0").XXH3_128bits
    function.restype = _Hash
    result = function(data, ctypes.c_size_t(len(data)))
    return b"%016x%016x" % (result.high, result.low)


def read_sections(file, magic):
    assert file[:8] == magic
    version, count = struct.unpack_from("<II", file, 8)
    assert version == 1
    parts, at = [], 0
    for size in (16 + 8 * count, *struct.unpack_from(f"<{count}Q", file, 16)):
        parts.append(file[at : at + size])
        assert not any(file[at + size : at + size + -size % 64])
        at += size + -size % 64
    assert file[at:] == _hash(b"".join(map(_hash, parts)))
    return parts[1:]


def read_table(section):
    strings, at = [], 0
    while at < len(section):
        (size,) = struct.unpack_from("<Q", section, at)
        strings.append(section[at + 8 : at + 8 + size])
        at += 8 + size
    return dict(zip(strings[::2], strings[1::2], strict=True))
