"""The demo's task: read a seven-segment digit that is bent, tinted, scratched and noisy.

The pictures are drawn from a seed, so there is nothing to download. A scratch can turn one digit into
another, so no model gets them all right.
"""

import numpy as np

from scripts.harness.program import Array

SIDE = 32
SCRATCHES = 2
CHUNK = 250

# The corners of an 8, from the top left to the bottom right, and the segments between them.
CORNERS = np.array([(x, y) for y in (-0.6, 0, 0.6) for x in (-0.35, 0.35)])
SEGMENTS = {"a": (0, 1), "b": (1, 3), "c": (3, 5), "d": (4, 5), "e": (2, 4), "f": (0, 2), "g": (2, 3)}
DIGITS = "abcdef", "bc", "abdeg", "abcdg", "bcfg", "acdfg", "acdefg", "abc", "abcdefg", "abcdfg"
LIT = np.array([[name in digit for name in SEGMENTS] for digit in DIGITS])


def _distances(strokes: Array) -> Array:
    """From each pixel to each stroke. `strokes` is [picture, stroke, end, x or y]."""
    start, along = strokes[:, :, 0], strokes[:, :, 1] - strokes[:, :, 0]
    axis = np.linspace(-1, 1, SIDE, dtype=np.float32)
    x, y = axis - start[..., 0, None, None], axis[:, None] - start[..., 1, None, None]
    dx, dy = along[..., 0, None, None], along[..., 1, None, None]
    share = np.clip((x * dx + y * dy) / (dx * dx + dy * dy + 1e-6), 0, 1)
    distances: Array = np.sqrt((x - share * dx) ** 2 + (y - share * dy) ** 2)
    return distances


def _draw(rng: np.random.Generator, labels: Array) -> Array:
    count = len(labels)
    corners = CORNERS + rng.normal(0, 0.05, (count, *CORNERS.shape))
    corners = corners @ (np.eye(2) + rng.normal(0, 0.15, (count, 2, 2))) + rng.normal(0, 0.1, (count, 1, 2))
    scratches = rng.uniform(-0.8, 0.8, (count, SCRATCHES, 1, 2)) + rng.normal(
        0, 0.25, (count, SCRATCHES, 2, 2)
    )
    strokes = np.concatenate([corners[:, list(SEGMENTS.values())], scratches], 1).astype(np.float32)
    lit = np.concatenate([LIT[labels], np.ones((count, SCRATCHES))], 1)
    strength = (lit * rng.uniform(0.5, 1, lit.shape)).astype(np.float32)
    ink = (np.clip(1.5 - _distances(strokes) / 0.08, 0, 1) * strength[..., None, None]).max(1, keepdims=True)
    paper, tint = rng.uniform(-0.5, 0.5, (count, 3, 1, 1)), rng.uniform(0.4, 1.4, (count, 3, 1, 1))
    pictures: Array = paper + tint * ink + rng.normal(0, 0.4, (count, 3, SIDE, SIDE))
    return pictures.astype(np.float32)


def generate(count: int, seed: int) -> tuple[Array, Array]:
    """Pictures, NCHW, and the digits that they show."""
    rng = np.random.default_rng(seed)
    labels = rng.integers(0, len(DIGITS), count)
    return np.concatenate([_draw(rng, labels[i : i + CHUNK]) for i in range(0, count, CHUNK)]), labels
