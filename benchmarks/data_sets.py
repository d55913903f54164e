"""Real data, split into samples that calibrate and samples that are scored."""

import csv
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from benchmarks.caching import cached
from benchmarks.catalogue import Model
from benchmarks.samples import NORMALIZATIONS, picture_files, read_pictures
from scripts.harness.program import Array, Arrays, load_arrays, save_arrays

CALIBRATION_STEP = 8  # Every 8th picture calibrates, and the rest are scored.
PICTURES_PER_FILE = 25
CALIBRATION_SENTENCES = 128


def _write_batches(folder: Path, batches: Iterable[Arrays]) -> None:
    folder.mkdir()
    for number, batch in enumerate(batches):
        save_arrays(folder / f"{number:06}.npz", batch)


def read_batches(folder: Path) -> Iterator[Arrays]:
    return (load_arrays(path) for path in sorted(folder.iterdir()))


@dataclass(frozen=True)
class Pictures:
    """A folder of pictures. A name such as 207.jpg gives the picture's ImageNet class."""

    source: Path
    work: Path
    model: Model
    every: int  # Only one in so many is scored.

    def _split(self) -> tuple[list[Path], list[Path]]:
        paths = picture_files(self.source)
        scored = [path for i, path in enumerate(paths) if i % CALIBRATION_STEP]
        return paths[::CALIBRATION_STEP], scored[:: self.every]

    def _read(self, paths: list[Path]) -> Arrays:
        return {"input": read_pictures(paths, self.model.side, self.model.side, self.model.pixels)}

    def labels(self) -> Array | None:
        stems = [path.stem for path in self._split()[1]]
        known = self.model.scored == "logits" and all(stem.isdigit() for stem in stems)
        return np.array(stems, int) if known else None

    def calibration_samples(self) -> list[Arrays]:
        return [self._read([path]) for path in self._split()[0]]

    def calibration_flags(self) -> list[str]:
        def link(folder: Path) -> None:
            folder.mkdir()
            for path in self._split()[0]:
                (folder / path.name).symlink_to(path.resolve())

        mean, deviation = (",".join(map(str, values)) for values in NORMALIZATIONS[self.model.pixels])
        scaling = (
            ["--preprocess", "imagenet"]
            if self.model.pixels == "imagenet"
            else ["--mean", mean, "--std", deviation]
        )
        return ["--calib", str(cached(self.work / "calibration", link)), *scaling]

    def scored_folder(self) -> Path:
        """As arrays, so that every runtime sees the same values whatever its picture decoder."""
        paths = self._split()[1]
        batches = (
            self._read(paths[i : i + PICTURES_PER_FILE]) for i in range(0, len(paths), PICTURES_PER_FILE)
        )
        name = f"scored-{self.model.pixels}-{self.every}"
        return cached(self.work / name, lambda folder: _write_batches(folder, batches))


@dataclass(frozen=True)
class Sentences:
    """A folder with calib.tsv and dev.tsv, whose columns are `sentence` and `label`."""

    source: Path
    work: Path
    model: Model
    every: int

    def _rows(self, name: str) -> list[dict[str, str]]:
        with (self.source / name).open(newline="", encoding="utf-8-sig") as file:
            return list(csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE))

    def _tokenize(self, rows: list[dict[str, str]], padded: bool) -> list[Arrays]:
        from transformers import AutoTokenizer

        from benchmarks.transformer_networks import input_names

        tokenizer = AutoTokenizer.from_pretrained(self.model.hub_name)
        tokens = tokenizer([row["sentence"] for row in rows], padding=padded, return_token_type_ids=True)
        names = input_names(self.model)
        return [{name: np.array([tokens[name][i]], np.int64) for name in names} for i in range(len(rows))]

    def _calibration_folder(self) -> Path:
        """Each sentence at its own length."""
        rows = self._rows("calib.tsv")[:CALIBRATION_SENTENCES]
        return cached(
            self.work / f"calibration-{self.model.name}",
            lambda folder: _write_batches(folder, self._tokenize(rows, padded=False)),
        )

    def labels(self) -> Array | None:
        labels = np.array([row["label"] for row in self._rows("dev.tsv")[:: self.every]], int)
        return labels if self.model.scored == "logits" else None

    def calibration_samples(self) -> list[Arrays]:
        return list(read_batches(self._calibration_folder()))

    def calibration_flags(self) -> list[str]:
        return ["--calib", str(self._calibration_folder())]

    def scored_folder(self) -> Path:
        """Where there is a result for each token, the sentences are padded so that the results join."""
        rows, padded = self._rows("dev.tsv")[:: self.every], self.model.scored != "logits"
        return cached(
            self.work / f"scored-{self.model.name}-{self.every}",
            lambda folder: _write_batches(folder, self._tokenize(rows, padded)),
        )


DataSet = Pictures | Sentences
