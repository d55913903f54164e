"""Pictures as arrays: read from files, or made up."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from scripts.harness.program import Array

MEAN = np.array([0.485, 0.456, 0.406], np.float32).reshape(3, 1, 1)
DEVIATION = np.array([0.229, 0.224, 0.225], np.float32).reshape(3, 1, 1)


def synthetic_pictures(shape: tuple[int, ...], seed: int) -> Array:
    """Noise of unit variance with blocks at several scales, so that deep layers still see contrast."""
    rng = np.random.default_rng(seed)
    *leading, height, width = shape
    total = np.zeros(shape, np.float32)
    for cell in 1, 4, 16, 64:
        coarse = rng.standard_normal((*leading, -(-height // cell), -(-width // cell)), np.float32)
        total += coarse.repeat(cell, -2).repeat(cell, -1)[..., :height, :width]
    return total / 2


def picture_files(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if path.suffix.lower() in (".jpg", ".jpeg", ".png"))


def read_pictures(paths: list[Path], height: int, width: int) -> Array:
    """NCHW, normalized as for ImageNet. A picture of another size is scaled and cropped to fit."""
    pictures = np.empty((len(paths), 3, height, width), np.float32)
    for picture, path in zip(pictures, paths, strict=True):
        with Image.open(path) as image:
            pixels = ImageOps.fit(image.convert("RGB"), (width, height), Image.Resampling.BILINEAR)
        picture[...] = (np.asarray(pixels, np.float32).transpose(2, 0, 1) / 255 - MEAN) / DEVIATION
    return pictures
