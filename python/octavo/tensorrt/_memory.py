"""The memory behind a script's plain integers: a GPU's or, where there is none, the host's."""

import ctypes
import functools
import os
from typing import Any, SupportsInt

import numpy as np
from numpy.typing import NDArray

from ._base import RefusalError


def address_of(what: str, pointer: SupportsInt | None) -> int:
    """Takes what CUDA's several bindings use for an address or a stream."""
    try:
        # int() would also read a number from text, a float or a tensor of one element.
        if isinstance(pointer, str | bytes | float) or getattr(pointer, "shape", None):
            raise TypeError
        address = 0 if pointer is None else int(pointer)
    except TypeError:
        raise TypeError(f"{what} must be an integer, not {type(pointer).__name__}") from None
    if not 0 <= address < 1 << 64:
        raise ValueError(f"{what} must be an unsigned 64-bit integer, not {address}")
    return address


@functools.cache
def _driver() -> ctypes.CDLL | None:
    try:
        return ctypes.CDLL("libcuda.so.1")
    except OSError:
        return None


def current_device() -> str:
    """The GPU that the script has made current, as in TensorRT. Without one, Octavo chooses."""
    driver, ordinal = _driver(), ctypes.c_int()
    if driver is not None and driver.cuCtxGetDevice(ctypes.byref(ordinal)) == 0:
        return f"cuda:{ordinal.value}"
    return "auto"


def check_host_memory(what: str, address: int, nbytes: int) -> None:
    """Refuses what would crash the process. Asked to copy from a bad address, the system just fails."""
    write = ctypes.CDLL(None).write
    reader, writer = os.pipe()
    try:
        ends = (address, address + nbytes - 1) if nbytes else ()
        if any(write(writer, ctypes.c_void_p(end), ctypes.c_size_t(1)) != 1 for end in ends):
            raise RefusalError(
                f"{what} is at {address:#x}, where the host has no {nbytes} bytes; "
                "without a GPU in use, addresses must be the host's"
            )
    finally:
        os.close(reader)
        os.close(writer)


def read(what: str, address: int, shape: tuple[int, ...], dtype: type[np.generic]) -> NDArray[Any]:
    """A copy of the array at `address`, once the work that fills it is done."""
    array = np.empty(shape, dtype)
    driver = _driver()
    if driver is None or current_device() == "auto":
        check_host_memory(what, address, array.nbytes)
        ctypes.memmove(array.ctypes.data, address, array.nbytes)
        return array
    status = driver.cuCtxSynchronize() or driver.cuMemcpyDtoH_v2(
        ctypes.c_void_p(array.ctypes.data), ctypes.c_uint64(address), ctypes.c_size_t(array.nbytes)
    )
    if status != 0:
        raise RefusalError(
            f"{what} is at {address:#x}, where the GPU has no {array.dtype} array of shape {shape} "
            f"(CUDA error {status})"
        )
    return array
