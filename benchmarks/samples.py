"""Samples as arrays: pictures read from files, and made-up pictures, sentences and sounds."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from scripts.harness.program import Array, Arrays

# The mean and the deviation of each colour.
NORMALIZATIONS = {
    "imagenet": ((0.485, 0.456, 0.406), (0.229, 0.224, 0.225)),
    "centred": ((0.5, 0.5, 0.5), (0.5, 0.5, 0.5)),
}


def synthetic_pictures(shape: tuple[int, ...], seed: int) -> Array:
    """Noise of unit variance with blocks at several scales, so that deep layers still see contrast."""
    rng = np.random.default_rng(seed)
    *leading, height, width = shape
    total = np.zeros(shape, np.float32)
    for cell in 1, 4, 16, 64:
        coarse = rng.standard_normal((*leading, -(-height // cell), -(-width // cell)), np.float32)
        total += coarse.repeat(cell, -2).repeat(cell, -1)[..., :height, :width]
    return total / 2


def synthetic_sentences(count: int, tokens: int) -> Arrays:
    """Random words. All but the first sentence end in some padding."""
    rng = np.random.default_rng(1)
    lengths = np.append(tokens, rng.integers(tokens // 2, tokens, count - 1))
    mask = (np.arange(tokens) < lengths[:, None]).astype(np.int64)
    ids = rng.integers(1000, 30000, mask.shape) * mask
    return {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}


def synthetic_sounds(count: int, length: int) -> Array:
    """Noise of unit variance, which swells and fades as syllables do."""
    rng, syllable = np.random.default_rng(1), 3200
    loudness = rng.random((count, -(-length // syllable)), np.float32).repeat(syllable, 1)[:, :length]
    sounds: Array = rng.standard_normal((count, length), np.float32) * loudness
    sounds /= sounds.std(axis=1, keepdims=True)
    return sounds


def picture_files(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if path.suffix.lower() in (".jpg", ".jpeg", ".png"))


def read_pictures(paths: list[Path], height: int, width: int, normalization: str = "imagenet") -> Array:
    """NCHW. A picture of another size is scaled and cropped to fit."""
    mean, deviation = np.array(NORMALIZATIONS[normalization], np.float32).reshape(2, 3, 1, 1)
    pictures = np.empty((len(paths), 3, height, width), np.float32)
    for picture, path in zip(pictures, paths, strict=True):
        with Image.open(path) as image:
            pixels = ImageOps.fit(image.convert("RGB"), (width, height), Image.Resampling.BILINEAR)
        picture[...] = (np.asarray(pixels, np.float32).transpose(2, 0, 1) / 255 - mean) / deviation
    return pictures
