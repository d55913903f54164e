"""Files that are made on first use and kept for the next run."""

import shutil
import sys
import time
from collections.abc import Callable
from pathlib import Path


def note(text: str) -> None:
    print(time.strftime("%T"), text, file=sys.stderr, flush=True)


def cached(path: Path, make: Callable[[Path], object]) -> Path:
    """`make` writes a file or folder aside, so an interrupted run leaves nothing that looks finished."""
    if not path.exists():
        note(f"making {path}")
        aside = path.with_name(f"partial-{path.name}")
        aside.parent.mkdir(parents=True, exist_ok=True)
        shutil.rmtree(aside, ignore_errors=True)
        make(aside)
        aside.rename(path)
    return path
