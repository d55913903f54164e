"""Compiles the stand-ins for NVIDIA's libraries."""

import re
import subprocess
from pathlib import Path

from scripts.harness.program import ROOT

HERE = Path(__file__).parent


def _compile(source, library, *flags):
    library.parent.mkdir(parents=True, exist_ok=True)
    command = ["gcc", "-shared", "-fPIC", *flags, "-xc", "-", "-o", library]
    subprocess.run(command, input=source.encode(), check=True)


def make_driver(folder):
    """For LD_LIBRARY_PATH. The functions that fake_driver.c leaves out only succeed."""
    source = (HERE / "fake_driver.c").read_text()
    for symbol in re.findall(r"X\(\w+, (cu\w+)", (ROOT / "src/backends/cuda/driver.h").read_text()):
        if f" {symbol}(" not in source:
            source += f"int {symbol}(void) {{ return 0; }}\n"
    _compile(source, folder / "libcuda.so.1")


def make_nvrtc(library, major=13, status=0):
    """Every compilation ends with `status`."""
    _compile((HERE / "fake_nvrtc.c").read_text(), library, f"-DMAJOR={major}", f"-DSTATUS={status}")


def fake_gpu(folder):
    """The environment of a process that has both, and a kernel cache of its own."""
    make_driver(folder)
    make_nvrtc(folder / "libnvrtc.so.13")
    return {"LD_LIBRARY_PATH": str(folder), "OCTAVO_NVRTC": str(folder), "OCTAVO_CACHE_DIR": str(folder)}
