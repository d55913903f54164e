"""Tells the library where pip has put NVRTC."""

import os
import sys
from pathlib import Path

_FOLDERS = ("nvidia/cu13/lib", "nvidia/cuda_nvrtc/lib")


def announce() -> None:
    """Adds to OCTAVO_NVRTC_PATH, which the `octavo` program inherits too."""
    known = [folder for folder in os.environ.get("OCTAVO_NVRTC_PATH", "").split(":") if folder]
    # Like `import`, this passes over entries that are not text, and a working directory that is gone.
    places = [Path(entry, folder) for entry in sys.path if isinstance(entry, str) for folder in _FOLDERS]
    found = [str(place.absolute()) for place in places if os.access(place, os.R_OK)]
    if found:
        os.environ["OCTAVO_NVRTC_PATH"] = ":".join(dict.fromkeys(known + found))
