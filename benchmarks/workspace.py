"""The work folder: each model with its data, made on first use and kept for the next run."""

import json
import math
import shutil
import sys
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from benchmarks.catalogue import Model
from benchmarks.samples import picture_files, read_pictures, synthetic_pictures
from scripts.harness.program import Array, Arrays, load_arrays, save_arrays

CALIBRATION_STEP = 8  # Every 8th picture calibrates, and the rest are scored.
SYNTHETIC_SAMPLES = 8
FREE_EXTENT = 320  # For a free dimension other than the batch, when no data is given.
PICTURES_PER_FILE = 25
CHECKED_BATCH = 8  # Every engine takes at least this many samples at once.


def note(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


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


def cached_json(path: Path, compute: Callable[[], Any]) -> Any:
    return json.loads(cached(path, lambda aside: aside.write_text(json.dumps(compute()))).read_text())


@dataclass(frozen=True)
class Pictures:
    """A folder of pictures, split in two. A name such as 207.jpg gives the picture's ImageNet class."""

    source: Path
    work: Path

    def split(self) -> tuple[list[Path], list[Path]]:
        paths = picture_files(self.source)
        return paths[::CALIBRATION_STEP], [p for i, p in enumerate(paths) if i % CALIBRATION_STEP]

    def labels(self) -> Array | None:
        stems = [path.stem for path in self.split()[1]]
        return np.array(stems, int) if all(stem.isdigit() for stem in stems) else None

    def calibration_folder(self) -> Path:
        def link(folder: Path) -> None:
            folder.mkdir()
            for path in self.split()[0]:
                (folder / path.name).symlink_to(path.resolve())

        return cached(self.work / "calibration", link)

    def scored_folder(self) -> Path:
        """As arrays, so that every runtime sees the same values whatever its picture decoder."""

        def convert(folder: Path) -> None:
            folder.mkdir()
            paths = self.split()[1]
            for first in range(0, len(paths), PICTURES_PER_FILE):
                arrays = read_pictures(paths[first : first + PICTURES_PER_FILE], 224, 224)
                np.save(folder / f"{first:08}.npy", arrays)

        return cached(self.work / "scored", convert)

    def scored_batches(self) -> Iterator[Array]:
        return (np.load(path) for path in sorted(self.scored_folder().iterdir()))


def _synthetic_inputs(file: Path) -> Arrays:
    graph = onnx.load(file).graph
    weights = {tensor.name for tensor in graph.initializer}
    rng, arrays = np.random.default_rng(0), {}
    for value in graph.input:
        if value.name not in weights:
            dims = [d.dim_value if d.dim_value > 0 else FREE_EXTENT for d in value.type.tensor_type.shape.dim]
            arrays[value.name] = rng.standard_normal((SYNTHETIC_SAMPLES, *dims[1:]), np.float32)
    return arrays


@dataclass(frozen=True)
class Subject:
    """A model and its files. Trained classifiers calibrate on the pictures, if there are any."""

    model: Model
    work: Path
    pictures: Pictures | None

    @property
    def label(self) -> str:
        return self.model.label

    def file(self, name: str) -> Path:
        """In a folder for this model and data alone, so a changed file is not taken for the old one."""
        given = [path for path in (self.model.file, self.model.data) if path]
        variant = "-".join(f"{zlib.crc32(path.read_bytes()):08x}" for path in given)
        folder = self.work / self.label / (self.pictures.work.name if self.pictures else variant)
        folder.mkdir(parents=True, exist_ok=True)
        return folder / name

    def onnx(self) -> Path:
        def write(path: Path) -> None:
            from benchmarks.networks import create, write_onnx

            write_onnx(
                create(self.model), self.model.side, "logits" if self.model.hub_name else "output", path
            )

        return self.model.file or cached(self.work / f"{self.label}.onnx", write)

    def is_quantized(self) -> bool:
        kinds = {node.op_type for node in onnx.load(self.onnx()).graph.node}
        return bool(kinds & {"QuantizeLinear", "DequantizeLinear", "DynamicQuantizeLinear"})

    def calibration_file(self) -> Path:
        def samples() -> Arrays:
            side = self.model.side
            if self.model.file:
                return _synthetic_inputs(self.model.file)
            if self.pictures:
                return {"input": read_pictures(self.pictures.split()[0], side, side)}
            return {"input": synthetic_pictures((SYNTHETIC_SAMPLES, 3, side, side), seed=1)}

        return self.model.data or cached(self.file("calibration.npz"), lambda p: save_arrays(p, samples()))

    def batch(self, size: int) -> Arrays:
        """The first calibration samples, repeated if there are too few."""
        samples = load_arrays(self.calibration_file())
        return {k: np.concatenate([v[:size]] * math.ceil(size / len(v)))[:size] for k, v in samples.items()}

    def batch_file(self, size: int) -> Path:
        return cached(self.file(f"batch{size}.npz"), lambda path: save_arrays(path, self.batch(size)))

    def calibration_flags(self) -> list[str]:
        if self.pictures:
            return ["--calib", str(self.pictures.calibration_folder()), "--preprocess", "imagenet"]
        return [] if self.is_quantized() else ["--calib", str(self.calibration_file())]

    def shape_flags(self, batch: int) -> list[str]:
        """A user's model may have a fixed batch size, so it only ever runs at `batch`."""
        sizes = [batch] if self.model.file else [1, batch, max(batch, CHECKED_BATCH)]
        flags = []
        for name, array in load_arrays(self.batch_file(1)).items():
            shapes = ("x".join(map(str, (size, *array.shape[1:]))) for size in sizes)
            flags += ["--shape", f"{name}:{','.join(shapes)}"]
        return flags
