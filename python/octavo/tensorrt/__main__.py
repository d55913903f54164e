"""Prints the folder that, on PYTHONPATH, makes `import tensorrt` give this package."""

from pathlib import Path

if __name__ == "__main__":
    print(Path(__file__).with_name("alias"))
