"""The `octavo` command: the native program that the package carries."""

import os
import sys
from pathlib import Path

from . import _core


def main() -> None:
    os.execv(Path(_core.__file__).with_name("bin") / "octavo", ["octavo", *sys.argv[1:]])


if __name__ == "__main__":
    main()
