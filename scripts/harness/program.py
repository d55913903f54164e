"""Drives the `octavo` program from Python, for the tests, the demo and the benchmarks."""

import ctypes
import functools
import json
import os
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt

Array = npt.NDArray[Any]
Arrays = dict[str, Array]

ROOT = Path(__file__).resolve().parents[2]


def default_program() -> Path:
    return Path(os.environ.get("OCTAVO_PROGRAM", ROOT / "build/bin/octavo")).resolve()


@functools.cache
def has_gpu() -> bool:
    """Asks the driver and not Octavo, so that a fault in Octavo cannot pass for a missing GPU."""
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return False
    count = ctypes.c_int()
    return driver.cuInit(0) == 0 and driver.cuDeviceGetCount(ctypes.byref(count)) == 0 and count.value > 0


class ProgramError(Exception):
    """The program ended with another status than the one expected."""


@dataclass(frozen=True)
class Octavo:
    path: Path
    folder: Path | None = None
    timeout_s: float | None = None

    def command(self, *arguments: object) -> list[str]:
        return [str(word) for word in (self.path, *arguments)]

    def __call__(
        self, *arguments: object, status: int | None = 0, env: dict[str, str] | None = None
    ) -> subprocess.CompletedProcess[str]:
        """Runs the program in `folder` and insists on exit status `status`, unless that is None."""
        command = self.command(*arguments)
        result = subprocess.run(
            command,
            cwd=self.folder,
            env=os.environ | (env or {}),
            capture_output=True,
            text=True,
            errors="replace",
            timeout=self.timeout_s,
            check=False,
        )
        if status is not None and result.returncode != status:
            raise ProgramError(
                f"{' '.join(command)}\nexited with {result.returncode}, not {status}:\n{result.stderr}"
            )
        return result

    def json(self, *arguments: object) -> Any:
        """The result of a command that takes --json."""
        return json.loads(self(*arguments, "--json").stdout)

    def run(self, engine: Path | str, inputs: Arrays | Path | str, *flags: object) -> Arrays:
        """The engine's outputs for arrays, or for data on disk."""
        with tempfile.TemporaryDirectory() as scratch:
            outputs = Path(scratch, "outputs.npz")
            if isinstance(inputs, dict):
                save_arrays(Path(scratch, "inputs.npz"), inputs)
                inputs = Path(scratch, "inputs.npz")
            self("run", engine, "--inputs", inputs, "--outputs", outputs, *flags)
            return load_arrays(outputs)


def one_by_one(arrays: Arrays) -> list[Arrays]:
    """Each sample as a batch of its own."""
    count = len(next(iter(arrays.values())))
    return [{name: array[i : i + 1] for name, array in arrays.items()} for i in range(count)]


def save_arrays(path: Path, arrays: Arrays) -> None:
    named: dict[str, Any] = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    np.savez(path, **named)


def load_arrays(path: Path) -> Arrays:
    with np.load(path) as archive:
        return dict(archive)
