"""The work folder: each model with its data, made on first use and kept for the next run."""

import math
import zlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx

from benchmarks.caching import cached
from benchmarks.catalogue import AUDIO_RATE, AUDIO_SECONDS, TOKENS, Model
from benchmarks.data_sets import DataSet
from benchmarks.pruning import prune_matrices
from benchmarks.samples import synthetic_pictures, synthetic_sentences, synthetic_sounds
from scripts.harness.program import Array, Arrays, load_arrays, one_by_one, save_arrays

SYNTHETIC_SAMPLES = 8
FREE_EXTENT = 320  # For a free dimension other than the batch, when no data is given.
CHECKED_BATCH = 8  # Every engine takes at least this many samples at once.
MOST_TOKENS = 512
MOST_SECONDS = 30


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
    """A model and its files. A trained model calibrates on real data, if there is any."""

    model: Model
    work: Path
    data: DataSet | None

    @property
    def label(self) -> str:
        return self.model.label

    def file(self, name: str) -> Path:
        """In a folder for this model and data alone, so a changed file is not taken for the old one."""
        given = [path for path in (self.model.file, self.model.data, self.model.unseen) if path]
        variant = "-".join(f"{zlib.crc32(path.read_bytes()):08x}" for path in given)
        folder = self.work / self.label / (self.data.work.name if self.data else variant)
        folder.mkdir(parents=True, exist_ok=True)
        return folder / name

    def onnx(self) -> Path:
        def write(path: Path) -> None:
            if self.model.transformer:
                from benchmarks import transformer_networks

                transformer_networks.write_onnx(self.model, path)
                if self.model.pruned:
                    prune_matrices(path)
            elif self.model.suppression:
                from benchmarks import suppression

                suppression.write_onnx(self.model, self.batch(1)["input"], path)
            else:
                from benchmarks.networks import create, write_onnx

                write_onnx(
                    create(self.model), self.model.side, "logits" if self.model.hub_name else "output", path
                )

        return self.model.file or cached(self.work / f"{self.label}.onnx", write)

    def is_quantized(self) -> bool:
        kinds = {node.op_type for node in onnx.load(self.onnx()).graph.node}
        return bool(kinds & {"QuantizeLinear", "DequantizeLinear", "DynamicQuantizeLinear"})

    def samples_file(self) -> Path:
        """Samples of one shape: the one that is timed."""

        def samples() -> Arrays:
            side = self.model.side
            if self.model.file:
                return _synthetic_inputs(self.model.file)
            if self.model.reads == "sentences":
                names = [value.name for value in onnx.load(self.onnx()).graph.input]
                sentences = synthetic_sentences(SYNTHETIC_SAMPLES, TOKENS)
                if self.data:
                    sentences["input_ids"] = self._running_text(self.data) * sentences["attention_mask"]
                return {name: sentences[name] for name in names}
            if self.model.reads == "audio":
                return {"input_values": synthetic_sounds(SYNTHETIC_SAMPLES, AUDIO_SECONDS * AUDIO_RATE)}
            if self.data:
                return {"input": np.concatenate([s["input"] for s in self.data.calibration_samples()])}
            return {"input": synthetic_pictures((SYNTHETIC_SAMPLES, 3, side, side), seed=1)}

        return self.model.data or cached(self.file("calibration.npz"), lambda p: save_arrays(p, samples()))

    @staticmethod
    def _running_text(data: DataSet) -> Array:
        """Real sentences end to end, since an exact INT8 kernel's speed can depend on the values."""
        words = np.concatenate([sample["input_ids"][0] for sample in data.calibration_samples()])
        return np.resize(words, (SYNTHETIC_SAMPLES, TOKENS))

    def calibration_samples(self) -> list[Arrays]:
        """One at a time."""
        return self.data.calibration_samples() if self.data else one_by_one(load_arrays(self.samples_file()))

    def batch(self, size: int) -> Arrays:
        """The first samples, repeated if there are too few."""
        samples = load_arrays(self.samples_file())
        return {k: np.concatenate([v[:size]] * math.ceil(size / len(v)))[:size] for k, v in samples.items()}

    def batch_file(self, size: int) -> Path:
        return cached(self.file(f"batch{size}.npz"), lambda path: save_arrays(path, self.batch(size)))

    def calibration_flags(self) -> list[str]:
        if self.data:
            return self.data.calibration_flags()
        return [] if self.is_quantized() else ["--calib", str(self.samples_file())]

    def shape_flags(self, batch: int) -> list[str]:
        """A user's model may have a fixed batch size, so it only ever runs at `batch`."""
        sizes = [batch] if self.model.file else [1, batch, max(batch, CHECKED_BATCH)]
        flags = []
        for name, array in load_arrays(self.batch_file(1)).items():
            shapes = ["x".join(map(str, (size, *array.shape[1:]))) for size in sizes]
            if self.model.reads == "sentences":
                shapes = ["1x1", shapes[1], f"{sizes[2]}x{MOST_TOKENS}"]
            elif self.model.reads == "audio":
                shapes = [f"1x{AUDIO_RATE // 10}", shapes[1], f"{sizes[2]}x{MOST_SECONDS * AUDIO_RATE}"]
            flags += ["--shape", f"{name}:{','.join(shapes)}"]
        return flags
